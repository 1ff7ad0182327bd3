"""One run of a real program under one allocator, and the proof of what that allocator did.

The drop-in comparisons depend on the built library, on witness.cc and on Debian's packages.
"""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

GLIBC = "glibc"
OBSERVE = "observe"
TOLERATE = "tolerate"
RECLAIM = "reclaim"
QUARANTINE = "quarantine"
# What each of the library's modes sets.
MODES = {
    TOLERATE: {"OAKUM_MODE": TOLERATE, "OAKUM_MEMORY_TARGET": "1"},
    OBSERVE: {"OAKUM_MODE": OBSERVE, "OAKUM_MEMORY_TARGET": "1"},
    RECLAIM: {"OAKUM_MODE": RECLAIM},
    # With no scans for proof, all the time spent on scans is that of the quarantine's marks.
    QUARANTINE: {"OAKUM_MODE": TOLERATE, "OAKUM_QUARANTINE": "true", "OAKUM_SCAN": "off"},
}
SPILLING = (TOLERATE, RECLAIM, QUARANTINE)
SCANNING = (RECLAIM, QUARANTINE)
MIB = 1 << 20
NOBODY = 65534
PATIENCE_SECONDS = 600
MOST_SPILLED = "2Gi"
INPUTS = Path(__file__).resolve().with_name("inputs")

Word = str | int | Path
Process = subprocess.Popen[bytes]


class TrialError(Exception):
    """The program misbehaved, or the allocator did not do what the trial is there to test."""


class Evidence(NamedTuple):
    """Sums over every process of a trial. The kernel has confirmed evictions and returns."""

    samples: int = 0
    spill_file_bytes: int = 0
    evicted_bytes: int = 0
    returned_bytes: int = 0
    merged_pages: int = 0
    scans: int = 0  # not the quarantine's marks, though their time counts
    scan_cpu_ns: int = 0
    reclaimed_bytes: int = 0
    unchecked_bytes: int = 0  # left the quarantine without a mark

    def __str__(self) -> str:
        return (
            f"{self.samples} samples, {self.evicted_bytes / MIB:.1f} MiB spilled, "
            f"{self.returned_bytes / MIB:.1f} MiB read back, {self.merged_pages} pages merged, "
            f"{self.scans} scans, {self.scan_cpu_ns // 1_000_000} ms of marking, "
            f"{self.reclaimed_bytes} bytes reclaimed, {self.unchecked_bytes} reused unchecked"
        )


NOTHING = Evidence()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def tell(process: Process, data: bytes) -> None:
    if process.stdin is not None:
        process.stdin.write(data)
        process.stdin.flush()


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise TrialError(complaint)


def wait_until(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS / 4
    while not holds():
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Trial:
    def __init__(self, mode: str, root: Path, library: Path, witness: Path) -> None:
        self.mode = mode
        self.directory = root / "work"
        self.log = root / "log"
        self.spill = root / "spill"
        self._stats = root / "stats"
        self._kept = root / "kept"
        self._witness = witness
        self._processes: list[Process] = []
        # Some of the programs change user.
        root.chmod(0o755)
        for directory in (self.directory, self._stats, self._kept, self.spill):
            directory.mkdir()
            directory.chmod(0o777)
        self._plain = {
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "HOME": str(self.directory),
            "TMPDIR": str(self.directory),
            "LANG": "C.UTF-8",
        }
        self._preload = {
            "LD_PRELOAD": str(shutil.copy(library, root)),
            **MODES.get(mode, {}),
            "OAKUM_STALE_AFTER": "100ms",
            "OAKUM_SPILL_LIMIT": MOST_SPILLED,
            "OAKUM_SPILL_DIR": str(self.spill),
            "OAKUM_STATS_DIR": str(self._stats),
        }

    def start(
        self,
        *command: Word,
        variables: Mapping[str, str] | None = None,
        preload: bool = True,
        unprivileged: bool = False,
        stdout: int | IO[bytes] | None = None,
    ) -> Process:
        """Its standard error goes to the log. It and its children end with the trial."""
        library = self._preload if preload and self.mode != GLIBC else {}
        user = NOBODY if unprivileged and os.geteuid() == 0 else None
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.directory,
                env={**self._plain, **library, **(variables or {})},
                stdin=subprocess.PIPE,
                stdout=log if stdout is None else stdout,
                stderr=log,
                user=user,
                group=user,
                extra_groups=None if user is None else [],
                process_group=0,
            )
        self._processes.append(process)
        return process

    def run(self, *command: Word, preload: bool = True, unprivileged: bool = False) -> bytes:
        return self.finish(
            self.start(*command, preload=preload, unprivileged=unprivileged, stdout=subprocess.PIPE)
        )

    def finish(self, process: Process, last_input: bytes = b"") -> bytes:
        output, _ = process.communicate(last_input, timeout=PATIENCE_SECONDS)
        require(process.returncode == 0, f"{process.args!r} ended with {process.returncode}")
        return output

    def wait_for_log(self, text: str, times: int = 1) -> None:
        wait_until(lambda: self.log.read_text().count(text) >= times, f"it has logged {text!r}")

    def let_spill(self, since: Evidence = NOTHING) -> None:
        """Returns once more of the heap is on disk, so that what follows has to read it back."""
        if self.mode in SPILLING:
            wait_until(
                lambda: self.evidence().evicted_bytes > since.evicted_bytes, "it has spilled"
            )
        elif self.mode == OBSERVE:
            wait_until(lambda: self.evidence().samples > since.samples, "the heap is sampled")
        if self.mode == RECLAIM:
            # As many as it takes to free an object, were one to be mistaken for a leak.
            enough = self.evidence().scans + 2
            wait_until(lambda: self.evidence().scans >= enough, "it has been scanned twice")
        elif self.mode == QUARANTINE:
            wait_until(lambda: self.evidence().scan_cpu_ns > 0, "its quarantine has been marked")

    def let_read_back(self, since: Evidence) -> None:
        if self.mode in SPILLING:
            wait_until(
                lambda: self.evidence().returned_bytes > since.returned_bytes, "it has read back"
            )

    def has_marker(self, name: str) -> bool:
        return (self._stats / name).exists()

    def evidence(self) -> Evidence:
        self.keep_segments()
        lines = subprocess.check_output(
            [self._witness, "totals_as_text"], env={"OAKUM_STATS_DIR": str(self._kept)}
        )
        rows = [map(int, line.split()) for line in lines.splitlines()]
        return Evidence(*(sum(column) for column in zip(*rows, strict=True)))

    def keep_segments(self) -> None:
        """The library removes all but the last few segments of dead processes."""
        for segment in self._stats.glob("*.oakum"):
            with suppress(FileExistsError, FileNotFoundError):
                os.link(segment, self._kept / segment.name)

    def end_processes(self) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def open_trial(mode: str, library: Path, witness: Path) -> Iterator[Trial]:
    # Not in /tmp, which is often in memory, where nothing can spill.
    with tempfile.TemporaryDirectory(
        prefix="oakum-", dir="/var/tmp", ignore_cleanup_errors=True
    ) as root:
        trial = Trial(mode, Path(root), library, witness)
        ended = threading.Event()

        def keep_segments() -> None:
            while not ended.wait(0.2):
                trial.keep_segments()

        keeper = threading.Thread(target=keep_segments)
        keeper.start()
        try:
            yield trial
        finally:
            ended.set()
            keeper.join()
            trial.end_processes()
