"""Runs real programs under glibc and under each mode, and fails if any result differs."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from subjects import compilers, databases, proxies, runtimes, sandboxes, stack_switchers, stress
from trial import GLIBC, MODES, SCANNING, SPILLING, Evidence, Trial, TrialError, open_trial, require

# Each does its work, checks what it can by itself, and returns what must not depend on malloc.
Program = Callable[[Trial], object]

PROGRAMS: dict[str, Program] = {
    "stress-ng": stress.stress_ng,
    "redis": databases.redis,
    "postgresql": databases.postgresql,
    "nginx": proxies.nginx,
    "squid": proxies.squid,
    "git": compilers.git,
    "gcc": compilers.gcc,
    "node": runtimes.node,
    "java": runtimes.java,
    "boost-context": stack_switchers.boost_context,
    "greenlet": stack_switchers.greenlet,
    "ruby": stack_switchers.ruby,
    **sandboxes.PROGRAMS,
}


def check_library_did_its_part(mode: str, seen: Evidence) -> None:
    if mode in SCANNING:
        require(seen.scan_cpu_ns > 0, "nothing was scanned, so the run proves little")
    elif mode in SPILLING:
        require(seen.evicted_bytes > 0, "nothing spilled, so the run proves little")
    else:
        require(seen.samples > 0, "nothing was sampled, so the run proves little")
        require(seen.spill_file_bytes == 0, "observe mode took disk space")


def agrees_with_glibc(name: str, modes: list[str], library: Path, witness: Path) -> bool:
    results = {}
    is_sandboxed = name in sandboxes.PROGRAMS  # which limits what the library can do
    for mode in (GLIBC, *modes):
        began = time.monotonic()
        with open_trial(mode, library, witness) as trial:
            try:
                results[mode] = PROGRAMS[name](trial)
                require(results[mode] == results[GLIBC], f"the results differ: {results}")
                said = trial.log.read_bytes()
                if is_sandboxed:
                    said = sandboxes.EXPECTED_WARNINGS.sub(b"", said)
                require(b"oakum: " not in said, "the library complained")
                seen = trial.evidence()
                if mode != GLIBC and not is_sandboxed:
                    check_library_did_its_part(mode, seen)
            except (TrialError, OSError, subprocess.TimeoutExpired) as error:
                print(f"FAIL  {name}, {mode}: {error}")
                print(trial.log.read_text(errors="replace")[-4000:])
                return False
        print(f"ok    {name}, {mode} ({time.monotonic() - began:.0f}s): {seen}")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--witness", type=Path, required=True)
    parser.add_argument("--mode", choices=MODES, action="append")
    parser.add_argument("programs", nargs="*", help=f"some of: {' '.join(PROGRAMS)}")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no such program: {' '.join(unknown)}")
    agreed = [
        agrees_with_glibc(name, options.mode or list(MODES), options.library, options.witness)
        for name in options.programs or PROGRAMS
    ]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
