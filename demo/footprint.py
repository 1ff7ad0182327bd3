"""What a process costs in RAM, by the kernel's account and not the allocator's."""

import os
import subprocess
from pathlib import Path


def footprint_bytes(pid: int, spill_directory: Path) -> int:
    """Anonymous and shared memory, page tables, and spill pages in the page cache."""
    process = Path("/proc", str(pid))
    lines = ((process / "smaps_rollup").read_text() + (process / "status").read_text()).splitlines()
    counted = ("Pss_Anon:", "Pss_Shmem:", "VmPTE:")
    kib = sum(int(line.split()[1]) for line in lines if line.startswith(counted))
    return kib * 1024 + sum(map(_cached_bytes, _spill_files(process, spill_directory)))


def _spill_files(process: Path, spill_directory: Path) -> list[Path]:
    files: dict[str, Path] = {}
    for link in process.glob("task/*/fd/*"):
        try:
            name = os.readlink(link)
        except OSError:
            continue  # closed since it was listed
        if Path(name).parent == spill_directory:
            files[name] = link
    return list(files.values())


def _cached_bytes(file: Path) -> int:
    return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "-o", "RES", file]))
