"""KAL's experiment: real servers whose every 3,000th free is skipped; see docs/benchmarks.md.

Each server runs under glibc and under reclaim at once, and the two take the same requests in step.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import loaded_servers
from loaded_servers import Server, Variables
from peers import LIBRARIES
from report import Report
from trial import GLIBC, MIB, RECLAIM, TOLERATE, Trial, open_trial, require

Start = Callable[[Trial, Variables], AbstractContextManager[Server]]

SERVERS: dict[str, Start] = {
    "Redis": loaded_servers.redis,
    "nginx": loaded_servers.nginx,
    "Squid": loaded_servers.squid,
}
# Squid loses little, at 200 sites, so it takes longest to level off.
SECONDS = {"Redis": 150, "nginx": 150, "Squid": 600}
MOST_GROWTH_RATIO = 0.1
MOST_CPU_RATIO = 1.02


def data_bytes(path: Path) -> int:
    """What a file holds, in RAM or on disk, without the space that is only reserved."""
    total = end = 0
    with suppress(OSError), path.open("rb") as file:  # ENXIO, past the last data
        while True:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            total += end - start
    return total


def own_files(pid: int, spill_directory: Path) -> list[Path]:
    """The spill files, and the memory files, such as the one that holds merged pages."""
    files = {}
    for link in Path("/proc", str(pid)).glob("task/*/fd/*"):
        with suppress(OSError):  # closed since it was listed
            name = os.readlink(link)
            if Path(name).parent == spill_directory or name.startswith("/memfd:oakum"):
                files[link.stat().st_dev, link.stat().st_ino] = link
    return list(files.values())


def held_bytes(pid: int, spill_directory: Path) -> int:
    """Not by proportional size, which halves whenever a marker shares the pages."""
    status = Path("/proc", str(pid), "status").read_text()
    kibibytes = re.findall(r"^(?:RssAnon|VmPTE):\s+(\d+)", status, re.MULTILINE)
    return 1024 * sum(map(int, kibibytes)) + sum(map(data_bytes, own_files(pid, spill_directory)))


def start_client(server: Server, stack: ExitStack) -> Connection:
    """In a process of its own, so that both sides are busy. A wrong answer ends it.

    It is told which core to share with its server, so that the two sides are placed alike.
    """
    ours, theirs = multiprocessing.Pipe()

    def obey() -> None:
        while True:
            core = theirs.recv()
            for pid in (0, server.pid):
                os.sched_setaffinity(pid, {core})
            theirs.send(server.load())

    client = multiprocessing.get_context("fork").Process(target=obey, daemon=True)
    client.start()
    theirs.close()
    stack.callback(client.join)
    stack.callback(client.kill)
    return ours


@dataclass
class Side:
    """One server under one allocator, and what it held and had used at each look."""

    trial: Trial
    server: Server
    counter: Path
    held: list[int] = field(default_factory=list)
    leaked: list[int] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)

    def look(self) -> None:
        pid = self.server.pid
        self.held.append(held_bytes(pid, self.trial.spill))
        self.leaked.append(int.from_bytes(self.counter.read_bytes(), sys.byteorder))
        # Its own threads' and its children's, which the tracers and markers are.
        ticks = Path("/proc", str(pid), "stat").read_text().rpartition(")")[2].split()[11:15]
        self.cpu_seconds.append(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"))

    def growth_per_leaked_byte(self) -> float:
        half = len(self.held) // 2
        return statistics.linear_regression(self.leaked[half:], self.held[half:]).slope

    def row(self, name: str) -> list[str]:
        seen = self.trial.evidence()
        sizes = (self.leaked[-1], seen.reclaimed_bytes, self.held[len(self.held) // 2])
        return [
            f"{name}, {self.trial.mode}",
            *(f"{size / MIB:.1f}" for size in (*sizes, self.held[-1])),
            f"{self.growth_per_leaked_byte():.2f}",
            f"{self.cpu_seconds[-1]:.2f}",
            f"{seen.scans} ({seen.scan_cpu_ns / 1e9:.2f} s)",
        ]


def start_side(name: str, mode: str, options: argparse.Namespace, stack: ExitStack) -> Side:
    trial = stack.enter_context(open_trial(mode, options.library, options.witness))
    counter = trial.directory / "skipped"
    counter.write_bytes(bytes(8))
    counter.chmod(0o666)
    # glibc is named, so that it also replaces the jemalloc that Debian's Redis is linked with.
    allocator = (
        LIBRARIES / "libc.so.6" if mode == GLIBC else shutil.copy(options.library, trial.directory)
    )
    variables = {
        "LD_PRELOAD": f"{shutil.copy(options.shim, trial.directory)} {allocator}",
        "SKIPPED_BYTES_FILE": str(counter),
        "SKIP_ONE_IN": str(options.skip_one_in),
        "OAKUM_STALE_AFTER": options.stale_after,
        "OAKUM_MEMORY_TARGET": "",
    }
    return Side(trial, stack.enter_context(SERVERS[name](trial, variables)), counter)


def compare(name: str, options: argparse.Namespace, report: Report) -> list[list[str]]:
    with ExitStack() as stack:
        sides = [start_side(name, mode, options, stack) for mode in (GLIBC, options.mode)]
        clients = [start_client(side.server, stack) for side in sides]
        requests = 0
        began = time.monotonic()
        cores = sorted(os.sched_getaffinity(0))
        for second in range(1, (options.seconds or SECONDS[name]) + 1):
            while time.monotonic() < began + second:
                for turn, client in enumerate(clients, start=second):
                    client.send(cores[turn % len(cores)])
                requests += sum(client.recv() for client in clients)
            for side in sides:
                side.look()
            if options.verbose:
                print(second, *((side.leaked[-1], side.held[-1]) for side in sides))
        plain, ours = sides
        require(b"oakum: " not in ours.trial.log.read_bytes(), "the library complained")
        print(f"{name}: {requests} answers were right")
        growth = ours.growth_per_leaked_byte() / plain.growth_per_leaked_byte()
        report.judge(f"{name}: growth, against glibc's", growth, MOST_GROWTH_RATIO)
        cpu = ours.cpu_seconds[-1] / plain.cpu_seconds[-1]
        report.judge(f"{name}: CPU time, against glibc's", cpu, MOST_CPU_RATIO)
        return [side.row(name) for side in sides]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for built in ("--library", "--witness", "--shim"):
        parser.add_argument(built, type=Path, required=True)
    parser.add_argument("--seconds", type=int, choices=range(10, 3601), metavar="10..3600")
    parser.add_argument("--mode", choices=(RECLAIM, TOLERATE), default=RECLAIM)
    parser.add_argument("--skip-one-in", type=int, default=3000)
    parser.add_argument("--stale-after", default="1s")
    parser.add_argument("--only", nargs="+", choices=SERVERS, default=list(SERVERS))
    parser.add_argument("--verbose", action="store_true", help="print each second's figures")
    options = parser.parse_args()
    report = Report()
    rows = [row for name in options.only for row in compare(name, options, report)]
    header = ["", "leaked", "reclaimed", "held half-way", "held at the end"]
    header += ["growth per leaked byte, second half", "CPU seconds", "scans"]
    report.add_table("Footprint plus spill, in MiB", header, rows)
    print(report)


if __name__ == "__main__":
    main()
