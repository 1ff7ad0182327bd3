"""A busy Redis that one client makes leak 1 MB/s, with keys that nobody reads or expires."""

import csv
import json
import os
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

from peers import OURS
from process import Trial, free_port
from programs import redis_load, redis_server, serving

# The busy keys' values have the same size, so that each of them passes the leak's route.
VALUE_BYTES = 1000
VALUES_PER_BATCH = 10
BATCHES_PER_SECOND = 100
# Long enough for the site to be found and its oldest pages to have left.
WARM_UP_SECONDS = 15
REQUESTS = 600_000


class Outcome(NamedTuple):
    cpu_seconds: float
    p99_ms: float
    spilled_bytes_per_second: float


def leaking_service(trial: Trial, oakum: Path) -> Outcome:
    # The one setting: by default, nothing would spill in the first two minutes.
    trial = trial.with_settings(OAKUM_STALE_AFTER="3s")
    port = free_port()

    def spilled_bytes(pid: int) -> int:
        if trial.allocator.name != OURS:
            return 0
        stats = json.loads(subprocess.check_output([oakum, "stats", str(pid), "--json"]))
        return int(stats["spilled_bytes"])

    with serving(trial, redis_server(port), port) as (pid, _):
        load = ["-c", "20", "-r", "10000", "-d", str(VALUE_BYTES), "-t", "set"]
        stop = threading.Event()
        leak = threading.Thread(target=_leak, args=(port, stop))
        leak.start()
        try:
            redis_load(port, *load, "-n", "100000")
            time.sleep(WARM_UP_SECONDS)
            spilled, cpu, began = spilled_bytes(pid), _cpu_seconds(pid), time.perf_counter()
            report = redis_load(port, *load, "-n", str(REQUESTS))
            cpu, seconds = _cpu_seconds(pid) - cpu, time.perf_counter() - began
            spilled = spilled_bytes(pid) - spilled
        finally:
            stop.set()
            leak.join()
    row = next(csv.DictReader(report.splitlines()))
    return Outcome(cpu, float(row["p99_latency_ms"]), spilled / seconds)


def _leak(port: int, stop: threading.Event) -> None:
    with socket.create_connection(("127.0.0.1", port)) as server, server.makefile() as answers:
        began = time.monotonic()
        batch = 0
        while not stop.wait(began + batch / BATCHES_PER_SECOND - time.monotonic()):
            commands = (
                f"SETRANGE leak:{batch}:{number} 0 {os.urandom(VALUE_BYTES // 2).hex()}\r\n"
                for number in range(VALUES_PER_BATCH)
            )
            server.sendall("".join(commands).encode())
            if any(answers.readline() != f":{VALUE_BYTES}\n" for _ in range(VALUES_PER_BATCH)):
                raise RuntimeError("Redis refused a value")
            batch += 1


def _cpu_seconds(pid: int) -> float:
    threads = Path("/proc", str(pid), "task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
