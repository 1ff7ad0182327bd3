"""Runs one program under one allocator, and asks the kernel what it cost."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from footprint import footprint, footprint_bytes
from peers import Allocator

Command = Sequence[str | Path]
LONGEST_RUN_SECONDS = 900
MARKER = "oakum-marker"
# The program would then run under its own allocator, and nothing else would show it.
NOT_IN_USE = re.compile("cannot be preloaded|oakum stands aside")


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0  # of every thread, the allocator's own included
    main_thread_seconds: float = 0
    peak_bytes: int = 0


@dataclass(frozen=True)
class Trial:
    allocator: Allocator
    directory: Path  # for the program's files and for spill files
    watch_footprint: bool = False  # which disturbs the timing
    size: float = 1  # of the program's input; at 1, most take a second or two

    def with_settings(self, **settings: str) -> "Trial":
        allocator = replace(self.allocator, settings=self.allocator.settings | settings)
        return replace(self, allocator=allocator)

    def scaled(self, count: int) -> str:
        return str(round(count * self.size))

    @contextlib.contextmanager
    def running(self, command: Command) -> Iterator[tuple[int, Cost]]:
        """Gives the pid. The cost is complete after the block, which must let the program end."""
        cost = Cost()
        began = time.perf_counter()
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                command,
                env=self.allocator.environment(self.directory),
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            ) as process,
        ):
            ended = threading.Event()
            guard = threading.Thread(target=self._watch, args=(process, cost, ended))
            guard.start()
            try:
                yield process.pid, cost
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
                on_cpu_ns = Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]
                cost.main_thread_seconds = int(on_cpu_ns) / 1e9
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
                cost.seconds = cost.seconds or time.perf_counter() - began
                cost.cpu_seconds = usage.ru_utime + usage.ru_stime
            finally:
                ended.set()
                guard.join()
                process.kill()
            errors.seek(0)
            said = errors.read().decode(errors="replace")
        if process.returncode != 0 or NOT_IN_USE.search(said):
            outcome = f"under {self.allocator.name} ended with status {process.returncode}"
            raise RuntimeError(f"{command[0]} {outcome}, and said:\n{said[-2000:]}")

    def run(self, command: Command) -> Cost:
        with self.running(command) as (_, cost):
            return cost

    def _watch(
        self, process: "subprocess.Popen[bytes]", cost: Cost, ended: threading.Event
    ) -> None:
        deadline = time.monotonic() + LONGEST_RUN_SECONDS
        while not ended.wait(0.005 if self.watch_footprint else 1):
            if time.monotonic() > deadline:
                process.kill()
            if self.watch_footprint:
                # It may end between two reads.
                with contextlib.suppress(OSError, subprocess.CalledProcessError):
                    now = footprint_bytes(process.pid, self.directory) + marker_bytes(process.pid)
                    cost.peak_bytes = max(cost.peak_bytes, now)


def marker_bytes(pid: int) -> int:
    """A marker is a child process, which has a share of the pages of its snapshot."""
    total = 0
    for other in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            _, name, _, parent, *_ = (other / "stat").read_text(errors="replace").split()
            if name == f"({MARKER})" and parent == str(pid):
                held = footprint(int(other.name), other)
                total += held.anonymous_bytes + held.page_table_bytes
    return total


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def await_listener(port: int) -> None:
    for _ in range(3000):
        with contextlib.suppress(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port)).close()
            return
        time.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")
