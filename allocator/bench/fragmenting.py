"""Workloads that leave a fragmented heap behind.

Each is a context manager. It is entered when the load is over, and on leaving it checks every byte
that the program still holds.
"""

import contextlib
import hashlib
import io
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from process import Command, Trial, free_port
from programs import redis_server, serving

SWING_PEAK_BYTES = 1_000_000_000
SWING_TROUGH_BYTES = 1_000_000
LONG_LIVED_ONE_IN = 10_000
SPARSE_HEAP_BYTES = 512 << 20
REDIS_MEMORY_BYTES = 100 << 20
REDIS_KEYS_BY_VALUE_BYTES = {240: 700_000, 492: 170_000}
# Redis tells keys' ages apart only by the second, so the pace decides which it evicts.
REDIS_KEYS_PER_SECOND = 100_000
REDIS_BATCH = 1000


class Loaded(NamedTuple):
    pid: int
    live_bytes: int


@contextlib.contextmanager
def swings(built: Path, scale: float, count: int, trial: Trial) -> Iterator[Loaded]:
    peak = int(SWING_PEAK_BYTES * scale)
    allocated = peak + (count - 1) * max(0, peak - SWING_TROUGH_BYTES)
    with _held(trial, [built / "fragment", "swings", str(peak), str(count)]) as pid:
        yield Loaded(pid, allocated // LONG_LIVED_ONE_IN)


@contextlib.contextmanager
def sparse(
    built: Path, scale: float, object_bytes: int, touches_per_second: int, trial: Trial
) -> Iterator[Loaded]:
    heap = int(SPARSE_HEAP_BYTES * scale)
    numbers = map(str, (heap, object_bytes, touches_per_second))
    with _held(trial, [built / "fragment", "sparse", *numbers]) as pid:
        yield Loaded(pid, heap // 10)


@contextlib.contextmanager
def _held(trial: Trial, command: Command) -> Iterator[int]:
    loaded = trial.directory / "loaded"
    with trial.running(command) as (pid, _):
        await_while_alive(pid, loaded.exists)
        yield pid
        loaded.unlink()


def await_while_alive(pid: int, condition: Callable[[], bool]) -> None:
    while not condition():
        if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise RuntimeError(f"the workload ended early, with status or signal {ended.si_status}")
        time.sleep(0.05)


@contextlib.contextmanager
def eviction(scale: float, trial: Trial) -> Iterator[Loaded]:
    """A full Redis cache evicts small values to make room for larger ones."""
    port = free_port()
    limit = ["--maxmemory", str(int(REDIS_MEMORY_BYTES * scale))]
    command = [*redis_server(port), *limit, "--maxmemory-policy", "allkeys-lru"]
    batches = [
        [b"%d:%d" % (value_bytes, number) for number in range(first, first + REDIS_BATCH)]
        for value_bytes, keys in REDIS_KEYS_BY_VALUE_BYTES.items()
        for first in range(0, int(keys * scale), REDIS_BATCH)
    ]
    with (
        serving(trial, command, port) as (pid, _),
        socket.create_connection(("127.0.0.1", port)) as server,
        server.makefile("rb") as answers,
    ):
        began = time.monotonic()
        for number, keys in enumerate(batches):
            due = began + number * REDIS_BATCH / REDIS_KEYS_PER_SECOND
            time.sleep(max(0, due - time.monotonic()))
            server.sendall(b"".join(_request(b"SET", key, _value(key)) for key in keys))
            if any(answers.readline() != b"+OK\r\n" for _ in keys):
                raise RuntimeError("Redis refused a value")
        server.sendall(_request(b"INFO", b"memory"))
        yield Loaded(pid, int(re.findall(rb"used_memory:(\d+)", _string(answers))[0]))

        # Without a limit, so that the answers' buffers evict nothing.
        server.sendall(_request(b"CONFIG", b"SET", b"maxmemory", b"0") + _request(b"DBSIZE"))
        answers.readline()
        unchecked = int(answers.readline()[1:])
        for keys in batches:
            server.sendall(_request(b"MGET", *keys))
            answers.readline()
            unchecked -= sum(
                value == _value(key) for key in keys if (value := _string(answers)) != b""
            )
        if unchecked != 0:
            raise RuntimeError(f"{unchecked} of Redis's keys or values changed")


def _value(key: bytes) -> bytes:
    return hashlib.shake_128(key).digest(int(key.partition(b":")[0]))


def _request(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(w), w) for w in words])


def _string(answers: io.BufferedReader) -> bytes:
    """Empty for a key that is gone."""
    length = int(answers.readline()[1:])
    return answers.read(length + 2)[:-2] if length >= 0 else b""
