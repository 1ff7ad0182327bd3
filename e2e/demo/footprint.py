"""What a process costs in RAM, by the kernel's account and not the allocator's."""

import contextlib
import functools
import os
import re
import stat
import subprocess
from pathlib import Path
from typing import NamedTuple

KEEPER_THREAD = "oakum"
# A mapping's device and inode. In smaps, also its proportional size and its privately copied pages.
MAPPING = re.compile(r"^\w+-\w+ \S+ \w+ (\w+):(\w+) (\d+)", re.M)
SIZED_MAPPING = re.compile(MAPPING.pattern + r".*?^Pss: +(\d+).*?^Anonymous: +(\d+)", re.M | re.S)

FileId = tuple[int, int]  # device and inode


class Footprint(NamedTuple):
    anonymous_bytes: int
    shared_bytes: int  # not in oakum's files
    page_table_bytes: int
    file_bytes: int  # the pages of oakum's files that are in RAM, mapped or not


def footprint_bytes(pid: int, spill_directory: Path) -> int:
    return sum(footprint(pid, spill_directory))


def footprint(pid: int, spill_directory: Path) -> Footprint:
    process = Path("/proc", str(pid))
    lines = ((process / "smaps_rollup").read_text() + (process / "status").read_text()).splitlines()

    def field(name: str) -> int:
        return sum(int(line.split()[1]) for line in lines if line.startswith(name)) * 1024

    files = _own_files(process, spill_directory)
    return Footprint(
        field("Pss_Anon:"),
        _other_shared_bytes(process, files) if field("Pss_Shmem:") else 0,
        field("VmPTE:"),
        sum(_resident_bytes(link, device) for (device, _), link in files.items()),
    )


def _own_files(process: Path, spill_directory: Path) -> dict[FileId, Path]:
    """The spill files, and the memory files, such as the one that holds merged pages."""
    files: dict[FileId, Path] = {}
    for link in process.glob("task/*/fd/*"):
        with contextlib.suppress(OSError):  # closed since it was listed
            name = os.readlink(link)
            if Path(name).parent == spill_directory or (
                name.startswith("/memfd:")
                and (link.parents[1] / "comm").read_text().strip() == KEEPER_THREAD
            ):
                status = link.stat()
                if stat.S_ISREG(status.st_mode):
                    files[status.st_dev, status.st_ino] = link
    return files


def _other_shared_bytes(process: Path, counted: dict[FileId, Path]) -> int:
    """Added up, since subtracting thousands of rounded figures from Pss_Shmem is megabytes off."""

    def is_other(major: str, minor: str, inode: str) -> bool:
        device = os.makedev(int(major, 16), int(minor, 16))
        return device in _memory_devices() and (device, int(inode)) not in counted

    # smaps is slow to read, and holds up the process's own calls to mmap.
    if not any(is_other(*file) for file in set(MAPPING.findall((process / "maps").read_text()))):
        return 0
    mappings = SIZED_MAPPING.findall((process / "smaps").read_text())
    return 1024 * sum(
        max(0, int(proportional) - int(copied))
        for *file, proportional, copied in mappings
        if is_other(*file)
    )


@functools.cache
def _memory_devices() -> set[int]:
    """Each tmpfs, and the kernel's own, which holds memory files and shared anonymous memory."""
    mounts = Path("/proc/self/mountinfo").read_text()
    numbers = re.findall(r"^\d+ \d+ (\d+):(\d+) .* - tmpfs ", mounts, re.M)
    with open(os.memfd_create("probe"), "rb") as probe:
        internal = os.fstat(probe.fileno()).st_dev
    return {internal, *(os.makedev(int(major), int(minor)) for major, minor in numbers)}


def _resident_bytes(file: Path, device: int) -> int:
    try:
        descriptor = os.open(file, os.O_PATH)
    except FileNotFoundError:
        return 0  # closed since it was listed
    try:
        # fincore overlooks pages of a memory file that were allocated and never written.
        if device in _memory_devices():
            return os.fstat(descriptor).st_blocks * 512
        held = f"/proc/{os.getpid()}/fd/{descriptor}"
        return int(subprocess.check_output(["fincore", "-b", "--noheadings", "-o", "RES", held]))
    finally:
        os.close(descriptor)
