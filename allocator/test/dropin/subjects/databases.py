"""Redis, which forks to save, and PostgreSQL, which forks for each client."""

import random
import signal
import subprocess
from pathlib import Path

from trial import Process, Trial, digest, require, tell, wait_until

REDIS_KEYS = 12_000
REDIS_SAVES = 3
CLIENTS = 4
TRANSACTIONS = 250


class Redis:
    def __init__(self, trial: Trial, name: str, *, preload: bool) -> None:
        self.trial = trial
        self.socket = trial.directory / f"{name}.socket"
        self.server = trial.start(
            *("redis-server", "--port", 0, "--unixsocket", self.socket, "--save", ""),
            *("--enable-debug-command", "yes", "--lazyfree-lazy-user-del", "yes"),
            preload=preload,
        )
        wait_until(self.socket.exists, "Redis listens")
        wait_until(lambda: self.ask("ping") == "PONG", "Redis has loaded")

    def _client(self, *words: str) -> Process:
        return self.trial.start(
            "redis-cli", "-s", self.socket, *words, preload=False, stdout=subprocess.PIPE
        )

    def ask(self, *words: str) -> str:
        return self.trial.finish(self._client(*words)).decode().strip()

    def change(self, seed: int, count: int) -> None:
        chance = random.Random(seed)
        commands = []
        for _ in range(count):
            key = chance.randrange(REDIS_KEYS)
            value = chance.randbytes(chance.randrange(1, 400)).hex()
            forms = (
                f"set string{key} {value}",
                f"append string{key} {value}",
                f"hset hash{key % 50} {key} {value}",
                f"rpush list{key % 50} {value}",
                f"zadd sorted{key % 50} {key} {value}",
                f"del string{key}",
            )
            commands.append(chance.choice(forms) + "\r\n")
        self.trial.finish(self._client("--pipe", "--pipe-timeout", "0"), "".join(commands).encode())

    def stop(self) -> None:
        self.server.terminate()
        self.trial.finish(self.server)


def redis(trial: Trial) -> object:
    """Each dump, loaded by a server without the library, must hold the data as of its fork."""
    server = Redis(trial, "tested", preload=True)
    digests = []
    for save in range(REDIS_SAVES):
        before = trial.evidence()
        server.change(save, REDIS_KEYS)
        trial.let_spill(before)
        digests.append(server.ask("debug", "digest"))
        server.ask("config", "set", "rdb-key-save-delay", "50")  # so that the changes overlap it
        require("started" in server.ask("bgsave"), "the save did not start")
        server.change(-1 - save, REDIS_KEYS // 4)
        wait_until(lambda: "bgsave_in_progress:0" in server.ask("info"), "the save has ended")
        require("rdb_last_bgsave_status:ok" in server.ask("info"), "the save failed")
        checker = Redis(trial, f"checker{save}", preload=False)
        require(checker.ask("debug", "digest") == digests[-1], "the dump holds other data")
        checker.stop()
    digests.append(server.ask("debug", "digest"))
    server.stop()
    return digests


def postgresql(trial: Trial) -> object:
    """Every transfer is in each of the four tables, and every index matches its table."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    data = trial.directory / "data"
    address = ("--host", trial.directory, "--username", "tester")
    trial.run(
        *(programs / "initdb", "--no-sync", "--data-checksums", "--username", "tester", data),
        unprivileged=True,
    )
    server = trial.start(
        *(programs / "postgres", "-D", data, "-k", trial.directory, "-h", "", "-F"),
        *("--shared_buffers=16MB", "--work_mem=32MB", "--dynamic_shared_memory_type=mmap"),
        unprivileged=True,
    )
    trial.wait_for_log("ready to accept")

    def ask(*statements: str) -> list[str]:
        commands = [word for statement in statements for word in ("--command", statement)]
        psql = (programs / "psql", *address, "-qAtX", "--set", "ON_ERROR_STOP=1")
        return trial.run(*psql, *commands, "postgres", preload=False).decode().split()

    pgbench = (programs / "pgbench", *address)
    trial.run(*pgbench, "--initialize", "postgres", preload=False)
    trial.run(
        *(*pgbench, "--client", CLIENTS, "--transactions", TRANSACTIONS),
        *("--random-seed", 1, "--protocol", "prepared", "postgres"),
        preload=False,
    )
    *sums, transfers = ask(
        "select sum(abalance) from pgbench_accounts",
        "select sum(tbalance) from pgbench_tellers",
        "select sum(bbalance) from pgbench_branches",
        "select sum(delta) from pgbench_history",
        "select count(*) from pgbench_history",
    )
    require(len(set(sums)) == 1, f"the balances differ: {sums}")
    require(int(transfers) == CLIENTS * TRANSACTIONS, f"there are {transfers} transfers")

    # A cursor holds its sorted rows in the backend's heap while they are spilled.
    before = trial.evidence()
    session = trial.start(
        *(programs / "psql", *address, "-qAtX", "--set", "ON_ERROR_STOP=1", "postgres"),
        preload=False,
        stdout=subprocess.PIPE,
    )
    tell(
        session,
        b"begin; declare sorted cursor for select aid, abalance, filler from pgbench_accounts"
        b" order by md5(aid::text); move 1 in sorted;\n",
    )
    trial.let_spill(before)
    rows = trial.finish(session, b"fetch all in sorted;\n")
    ask(
        "create extension amcheck",
        "select bt_index_check(indexrelid, true) from pg_index",
        "select 1 / (1 - sign(count(*))) from verify_heapam('pgbench_accounts')",
    )
    server.send_signal(signal.SIGINT)
    trial.finish(server)
    require("terminated by signal" not in trial.log.read_text(), "a backend crashed")
    return sums, digest(rows)
