"""Times the commands on ordinary inputs, and on ten times those."""

import argparse
import contextlib
import json
import math
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from peers import BASELINE, Allocator, allocators
from process import Command, Trial
from report import Report
from results import Schedule

MIB = 1 << 20
HEAP_MIB = 20
DEBUG_BYTES = 10_000_000
MANIFEST_BYTES = 500_000
WATCH_SECONDS = 1  # that `why` spends waiting


def link_program(built: Path, directory: Path, debug_bytes: int) -> Path:
    """Its debug information is that of one ordinary file, many times over."""
    padding = built / "compile_me.o"
    sections = subprocess.check_output(["size", "-A", padding], text=True)
    # The linker merges strings, so they count only once.
    each = sum(map(int, re.findall(r"^\.debug_(?!str|line_str)\w+ +(\d+)", sections, re.M)))
    objects = [padding] * math.ceil(debug_bytes / each) + [built / "lose_lists.o"]
    program = directory / "lose_lists"
    subprocess.run(["g++", "-Wl,--allow-multiple-definition", *objects, "-o", program], check=True)
    return program


def write_manifest(path: Path, least_bytes: int) -> None:
    with path.open("w") as file:
        while file.tell() < least_bytes:
            labels = {"app": f"web-{file.tell()}", "oakum.io/inject": "true"}
            variables = [{"name": f"SETTING_{n}", "value": f"value {n}"} for n in range(20)]
            pod = {"containers": [{"name": "web", "image": "web:1", "env": variables}]}
            template = {"metadata": {"labels": labels}, "spec": pod}
            deployment = {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": labels["app"]},
                "spec": {"selector": {"matchLabels": labels}, "template": template},
            }
            file.write(f"---\n{json.dumps(deployment)}\n")


def await_named_leak(oakum: Path, pid: str) -> None:
    """Until then `leaks` reads no debug information, and its time says nothing."""
    for _ in range(60):
        if "lose_lists.cc:" in subprocess.check_output([oakum, "leaks", pid], text=True):
            return
        time.sleep(5)
    raise TimeoutError("oakum leaks named no line")


@contextlib.contextmanager
def commands_at(
    times: int, oakum: Path, ours: Allocator, built: Path
) -> Iterator[dict[str, Command]]:
    with tempfile.TemporaryDirectory(dir=built) as name:
        directory = Path(name)
        manifest, snapshot = directory / "manifest.yaml", directory / "snapshot"
        write_manifest(manifest, times * MANIFEST_BYTES)
        with subprocess.Popen(
            [link_program(built, directory, times * DEBUG_BYTES), str(times * HEAP_MIB)],
            env=ours.environment(directory) | {"OAKUM_STALE_AFTER": "5s", "OAKUM_SCAN": "request"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as program:
            if program.stdout is None or not program.stdout.readline():
                raise RuntimeError("the leaking program did not start")
            time.sleep(2)  # for its figures to be published
            pid = str(program.pid)
            subprocess.run([oakum, "snapshot", pid, "-o", snapshot], check=True)
            await_named_leak(oakum, pid)
            yield {
                "leaks": [oakum, "leaks", pid],
                "why": [oakum, "why", pid, "--for", f"{WATCH_SECONDS}s"],
                "profile": [oakum, "profile", pid, "-o", "heap.pprof"],
                "scan": [oakum, "scan", snapshot],
                "inject": [oakum, "inject", "-f", manifest],
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="holds oakum and liboakum.so")
    parser.add_argument("--built", type=Path, required=True, help="holds the objects; gets results")
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 101), metavar="1..100")
    options = parser.parse_args()
    built = options.built.resolve()
    glibc, *_, ours = allocators(options.bin / "liboakum.so")
    schedule = Schedule([glibc], options.rounds, built)
    report = Report()
    rows = []
    for times in (1, 10):
        with commands_at(times, options.bin.resolve() / "oakum", ours, built) as commands:
            for name, command in commands.items():
                run = partial(Trial.run, command=command)
                costs = schedule.measure(name, run)[BASELINE]
                watched = replace(schedule, rounds=1).measure(f"{name}'s memory", run, True)
                seconds = statistics.median(cost.seconds for cost in costs)
                cpu = statistics.median(cost.cpu_seconds for cost in costs)
                peak = watched[BASELINE][0].peak_bytes / MIB
                rows.append([name, str(times), f"{seconds:.2f}", f"{cpu:.2f}", f"{peak:.0f}"])
                if (name, times) == ("leaks", 10):
                    report.judge("leaks with 100 MB of debug information, seconds", seconds, 1)
    inputs = f"{HEAP_MIB} MiB of heap, {DEBUG_BYTES // 10**6} MB of debug information"
    title = f"Commands; size 1 is {inputs} and {MANIFEST_BYTES / 10**6} MB of manifest"
    header = ["", "size", "seconds", "CPU seconds", "peak MiB, without children"]
    report.add_table(title, header, rows)
    (built / "commands.md").write_text(str(report))
    print(report)


if __name__ == "__main__":
    main()
