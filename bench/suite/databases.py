"""Stock databases as jobs. Each is checked afterwards, by a new process."""

import os
import pwd
import re
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .arena import Place
from .model import KIB, MIB, Figures, TurnFailed
from .process import LIMIT_SECONDS, Command, run, started


def found_in(output: str, pattern: str) -> str:
    if match := re.search(pattern, output, re.MULTILINE):
        return match[1]
    raise TurnFailed(f"expected {pattern} in: {output[-200:]}")


def expect(found: str, expected: str) -> None:
    if found.split() != expected.split():
        raise TurnFailed(f"the database holds {found.strip()!r}, not {expected!r}")


def fetched(place: Place, pattern: str) -> Path:
    """One of the programs that tests/programs/fetch.sh unpacks."""
    folder = place.programs / "programs"
    program = max(folder.glob(pattern), default=None)
    if program is None:
        raise TurnFailed(f"there is no {folder / pattern}; scripts/bench.sh fetches it")
    return program


@contextmanager
def serving(command: Command, ready: Command, stop: int) -> Iterator[None]:
    """From when `ready` succeeds. The signal `stop` must end the server and all its children."""
    with started(command, stop) as server:
        deadline = time.monotonic() + LIMIT_SECONDS
        while True:
            try:
                run(ready)
                break
            except TurnFailed:
                if server.process.poll() is not None:
                    raise server.failure() from None
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
        yield


@dataclass(frozen=True)
class RocksDb:
    keys: int

    def room(self) -> int:
        # It allocates a log's and a table's room ahead.
        return self.keys * KIB + 256 * MIB

    def run(self, place: Place) -> Figures:
        def bench(keys: int, cases: list[str], *options: str) -> Figures:
            cases = [*cases, "readrandom"]
            output = place.run(
                *["db_bench", f"--db={place.work}", f"--num={keys}", "--seed=1"],
                *[f"--benchmarks={','.join(cases)}", "--verify_checksum", *options],
            )
            expect(found_in(output, r"\((\d+ of \d+) found\)"), f"{keys} of {keys}")
            rates = {case: found_in(output, rf"^{case} .* (\d+) ops/sec") for case in cases}
            return {case: 1e9 / float(rate) for case, rate in rates.items()}

        synced = bench(max(self.keys // 10, 1), ["filluniquerandom"], "--sync")
        figures = bench(self.keys, ["fillseq", "filluniquerandom", "overwrite"])
        return figures | {"sync": synced["filluniquerandom"]}


@dataclass(frozen=True)
class Sqlite:
    """Its shell adds rows of 200 bytes, a transaction each, with `synchronous = FULL`."""

    journal_mode: str
    rows: int

    def room(self) -> int:
        return self.rows * KIB + 16 * MIB

    def run(self, place: Place) -> Figures:
        place.run("mkdir", place.work)
        shell: Command = ["sqlite3", "-bail", "-init", "/dev/null", place.work / "db"]
        script = [f"PRAGMA journal_mode = {self.journal_mode};", "PRAGMA synchronous = FULL;"]
        # Fails the run if the mode was refused, which SQLite does not count as an error.
        script += [f"CREATE TABLE mode (m CHECK (m = '{self.journal_mode}'));"]
        script += ["INSERT INTO mode SELECT * FROM pragma_journal_mode;"]
        script += ["CREATE TABLE t (n INTEGER PRIMARY KEY, filler);"]
        clock = "SELECT round((julianday() - 2440587.5) * 86400000);"
        inserts = [f"INSERT INTO t VALUES ({n}, printf('%200d', {n}));" for n in range(self.rows)]
        output = place.run(*shell, text="\n".join([*script, clock, *inserts, clock]))
        figures = place.deferred(time.monotonic_ns(), self.rows)
        start_ms, end_ms = map(float, output.split()[-2:])
        figures["ns"] = max(end_ms - start_ms, 1) * 1e6 / self.rows
        check = "PRAGMA integrity_check; SELECT count(*) FROM t WHERE filler = printf('%200d', n)"
        expect(place.run(*shell, check), f"ok {self.rows}")
        return figures


@dataclass(frozen=True)
class Redis:
    """One client pushes values of 100 bytes, so each is a write and a sync of the log."""

    requests: int

    def room(self) -> int:
        return self.requests * KIB

    def run(self, place: Place) -> Figures:
        place.run("mkdir", place.work)
        socket = place.scratch / "redis.socket"
        options = ["--port", "0", "--unixsocket", str(socket), "--dir", str(place.work)]
        options += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        server = place.command(fetched(place, "usr/bin/redis-server"), *options)
        client: Command = [fetched(place, "usr/bin/redis-cli"), "-e", "-s", socket]
        load: Command = [fetched(place, "usr/bin/redis-benchmark"), "-s", socket, "--csv"]
        with serving(server, [*client, "PING"], signal.SIGKILL):
            output = run([*load, "-t", "lpush", "-d", "100", "-c", "1", "-n", str(self.requests)])
        with serving(server, [*client, "DBSIZE"], signal.SIGTERM):
            expect(run([*client, "LLEN", "mylist"]), str(self.requests))
        return {"ns": 1e9 / float(found_in(output, r'^"LPUSH","([\d.]+)"'))}


def as_ordinary_user() -> list[str]:
    """PostgreSQL refuses root. This is `nobody`, but able to reach the build and the pool."""
    if os.geteuid() != 0:
        return []
    nobody = pwd.getpwnam("nobody")
    user = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
    reach = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    return ["setpriv", *user, *reach, "--securebits=+no_setuid_fixup"]


@dataclass(frozen=True)
class Pgbench:
    """Its default transactions at scale 1, with the server in a trust group."""

    clients: int
    each: int

    def room(self) -> int:
        return self.clients * self.each * 8 * KIB + 256 * MIB

    def run(self, place: Place) -> Figures:
        programs = fetched(place, "usr/lib/postgresql/*/bin")
        user = as_ordinary_user()
        place.run("mkdir", place.work)
        if user:
            place.run("chown", "nobody:", place.work)
        data: Command = ["-D", place.work]
        place.run(*user, programs / "initdb", *data, "-Ubench", "--no-locale", "--auth=trust", "-N")
        with tempfile.TemporaryDirectory(dir=place.scratch) as sockets:
            options = ["-k", sockets, "-p5432", "--listen_addresses=", "--jit=off"]
            options += [f"--max_connections={self.clients + 10}"]
            server = place.command(*user, programs / "postgres", *data, *options, trust_group=True)
            connection = f"host={sockets} port=5432 user=bench dbname=postgres"
            ready: Command = [programs / "pg_isready", "-d", connection]
            pgbench: Command = [programs / "pgbench", connection]
            with serving(server, ready, signal.SIGQUIT):
                run([*pgbench, "--initialize"])
                output = run([*pgbench, f"-c{self.clients}", f"-t{self.each}", "--random-seed=1"])
            # It was stopped without a checkpoint, so this is what its log holds.
            with serving(server, ready, signal.SIGQUIT):
                balanced = "sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts)"
                query = f"SELECT count(*), {balanced} FROM pgbench_history"
                found = run([programs / "psql", "-XAtc", query, connection])
        expect(found, f"{self.clients * self.each}|t")
        return {"ns": 1e9 / float(found_in(output, r"^tps = ([\d.]+)"))}
