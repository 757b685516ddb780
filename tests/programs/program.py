"""What the tests of stock programs share: finding them, sizes and seeds, and running servers."""

import os
import random
import shutil
import signal
import unittest
from pathlib import Path

from harness import BUILD, LONG, PoolTest

HERE = Path(__file__).resolve().parent
FETCHED = BUILD / "programs"  # by fetch.sh
PYTHON = "/usr/bin/python3"  # Debian's, which has Debian's modules

mount_can_map = unittest.skipUnless(
    tuple(int(part) for part in os.uname().release.split(".")[:2]) >= (6, 6),
    "a shared mapping through the mount needs Linux 6.6",
)


def scaled(short, long):
    return long if LONG else short


def seed():
    chosen = int(os.environ.get("ARCKFS_SEED") or str(random.getrandbits(31)), 0)
    print(f"replay with: {'ARCKFS_LONG=1 ' if LONG else ''}ARCKFS_SEED={chosen}", flush=True)
    return chosen


def pool_of(short_size):
    return ["--size", scaled(short_size, "2G"), "--mode", "666"]


class ProgramTest(PoolTest):
    """Until a test mounts the pool, the host has nothing at `m`: no program can miss the pool."""

    mkfs_options = pool_of("64M")

    def setUp(self):
        super().setUp()
        self.scratch.chmod(0o755)
        self.environment["PATH"] += f":{FETCHED}/usr/bin:{FETCHED}/usr/sbin"
        self.environment["HOME"] = str(self.scratch)
        # ctest's own limit would kill the test, and leave its servers and its mount behind.
        signal.signal(signal.SIGALRM, lambda *_: self.fail("the test hangs"))
        signal.alarm(scaled(240, 14400))
        self.addCleanup(signal.alarm, 0)

    def need(self, program, package=None):
        """Returns the program's path, or skips the test."""
        if path := shutil.which(program, path=self.environment["PATH"]):
            return Path(path)
        failures = FETCHED.glob(f"{package or program}*.failed")
        reason = " ".join(failure.read_text()[-300:] for failure in failures)
        self.skipTest(f"{program} is not installed: {reason or 'scripts/test.sh fetches it'}")

    def need_module(self, module):
        self.need(PYTHON)
        if self.unpreloaded(PYTHON, "-c", f"import {module}").returncode != 0:
            self.skipTest(f"python3-{module} is not installed")

    def handoffs(self):
        return self.status("pool")["handoffs"]

    def output(self, *command):
        """What a preloaded program prints."""
        return self.finish(self.preloaded(*command))[0]

    def ask(self, process, line):
        """Gives a running program a line, and returns the line that it answers."""
        print(line, file=process.stdin, flush=True)
        answer = process.stdout.readline()
        if not answer:
            self.fail(f"{process.args} ended at {line!r}: {process.stderr.read()}")
        return answer.rstrip("\n")

    def serve(self, *command, ready, stop):
        """Starts a preloaded server, and waits until `ready()`. The signal `stop` must end it and
        all its children. What it prints goes to the test's own output."""
        server = self.preloaded(*command, stdout=None, stderr=None)
        self.addCleanup(server.wait, 20)
        self.addCleanup(server.send_signal, stop)
        self.wait_until(lambda: server.poll() is not None or ready())
        self.assertIsNone(server.returncode, f"{command[0]} did not start")
        return server
