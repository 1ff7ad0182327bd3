"""The real programs. A server's clients run under glibc, and their CPU time is not counted."""

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from process import Command, Cost, Trial, await_listener, free_port

WORKLOADS = Path(__file__).resolve().parent / "workloads"
# PostgreSQL refuses to run as root.
UNPRIVILEGED = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (
    os.geteuid() == 0
)
POSTGRESQL_QUERIES = """
create temporary table event as select n as id, md5(n::text) as key, jsonb_build_object('kind', n % 50, 'note', repeat('x', n % 90)) as body from generate_series(1, ROWS) as n;
create index on event (key);
select count(*) from (select body->>'kind', array_agg(key order by key) from event group by 1) as kinds;
select count(*) from event a join event b on a.key = b.key where a.body = b.body;
do $$ begin for n in 1 .. ROWS / 20 loop execute format('select body from event where key = %L', md5(n::text)); end loop; end $$;
"""  # noqa: E501 - in single-user mode, each line is a statement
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


def _redis_with(trial: Trial, *shape: str) -> Cost:
    port = free_port()
    with serving(trial, redis_server(port), port) as (_, cost):
        redis_load(port, *shape)
    return cost


def redis(trial: Trial) -> Cost:
    counts = ["-n", trial.scaled(120_000), "-r", trial.scaled(100_000)]
    return _redis_with(
        trial, *counts, "-P", "32", "-d", "100", "-t", "set,get,lpush,lpop,hset,zadd"
    )


def redis_with_large_values(trial: Trial) -> Cost:
    counts = ["-n", trial.scaled(30_000), "-r", trial.scaled(4000)]
    return _redis_with(trial, *counts, "-P", "4", "-d", "16384", "-t", "set,get")


def nginx(trial: Trial) -> Cost:
    port = free_port()
    settings = trial.directory / "nginx.conf"
    page = " ".join(f"word{n * n % 89}" for n in range(300))
    settings.write_text(NGINX_SETTINGS.replace("PORT", str(port)).replace("PAGE", page))
    command: Command = ["nginx", "-e", "stderr", "-p", trial.directory, "-c", settings]
    with serving(trial, command, port) as (_, cost):
        seconds = max(round(2 * trial.size), 1)
        client = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-H", "Accept-Encoding: gzip"]
        report = subprocess.check_output([*client, f"http://127.0.0.1:{port}/"], text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"nginx failed requests:\n{report}")
    # wrk runs for a time, so scale to a number of requests.
    share = NGINX_REQUESTS * trial.size / int(re.findall(r"(\d+) requests in", report)[0])
    times = (cost.seconds, cost.cpu_seconds, cost.main_thread_seconds)
    elapsed, cpu, main_thread = (seconds * share for seconds in times)
    return Cost(elapsed, cpu, main_thread, cost.peak_bytes)


def _script(interpreter: str, name: str) -> Callable[[Trial], Cost]:
    found = shutil.which(interpreter) or interpreter
    return lambda trial: trial.run([found, WORKLOADS / name, str(trial.size)])


def compiler(trial: Trial) -> Cost:
    # The compiler proper, so that one process does all the work.
    cc1plus = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    as_the_driver_does = ["-D_GNU_SOURCE", "-imultiarch", sysconfig.get_config_var("MULTIARCH")]
    source = WORKLOADS / "compile_me.cc"
    work = ["-O2", "-g"] if trial.size >= 1 else ["-fsyntax-only"]
    return trial.run([cc1plus, "-quiet", *as_the_driver_does, *work, source, "-o", "out.s"])


def sqlite(trial: Trial) -> Cost:
    script = [f".parameter set @size {trial.size}", f".read '{WORKLOADS / 'orders.sql'}'"]
    return trial.run(["sqlite3", "-bail", ":memory:", *script])


def short_lived_tool(trial: Trial) -> Cost:
    pods = [{"name": f"pod-{n}", "node": n % 9} for n in range(int(trial.scaled(10_000)))]
    (trial.directory / "pods.json").write_text(json.dumps(pods))
    return trial.run(["jq", "group_by(.node) | map(map(.name))", "pods.json"])


def _postgresql_program(name: str) -> Command:
    return [*UNPRIVILEGED, max(Path("/usr/lib/postgresql").glob("*/bin")) / name]


@functools.cache
def _postgresql_cluster() -> "tempfile.TemporaryDirectory[str]":
    directory = tempfile.TemporaryDirectory()
    if UNPRIVILEGED:
        shutil.chown(directory.name, "nobody")
    command = [*_postgresql_program("initdb"), "--no-sync", "--locale=C", directory.name]
    subprocess.run(command, check=True, capture_output=True, cwd=directory.name)
    return directory


def postgresql_backend(trial: Trial) -> Command:
    """Just one, which is where the work is done. It reads statements from its input."""
    trial.directory.chmod(0o777)
    settings = ["--work_mem=64MB", "--temp_buffers=256MB", "--exit_on_error=on", "--jit=off", "-F"]
    backend = [*_postgresql_program("postgres"), "--single", "-D", _postgresql_cluster().name]
    return [*backend, *settings, "postgres"]


def postgresql(trial: Trial) -> Cost:
    (trial.directory / "in").write_text(POSTGRESQL_QUERIES.replace("ROWS", trial.scaled(150_000)))
    return trial.run(["sh", "-c", 'exec "$@" <in', "sh", *postgresql_backend(trial)])


def rocksdb(trial: Trial) -> Cost:
    work = ["--benchmarks=fillrandom,readrandom,seekrandom", f"--num={trial.scaled(100_000)}"]
    settings = ["--db=db", "--write_buffer_size=4194304", "--disable_wal", "--seed=1"]
    return trial.run(["db_bench", *work, *settings])


# Jobs that build a large table and end. While they run, they look just like a leak.
TABLE_JOBS: dict[str, Command] = {
    "Perl": ["perl", "-e", 'my %t; $t{"key $_"} = [$_, "value $_" x 8] for 1 .. 1_000_000'],
    "Python": [
        "/usr/bin/python3",
        "-c",
        "t = {f'key {n}': (n, f'value {n}' * 8) for n in range(1_500_000)}",
    ],
}

Programs = dict[str, Callable[[Trial], Cost]]

# The features' own benchmarks use only these.
PROGRAMS: Programs = {
    "Redis": redis,
    "Python": _script("/usr/bin/python3", "documents.py"),
    "C++ compile": compiler,
    "SQLite": sqlite,
    "nginx": nginx,
}
TUNED_TO: Programs = PROGRAMS | {
    "Redis, 16 KB values": redis_with_large_values,
    "Perl": _script("perl", "words.pl"),
    "jq": short_lived_tool,
}
# Never profile these to tune the allocator, or they will no longer tell how a new program fares.
HELD_OUT: Programs = {
    "Ruby": _script("ruby", "catalogue.rb"),
    "Node": _script("node", "messages.js"),
    "PostgreSQL": postgresql,
    "RocksDB": rocksdb,
}
