"""Servers, with their data and logs in the pool and no mount."""

import concurrent.futures
import contextlib
import http.client
import os
import random
import shutil
import signal
import socket
import tempfile
from pathlib import Path

from harness import MIB, needs_root
from program import FETCHED, HERE, ProgramTest, pool_of, scaled, seed


class Redis(ProgramTest):
    def redis(self, *words):
        command = ["redis-cli", "-e", "-s", "socket", *words]
        return self.unpreloaded(*command, env=self.environment).stdout.strip()

    def start_redis(self):
        options = ["--port", "0", "--unixsocket", self.scratch / "socket", "--dir", "m"]
        options += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        options += ["--aof-load-truncated", "no", "--enable-debug-command", "yes"]
        options += ["--auto-aof-rewrite-percentage", "0"]  # the test counts the rewrites
        return self.serve(
            "redis-server",
            *options,
            ready=lambda: self.redis("PING") == "PONG",
            stop=signal.SIGTERM,
        )

    def test_redis_restarts_from_a_rewritten_log(self):
        self.need("redis-server", "redis")
        requests = scaled(2000, 200_000)
        load = ["redis-benchmark", "-s", "socket", "-q", "-n", str(requests), "-c", "4", "-P", "4"]
        load += ["-r", "1000", "-d", "200", "-t", "set,lpush,incr,hset"]
        server = self.start_redis()
        self.finish(self.spawn(*load))
        self.assertIn("started", self.redis("BGREWRITEAOF"))
        self.finish(self.spawn(*load))
        self.wait_until(lambda: "aof_rewrite_in_progress:0" in self.redis("INFO"))
        self.assertIn("aof_last_bgrewrite_status:ok", self.redis("INFO"))
        digest = self.redis("DEBUG", "DIGEST")
        self.assertRegex(digest, "^[0-9a-f]{40}$")
        server.kill()
        server.wait()

        manifest = "m/appendonlydir/appendonly.aof.manifest"
        self.assertIn("file appendonly.aof.2.base.rdb ", self.output("cat", manifest))
        self.assertIn("manifest are valid", self.output("redis-check-aof", manifest))
        server = self.start_redis()
        self.assertEqual(self.redis("DEBUG", "DIGEST"), digest)
        self.assertEqual(self.redis("LLEN", "mylist"), str(2 * requests))
        server.terminate()
        self.finish(server)


@needs_root
class Nginx(ProgramTest):
    def setUp(self):
        super().setUp()
        self.need("nginx")
        # Reserves a port. Each worker listens on it, and the kernel deals out the connections.
        reservation = self.enterContext(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reservation.bind(("127.0.0.1", 0))
        self.address = reservation.getsockname()

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(self.address) == 0

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(*self.address)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def nginx(self):
        """Root opens the log, and two workers of another user append to it."""
        choices = random.Random(seed())
        # The largest overfills a socket, so that sendfile has to stop and go on.
        files = {f"/{size}": choices.randbytes(size) for size in [1, 4097, 100_000, 3 * MIB + 5]}
        (self.scratch / "www").mkdir()
        for path, data in files.items():
            (self.scratch / f"www{path}").write_bytes(data)
        shutil.copy(HERE / "nginx.conf", self.scratch)
        self.script(f"""umask 22; cp -r --no-preserve=mode www nginx.conf m/; chown nobody m/www
            echo 'listen 127.0.0.1:{self.address[1]} reuseport sndbuf=64k;' > m/listen.conf
            umask 77; echo secret > m/www/private; touch m/access.log""")
        server = self.serve(
            *["nginx", "-p", self.m, "-c", "nginx.conf", "-e", "stderr"],
            ready=self.is_listening,
            stop=signal.SIGTERM,
        )

        def fetch(path):
            self.assertTrue(self.request("GET", path) == (200, files[path]), path)

        files["/uploaded"] = choices.randbytes(300_000)
        self.assertEqual(self.request("PUT", "/uploaded", files["/uploaded"])[0], 201)
        self.assertEqual(self.request("GET", "/private")[0], 403)
        part = self.request("GET", "/100000", Range="bytes=4000-8999")
        self.assertEqual(part, (206, files["/100000"][4000:9000]))

        paths = choices.choices(list(files), k=scaled(200, 20_000))
        with concurrent.futures.ThreadPoolExecutor(8) as clients:
            list(clients.map(fetch, paths))
        server.send_signal(signal.SIGQUIT)
        self.finish(server)

        log = [line.split() for line in self.output("cat", "m/access.log").splitlines()]
        served = sorted(entry[1:] for entry in log if entry[3] == "200")
        self.assertEqual(served, sorted(["GET", p, "200", str(len(files[p]))] for p in paths))
        self.assertEqual(len(log), len(paths) + 3)
        self.assertEqual(len({entry[0] for entry in log}), 2)
        self.assertRegex(self.output("cat", "m/error.log"), r"\A.*private.*Permission denied.*\n\Z")
        self.assertEqual(self.output("stat", "-c", "%U", "m/www/uploaded"), "nobody\n")

    def test_nginx_sends_files_and_its_workers_share_a_log(self):
        self.nginx()

    def test_nginx_does_so_in_a_trust_group(self):
        self.run_options = ["--trust-group"]
        self.nginx()
        self.assertLess(self.handoffs(), 30)  # with no group, about every other request makes one


class Postgresql(ProgramTest):
    mkfs_options = pool_of("256M")
    run_options = ["--trust-group"]

    def setUp(self):
        super().setUp()
        version = max((path.name for path in FETCHED.glob("usr/lib/postgresql/*")), default="")
        programs = Path("usr/lib/postgresql", version, "bin")
        self.need(FETCHED / programs / "initdb", "postgresql")
        # A copy, since the build tree may be in a private home.
        home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        home.chmod(0o755)
        for part in ["usr/lib/postgresql", "usr/share/postgresql"]:
            shutil.copytree(FETCHED / part, home / part, ignore=shutil.ignore_patterns("bitcode"))
        self.environment |= {
            "PATH": f"{home / programs}:{self.environment['PATH']}",
            "PGDATA": str(self.m / "data"),
            "PGDATABASE": "postgres",
            "PGHOST": str(self.scratch),
        }
        if os.geteuid() == 0:  # whom PostgreSQL refuses
            self.become_ordinary_user()
            self.user["user"] = "nobody"  # initdb wants an account

    def sql(self, text):
        return self.finish(self.spawn("psql", "-XAtc", text))[0].strip()

    def start_postgres(self):
        settings = ["listen_addresses=", f"unix_socket_directories={self.scratch}", "jit=off"]
        settings += ["shared_buffers=2MB"]  # less than the tables, so backends read and write
        return self.serve(
            "postgres",
            *(f"--{setting}" for setting in settings),
            ready=lambda: self.spawn("pg_isready").wait() == 0,
            stop=signal.SIGQUIT,
        )

    def test_postgresql_recovers_from_an_immediate_stop_in_a_trust_group(self):
        clients, each = 4, scaled(150, 20_000)
        self.output("initdb", "--data-checksums", "--wal-segsize=1", "--no-locale", "--auth=trust")
        server = self.start_postgres()
        self.finish(self.spawn("pgbench", "--initialize", "--quiet", f"--scale={scaled(1, 10)}"))
        self.finish(self.spawn("pgbench", f"-c{clients}", f"-t{each}", f"--random-seed={seed()}"))
        balance = self.sql("SELECT sum(delta) FROM pgbench_history")
        self.output("pg_ctl", "stop", "--mode=immediate")
        self.finish(server)
        self.assertRegex(self.output("pg_controldata"), "cluster state: +in production")

        server = self.start_postgres()
        history = self.sql("SELECT count(*), sum(delta) FROM pgbench_history")
        self.assertEqual(history, f"{clients * each}|{balance}")
        for table in ["accounts", "branches", "tellers"]:
            total = self.sql(f"SELECT sum({table[0]}balance) FROM pgbench_{table}")
            self.assertEqual(total, balance, table)
        self.sql("CREATE EXTENSION amcheck; SELECT bt_index_check('pgbench_accounts_pkey', true)")
        self.output("pg_ctl", "stop")
        self.finish(server)
        self.assertRegex(self.output("pg_checksums", "--check"), r"Bad checksums: +0\n")
