"""Runs CPython's regression suite under the library, a few modules to a process.

The modules that fail are run under glibc too, and count against the library unless they fail there
in the same way. Each result is kept in a file, so a run that was interrupted carries on.
"""

import argparse
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trial import GLIBC, MODES, SCANNING, SPILLING, Evidence, open_trial

GROUP_SECONDS = 3000

# These look up names or dial something other than loopback, even with no network resource.
LEFT_OUT = frozenset(
    f"test_{name}"
    for name in (
        *("asyncio", "audit", "imaplib", "logging", "nis", "nntplib", "smtpd", "smtplib"),
        *("smtpnet", "socket", "socketserver", "syslog", "timeout", "urllib", "urllib2"),
        *("urllib2net", "urllibnet", "uuid", "xmlrpc_net"),
    )
)
CASES_LEFT_OUT = (
    "*make_msgid*",
    # These expect Python's own allocator, which the library replaces.
    *("test_debugmallocstats", "test_pythonmalloc"),
    # It fails under any allocator that reuses a freed module's address, CPython's own among them.
    # Later versions skip it: python/cpython#131229.
    "test_basic_multiple_interpreters_deleted_no_reset",
)


class Result(NamedTuple):
    status: int | None  # None if it ran out of time
    failures: list[str]
    cases: int
    seen: list[int]  # an Evidence

    def agrees_with(self, other: "Result") -> bool:
        return (self.status, self.failures) == (other.status, other.failures)


def name_of(group: list[str]) -> str:
    return group[0] if len(group) == 1 else f"{group[0]}+{len(group) - 1}"


class Suite(NamedTuple):
    library: Path
    witness: Path
    results: Path
    python: Path

    def result(self, group: list[str], mode: str) -> Result:
        record = self.results / mode / f"{name_of(group)}.json"
        if not record.exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            result = self.run(group, mode, record.with_suffix(".log"))
            record.write_text(json.dumps(result._asdict()))
        return Result(**json.loads(record.read_text()))

    def run(self, group: list[str], mode: str, log: Path) -> Result:
        with open_trial(mode, self.library, self.witness) as trial:
            process = trial.start(
                self.python,
                *("-m", "test", "--verbose", *group),
                *(f"--ignore={case}" for case in CASES_LEFT_OUT),
                # With no target, pages that keep coming back wait longer, which saves hours.
                variables={
                    "OAKUM_MEMORY_TARGET": "",
                    "LD_LIBRARY_PATH": f"{self.python.parents[1]}/lib",
                },
                unprivileged=True,
            )
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=GROUP_SECONDS)
            status = process.returncode
            seen = trial.evidence()
            shutil.copy(trial.log, log)
        output = log.read_text(errors="replace")
        failures = re.findall(r"^(?:FAIL|ERROR): (\S+ \(\S+\))", output, re.MULTILINE)
        failures += re.findall(r"^test (\w+) (?:failed|crashed)", output, re.MULTILINE)
        cases = sum(map(int, re.findall(r"^Ran (\d+) tests? in", output, re.MULTILINE)))
        return Result(status, sorted(set(failures)), cases, list(seen))


def readable_by_all(python: Path, scratch: Path) -> Path:
    """The suite runs as nobody, who cannot enter a home directory."""
    if python.is_relative_to("/usr"):
        return python
    scratch.chmod(0o755)
    return (
        shutil.copytree(python.parents[1], scratch / "python", symlinks=True) / "bin" / python.name
    )


def all_modules(python: Path) -> list[str]:
    listed = subprocess.check_output([python, "-m", "test", "--list-tests"], text=True).split()
    return [module for module in listed if LEFT_OUT.isdisjoint(module.split("."))]


def differs(suite: Suite, mode: str, group: list[str]) -> bool:
    result = suite.result(group, mode)
    verdict = "ok"
    if result.status != 0:
        failed = [module for module in group if module in result.failures] or group
        verdict = "same" if result.agrees_with(suite.result(failed, GLIBC)) else "FAIL"
    print(f"{verdict:5} {name_of(group)}, {mode}: {Evidence(*result.seen)}")
    return verdict == "FAIL"


def compare(suite: Suite, groups: list[list[str]], mode: str, jobs: int) -> bool:
    with ThreadPoolExecutor(jobs) as pool:
        differing = sum(pool.map(partial(differs, suite, mode), groups))
    results = [suite.result(group, mode) for group in groups]
    total = Evidence(*map(sum, zip(*(result.seen for result in results), strict=True)))
    spilling = sum(Evidence(*result.seen).evicted_bytes > 0 for result in results)
    cases = sum(result.cases for result in results)
    print(f"{mode}: {sum(map(len, groups))} modules, {cases} cases, {total}")
    print(f"{spilling} of {len(groups)} groups spilled, and {differing} differ from glibc")
    exercised = total.returned_bytes > 0 if mode in SPILLING else total.samples > 0 and not spilling
    exercised &= total.scan_cpu_ns > 0 or mode not in SCANNING
    if not exercised:
        print(f"FAIL  the library did not do what {mode} mode should")
    return exercised and not differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--witness", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--python", type=Path, required=True, help="one that has its test package")
    parser.add_argument("--mode", choices=MODES, action="append")
    parser.add_argument("--group-size", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=3, help="many modules mostly sleep")
    parser.add_argument("modules", nargs="*")
    options = parser.parse_args()
    # A shell's background job ignores SIGINT, and so would the tests that send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    modules = options.modules or all_modules(options.python)
    size = options.group_size
    groups = [modules[first : first + size] for first in range(0, len(modules), size)]
    modes = options.mode or MODES
    version = subprocess.check_output([options.python, "--version"], text=True).split()[1]
    print(f"CPython {version}")
    with tempfile.TemporaryDirectory(prefix="oakum-python-") as scratch:
        python = readable_by_all(options.python, Path(scratch))
        suite = Suite(options.library, options.witness, options.results / version, python)
        agreed = [compare(suite, groups, mode, options.jobs) for mode in modes]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
