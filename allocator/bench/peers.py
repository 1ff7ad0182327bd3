"""The allocators that are compared, and how a program is put under each."""

import os
import subprocess
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
BASELINE = "glibc"
CONTROL = "glibc again"
OURS = "oakum"
MIMALLOC = "mimalloc 3.4"


@dataclass(frozen=True)
class Allocator:
    name: str
    library: Path
    settings: dict[str, str] = field(default_factory=dict)

    def environment(self, spill_directory: Path) -> dict[str, str]:
        return {
            "PATH": os.defpath + ":/usr/sbin",
            "LD_PRELOAD": str(self.library),
            "OAKUM_SPILL_DIR": str(spill_directory),
            "PYTHONMALLOC": "malloc",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            **self.settings,
        }


def allocators(oakum: Path) -> list[Allocator]:
    """Debian's."""
    jemalloc = LIBRARIES / "libjemalloc.so.2"
    return [
        # Named, so that it also replaces the jemalloc that Debian's Redis is linked with.
        Allocator(BASELINE, LIBRARIES / "libc.so.6"),
        Allocator("jemalloc", jemalloc),
        Allocator("jemalloc+prof", jemalloc, {"MALLOC_CONF": "prof:true"}),
        Allocator("mimalloc", LIBRARIES / "libmimalloc.so.2"),
        Allocator("TCMalloc", LIBRARIES / "libtcmalloc_minimal.so.4"),
        Allocator(OURS, oakum.resolve()),
    ]


def newest_allocators(oakum: Path, built: Path) -> list[Allocator]:
    """glibc is there twice, to show how far apart the figures of one allocator can be."""
    glibc, jemalloc, *_, ours = allocators(oakum)
    chosen = [
        glibc,
        Allocator(CONTROL, glibc.library),
        jemalloc,
        Allocator(MIMALLOC, built / "mimalloc_names.so"),
        Allocator("TCMalloc 2.18", built / "peers/lib/libtcmalloc_minimal.so.4"),
        ours,
    ]
    for allocator in chosen:
        ask = [str(built / "patterns"), "provider", "1", "1", "1"]
        provider = subprocess.check_output(ask, env=allocator.environment(built), text=True).strip()
        if not provider or not allocator.library.samefile(provider):
            raise RuntimeError(f"under {allocator.name}, malloc comes from {provider!r}")
    return chosen
