"""The real programs. A server's clients run under glibc, and their CPU time is not counted."""

import contextlib
import os
import re
import signal
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from process import Command, Cost, Trial, await_listener, free_port

WORKLOADS = Path(__file__).resolve().parent / "workloads"
NGINX_REQUESTS = 20_000
NGINX_SETTINGS = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; gzip on; gzip_types *; gzip_proxied any; gzip_http_version 1.0;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  upstream itself { server 127.0.0.1:PORT; keepalive 32; }
  server {
    listen 127.0.0.1:PORT;
    location /page { gzip off; return 200 "PAGE"; }
    location / {
      proxy_pass http://itself/page; proxy_http_version 1.1; proxy_set_header Connection "";
    }
  }
}
"""


@contextlib.contextmanager
def serving(trial: Trial, command: Command, port: int) -> Iterator[tuple[int, Cost]]:
    with trial.running(command) as (pid, cost):
        await_listener(port)
        began = time.perf_counter()
        yield pid, cost
        cost.seconds = time.perf_counter() - began
        os.kill(pid, signal.SIGTERM)


def redis_server(port: int) -> Command:
    return ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]


def redis_load(port: int, *arguments: str) -> str:
    client = ["redis-benchmark", "-h", "127.0.0.1", "-p", str(port), "--csv"]
    return subprocess.check_output([*client, *arguments], text=True)


def redis(trial: Trial) -> Cost:
    port = free_port()
    with serving(trial, redis_server(port), port) as (_, cost):
        shape = ["-n", "120000", "-P", "32", "-r", "100000", "-d", "100"]
        redis_load(port, *shape, "-t", "set,get,lpush,lpop,hset,zadd")
    return cost


def nginx(trial: Trial) -> Cost:
    port = free_port()
    settings = trial.directory / "nginx.conf"
    page = " ".join(f"word{n * n % 89}" for n in range(300))
    settings.write_text(NGINX_SETTINGS.replace("PORT", str(port)).replace("PAGE", page))
    command: Command = ["nginx", "-e", "stderr", "-p", trial.directory, "-c", settings]
    with serving(trial, command, port) as (_, cost):
        client = ["wrk", "-t1", "-c16", "-d2s", "-H", "Accept-Encoding: gzip"]
        report = subprocess.check_output([*client, f"http://127.0.0.1:{port}/"], text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"nginx failed requests:\n{report}")
    # wrk runs for a time, so scale to a number of requests.
    share = NGINX_REQUESTS / int(re.findall(r"(\d+) requests in", report)[0])
    times = (cost.seconds, cost.cpu_seconds, cost.main_thread_seconds)
    elapsed, cpu, main_thread = (seconds * share for seconds in times)
    return Cost(elapsed, cpu, main_thread, cost.peak_bytes)


def python(trial: Trial) -> Cost:
    return trial.run(["/usr/bin/python3", WORKLOADS / "documents.py"])


def compiler(trial: Trial) -> Cost:
    # The compiler proper, so that one process does all the work.
    cc1plus = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    as_the_driver_does = ["-D_GNU_SOURCE", "-imultiarch", sysconfig.get_config_var("MULTIARCH")]
    source = WORKLOADS / "compile_me.cc"
    return trial.run([cc1plus, "-quiet", *as_the_driver_does, "-O2", "-g", source, "-o", "out.s"])


def sqlite(trial: Trial) -> Cost:
    return trial.run(["sqlite3", "-bail", ":memory:", f".read '{WORKLOADS / 'orders.sql'}'"])


# Jobs that build a large table and end. While they run, they look just like a leak.
TABLE_JOBS: dict[str, Command] = {
    "Perl": ["perl", "-e", 'my %t; $t{"key $_"} = [$_, "value $_" x 8] for 1 .. 1_000_000'],
    "Python": [
        "/usr/bin/python3",
        "-c",
        "t = {f'key {n}': (n, f'value {n}' * 8) for n in range(1_500_000)}",
    ],
}

PROGRAMS: dict[str, Callable[[Trial], Cost]] = {
    "Redis": redis,
    "Python": python,
    "C++ compile": compiler,
    "SQLite": sqlite,
    "nginx": nginx,
}
