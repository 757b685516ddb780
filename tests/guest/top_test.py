"""`arckfs top` counts a known workload exactly. It loads BPF programs, so only in a guest."""

import ctypes
import json
import os
import socket
import unittest
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import BUILD, CommandTest

NAME = b"dir/shared\n\xff"
SHOWN = r"/dir/shared\n\xff"
TURNS = 5

library = ctypes.CDLL(str(BUILD / "lib/libarckfs.so"))
fs, root, file = (ctypes.c_void_p() for _ in range(3))  # a client's own, in its process


def attach(pool, command):
    Path("/proc/self/comm").write_text(command)
    assert library.arckfs_attach(bytes(pool), None, ctypes.byref(fs)) == 0
    open_root()
    return os.getpid()


def open_root():
    assert library.arckfs_root(fs, ctypes.byref(root)) == 0


def open_file():
    assert library.arckfs_open(root, NAME, os.O_RDWR | os.O_CREAT, 0o600, ctypes.byref(file)) == 0


def transfer(function, count, size):
    buffer = ctypes.create_string_buffer(size)
    for i in range(count):
        place = ctypes.c_size_t(size), ctypes.c_int64(i * size)
        assert getattr(library, function)(file, buffer, *place) == size


class Client:
    """A process that makes exactly the calls that it is told to."""

    def __init__(self, test, pool, command):
        self.process = test.enterContext(ProcessPoolExecutor(1, get_context("fork")))
        self.pid = self.run(attach, pool, command)

    def run(self, *call):
        return self.process.submit(*call).result()


def add_up(reports, table, number, name):
    """Returns each row's totals, and its last name."""
    totals, names = defaultdict(Counter), {}
    for row in (row for report in reports for row in report[table]):
        totals[row[number]].update({key: n for key, n in row.items() if isinstance(n, int)})
        names[row[number]] = row[name] or names.get(row[number])
    return totals, names


@unittest.skipUnless(socket.gethostname() == "arckfs-guest", "BPF is loaded only in a guest")
class Top(CommandTest):
    def count_a_workload(self, pool):
        """Returns the totals of the process that wrote most."""
        elsewhere = self.scratch / self.make_pool("elsewhere")
        for each in [pool, elsewhere]:
            self.arckfs("run", "--pool", each, "--", "mkdir", "-p", "/arckfs/dir", "/arckfs/a/b")
        writer, rival, last = (Client(self, pool, name) for name in ["writer", "rival", "last"])
        stranger = Client(self, elsewhere, "stranger")
        for client in [writer, rival, stranger]:
            client.run(open_file)

        # A file that is watched already must not count twice.
        again = ["--probes", BUILD / "lib/libarckfs.so", "--probes", BUILD / "bin/arckfs-vandal"]
        top = self.start("top", pool, "--json", "--interval", "0.1", *again)
        reports = [json.loads(top.stdout.readline())]
        self.assertIsNone(reports[0]["untraced"])

        writer.run(transfer, "arckfs_pwrite", 100, 4096)
        writer.run(transfer, "arckfs_pread", 30, 1000)
        for _ in range(TURNS):
            rival.run(transfer, "arckfs_pwrite", 1, 7)
            writer.run(transfer, "arckfs_pwrite", 1, 11)
        stranger.run(transfer, "arckfs_pwrite", 9, 100)
        copy = ["if=/dev/zero", "of=/arckfs/copy", "bs=3000", "count=25", "status=none"]
        dd = self.start("run", "--pool", pool, "--", "dd", *copy)
        self.finish(dd)
        self.command = [BUILD / "bin/arckfs-vandal"]
        vandal = self.start(pool, "/a")
        self.finish(vandal)
        self.command = [BUILD / "bin/arckfs"]
        self.status(pool)  # which settles for those that have exited
        last.run(open_root)
        while last.pid not in [row["pid"] for row in reports[-1]["processes"]]:
            reports.append(json.loads(top.stdout.readline()))
        top.kill()

        counts, commands = add_up(reports, "processes", "pid", "command")

        def expect(pid, command, **expected):
            self.assertEqual(commands[pid], command)
            self.assertEqual({key: counts[pid][key] for key in expected}, expected, command)

        expect(writer.pid, "writer", calls=130 + TURNS, bytes_read=30_000)
        expect(writer.pid, "writer", bytes_written=409_600 + 11 * TURNS)
        expect(rival.pid, "rival", calls=TURNS, bytes_read=0, bytes_written=7 * TURNS)
        expect(dd.pid, "dd", bytes_read=0, bytes_written=75_000)
        self.assertGreater(counts[vandal.pid]["calls"], 0)
        self.assertNotIn(stranger.pid, counts)
        self.assertNotIn(top.pid, counts)
        self.assertEqual({report["dropped_events"] for report in reports}, {0})
        return counts[writer.pid]

    def test_a_hosted_pool(self):
        self.count_a_workload(self.scratch / self.make_pool())
