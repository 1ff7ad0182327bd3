"""git and gcc, whose output is the same to the byte on every run."""

import os
import random
from contextlib import suppress

from trial import INPUTS, Trial, digest, tell, wait_until

FILES = 40
COMMITS = 300


def history() -> list[bytes]:
    """Commits for `git fast-import`, each of which changes a few lines of a few files."""
    chance = random.Random(1)
    files = [[chance.randbytes(30).hex() for _ in range(300)] for _ in range(FILES)]
    commits = []
    for number in range(COMMITS):
        text = f"commit refs/heads/main\ncommitter test <> {number} +0000\ndata 2\nc\n"
        for index in chance.sample(range(FILES), 3):
            files[index].insert(chance.randrange(300), chance.randbytes(30).hex())
            content = "\n".join(files[index])
            text += f"M 644 inline {index % 7}/{index}\ndata {len(content)}\n{content}\n"
        commits.append(text.encode())
    return commits


def git(trial: Trial) -> object:
    commits = history()
    trial.run("git", "init", "--quiet", "--bare", "--initial-branch=main", "origin")
    in_origin = ("git", "-C", "origin")
    importer = trial.start(*in_origin, "fast-import", "--quiet")
    tell(importer, b"".join(commits))
    trial.finish(importer)
    trial.run(*in_origin, "repack", "-adfq", "--threads=3")

    # It keeps the bases of deltas in its heap, which spill between the two halves.
    objects = trial.run(*in_origin, "rev-list", "--objects", "--no-object-names", "main")
    before = trial.evidence()
    with (trial.directory / "objects").open("wb") as contents:
        reader = trial.start(*in_origin, "cat-file", "--batch", stdout=contents)
        tell(reader, objects)
        trial.let_spill(before)
        before = trial.evidence()
        tell(reader, objects)
        trial.let_read_back(before)
        trial.finish(reader)

    trial.run("git", "clone", "--quiet", "--no-local", "origin", "copy")
    commands = (("fsck", "--strict"), ("log", "--patch"), ("blame", "0/0"), ("grep", "abc"))
    outputs = [trial.run("git", "-C", "copy", *command) for command in commands]
    return [digest(output) for output in (*outputs, (trial.directory / "objects").read_bytes())]


def gcc(trial: Trial) -> object:
    """The source includes a pipe, which holds the compiler up half-way while its heap spills."""
    pipe = trial.directory / "pause.h"
    os.mkfifo(pipe)
    compiler = trial.start(
        *("g++", "-std=c++20", "-O2", "-g", f"-fdebug-prefix-map={trial.directory}=."),
        *("-DPAUSE", "-I.", "-o", "program", INPUTS / "words.cc"),
    )
    writers = []

    def is_held_up() -> bool:
        with suppress(OSError):
            writers.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        return bool(writers) or compiler.poll() is not None

    wait_until(is_held_up, "the compiler has reached the pipe")
    trial.let_spill()
    for writer in writers:
        os.close(writer)
    trial.finish(compiler)
    program = trial.directory / "program"
    return digest(program.read_bytes()), trial.run(program)
