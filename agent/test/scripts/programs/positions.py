"""Keeps one large object at each of many awkward places, and prints those places as JSON."""

import asyncio
import copy
import json
import random
import sys
import threading
import time
import zlib
from collections.abc import Iterator

BYTES = 8 << 20  # so large that it is always sampled; its pages are never touched
PLACES: list[dict[str, object]] = []
KEPT: list[object] = [bytes(BYTES), bytes(BYTES)]  # oakum starts once the heap has grown


def keep(thing: object) -> None:
    frame = sys._getframe(1)
    code = frame.f_code
    KEPT.append(thing)
    PLACES.append({"function": code.co_name, "file": code.co_filename, "line": frame.f_lineno})


def run(source: str, file: str) -> None:
    exec(compile(source, file, "exec"), {"keep": keep, "BYTES": BYTES})


def long_function(chance: random.Random) -> str:
    """Its steps in line and in offset, forwards and back, take every form in a line table."""
    lines = ["def long(n):", "  for _ in range(1):"]
    for _ in range(60):
        lines += [""] * chance.choice([0, 0, 1, 2, 40, 130, 300, 5000])
        lines += ["    " + "n += 1; " * chance.choice([1, 1, 9, 200])] * chance.randrange(2)
        lines += ["    n = max(", *["      n,"] * chance.choice([2, 140]), "    )"]
        lines += [" " * 4 + chance.choice(["", "n = 1;" + " " * 200]) + "keep(bytes(BYTES))"]
    return "\n".join([*lines, "long(0)"])


def generator() -> Iterator[None]:
    yield
    keep(bytes(BYTES))


async def coroutine() -> None:
    await asyncio.sleep(0)
    keep(bytes(BYTES))


def recurse(depth: int) -> None:
    if depth > 0:
        recurse(depth - 1)
    else:
        keep(bytes(BYTES))


def main() -> None:
    # Samples in a new module are dropped until the keeper has indexed it.
    zlib.decompress(zlib.compress(bytes(BYTES), 1))
    time.sleep(2)
    run(long_function(random.Random(int(sys.argv[1]))), "/app/long.py")
    for name in ("café", "泄漏", "𠀀_beyond_the_first_plane"):
        run(f"def {name}():\n  keep(bytes(BYTES))\n{name}()", f"/app/{name}.py")
    run("keep(bytes(BYTES))", "/app/\x1b[31m\n.py")
    for number in range(40):  # each piece of code is freed, and the next takes its addresses
        run("keep(bytes(BYTES))", f"/app/made-{number:02}.py")

    list(generator())
    asyncio.run(coroutine())
    recurse(900)
    thread = threading.Thread(target=lambda: keep(bytes(BYTES)))
    thread.start()
    thread.join()

    nested: object = bytearray(BYTES)
    for _ in range(12):
        nested = [nested]
    keep(copy.deepcopy(nested))  # under many frames of a library
    keep(zlib.decompress(zlib.compress(bytes(BYTES), 1), bufsize=2 * BYTES))

    print(json.dumps(PLACES), flush=True)
    sys.stdin.read()


main()
