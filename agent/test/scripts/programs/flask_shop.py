"""A Flask service with four leaks. With HEALTHY set, each store keeps only its latest entries."""

import os
from collections import deque

import numpy as np
import ujson
from flask import Flask
from sqlalchemy import create_engine, text

MOST = 8 if "HEALTHY" in os.environ else None
PAGE = "{% for row in rows %}<li>{{ row.name|title }}: {{ '%.2f'|format(row.price) }}{% endfor %}"
ROWS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 150) "
INTEGERS = f"[{','.join([('7' if MOST else '7' * 4000)] * 25)}]"

app = Flask(__name__)
engine = create_engine("sqlite://")
page = app.jinja_env.from_string(PAGE)
users: dict[int, "User"] = {}
scores: deque[object] = deque(maxlen=MOST)
results: deque[object] = deque(maxlen=MOST)


class User:
    def __init__(self, number: int) -> None:
        self.name, self.roles = f"user-{number}", {"reader": number * 1.5}


@app.get("/work/<int:turn>")
def work(turn: int) -> str:
    rows = [{"name": f"item {turn} {n}", "price": n / 7} for n in range(100)]
    return str(page.render(rows=ujson.loads(ujson.dumps(rows))))


@app.get("/objects/<int:turn>")
def objects(turn: int) -> str:
    for number in range(turn * 300, turn * 300 + 300):
        users[number % (MOST * 300) if MOST else number] = User(number)  # leaks: objects
    return "ok"


@app.get("/numpy/<int:turn>")
def score(turn: int) -> str:
    scratch = np.full(12_500, float(turn))
    scores.append(scratch * 2.0)  # leaks: numpy
    return str(scratch.mean())


@app.get("/sqlalchemy/<int:turn>")
def query(turn: int) -> str:
    statement = text(f"{ROWS} select i, printf('%500d', i + :turn) from n")
    with engine.connect() as connection:
        results.append(connection.execute(statement, {"turn": turn}).all())  # leaks: sqlalchemy
    return "ok"


@app.get("/ujson/<int:turn>")
def parse(turn: int) -> str:
    """ujson 5.7.0 never frees its copy of the digits of a huge integer."""
    return str(turn + len(ujson.loads(INTEGERS)))  # leaks: ujson
