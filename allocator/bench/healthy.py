"""Services that do not leak, each with a client that wants some things far more than others."""

import contextlib
import http.client
import json
import random
import socket
import subprocess
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from process import Command, Trial, await_listener, free_port
from programs import WORKLOADS, postgresql_backend, redis_server, serving

RECORDS = 400_000
RECORD_BYTES = 500
BATCH = 20
ZIPF_EXPONENT = 1.3


class Running(NamedTuple):
    pid: int
    ask: Callable[[], object]  # makes a request, and checks the answer


def _popular(chance: random.Random) -> int:
    """A record's number. The newer it is, the more often it is wanted."""
    while (rank := int(chance.paretovariate(ZIPF_EXPONENT - 1))) > RECORDS:
        pass
    return RECORDS - rank


def _expect(is_right: bool, answer: object) -> None:
    if not is_right:
        raise RuntimeError(f"wrong answer: {answer!r:.200}")


@contextlib.contextmanager
def _piped(trial: Trial, command: Command) -> Iterator[tuple[int, IO[bytes], IO[bytes]]]:
    with subprocess.Popen(
        command,
        env=trial.allocator.environment(trial.directory),
        cwd=trial.directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdin
        assert process.stdout
        yield process.pid, process.stdin, process.stdout
        process.terminate()


@contextlib.contextmanager
def redis(trial: Trial) -> Iterator[Running]:
    port, chance = free_port(), random.Random(1)
    with (
        serving(trial, redis_server(port), port) as (pid, _),
        socket.create_connection(("127.0.0.1", port)) as server,
        server.makefile("rb") as answers,
    ):

        def call(commands: list[str], expected: str) -> None:
            server.sendall("".join(f"{command}\r\n" for command in commands).encode())
            answer = answers.read(len(expected)).decode()
            _expect(answer == expected, answer)

        def value(key: int) -> str:
            return str(key).zfill(RECORD_BYTES)

        def ask() -> None:
            keys = [_popular(chance) for _ in range(BATCH)]
            values = "".join(f"${RECORD_BYTES}\r\n{value(key)}\r\n" for key in keys)
            call([f"GET {key}" for key in keys], values)

        for first in range(0, RECORDS, BATCH):
            sets = [f"SET {key} {value(key)}" for key in range(first, first + BATCH)]
            call(sets, "+OK\r\n" * BATCH)
        yield Running(pid, ask)


@contextlib.contextmanager
def postgresql(trial: Trial) -> Iterator[Running]:
    """One backend with a temporary table, since shared buffers do not come from malloc."""
    chance = random.Random(1)
    with _piped(trial, postgresql_backend(trial)) as (pid, statements, output):

        def call(statement: str, expected: int) -> None:
            statements.write(f"{statement}\n".encode())
            statements.flush()
            answer = next(line for line in output if b' = "' in line)
            _expect(f'"{expected}"'.encode() in answer, answer)

        def ask() -> None:
            key = _popular(chance)
            call(f"select body::int from record where id = {key}", key)

        rows = f"select n, lpad(n::text, {RECORD_BYTES}, '0') from generate_series(0, {RECORDS}) n"
        table = f"create temporary table record (id, body) as {rows}; create index on record (id)"
        call(f"{table}; analyze record; select 1", 1)
        yield Running(pid, ask)


@contextlib.contextmanager
def flask(trial: Trial) -> Iterator[Running]:
    port = free_port()
    with _piped(trial, ["/usr/bin/python3", WORKLOADS / "web_app.py", str(port)]) as (pid, _, _):
        await_listener(port)
        server = http.client.HTTPConnection("127.0.0.1", port)

        def ask() -> None:
            server.request("GET", "/mean/101")
            answer = json.load(server.getresponse())
            _expect(answer == {"mean": 50}, answer)

        yield Running(pid, ask)


@contextlib.contextmanager
def clangd(trial: Trial) -> Iterator[Running]:
    """Three files are open, and one of them is being read."""
    text = (WORKLOADS / "compile_me.cc").read_text()
    files = [(trial.directory / f"{name}.cc").as_uri() for name in "abc"]
    command = ["clangd", "--sync", "--pch-storage=memory", "--log=error"]
    with _piped(trial, command) as (pid, requests, output):

        def send(method: str, parameters: object, **rest: int) -> None:
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters, **rest})
            requests.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
            requests.flush()

        def call(method: str, parameters: object) -> None:
            send(method, parameters, id=1)
            answer: dict[str, Any] = {}
            while "id" not in answer:
                length = int(output.readline().split()[1])
                output.readline()
                answer = json.loads(output.read(length))
            _expect(bool(answer.get("result")), answer)

        def ask() -> None:
            call("textDocument/semanticTokens/full", {"textDocument": {"uri": files[-1]}})

        call("initialize", {"capabilities": {}})
        for file in files:
            opened = {"uri": file, "languageId": "cpp", "version": 1, "text": text}
            send("textDocument/didOpen", {"textDocument": opened})
        yield Running(pid, ask)


SERVICES = {"Redis": redis, "PostgreSQL": postgresql, "Flask": flask, "clangd": clangd}
