"""Runs service.py under glibc and under oakum, sends both the same requests, and compares them.

Depends on the built oakum command, and on Debian's python3-ujson and python3-matplotlib.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import ujson
from footprint import footprint_bytes
from plot import Sample, draw

MIB = 1 << 20
TARGET_MIB = 64
REQUESTS_PER_SECOND = 60
INTEGERS_PER_REQUEST = 25
DIGITS = 4000
SAMPLES_PER_SECOND = 4
BAR_COLUMNS = 24


class Service(NamedTuple):
    pid: int
    connection: HTTPConnection

    def post(self, body: bytes) -> None:
        self.connection.request("POST", "/parse", body)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status != HTTPStatus.OK or ujson.loads(answer)["items"] != INTEGERS_PER_REQUEST:
            sys.exit(f"the service answered {response.status}: {answer!r}")


@contextmanager
def serve(launcher: Sequence[str]) -> Iterator[Service]:
    command = [*launcher, sys.executable, str(Path(__file__).with_name("service.py")), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stdout.readline() if process.stdout else ""
            if not greeting:
                sys.exit(f"the service did not start: {' '.join(command)}")
            with closing(HTTPConnection(greeting.split()[-1], timeout=30)) as connection:
                yield Service(process.pid, connection)
        finally:
            process.kill()


def request_body() -> bytes:
    integers = ("".join(random.choices("123456789", k=DIGITS)) for _ in range(INTEGERS_PER_REQUEST))
    return f"[{','.join(integers)}]".encode()


def apply_load(glibc: Service, oakum: Service, spill: Path, seconds: int) -> Iterator[Sample]:
    bodies = [request_body() for _ in range(REQUESTS_PER_SECOND // SAMPLES_PER_SECOND)]
    began = time.monotonic()
    sent = 0
    while True:
        elapsed = time.monotonic() - began
        yield Sample(elapsed, *(footprint_bytes(s.pid, spill) / MIB for s in (glibc, oakum)))
        if elapsed >= seconds:
            return
        for body in bodies:
            glibc.post(body)
            oakum.post(body)
            sent += 1
            time.sleep(max(0, began + sent / REQUESTS_PER_SECOND - time.monotonic()))


def show(sample: Sample, seconds: int) -> None:
    full_scale_mib = (
        TARGET_MIB + seconds * REQUESTS_PER_SECOND * INTEGERS_PER_REQUEST * DIGITS / MIB
    )

    def bar(mib: float) -> str:
        return f"{mib:4.0f} MiB {'█' * round(mib / full_scale_mib * BAR_COLUMNS):{BAR_COLUMNS}}"

    print(f"{sample.seconds:3.0f} s  {bar(sample.glibc_mib)}  {bar(sample.oakum_mib)}".rstrip())


def ask(oakum: str, command: str, pid: int) -> str:
    answer = subprocess.check_output([oakum, command, str(pid)], text=True)
    return f"$ oakum {command} {pid}\n{answer.rstrip()}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Show a real leak under glibc and under oakum.")
    parser.add_argument("--oakum", required=True, help="the oakum command")
    parser.add_argument("--plot", required=True, type=Path, help="the PNG file to write")
    parser.add_argument("--seconds", type=int, default=75)
    args = parser.parse_args()
    if args.seconds < 1:
        parser.error("--seconds must be at least 1")

    print(f"Python's ujson {ujson.__version__} parses {DIGITS:,}-digit integers in two services.")
    print(f"They get the same requests. One runs under oakum, with a target of {TARGET_MIB} MiB.\n")
    print(f"{'':8}{'glibc':{BAR_COLUMNS + 11}}oakum")
    samples: list[Sample] = []
    # /tmp is often in memory, where spilling would save nothing.
    with tempfile.TemporaryDirectory(prefix="oakum-demo-", dir="/var/tmp") as directory:
        spill = Path(directory).resolve()
        run = [args.oakum, "run", f"--memory-target={TARGET_MIB}Mi", f"--spill-dir={spill}", "--"]
        with serve([]) as glibc, serve(run) as oakum:
            for sample in apply_load(glibc, oakum, spill, args.seconds):
                if not samples or sample.seconds // 3 > samples[-1].seconds // 3:
                    show(sample, args.seconds)
                samples.append(sample)
            stats, leaks = (ask(args.oakum, command, oakum.pid) for command in ("stats", "leaks"))

    subtitle = (
        f"Python with ujson {ujson.__version__}, parsing {DIGITS:,}-digit integers. "
        "Both get the same requests; the kernel measures both."
    )
    draw(samples, TARGET_MIB, subtitle, args.plot)
    glibc_peak, oakum_peak = max(s.glibc_mib for s in samples), max(s.oakum_mib for s in samples)
    print(f"\nPeak footprint: {glibc_peak:.0f} MiB under glibc, {oakum_peak:.0f} MiB under oakum.")
    print(f"The plot is in {args.plot}.\n\n{leaks}")
    if glibc_peak < TARGET_MIB:
        sys.exit("Too little leaked to show anything. The demo needs ujson 5.7.0, from Debian 12.")
    if oakum_peak >= TARGET_MIB:
        sys.exit(f"\n{stats}\n\noakum did not hold its target; those stats say if it could spill.")
    if not re.search(r"service\.py:\d+\n.*ujson", leaks):
        sys.exit("The report lacks the service's line, or its call of ujson.")


if __name__ == "__main__":
    main()
