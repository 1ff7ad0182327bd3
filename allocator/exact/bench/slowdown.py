"""Compares the CPU time of programs built with `oakum cflags` and without."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TARGET = 3.0
# Enough for about half a second without hooks.
WORK = {"duktape": 3, "images": 4, "glyphs": 8, "nlohmann": 12, "rapidjson": 60}


@dataclass(frozen=True)
class Run:
    cpu_seconds: float
    output: bytes


def run(program: Path, profile: Path) -> Run:
    with subprocess.Popen(
        [program, str(WORK[program.name])],
        env={"OAKUM_USAGE_FILE": str(profile)},
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{program} ended with status {process.returncode}")
    return Run(usage.ru_utime + usage.ru_stime, output)


def compare(built: Path, name: str, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        profile = Path(directory, "profile")
        pairs = [
            (run(built / "plain" / name, profile), run(built / "exact" / name, profile))
            for _ in range(rounds)
        ]
        profile_kib = profile.stat().st_size // 1024
    if any(plain.output != exact.output for plain, exact in pairs):
        sys.exit(f"{name} gives another result with hooks")
    slowdown = statistics.median(exact.cpu_seconds / plain.cpu_seconds for plain, exact in pairs)
    plain, exact = pairs[-1]
    print(
        f"{name:10} {plain.cpu_seconds:8.2f} {exact.cpu_seconds:8.2f} {slowdown:9.2f}"
        f" {profile_kib:12}"
    )
    return slowdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built", type=Path, help="holds the directories plain and exact")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("program     plain s  exact s  slowdown  profile KiB")
    mean = statistics.geometric_mean(
        compare(arguments.built, name, arguments.rounds) for name in WORK
    )
    print(f"geometric mean {mean:.2f}, target at most {TARGET}")
    sys.exit(mean > TARGET)


if __name__ == "__main__":
    main()
