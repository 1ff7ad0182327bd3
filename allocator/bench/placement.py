"""Measures what placement does alone to Llama's microbenchmark, whatever it is told."""

import argparse
import ctypes
import os
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from footprint import footprint_bytes
from report import Report

PR_SET_THP_DISABLE = 41
SETTLE_SECONDS = 15
LONGEST_LOAD_SECONDS = 900

# From allocator/abi/segment.h.
SURVEY_OFFSET = 4096 + 2 * 524288
SURVEY_START = struct.Struct("<24x4xIII")  # to the records' offset, count and size
SITE_LIFETIME = struct.Struct("<Q264xI")  # to the id and the measured class
CONTROL = struct.pack("<8sII", b"\x7fOAKUMCT", 1, 0)
PREDICTION = struct.Struct("<QI4x")
TEN_MILLISECONDS, IMMORTAL = 1, 8

Classes = dict[int, int]  # by site id


class Outcome(NamedTuple):
    footprint_bytes: int
    user_seconds: float
    measured: Classes


def read_survey(stats: Path) -> Classes:
    slot = next(stats.glob("*.oakum")).read_bytes()[SURVEY_OFFSET:]
    offset, count, size = SURVEY_START.unpack_from(slot)
    sites = (SITE_LIFETIME.unpack_from(slot, offset + index * size) for index in range(count))
    return {site: measured for site, measured in sites if measured}


def run(options: argparse.Namespace, mode: str, huge_pages: bool, predicted: Classes) -> Outcome:
    flag = ctypes.c_ulong(not huge_pages)  # which children inherit
    if ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, flag, *[ctypes.c_ulong()] * 3) != 0:
        raise SystemExit("cannot switch transparent huge pages")
    with tempfile.TemporaryDirectory(dir=options.built.resolve()) as name:
        directory, stats = Path(name), Path(name, "stats")
        stats.mkdir()
        records = (PREDICTION.pack(*prediction) for prediction in sorted(predicted.items()))
        (stats / "control").write_bytes(CONTROL + b"".join(records))
        settings = [f"LD_PRELOAD={options.library.resolve()}", f"OAKUM_MODE={mode}"]
        settings += [f"OAKUM_STATS_DIR={stats}", f"OAKUM_SPILL_DIR={directory}"]
        settings += ["OAKUM_SPILL_LIMIT=0", "OAKUM_COMPACT=false", "OAKUM_STALE_AFTER=2m"]
        load = [options.built.resolve() / "fragment", "swings", options.peak, options.swings]
        before = os.times().children_user
        # With addresses fixed, sites have the same ids in every run.
        command = ["setarch", "-R", "env", *settings, *map(str, load)]
        with subprocess.Popen(command, cwd=directory) as process:
            deadline = time.monotonic() + LONGEST_LOAD_SECONDS
            while not (directory / "loaded").exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    process.kill()
                    raise SystemExit("the workload did not finish its load")
                time.sleep(0.1)
            time.sleep(SETTLE_SECONDS)
            try:
                size, measured = footprint_bytes(process.pid, directory), read_survey(stats)
            finally:
                (directory / "loaded").unlink()
        if process.returncode != 0:
            raise SystemExit("the workload's own checks failed")
        return Outcome(size, os.times().children_user - before, measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--built", type=Path, required=True, help="holds the workload")
    parser.add_argument("--peak", type=int, default=500_000_000, help="bytes")
    parser.add_argument("--swings", type=int, default=8)
    options = parser.parse_args()

    runs = {("none", True): run(options, "tolerate", True, {})}
    right = runs["none", True].measured
    wrong = {site: TEN_MILLISECONDS if was == IMMORTAL else IMMORTAL for site, was in right.items()}
    if set(wrong.values()) != {TEN_MILLISECONDS, IMMORTAL}:
        raise SystemExit("the first run did not measure both sites; try more swings")
    for huge_pages in (True, False):
        for name, predicted in (("none", {}), ("right", right), ("wrong", wrong)):
            if (name, huge_pages) not in runs:
                runs[name, huge_pages] = run(options, "tolerate", huge_pages, predicted)
    unplaced = run(options, "observe", True, {})

    report = Report()
    rows = [
        [
            name,
            "on" if huge else "off",
            f"{got.footprint_bytes / 1e6:.1f}",
            f"{got.user_seconds:.1f}",
        ]
        for (name, huge), got in [*runs.items(), (("(no placement)", True), unplaced)]
    ]
    report.add_table("Placement alone", ["predictions", "huge pages", "MB", "user CPU, s"], rows)
    for (name, huge), got in runs.items():
        title = f"footprint / that with no placement; predictions: {name}, huge pages: {huge}"
        report.judge(title, got.footprint_bytes / unplaced.footprint_bytes, 1)
    print(report)


if __name__ == "__main__":
    main()
