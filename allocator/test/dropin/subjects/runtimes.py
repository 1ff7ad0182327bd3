"""Node and the JVM, whose buffers, zlib streams and compilers use malloc from many threads.

Each program fills its heap, says so, waits for a line, and then uses what it holds.
"""

import subprocess

from trial import INPUTS, Trial, Word, require, tell


def run_in_two_halves(trial: Trial, *command: Word) -> bytes:
    process = trial.start(*command, stdout=subprocess.PIPE)
    first = process.stdout.readline() if process.stdout else b""
    require(first.startswith(b"filled"), f"it said {first!r}")
    trial.let_spill()
    before = trial.evidence()
    tell(process, b"\n")
    second = process.stdout.readline() if process.stdout else b""
    require(second.startswith(b"used"), f"it said {second!r}")
    trial.let_read_back(before)
    return first + second + trial.finish(process)


def node(trial: Trial) -> object:
    return run_in_two_halves(trial, "node", INPUTS / "buffers.js")


def java(trial: Trial) -> object:
    return run_in_two_halves(trial, "java", "-Xmx256m", "-XX:-UsePerfData", INPUTS / "Buffers.java")
