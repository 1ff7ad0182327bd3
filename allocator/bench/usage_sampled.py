"""Measures what sampled usage costs real programs, against the same library without it."""

import argparse
import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from footprint import footprint_bytes
from peers import Allocator
from process import Command, Cost, Trial, free_port
from programs import PROGRAMS, WORKLOADS, redis_load, redis_server, serving

TARGET_PERCENT = 1.0
SIDES = ("off", "on")
IDLE_SECONDS = 20
# nginx's heap stays too small to be watched, so it would only flatter the mean.
WATCHED = [name for name in PROGRAMS if name != "nginx"]

Result = TypeVar("Result")


class PairedTrial(Trial):
    """Keeps the main thread on one core, where it takes turns with that of the other side.

    Both then meet the same machine from moment to moment. The allocator's threads may use any
    core, as they would in production.
    """

    @contextlib.contextmanager
    def running(self, command: Command) -> Iterator[tuple[int, Cost]]:
        cores = os.sched_getaffinity(0)
        ended = threading.Event()

        def release_threads(pid: int) -> None:
            while not ended.wait(0.1):
                with contextlib.suppress(OSError):
                    for thread in Path(f"/proc/{pid}/task").iterdir():
                        if int(thread.name) != pid:
                            os.sched_setaffinity(int(thread.name), cores)

        with super().running(command) as (pid, cost):
            os.sched_setaffinity(pid, {max(cores)})
            releaser = threading.Thread(target=release_threads, args=(pid,))
            releaser.start()
            try:
                yield pid, cost
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            finally:
                ended.set()
                releaser.join()


@dataclasses.dataclass(frozen=True)
class Pair:
    library: Path
    to_file: bool

    def run(self, program: Callable[[Trial], Result], swap: bool = False) -> dict[str, Result]:
        def run_side(side: str) -> Result:
            with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
                settings = {"OAKUM_USAGE": "true" if side == "on" else "false"}
                if self.to_file and side == "on":
                    settings["OAKUM_USAGE_FILE"] = f"{directory}/profile"
                allocator = Allocator(side, self.library, settings)
                return program(PairedTrial(allocator, Path(directory)))

        order = sorted(SIDES, reverse=swap)
        with ThreadPoolExecutor() as pool:
            return dict(zip(order, pool.map(run_side, order), strict=True))


def standard_error(values: list[float]) -> float:
    return statistics.stdev(values) / float(len(values) ** 0.5)


def describe(added: list[float]) -> str:
    return f"{statistics.mean(added):+6.2f}% ± {standard_error(added):4.2f}"


def long_sqlite(trial: Trial) -> Cost:
    """The same work ten times in one process, so that the first sampled objects weigh less."""
    once = [".open :memory:", f".read '{WORKLOADS / 'orders.sql'}'"]
    return trial.run(["sqlite3", "-bail", ":memory:", *once * 10])


def compare_busy(
    pair: Pair, name: str, program: Callable[[Trial], Cost], rounds: int
) -> list[float]:
    """Returns the added CPU time of each round, in percent."""
    added, background = [], []
    for turn in range(rounds):
        costs = pair.run(program, swap=turn % 2 == 1)
        off, on = (costs[side] for side in SIDES)
        added.append(100 * (on.cpu_seconds / off.cpu_seconds - 1))
        shares = [1 - cost.main_thread_seconds / cost.cpu_seconds for cost in (off, on)]
        background.append(100 * (shares[1] - shares[0]))
    print(f"{name:12} {describe(added)} {statistics.median(background):+19.2f}%", flush=True)
    return added


def background_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    ours = (thread for thread in threads if (thread / "comm").read_text().startswith("oakum"))
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in ours) / 1e9


def compare_idle(pair: Pair, oakum: Path) -> None:
    """A Redis that was filled and left alone, where a share of its CPU time means little."""

    def rest(trial: Trial) -> tuple[float, int, str]:
        port = free_port()
        with serving(trial, redis_server(port), port) as (pid, _):
            shape = ["-n", "200000", "-P", "32", "-r", "100000", "-d", "100"]
            redis_load(port, *shape, "-t", "set,lpush,hset,zadd")
            before = background_seconds(pid)
            time.sleep(IDLE_SECONDS)
            share = (background_seconds(pid) - before) / IDLE_SECONDS
            held = footprint_bytes(pid, trial.directory)
            asked: Command = [oakum, "usage", str(pid), "--json"]
            report = subprocess.check_output(asked, text=True, stderr=subprocess.DEVNULL)
        return share, held, report

    results = pair.run(rest)
    (off_share, off_bytes, _), (on_share, on_bytes, report) = (results[side] for side in SIDES)
    print(
        f"idle Redis: {100 * (on_share - off_share):+.2f}% of a core, and "
        f"{(on_bytes - off_bytes) / 2**20:+.1f} MiB beside {off_bytes / 2**20:.0f} MiB"
    )
    profile = json.loads(report)
    samples = [site["samples"] for site in profile["sites"] if site["samples"]]
    if not samples:
        sys.exit("no object was watched, so these figures say nothing")
    resolution = profile["resolution"]
    print(
        f"its resolution: {sum(samples)} objects of {len(samples)} sites in "
        f"{profile['duration_ns'] / 1e9:.0f} s, looks at most {resolution['time_ns'] / 1e9:.1f} s "
        f"apart, ranges to {resolution['range_bytes']} bytes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("oakum", type=Path)
    parser.add_argument("--rounds", type=int, default=12, choices=range(2, 1001), metavar="N")
    parser.add_argument("--only", action="append", choices=WATCHED)
    parser.add_argument("--file", action="store_true", help="with OAKUM_USAGE_FILE")
    arguments = parser.parse_args()
    pair = Pair(arguments.library.resolve(), arguments.file)
    print("program      added CPU time  of it, the keeper's")
    names = arguments.only or WATCHED
    rows = [compare_busy(pair, name, PROGRAMS[name], arguments.rounds) for name in names]
    added = [statistics.mean(turn) for turn in zip(*rows, strict=True)]
    print(f"{'mean':12} {describe(added)}; the target is under {TARGET_PERCENT}%")
    compare_busy(pair, "SQLite x 10", long_sqlite, max(arguments.rounds // 5, 2))
    compare_idle(pair, arguments.oakum)
    distance = statistics.mean(added) - TARGET_PERCENT
    if abs(distance) < 2 * standard_error(added):
        print("too noisy to tell: use more --rounds, or a quieter machine")
    elif distance > 0:
        sys.exit("the target is missed")


if __name__ == "__main__":
    main()
