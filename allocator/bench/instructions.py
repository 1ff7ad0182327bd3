"""Counts the instructions of a small malloc and free, and fails if oakum's are too many."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import OURS, Allocator, allocators

MOST_OF_MIMALLOC = 1.25
PAIRS = 1_000_000


def instructions_per_pair(allocator: Allocator, patterns: Path) -> float:
    """Slow paths and sampling included. The difference of two runs leaves out the start-up."""
    return (_count(allocator, patterns, 2 * PAIRS) - _count(allocator, patterns, PAIRS)) / PAIRS


def _count(allocator: Allocator, patterns: Path, pairs: int) -> int:
    with tempfile.TemporaryDirectory() as directory:
        counts = Path(directory, "counts")
        callgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={counts}"]
        spelt_out = ["--compress-strings=no", "--compress-pos=no"]
        subprocess.run(
            [*callgrind, *spelt_out, patterns, "pair", "1", str(pairs), "1"],
            env=allocator.environment(Path(directory)),
            check=True,
        )
        return _sum_outside(patterns.resolve(), counts.read_text().splitlines())


def _sum_outside(program: Path, lines: list[str]) -> int:
    total = 0
    counted = False
    for before, line in zip(["", *lines], lines, strict=False):
        if line.startswith("ob="):
            counted = line != f"ob={program}"
        # The line after a call repeats what the callee cost.
        elif counted and line[:1].isdigit() and not before.startswith("calls="):
            total += int(line.split()[1])
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--patterns", type=Path, required=True)
    options = parser.parse_args()
    ours, theirs = (
        instructions_per_pair(allocator, options.patterns)
        for name in (OURS, "mimalloc")
        for allocator in allocators(options.library)
        if allocator.name == name
    )
    print(
        f"instructions for a malloc and free: {ours:.1f}, against mimalloc's {theirs:.1f};"
        f" {ours / theirs:.2f} times as many (at most {MOST_OF_MIMALLOC})"
    )
    return 0 if ours <= MOST_OF_MIMALLOC * theirs else 1


if __name__ == "__main__":
    sys.exit(main())
