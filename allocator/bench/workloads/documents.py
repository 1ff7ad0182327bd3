"""Everyday Python: parses source, round-trips JSON, and builds and drops an index."""

import argparse
import ast
import collections
import inspect
import json
import sys

SIZE = float(sys.argv[1])


def parse_source() -> int:
    source = inspect.getsource(argparse)
    return sum(len(ast.dump(ast.parse(source))) for _ in range(round(4 * SIZE)))


def round_trip_json() -> int:
    numbers = range(int(20_000 * SIZE))
    rows = [{"id": n, "name": f"row {n}", "tags": [str(n % 7), str(n % 11)]} for n in numbers]
    return sum(len(json.loads(json.dumps(rows))) for _ in range(6))


def index_words() -> int:
    index: dict[str, list[tuple[int, int]]] = collections.defaultdict(list)
    for line in range(int(60_000 * SIZE)):
        for column, word in enumerate(f"a{line % 5003} b{line % 701} c{line}".split()):
            index[word].append((line, column))
    return len(sorted(index, key=str.upper))


if __name__ == "__main__":
    print(sum(parse_source() + round_trip_json() + index_words() for _ in range(2)))
