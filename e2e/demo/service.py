#!/usr/bin/python3
"""A small HTTP service with a real leak. Depends only on Python and ujson.

POST /parse takes a JSON array and answers with its length; GET /healthz answers "ok".
Nothing here leaks. ujson 5.7.0 does: it never frees its copy of the digits of an integer that is
too large for 64 bits, so each 4,000-digit integer in a request costs about 4 KB for ever.
"""

import argparse
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ujson

MAX_BODY_BYTES = 1 << 20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == "/healthz":
            self.answer("ok")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self.path != "/parse":
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            items = self.read_array()
        except ValueError as error:
            self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        else:
            self.answer(ujson.dumps({"items": len(items)}))

    def read_array(self) -> list[object]:
        length = int(self.headers.get("Content-Length", "0"))
        if not 0 < length <= MAX_BODY_BYTES:
            raise ValueError(f"Content-Length must be from 1 to {MAX_BODY_BYTES}")
        items = ujson.loads(self.rfile.read(length))
        if isinstance(items, list):
            return items
        raise ValueError("the body must be a JSON array")

    def answer(self, text: str) -> None:
        body = f"{text}\n".encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Stay quiet about successes; errors are still logged."""


def main() -> None:
    parser = argparse.ArgumentParser(description="An HTTP service that leaks through ujson.")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one")
    args = parser.parse_args()
    with ThreadingHTTPServer((args.host, args.port), Handler) as server:
        print(f"listening on {args.host}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
