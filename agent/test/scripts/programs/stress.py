"""Allocates while frames, code and threads come and go. Its output is the same on every run."""

import asyncio
import ctypes
import gc
import mmap
import os
import sys
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

ROUNDS = int(sys.argv[1])
HELD = [bytes(100) for _ in range(60_000)]  # oakum starts once the heap has grown


def work(size: int = 60) -> int:
    return zlib.crc32(repr([{str(n): bytes(n * 9)} for n in range(size)]).encode())


def threads_exit() -> object:
    results: list[int] = []
    local = threading.local()

    class AtThreadExit:
        def __del__(self) -> None:
            results.append(work())

    def body() -> None:
        local.held = AtThreadExit()
        results.append(len(zlib.compress(bytes(50_000))))  # without the GIL

    threads = [threading.Thread(target=body) for _ in range(12)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted(results)


def foreign_threads() -> object:
    libc, results, thread = ctypes.CDLL(None), [], ctypes.c_ulong()
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: results.append(work()))
    for body in (callback, libc.strdup):
        libc.pthread_create(ctypes.byref(thread), None, body, b"x" * 100_000)
        libc.pthread_join(thread, None)
    return results


def code_dies() -> object:
    results, references = [], []
    for number in range(100):
        names: dict[str, Any] = {"work": work}
        exec(compile(f"def f{number}(): return work(9)", f"/made/{number}.py", "exec"), names)
        code = names[f"f{number}"].__code__
        references.append(weakref.ref(code, lambda _: results.append(work(9))))
        del code
        names.pop(f"f{number}")()  # the frame holds the last reference to its own code
    return results


def collection() -> object:
    results = []

    class Cycle:
        def __init__(self) -> None:
            self.itself, self.suspended = self, closing()
            next(self.suspended)

    def closing() -> Iterator[None]:
        try:
            yield
        finally:
            results.append(work(9))

    for _ in range(200):
        Cycle()
    gc.collect()
    return results


def deoptimisation() -> object:
    def trace(frame: FrameType, _event: str, _argument: object) -> Callable[..., Any]:
        bytes(2000 + len(frame.f_locals))
        return trace

    def add(a: Any, b: Any) -> object:  # noqa: ANN401
        return a + b

    results = [add(n, n) for n in range(500)] + [add("a" * n, "b") for n in range(500)]
    sys.settrace(trace)
    results += [add([n], [work(3)]) for n in range(30)]
    sys.settrace(None)
    return results


def recursion() -> object:
    def descend(depth: int) -> int:
        return len(bytes(600)) + (descend(depth - 1) if depth else 1 // depth)

    try:
        return descend(800)
    except ZeroDivisionError as error:
        return repr(error)


def tasks() -> object:
    async def task(size: int) -> int:
        await asyncio.sleep(0)
        return work(size)

    async def gather() -> list[int]:
        return await asyncio.gather(*map(task, range(40)))

    return asyncio.run(gather())


def greenlets() -> object:
    try:
        from greenlet import getcurrent, greenlet  # noqa: PLC0415
    except ImportError:
        return None

    def body(depth: int) -> object:
        return sum(map(body, [depth - 1])) if depth else getcurrent().parent.switch(work(20))  # type: ignore[arg-type]

    started = [greenlet(body) for _ in range(30)]
    return [each.switch(n) for n, each in enumerate(started)] + [each.switch(1) for each in started]


def forks() -> object:
    child = os.fork()
    if child == 0:
        grown = [bytes(1000) for _ in range(6000)]
        os._exit((work() + len(grown)) % 100)
    return os.waitpid(child, 0)[1]


def wild_pointers() -> object:
    """Points a running function's names and line table at what cannot be read."""
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    edge = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(edge), mmap.PAGESIZE, 0)
    long_text = "x" * 5000
    ctypes.memmove(edge - 64, id(long_text), 64)  # a string whose text runs over the edge

    def victim() -> int:
        return len(bytes(1 << 20))

    code, results = victim.__code__, []
    table = getattr(code, "co_linetable", None) or code.co_lnotab
    fields = {id(code.co_filename), id(getattr(code, "co_qualname", code.co_name)), id(table)}
    words = (ctypes.c_uint64 * 20).from_address(id(code))
    for index, true in enumerate(list(words)):
        for wild in (8, edge, edge - 8, edge - 64, 1 << 47, id(code) | 1 << 60, id(HELD)):
            if true in fields:
                words[index] = wild
                results.append(victim())
                words[index] = true
    return results


def outlive_the_interpreter() -> None:
    while True:
        zlib.compress(bytes(1000))


PARTS = (threads_exit, foreign_threads, code_dies, collection, deoptimisation, recursion, tasks)
for part in (forks, *PARTS, greenlets, wild_pointers):
    print(part.__name__, zlib.crc32(repr([part() for _ in range(ROUNDS)]).encode()), flush=True)
sys.stdin.readline()
for _ in range(6):
    threading.Thread(target=outlive_the_interpreter, daemon=True).start()
work(500)
