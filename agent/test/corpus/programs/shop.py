"""An HTTP service for the corpus. Depends on Python and ujson. Requests are /ROUTE/KEY."""

import contextlib
import functools
import mmap
import os
import sys
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ujson

CACHED_PAGES = 600
BATCH_EVENTS = 600

batch: list[object] = []
audit_trail: list[str] = []
attachments: list[mmap.mmap] = []


def product(key: int) -> dict[str, object]:
    return {"id": key, "tags": ["new", "sale"], "text": f"product {key:08} " * 600}


@functools.lru_cache(maxsize=CACHED_PAGES)
def render(key: int) -> str:
    return ujson.dumps(product(key))


def page(key: int, _body: bytes) -> str:
    return render(key)


def event(key: int, body: bytes) -> str:
    """Collects events, and drops each full batch."""
    batch.append((key, ujson.loads(body)))
    if len(batch) >= BATCH_EVENTS:
        batch.clear()
    return "queued"


def parse(_key: int, body: bytes) -> str:
    """ujson 5.7.0 leaks its copy of the digits of each integer over 64 bits."""
    return str(len(ujson.loads(body)))


class ClosedPipe:
    def write(self, _text: str) -> int:
        raise BrokenPipeError


def export(key: int, _body: bytes) -> str:
    """ujson 5.7.0 leaks the text when the writer fails."""
    with contextlib.suppress(BrokenPipeError):
        ujson.dump(product(key), ClosedPipe())
    return "gone"


def audit(_key: int, _body: bytes) -> str:
    """Leaks small strings: nothing ever trims the list."""
    audit_trail.extend(os.urandom(100).hex() for _ in range(20))
    return "noted"


def attach(_key: int, _body: bytes) -> str:
    """Leaks memory that does not come from malloc."""
    attachments.append(mmap.mmap(-1, 256 << 10, flags=mmap.MAP_PRIVATE))
    attachments[-1].write(b"x" * (256 << 10))
    return "attached"


def report(_key: int, _body: bytes) -> str:
    """Takes much memory for a moment, and gives it back."""
    rows = b"x" * (64 << 20)
    time.sleep(3)
    return str(len(rows))


ROUTES: dict[str, Callable[[int, bytes], str]] = {
    route.__name__: route for route in (page, event, parse, export, audit, attach, report)
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        _, route, key = self.path.split("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        answer = ROUTES[route](int(key), body).encode()
        self.send_response_only(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
