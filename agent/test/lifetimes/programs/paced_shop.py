"""A paced service that keeps what it makes for different times. Depends on the standard library."""

import collections
import csv
import datetime
import decimal
import hashlib
import importlib
import io
import json
import pickle
import random
import re
import sys
import time
import xml.etree.ElementTree as ET
import zlib
from collections.abc import Callable

TICK_SECONDS = 0.05
PLUGINS = ("asyncio", "email.parser", "http.server", "logging.handlers", "argparse", "unittest")

dice = random.Random(int(sys.argv[1]))


def order() -> dict[str, object]:
    lines = [{"sku": f"sku-{dice.randrange(10**6)}", "price": dice.random()} for _ in range(30)]
    return {"id": dice.randrange(10**9), "lines": lines, "note": "gift " * dice.randrange(400)}


def answer() -> object:
    text = json.dumps(order())
    words = sorted(set(re.findall(r"sku-\d+", text)))
    return hashlib.sha256(zlib.compress(",".join(words).encode())).hexdigest()


def export() -> object:
    out = io.StringIO()
    csv.writer(out).writerows((i, decimal.Decimal(i) / 7, "x" * i) for i in range(150))
    return list(csv.reader(out.getvalue().splitlines()))


def feed() -> object:
    items = "".join(f'<item id="{i}">{"text " * dice.randrange(60)}</item>' for i in range(80))
    return ET.fromstring(f"<feed>{items}</feed>")


def session() -> object:
    return pickle.loads(pickle.dumps((order(), datetime.datetime.now(datetime.UTC))))


def page() -> object:
    return json.loads(json.dumps([order() for _ in range(2)])), dice.randbytes(20_000)


# Each tick calls a function so many times, and keeps its results for so many seconds.
WORK: list[tuple[Callable[[], object], int, float]] = [
    (answer, 3, 0),
    (export, 1, 0.3),
    (feed, 1, 0.04),
    (session, 2, 4),
    (page, 1, 25),
]


def main() -> None:
    catalogue = {f"product-{i}": (i, bytes(i % 900)) for i in range(15_000)}
    time.sleep(1)
    for plugin in PLUGINS:
        importlib.import_module(plugin)
    kept: list[collections.deque[tuple[float, object]]] = [collections.deque() for _ in WORK]
    while catalogue:
        for (make, times, seconds), queue in zip(WORK, kept, strict=True):
            queue.extend((time.monotonic() + seconds, make()) for _ in range(times))
            while queue and queue[0][0] <= time.monotonic():
                queue.popleft()
        time.sleep(TICK_SECONDS)


if __name__ == "__main__":
    main()
