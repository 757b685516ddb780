"""A program that waits in the mount can be killed or interrupted, and holds up no other."""

import fcntl
import os
import signal
import sys
from pathlib import Path
from subprocess import TimeoutExpired

from harness import PoolTest

SYS_FLOCK = 73
WRITER = """
import os
file = os.open("m/f", os.O_RDWR)
print(flush=True)
while True:
    os.pwrite(file, bytes(65536), 0)"""
# Appends when it is told to. The handler of SIGINT has no SA_RESTART.
APPENDER = """
import os, signal, sys
signal.signal(signal.SIGINT, lambda *_: os._exit(3))
signal.signal(signal.SIGUSR1, lambda *_: None)
file = os.open("m/f", os.O_WRONLY | os.O_APPEND)
print(flush=True)
sys.stdin.readline()
os.write(file, b"appended")"""


class MountWaits(PoolTest):
    def setUp(self):
        super().setUp()
        self.mount()
        (self.m / "f").write_bytes(bytes(65536))
        (self.m / "other").write_text("text")

    def started(self, process):
        self.assertEqual(process.stdout.readline(), "\n")
        return process

    def hold_up_an_appender(self):
        """Returns a writer that has been stopped in a change, a program that waits for it in the
        mount, and the size of their file."""
        size = 65536
        writer = self.started(self.preloaded(sys.executable, "-c", WRITER))
        while True:
            waiter = self.started(self.spawn(sys.executable, "-c", APPENDER))
            self.wait_until(lambda: self.is_held_by(writer))
            writer.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, writer.pid, os.WSTOPPED)
            print(file=waiter.stdin, flush=True)
            self.wait_until(lambda w=waiter: w.poll() is not None or self.has_long_wait())
            if waiter.poll() is None:
                return writer, waiter, size
            size += len("appended")
            writer.send_signal(signal.SIGCONT)

    def is_held_by(self, process):
        return any(lease["pid"] == process.pid for lease in self.status("pool")["write_leases"])

    def has_long_wait(self):
        status = self.status("pool")
        return status["waiting_for_pid"] and any(wait["seconds"] > 0.2 for wait in status["waits"])

    def end_a_wait(self, number, status):
        writer, waiter, size = self.hold_up_an_appender()
        self.assertEqual((self.m / "other").read_text(), "text")
        waiter.send_signal(number)
        self.finish(waiter, status)
        writer.kill()
        writer.wait()
        self.assertEqual((self.m / "f").stat().st_size, size)

    def test_a_waiter_behind_a_stopped_writer_can_be_killed(self):
        self.end_a_wait(signal.SIGKILL, -signal.SIGKILL)

    def test_ctrl_c_reaches_the_handler_of_such_a_waiter(self):
        self.end_a_wait(signal.SIGINT, 3)

    def test_a_waiter_outlasts_a_harmless_signal_and_can_then_be_killed(self):
        writer, waiter, size = self.hold_up_an_appender()
        waiter.send_signal(signal.SIGUSR1)
        with self.assertRaises(TimeoutExpired):
            waiter.wait(0.3)
        waiter.kill()
        self.finish(waiter, -signal.SIGKILL)
        writer.kill()
        writer.wait()
        self.assertEqual((self.m / "f").stat().st_size, size)

    def test_a_killed_waiter_does_not_get_the_lock(self):
        with open(self.m / "f") as held, open(self.m / "f") as later:
            fcntl.flock(held, fcntl.LOCK_EX)
            waiter = self.spawn("flock", "m/f", "true")
            doing = Path(f"/proc/{waiter.pid}/syscall")
            self.wait_until(lambda: doing.read_text().startswith(f"{SYS_FLOCK} "))
            self.wait_until(lambda: self.status("pool")["waits"])
            waiter.kill()
            self.finish(waiter, -signal.SIGKILL)
            fcntl.flock(held, fcntl.LOCK_UN)
            fcntl.flock(later, fcntl.LOCK_EX | fcntl.LOCK_NB)
