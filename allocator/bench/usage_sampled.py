"""Measures what sampled usage costs real programs, against the same library without it."""

import argparse
import contextlib
import dataclasses
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from peers import Allocator
from process import Command, Cost, Trial
from programs import PROGRAMS

TARGET_PERCENT = 1.0


@dataclasses.dataclass(frozen=True)
class SplitTrial(Trial):
    """Also learns the share of CPU time spent off the main thread, which is far less noisy."""

    background_shares: list[float] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def running(self, command: Command) -> Iterator[tuple[int, Cost]]:
        with super().running(command) as (pid, cost):
            yield pid, cost
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            main_ns = int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0])
        self.background_shares.append(1 - main_ns / 1e9 / cost.cpu_seconds)


def compare(library: Path, name: str, rounds: int, to_file: bool) -> list[float]:
    """Returns the added CPU time of each round, in percent."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        watching = {"OAKUM_USAGE_FILE": f"{directory}/profile"} if to_file else {}
        trials = {
            side: SplitTrial(Allocator(side, library, settings), Path(directory))
            for side, settings in {"off": {"OAKUM_USAGE": "false"}, "on": watching}.items()
        }
        added = []
        for turn in range(rounds):
            seconds = {
                side: PROGRAMS[name](trials[side]).cpu_seconds
                for side in sorted(trials, reverse=turn % 2 == 1)
            }
            added.append(100 * (seconds["on"] / seconds["off"] - 1))
    off, on = (statistics.median(trial.background_shares) for trial in trials.values())
    print(f"{name:12} {describe(added)} {100 * (on - off):+19.2f}%")
    return added


def standard_error(values: list[float]) -> float:
    return statistics.stdev(values) / float(len(values) ** 0.5)


def describe(added: list[float]) -> str:
    return f"{statistics.mean(added):+6.2f}% ± {standard_error(added):4.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--rounds", type=int, default=6, choices=range(2, 1001), metavar="N")
    parser.add_argument("--only", action="append", choices=PROGRAMS)
    parser.add_argument("--file", action="store_true", help="with OAKUM_USAGE_FILE")
    arguments = parser.parse_args()
    print("program      added CPU time  of it, the keeper's")
    added = [
        value
        for name in arguments.only or PROGRAMS
        for value in compare(arguments.library.resolve(), name, arguments.rounds, arguments.file)
    ]
    print(f"{'all':12} {describe(added)}; the target is under {TARGET_PERCENT}%")
    distance = statistics.mean(added) - TARGET_PERCENT
    if abs(distance) < 2 * standard_error(added):
        print("too noisy to tell: use more --rounds, or a quieter machine")
    elif distance > 0:
        sys.exit("the target is missed")


if __name__ == "__main__":
    main()
