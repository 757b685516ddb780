"""Databases that need no server. tests/preload has SQLite with a rollback journal."""

import os
import pwd
import signal

from program import HERE, PYTHON, ProgramTest, mount_can_map, scaled, seed


class Databases(ProgramTest):
    def sqlite_in_wal_mode(self, start):
        """Two processes add rows at once, a transaction each, and die. A third recovers."""
        self.need("sqlite3")
        rows = scaled(1000, 50_000)

        def query(text):
            return self.finish(start("sqlite3", "m/db", text))[0]

        self.assertEqual(query("PRAGMA journal_mode = WAL; CREATE TABLE t (w, n, filler)"), "wal\n")
        writers = [start("sqlite3", "-bail", "-cmd", ".timeout 200000", "m/db") for _ in range(2)]
        for number, writer in enumerate(writers):
            inserts = (
                f"INSERT INTO t VALUES ({number}, {n}, randomblob(200));" for n in range(rows)
            )
            (self.scratch / f"{number}.sql").write_text("\n".join(inserts))
            self.assertEqual(self.ask(writer, "PRAGMA wal_autocheckpoint = 100;"), "100")
            self.assertEqual(self.ask(writer, "SELECT count(*) FROM t;"), "0")
        for number, writer in enumerate(writers):
            print(f".read {number}.sql", file=writer.stdin, flush=True)
        for writer in writers:
            self.assertEqual(self.ask(writer, "SELECT 'done';"), "done")
        for writer in writers:
            self.assertEqual(self.ask(writer, "SELECT count(*) FROM t;"), str(2 * rows))
        for writer in writers:
            writer.kill()
            writer.wait()
        self.finish(start("test", "-s", "m/db-wal"))
        check = "PRAGMA integrity_check; SELECT count(DISTINCT n) FROM t GROUP BY w"
        self.assertEqual(query(check), f"ok\n{rows}\n{rows}\n")

    def test_mariadb_with_its_default_io(self):
        """Its bootstrap mode opens no socket. It tries io_uring first, and falls back to libaio
        or to threads."""
        self.environment["PATH"] += ":/usr/sbin"
        server = self.need("mariadbd", "mariadb-server-core")
        options = ["--no-defaults", "--bootstrap", f"--user={pwd.getpwuid(os.getuid()).pw_name}"]
        options += [f"--datadir={self.scratch}/m/data", f"--tmpdir={self.scratch}"]
        options += ["--innodb-buffer-pool-size=16M", "--innodb-log-file-size=4M"]
        options += ["--innodb-undo-tablespaces=0"]  # from version 11, they would fill the pool

        def run(*statements):
            process = self.preloaded(server, *options)
            print(*statements, sep=";\n", end=";\n", file=process.stdin, flush=True)
            self.finish(process)

        self.output("mkdir", "m/data")
        run(
            "CREATE DATABASE d",
            "USE d",
            "CREATE TABLE t (n INT PRIMARY KEY, filler CHAR(100)) ENGINE = InnoDB",
            "INSERT INTO t SELECT seq, 'x' FROM seq_1_to_5000",
        )
        run(f"SELECT count(*), max(n) FROM d.t INTO OUTFILE '{self.scratch}/m/answer'")
        self.assertEqual(self.output("cat", "m/answer"), "5000\t5000\n")

    def test_fio_verifies_what_it_wrote_by_libaio(self):
        self.need("fio")
        job = ["fio", "--name=job", "--directory=m", "--ioengine=libaio", "--iodepth=16"]
        job += ["--rw=randwrite", "--bsrange=512-64k", f"--size={scaled('8M', '512M')}"]
        job += ["--verify=crc32c", "--verify_state_save=0", "--fsync=32", f"--randseed={seed()}"]
        for how in [
            ["--direct=1", "--numjobs=2"],
            ["--userspace_reap", "--iodepth_batch_complete_min=0"],
            ["--thread", "--iodepth_batch_submit=8", "--verify_async=2"],
        ]:
            report = self.output(*job, *how)
            self.assertRegex(report, r"(?s)err= 0:.*READ: bw=.*WRITE: bw=")

    def test_sqlite_in_wal_mode(self):
        self.sqlite_in_wal_mode(self.preloaded)

    def test_sqlite_in_wal_mode_in_a_trust_group(self):
        self.run_options = ["--trust-group"]
        self.environment["ARCKFS_TRUST_GROUP"] = "test"  # or each run would have its own
        self.sqlite_in_wal_mode(self.preloaded)
        self.assertLess(self.handoffs(), 30)

    @mount_can_map
    def test_sqlite_in_wal_mode_through_the_mount(self):
        self.mount()
        self.sqlite_in_wal_mode(self.spawn)

    def test_leveldb_keeps_its_changes_through_a_kill(self):
        self.need_module("plyvel")
        client = [PYTHON, HERE / "clients/leveldb_client.py", "m/db", str(seed())]
        client.append(scaled("20000", "1000000"))
        writer = self.preloaded(*client, "write")
        self.assertEqual(writer.stdout.readline() or writer.stderr.read(), "ok\n")
        self.assertIn("Compacted", self.output("cat", "m/db/LOG"))
        self.assertIn(
            "IO error: lock m/db/LOCK", self.finish(self.preloaded(*client, "check"), 1)[1]
        )
        writer.kill()
        self.finish(writer, -signal.SIGKILL)
        self.assertEqual(self.output(*client, "check"), "ok\n")

    def test_rocksdbs_db_bench_finds_every_key(self):
        self.need("db_bench")
        keys = scaled(10_000, 1_000_000)
        bench = ["db_bench", "--db=m/db", f"--num={keys}", f"--seed={seed()}", "--verify_checksum"]
        bench += ["--write_buffer_size=262144", "--target_file_size_base=262144"]
        writing = "--benchmarks=filluniquerandom,overwrite,readwhilewriting,compact,readrandom"
        self.assertEqual(self.output(*bench, writing).count(f"({keys} of {keys} found)"), 2)
        for how in ["--mmap_read", "--use_direct_reads"]:
            reading = ["--use_existing_db", how, "--benchmarks=verifychecksum,readrandom"]
            self.assertIn(f"({keys} of {keys} found)", self.output(*bench, *reading))
        self.assertEqual(self.output("ldb", "--db=m/db", "checkconsistency"), "OK\n")

    def test_lmdb_is_read_by_a_second_process_while_it_grows(self):
        self.need_module("lmdb")
        client = [PYTHON, HERE / "clients/lmdb_client.py", "m/db"]
        writer, reader = self.preloaded(*client), self.preloaded(*client)
        self.assertEqual(self.ask(writer, "check"), "0")
        self.assertEqual(self.ask(reader, "check"), "0")
        step, commits = scaled(100, 2000), 20
        for before in range(0, step * commits, step):
            print(f"add {step}", file=writer.stdin, flush=True)
            self.assertIn(int(self.ask(reader, "check")), [before, before + step])
            self.assertEqual(writer.stdout.readline() or writer.stderr.read(), f"{before + step}\n")
        self.assertEqual(int(self.ask(reader, "check")), step * commits)
        self.finish(writer)

        # This writer stores through its mapping, and first makes the file a sparse 1 GiB.
        writer = self.preloaded(*client, "writemap")
        self.assertEqual(int(self.ask(writer, f"add {step}")), step * (commits + 1))
        self.assertEqual(int(self.ask(reader, "check")), step * (commits + 1))
        self.finish(writer)
        self.finish(reader)
