"""Redis, nginx and Squid, each with a client that checks every answer.

It depends on the drop-in suite's trials.
"""

import itertools
import random
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from subjects.proxies import LOOPBACK, configure, page, serve_origin
from trial import Trial, free_port, require, wait_until

CONNECTIONS = 16
REDIS_VALUE_BYTES = 16_000
REDIS_LARGE_KEYS = 64
REDIS_RESTING_KEYS = 500
REDIS_SMALL_KEYS = 1000
REDIS_ROUNDS = 200
HTTP_ROUNDS = 100
SQUID_PAGES = 150

NGINX_SETTINGS = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 16384; }
http {
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  scgi_temp_path scgi; uwsgi_temp_path uwsgi;
  upstream itself { server 127.0.0.1:PORT; keepalive 32; }
  server {
    listen 127.0.0.1:PORT;
    location /origin/ { return 200 "$arg_key FILLER"; }
    location / {
      proxy_pass http://itself/origin/; proxy_http_version 1.1; proxy_set_header Connection "";
    }
  }
}
"""
NGINX_FILLER = "x" * 2000


class Server(NamedTuple):
    pid: int
    # Sends the same requests on each server that has had as many calls. Returns their number.
    load: Callable[[], int]


Variables = Mapping[str, str]
Exchange = tuple[bytes, bytes]  # a request, and the answer or body that it must get


def connect(port: int, stack: ExitStack) -> socket.socket:
    connections = []

    def is_connected() -> bool:
        with suppress(ConnectionRefusedError):
            connections.append(socket.create_connection((LOOPBACK, port), timeout=120))
        return bool(connections)

    wait_until(is_connected, f"port {port} listens")
    connections[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return stack.enter_context(connections[0])


def receive(connection: socket.socket, size: int, begun: bytes = b"") -> bytes:
    while len(begun) < size:
        more = connection.recv(size - len(begun))
        require(bool(more), "the server hung up")
        begun += more
    return begun


def bulk(word: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(word), word)


def command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def redis_pipeline(chance: random.Random) -> Exchange:
    """Overwrites large values and small ones, passes one through a list, and reads them back."""
    steps = []
    for size, keys in ((REDIS_VALUE_BYTES, REDIS_LARGE_KEYS), (100, REDIS_SMALL_KEYS)):
        for _ in range(8):
            key, value = b"%d:%d" % (size, chance.randrange(keys)), chance.randbytes(size)
            steps.append((command(b"SET", key, value), b"+OK\r\n"))
        steps.append((command(b"GET", key), bulk(value)))
    steps.append((command(b"RPUSH", b"queue", value), b":1\r\n"))
    steps.append((command(b"LPOP", b"queue"), bulk(value)))
    return b"".join(sent for sent, _ in steps), b"".join(answer for _, answer in steps)


@contextmanager
def redis(trial: Trial, variables: Variables) -> Iterator[Server]:
    port = free_port()
    process = trial.start(
        "redis-server", "--bind", LOOPBACK, "--port", port, "--save", "", variables=variables
    )
    chance = random.Random(1)
    pipelines = itertools.cycle([redis_pipeline(chance) for _ in range(REDIS_ROUNDS)])
    with ExitStack() as stack:
        connection = connect(port, stack)
        for key in range(REDIS_RESTING_KEYS):
            connection.sendall(command(b"SET", b"resting:%d" % key, chance.randbytes(10_000)))
            require(receive(connection, 5) == b"+OK\r\n", "Redis refused a value")

        def load() -> int:
            for request, answer in itertools.islice(pipelines, 3 * REDIS_ROUNDS):
                connection.sendall(request)
                require(receive(connection, len(answer)) == answer, "Redis gave a wrong answer")
            return 3 * REDIS_ROUNDS * 20

        yield Server(process.pid, load)


def check_response(connection: socket.socket, body: bytes) -> None:
    # Squid holds back the end of a page until its start is acknowledged.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    received = b""
    while b"\r\n\r\n" not in received:
        more = connection.recv(1 << 17)
        require(bool(more), "the server hung up")
        received += more
    head, _, begun = received.partition(b"\r\n\r\n")
    length = re.search(rb"\r\nContent-Length: (\d+)", head)
    require(head.startswith(b"HTTP/1.1 200"), f"the server said {head!r}")
    require(receive(connection, int(length[1]) if length else 0, begun) == body, "a page is wrong")


@contextmanager
def http_client(pid: int, port: int, pages: Mapping[str, bytes]) -> Iterator[Server]:
    exchanges = itertools.cycle(
        (f"GET {target} HTTP/1.1\r\nHost: {LOOPBACK}\r\n\r\n".encode(), body)
        for target, body in pages.items()
    )
    with ExitStack() as stack:
        connections = [connect(port, stack) for _ in range(CONNECTIONS)]
        # One at a time, since Squid's origin has a short queue.
        for request, body in itertools.islice(exchanges, len(pages)):
            connections[0].sendall(request)
            check_response(connections[0], body)

        def load() -> int:
            for _ in range(HTTP_ROUNDS):
                batch = list(zip(connections, exchanges, strict=False))
                for connection, (request, _) in batch:
                    connection.sendall(request)
                for connection, (_, body) in batch:
                    check_response(connection, body)
            return HTTP_ROUNDS * CONNECTIONS

        yield Server(pid, load)


@contextmanager
def nginx(trial: Trial, variables: Variables) -> Iterator[Server]:
    """A reverse proxy for itself."""
    port = free_port()
    settings = NGINX_SETTINGS.replace("PORT", str(port)).replace("FILLER", NGINX_FILLER)
    (trial.directory / "nginx.conf").write_text(settings)
    process = trial.start(
        "nginx", "-e", "stderr", "-p", trial.directory, "-c", "nginx.conf", variables=variables
    )
    pages = {f"/?key={key}": f"{key} {NGINX_FILLER}".encode() for key in range(1000)}
    with http_client(process.pid, port, pages) as server:
        yield server


@contextmanager
def squid(trial: Trial, variables: Variables) -> Iterator[Server]:
    """Serves pages from its memory cache. Its own pools would keep most frees from malloc."""
    port = free_port()
    with serve_origin() as origin:
        configure(trial, "squid.conf", port=port, origin=origin)
        with (trial.directory / "squid.conf").open("a") as settings:
            settings.write("memory_pools off\n")
        process = trial.start(
            *("squid", "-N", "-n", f"oakum{port}", "-f", trial.directory / "squid.conf"),
            variables=variables,
            unprivileged=True,  # as root it would change user, after which it cannot be paused
        )
        pages = {f"http://{LOOPBACK}:{origin}/{key}": page(key) for key in range(SQUID_PAGES)}
        with http_client(process.pid, port, pages) as server:
            yield server
        process.terminate()  # so that it removes its shared memory
        trial.finish(process)
