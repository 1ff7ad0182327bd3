"""nginx, which forks new workers on each reload, and Squid, which caches in its heap."""

import gzip
import random
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Template

from trial import INPUTS, SCANNING, Trial, digest, free_port, require

LOOPBACK = "127.0.0.1"
PAGES = 150
RELOADS = 3
MAP_ENTRIES = 20_000


def page(number: int) -> bytes:
    chance = random.Random(number)
    return chance.randbytes(chance.randrange(1, 50_000)).hex().encode()


class Origin(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = page(int(self.path.strip("/")))
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=86400")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serve_origin() -> Iterator[int]:
    with ThreadingHTTPServer((LOOPBACK, 0), Origin) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def fetch(port: int, target: str, header: str) -> tuple[bytes, str]:
    with closing(HTTPConnection(LOOPBACK, port, timeout=120)) as connection:
        connection.request("GET", target, headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        body = response.read()
    require(response.status == HTTPStatus.OK, f"{target} gave {response.status}")
    zipped = response.getheader("Content-Encoding") == "gzip"
    return gzip.decompress(body) if zipped else body, response.getheader(header, "")


def configure(trial: Trial, name: str, **values: object) -> None:
    template = Template((INPUTS / name).read_text())
    (trial.directory / name).write_text(template.safe_substitute(values, work=trial.directory))


def nginx(trial: Trial) -> object:
    """Workers read a large map from the heap that their master built, spilled and forked."""
    port = free_port()
    answers = []
    with serve_origin() as origin:

        def write_generation(generation: int) -> None:
            entries = (
                f"/{key} {generation}-{key}-{'x' * (key % 99)};" for key in range(MAP_ENTRIES)
            )
            configure(trial, "nginx.conf", port=port, origin=origin, entries="\n".join(entries))

        write_generation(0)
        master = trial.start("nginx", "-e", "stderr", "-p", trial.directory, "-c", "nginx.conf")
        trial.wait_for_log("start worker process")
        trial.let_spill()
        for generation in range(1, RELOADS + 1):
            write_generation(generation)
            master.send_signal(signal.SIGHUP)
            for number in range(PAGES // 3):  # no request may fail during a reload
                require(fetch(port, f"/{number}", "")[0] == page(number), "a page is damaged")
            trial.wait_for_log("exited with code 0", times=2 * generation)
            for number in range(0, MAP_ENTRIES, MAP_ENTRIES // PAGES * 3):
                body, entry = fetch(port, f"/{number}", "X-Entry")
                answers.append(body + entry.encode())
        master.send_signal(signal.SIGQUIT)
        trial.finish(master)
    require("exited on signal" not in trial.log.read_text(), "a worker crashed")
    return digest(b"".join(answers))


def squid(trial: Trial) -> object:
    """Pages come back from a memory cache that has spilled, before and after a reconfiguration."""
    port = free_port()
    answers = []
    with serve_origin() as origin:
        configure(trial, "squid.conf", port=port, origin=origin)
        name = f"oakum{port}"  # of its shared memory
        server = trial.start(
            *("squid", "-N", "-d1", "-n", name, "-f", trial.directory / "squid.conf"),
            # As root it would change user, after which it cannot be paused.
            unprivileged=trial.mode in SCANNING,
        )

        def read_pages(starts: int) -> None:
            trial.wait_for_log("Accepting HTTP", times=starts)
            for number in range(PAGES):
                body, cache = fetch(port, f"http://{LOOPBACK}:{origin}/{number}", "X-Cache")
                require(body == page(number), "a page is damaged")
                answers.append(cache.split()[0])

        before = trial.evidence()
        read_pages(1)
        trial.let_spill(before)
        read_pages(1)
        server.send_signal(signal.SIGHUP)
        read_pages(2)
        server.terminate()
        trial.finish(server)
    require(answers.count("HIT") == 2 * PAGES, "the pages did not come from the cache")
    return answers.count("MISS")
