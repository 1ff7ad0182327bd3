"""Greenlets, which copy parts of the thread's own stack to the heap and back."""

import sys
import zlib

from greenlet import getcurrent, greenlet

kept: list[bytes] = []


def keep_below(frames: int, number: int) -> int:
    if frames:
        # Through a built-in, so that each level takes frames on the C stack too.
        return sum(map(keep_below, [frames - 1], [number])) + 1
    for _ in range(2):
        kept.extend(bytes([number % 256]) * (600 + index) for index in range(10))
        getcurrent().parent.switch()
    return number


def run_greenlets() -> list[greenlet]:
    waiting = []
    for number in range(2000):
        task = greenlet(keep_below)
        task.switch(number * 7 % 40, number)
        task.switch()
        if number % 3 == 0:
            waiting.append(task)
        else:
            task.switch()
    return waiting


first = run_greenlets()
print("filled", len(kept), flush=True)
sys.stdin.readline()
total = sum(task.switch() for task in first + run_greenlets())
print("used", total, zlib.crc32(b"".join(kept)), flush=True)
sys.stdin.readline()
