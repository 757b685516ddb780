"""`arckfs top` counts a known workload exactly. It loads BPF programs, so only in a guest."""

import ctypes
import json
import os
import pickle
import re
import signal
import subprocess
import time
import unittest
from collections import Counter, defaultdict
from pathlib import Path

from harness import BUILD, CommandTest

NAME = b"dir/shared\n\xff"
SHOWN = r"/dir/shared\n\xff"
TURNS = 5
TRACING = Path("/sys/kernel/tracing")

library = ctypes.CDLL(str(BUILD / "lib/libarckfs.so"))
fs, root, file = (ctypes.c_void_p() for _ in range(3))  # a client's own, in its process


def attach(pool, command):
    Path("/proc/self/comm").write_text(command)
    assert library.arckfs_attach(bytes(pool), None, ctypes.byref(fs)) == 0
    open_root()


def open_root():
    assert library.arckfs_root(fs, ctypes.byref(root)) == 0


def make_directories(*paths):
    for path in paths:
        assert library.arckfs_mkdir(root, path, 0o700) == 0


def open_file():
    assert library.arckfs_open(root, NAME, os.O_RDWR | os.O_CREAT, 0o600, ctypes.byref(file)) == 0


def transfer(function, count, size):
    buffer = ctypes.create_string_buffer(size)
    for i in range(count):
        place = ctypes.c_size_t(size), ctypes.c_int64(i * size)
        assert getattr(library, function)(file, buffer, *place) == size


def settle_for_the_dead():
    assert library.arckfs_statvfs(fs, ctypes.create_string_buffer(256)) == 0


class Client:
    """A process that makes exactly the calls that it is told to."""

    def __init__(self, test, pool, command):
        (orders, self.orders), (self.answers, answers) = (
            (open(out, "rb"), open(into, "wb", buffering=0)) for out, into in [os.pipe(), os.pipe()]
        )
        self.pid = os.fork()
        if self.pid == 0:
            try:
                while True:
                    function, *arguments = pickle.load(orders)
                    pickle.dump(function(*arguments), answers)
            finally:
                os._exit(1)
        orders.close()
        answers.close()
        test.addCleanup(self.end)
        self.run(attach, pool, command)

    def run(self, *call):
        pickle.dump(call, self.orders)
        pickle.load(self.answers)  # EOFError if the call failed

    def end(self):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self.orders.close()
        self.answers.close()


class Scene:
    """A pool with three idle clients. The writer has the file that the rival has open too."""

    def __init__(self, test, pool):
        self.pool = pool
        self.writer, self.rival, self.last = (
            Client(test, pool, command) for command in ["writer", "rival", "last"]
        )
        self.last.run(make_directories, b"dir", b"vandalised", b"vandalised/name")
        for client in [self.rival, self.writer]:
            client.run(open_file)
            client.run(transfer, "arckfs_pwrite", 1, 1)


def add_up(reports, table, key):
    totals = defaultdict(Counter)
    for row in (row for report in reports for row in report[table]):
        totals[row[key]].update({name: n for name, n in row.items() if isinstance(n, int)})
    return totals


@unittest.skipUnless(os.uname().nodename == "arckfs-guest", "BPF is loaded only in a guest")
class Top(CommandTest):
    def start_program(self, name, *arguments):
        process = self.enterContext(
            subprocess.Popen([BUILD / "bin" / name, *arguments], stdout=subprocess.DEVNULL)
        )
        self.addCleanup(process.terminate)
        return process

    def assert_has(self, counts, **expected):
        self.assertEqual({key: counts[key] for key in expected}, expected)

    def watch_the_workload(self, scene, stranger):
        """Returns the reports, having checked what every controller must give."""
        # A file that is watched already must not count twice.
        probes = ["--probes", BUILD / "lib/libarckfs.so", "--probes", BUILD / "bin/arckfs-vandal"]
        top = self.start("top", scene.pool, "--json", "--interval", "0.2", *probes)
        reports = [json.loads(top.stdout.readline())]
        self.assert_has(reports[0], untraced=None, processes=[], files=[])
        (TRACING / "trace").write_text("")

        scene.writer.run(transfer, "arckfs_pwrite", 100, 4096)
        scene.writer.run(transfer, "arckfs_pread", 30, 1000)
        for _ in range(TURNS):
            scene.rival.run(transfer, "arckfs_pwrite", 1, 7)
            scene.writer.run(transfer, "arckfs_pwrite", 1, 11)
        stranger.run(transfer, "arckfs_pwrite", 9, 100)
        copy = ["dd", "if=/dev/zero", "of=/arckfs/copy", "bs=3000", "count=25", "status=none"]
        dd = self.start_program("arckfs", "run", "--pool", scene.pool, "--", *copy)
        self.assertEqual(dd.wait(), 0)
        vandal = self.start_program("arckfs-vandal", scene.pool, "/vandalised")
        self.assertEqual(vandal.wait(), 0)
        scene.last.run(settle_for_the_dead)
        scene.last.run(open_root)
        while not add_up(reports, "processes", "pid")[scene.last.pid]["calls"]:
            reports.append(json.loads(top.stdout.readline()))
        top.kill()

        processes = add_up(reports, "processes", "pid")
        writer, rival = processes[scene.writer.pid], processes[scene.rival.pid]
        self.assert_has(writer, calls=130 + TURNS, bytes_read=30_000)
        self.assert_has(writer, bytes_written=409_600 + 11 * TURNS)
        self.assert_has(rival, calls=TURNS, bytes_read=0, bytes_written=7 * TURNS)
        for each in [writer, rival]:
            self.assert_has(each, handoffs=TURNS, verifications=TURNS, rollbacks=0)
            self.assert_has(each, recall_waits=TURNS)
            self.assertGreaterEqual(each["requests"], TURNS)
            self.assertGreater(each["recall_wait_ns"], 0)
            self.assertTrue(0 < each["longest_verification_ns"] <= each["verification_ns"])
        self.assert_has(processes[dd.pid], bytes_read=0, bytes_written=75_000)
        self.assert_has(processes[vandal.pid], calls=6, rollbacks=1)
        self.assertFalse({stranger.pid, top.pid} & set(processes))

        commands = {row["pid"]: row["command"] for each in reports for row in each["processes"]}
        self.assertEqual(commands[scene.writer.pid], "writer")
        self.assertEqual(commands[scene.rival.pid], "rival")

        files = add_up(reports, "files", "path")
        self.assert_has(files[SHOWN], handoffs=2 * TURNS, recall_waits=2 * TURNS, rollbacks=0)
        self.assert_has(files["/vandalised"], rollbacks=1)
        for key in ["handoffs", "verifications", "rollbacks"]:
            in_pool = reports[-1]["status"][key] - reports[0]["status"][key]
            self.assertEqual(sum(each[key] for each in processes.values()), in_pool, key)
        self.assertEqual({report["dropped_events"] for report in reports}, {0})
        return reports

    def test_each_controllers_pool_is_counted_exactly(self):
        # One test, because emulation is slow: each pool is also the other's bystander.
        node = Path("/dev/arckfs-dax0.0")
        self.arckfs("mkfs", "/dev/dax0.0", "--size", "64M", "--force")
        self.start_program("arckfs-verifier", "/dev/dax0.0", "--lease-term", "600")
        self.wait_until(node.exists)
        kernel, hosted = Scene(self, node), Scene(self, self.scratch / self.make_pool())

        with self.subTest("hosted"):
            reports = self.watch_the_workload(hosted, stranger=kernel.writer)
            self.assertEqual({row["faults"] for r in reports for row in r["processes"]}, {None})

        with self.subTest("kernel"):
            (TRACING / "events/arckfs/enable").write_text("1")
            reports = self.watch_the_workload(kernel, stranger=hosted.writer)
            logged = re.findall(r"arckfs_(\w+): \S+ pid=(\d+)", (TRACING / "trace").read_text())
            for pid in [kernel.writer.pid, kernel.rival.pid]:
                faults, requests = (logged.count((e, str(pid))) for e in ["fault", "request"])
                self.assertGreaterEqual(faults, TURNS)
                counts = add_up(reports, "processes", "pid")[pid]
                self.assert_has(counts, faults=faults, requests=requests)

        with self.subTest("once, as text, by the name of the device"):
            top = self.start("top", "/dev/dax0.0", "--once", "--interval", "0.5")
            while top.poll() is None:
                kernel.rival.run(transfer, "arckfs_pwrite", 1, 1)
                kernel.writer.run(transfer, "arckfs_pwrite", 1, 1)
                time.sleep(0.05)
            text, errors = self.finish(top)
            self.assertEqual(errors, "")
            self.assertRegex(text, rf"(?m)^ *{kernel.rival.pid} +[1-9].*  rival$")
            self.assertRegex(text, rf"CONTENDED FILE\n.*  {re.escape(SHOWN)}\n\Z")
