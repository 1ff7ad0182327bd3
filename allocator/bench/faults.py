"""Counts the page faults that the library adds to a program's start, and fails if they are many."""

import argparse
import os
import sys
from pathlib import Path

MOST_FAULTS = 16


def faults_of_true(library: Path) -> int:
    """The fewest of several runs, since random addresses add one or two."""

    def run_once() -> int:
        pid = os.posix_spawn("/bin/true", ["true"], {"LD_PRELOAD": str(library.resolve())})
        return os.wait4(pid, 0)[2].ru_minflt

    return min(run_once() for _ in range(20))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--empty", type=Path, required=True, help="a library with nothing in it")
    options = parser.parse_args()
    added = faults_of_true(options.library) - faults_of_true(options.empty)
    print(f"page faults that loading adds to an empty library's: {added} (at most {MOST_FAULTS})")
    return 0 if added <= MOST_FAULTS else 1


if __name__ == "__main__":
    sys.exit(main())
