"""Gives healthy services a target of half their natural size, and reports the gain and the cost."""

import argparse
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from footprint import footprint_bytes
from healthy import SERVICES, Running
from peers import OURS, Allocator
from process import Trial
from report import Report
from results import Ratio
from settling import MIB

# The allocator has its statistics, and has given free pages back, by then.
NATURAL_SIZE_SECONDS = 2


class Outcome(NamedTuple):
    footprint_bytes: int
    requests_per_second: float


def load(service: Running, seconds: float) -> float:
    began, requests = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        service.ask()
        requests += 1
    return requests / elapsed


def measure(name: str, allocator: Allocator, core: int, seconds: float) -> Outcome:
    """The service and its client share one core. It settles for as long as it is then timed."""
    os.sched_setaffinity(0, {core})
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as directory,
        SERVICES[name](Trial(allocator, Path(directory))) as service,
    ):
        load(service, seconds)
        rate = load(service, seconds)
        return Outcome(footprint_bytes(service.pid, Path(directory)), rate)


def compare(name: str, options: argparse.Namespace) -> list[tuple[Outcome, Outcome]]:
    """Without a target and with one, at the same time. They swap cores each round."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    free = Allocator(OURS, options.library.resolve())
    rounds = []
    with ProcessPoolExecutor(2) as pool:
        natural = pool.submit(measure, name, free, cores[0], NATURAL_SIZE_SECONDS).result()
        target = {"OAKUM_MEMORY_TARGET": str(natural.footprint_bytes // 2)}
        pair = [free, Allocator(OURS, free.library, target)]
        for _ in range(options.rounds):
            without, held = pool.map(measure, [name] * 2, pair, cores, [options.seconds] * 2)
            rounds.append((without, held))
            cores.reverse()
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=SERVICES, default=SERVICES)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=20, help="to settle, and then to time")
    options = parser.parse_args()

    report, rows, shares = Report(), [], []
    for name in options.only:
        rounds = compare(name, options)
        natural, kept = (
            statistics.mean(outcome.footprint_bytes for outcome in side)
            for side in zip(*rounds, strict=True)
        )
        slowdowns = [free.requests_per_second / held.requests_per_second for free, held in rounds]
        report.judge(f"{name}: time for a request / without a target", Ratio.of(slowdowns), 1.02)
        shares.append(kept / natural)
        rows.append([name, f"{natural / MIB:.0f}", f"{kept / MIB:.0f}", f"{1 - shares[-1]:.0%}"])
    report.judge("footprint / without a target, on average", statistics.mean(shares), 0.65)
    report.add_table("Footprint in MiB", ["", "no target", "half of that", "saved"], rows)
    print(report)


if __name__ == "__main__":
    main()
