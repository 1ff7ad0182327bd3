"""Runs a fragmenting workload, lets its heap settle, and asks the kernel what is left."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from footprint import Footprint, footprint
from fragmenting import Loaded, await_while_alive
from peers import BASELINE, OURS, Allocator
from process import Trial

MIB = 1 << 20
TRIMMED = f"{BASELINE}+trim"


class Workload(NamedTuple):
    name: str
    load: Callable[[Trial], AbstractContextManager[Loaded]]
    settle_seconds: float


class Settled(NamedTuple):
    parts: Footprint
    live_bytes: int
    load_seconds: float
    mappings: int
    stats: dict[str, Any]  # from `oakum stats`; empty for a peer

    @property
    def footprint_bytes(self) -> int:
        return sum(self.parts)

    @property
    def waste_bytes(self) -> int:
        return self.footprint_bytes - self.live_bytes


@dataclass(frozen=True)
class Bench:
    oakum: Path
    directory: Path
    trace: bool
    # Loads take turns, which leaves a core for background threads. The waits after them overlap.
    turn: threading.Lock = field(default_factory=threading.Lock)

    def settle(self, workload: Workload, allocator: Allocator) -> dict[str, Settled]:
        """By allocator's name. One run under glibc also gives the figure after malloc_trim."""
        title = f"{workload.name} under {allocator.name}"
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.directory)))
            with self.turn:
                print(f"loading {title}", file=sys.stderr)
                began = time.monotonic()
                pid, live_bytes = stack.enter_context(workload.load(Trial(allocator, directory)))
                loaded = time.monotonic()

            def look() -> Settled:
                parts = footprint(pid, directory)
                stats = self._stats(pid) if allocator.name.startswith(OURS) else {}
                mappings = Path(f"/proc/{pid}/maps").read_bytes().count(b"\n")
                return Settled(parts, live_bytes, loaded - began, mappings, stats)

            while (left := loaded + workload.settle_seconds - time.monotonic()) > 0:
                if self.trace and left > 1:
                    _trace(f"{title}, {workload.settle_seconds - left:2.0f} s", look())
                time.sleep(min(left, 1))
            results = {allocator.name: look()}
            if allocator.name == BASELINE:
                (directory / "trim").touch()
                await_while_alive(pid, lambda: not (directory / "trim").exists())
                results[TRIMMED] = look()
        return results

    def _stats(self, pid: int) -> dict[str, Any]:
        return dict(json.loads(subprocess.check_output([self.oakum, "stats", str(pid), "--json"])))


def _trace(title: str, now: Settled) -> None:
    figures = {"footprint_bytes": now.footprint_bytes, **now.parts._asdict()}
    figures |= {
        name: now.stats.get(name, 0) for name in ("compaction_saved_bytes", "spilled_bytes")
    }
    listed = (f"{name.removesuffix('_bytes')} {size / MIB:.1f}" for name, size in figures.items())
    print(f"{title}: {', '.join(listed)} MiB; {now.mappings} mappings", file=sys.stderr)
