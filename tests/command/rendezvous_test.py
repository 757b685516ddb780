"""Programs and their children keep the pool, whatever happens to its names and their limits."""

import json
import os
import select
import shutil
import signal
import sys
from pathlib import Path

from harness import MIB, CommandTest, needs_root

# Writes by itself, from a fork, from an exec that inherits the file, and from one that opens it.
WRITE_EVERY_WAY = """
echo 1 >&3; (echo 2 >&3); /bin/echo 3 >&3; env -i /bin/sh -c 'echo 4 >>/arckfs/log' 3>&-
"""
EVERY_WAY = "1\n2\n3\n4\n"


class Rendezvous(CommandTest):
    def setUp(self):
        super().setUp()
        (self.scratch / "home").mkdir()
        self.pool = self.scratch / "home/pool"
        self.arckfs("mkfs", self.pool, "--size", "16M")
        info = self.pool.stat()
        self.shared_name = f"arckfs-*-{info.st_dev}-{info.st_ino}-*"

    def tearDown(self):
        if self.pool.exists():
            self.arckfs("fsck", self.pool)
        self.wait_until(lambda: not self.shared_files())

    def shared_files(self):
        return list(Path("/dev/shm").glob(self.shared_name))

    def shared_file(self, suffix):
        files = (path for path in self.shared_files() if not path.is_dir())
        (path,) = (path for path in files if path.suffix == suffix)
        return path

    def life_files(self):
        (directory,) = (path for path in self.shared_files() if path.is_dir())
        return directory

    def remove_shared_files(self):
        for path in self.shared_files():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def waiting_shell(self, then=WRITE_EVERY_WAY + "cat /arckfs/log"):
        script = f"exec 3>>/arckfs/log; echo ready; read -r _; {then}"
        shell = self.start("run", "--pool", self.pool, "--", "bash", "-ec", script)
        self.assertEqual(shell.stdout.readline(), "ready\n")
        self.verifier = self.status(self.pool)["daemon_pid"]
        return shell

    def kill_verifier(self):
        with open(os.pidfd_open(self.verifier)) as verifier:
            os.kill(self.verifier, signal.SIGKILL)
            select.select([verifier], [], [])

    def expect_every_way(self, shell):
        self.assertEqual(shell.communicate("\n"), (EVERY_WAY, ""))

    def run_limited(self, limit, script, status=0):
        command = [*self.command, "run", "--pool", self.pool, "--", "bash", "-ec", script]
        process = self.spawn("bash", "-c", f'ulimit {limit} && exec "$@"', "bash", *command)
        return self.finish(process, status)

    def test_the_control_file_may_be_removed(self):
        shell = self.waiting_shell()
        self.remove_shared_files()
        self.arckfs("run", "--pool", self.pool, "--", "touch", "/arckfs/by-a-newcomer")
        self.remove_shared_files()
        self.expect_every_way(shell)

    def test_either_file_may_be_removed_alone(self):
        for suffix in "", ".keepers":
            shell = self.waiting_shell(f"{WRITE_EVERY_WAY} cat /arckfs/log; rm /arckfs/log")
            self.shared_file(suffix).unlink()
            self.expect_every_way(shell)
            self.arckfs("stop", self.pool)
            self.wait_until(lambda: not self.shared_files())

    def test_the_life_files_may_be_replaced(self):
        shell = self.waiting_shell()
        for path in self.life_files().iterdir():
            path.unlink()
            path.touch(0o600)
        self.arckfs("run", "--pool", self.pool, "--", "touch", "/arckfs/by-a-newcomer")
        os.kill(self.verifier, signal.SIGKILL)
        self.expect_every_way(shell)

    def test_clients_are_counted_with_no_verifier(self):
        shell = self.waiting_shell("true")
        os.kill(self.verifier, signal.SIGKILL)
        self.wait_until(lambda: self.status("--no-start", self.pool)["controller"] == "none")
        self.assertEqual(self.status("--no-start", self.pool)["clients"], 1)
        shell.communicate("\n")

    def test_no_start_replaces_no_verifier_that_dies_as_it_asks(self):
        for locks_tested in range(1, 8):
            shell = self.waiting_shell("true")
            asking = ["status", "--no-start", "--json", self.pool]
            status = self.start_and_pause("fcntl", locks_tested, self.pool, *asking)
            self.kill_verifier()
            self.assertEqual(json.loads(self.finish(self.resume(status))[0])["controller"], "none")
            self.assertEqual(self.status("--no-start", self.pool)["controller"], "none")
            shell.communicate("\n")

    def test_the_keepers_file_has_the_owner_and_mode_of_the_control_file(self):
        self.pool.chmod(0o664)
        shell = self.waiting_shell("true")
        control, keepers = (self.shared_file(suffix).stat() for suffix in ("", ".keepers"))
        self.assertEqual((keepers.st_uid, keepers.st_gid), (control.st_uid, control.st_gid))
        self.assertEqual((keepers.st_mode, control.st_mode), (0o100660, 0o100660))
        shell.communicate("\n")
        os.kill(self.verifier, signal.SIGKILL)
        self.arckfs("stop", self.pool)
        self.assertEqual(self.shared_files(), [])

    def test_a_keepers_file_that_others_can_write_is_refused(self):
        self.waiting_shell("true").communicate("\n")
        self.kill_verifier()
        self.shared_file(".keepers").chmod(0o666)
        self.refused(125, "who may not use the pool", "run", "--pool", self.pool, "--", "true")

    def test_a_verifier_may_then_be_killed(self):
        shell = self.waiting_shell()
        self.remove_shared_files()
        self.wait_until(lambda: any(path.suffix == ".socket" for path in self.shared_files()))
        os.kill(self.verifier, signal.SIGKILL)
        self.expect_every_way(shell)

    def test_the_pool_may_be_removed_too(self):
        shell = self.waiting_shell(f"{WRITE_EVERY_WAY} echo; read -r _; cat /arckfs/log")
        self.remove_shared_files()
        self.pool.unlink()
        shell.stdin.write("\n")
        shell.stdin.flush()
        self.assertEqual(shell.stdout.readline(), "\n")
        os.kill(self.verifier, signal.SIGKILL)
        self.expect_every_way(shell)

    @needs_root
    def test_a_removed_pool_is_given_only_to_those_who_have_had_it(self):
        shell = self.waiting_shell("true")
        self.pool.unlink()
        self.wait_until(lambda: any(path.suffix == ".socket" for path in self.shared_files()))
        address = self.shared_file(".socket")
        self.assertEqual(address.stat().st_mode & 0o777, 0o600)
        ask = """
import socket, sys
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
line.connect(sys.argv[1])
line.send(bytes(32))
print(socket.recv_fds(line, 1, 1)[:2])"""
        self.assertEqual(
            self.finish(self.spawn(sys.executable, "-c", ask, address))[0], "(b'', [])\n"
        )
        shell.communicate("\n")

    def test_the_pool_may_be_renamed_and_replaced_with_no_verifier(self):
        nested = f"{self.command[0]} run --pool {self.pool} -- ls /arckfs"
        shell = self.waiting_shell(f"{WRITE_EVERY_WAY} {nested}; cat /arckfs/log")
        os.kill(self.verifier, signal.SIGKILL)
        moved = self.pool.parent.rename(self.scratch / "moved") / "pool"
        self.pool.parent.mkdir()
        self.arckfs("mkfs", self.pool, "--size", "16M")
        self.expect_every_way(shell)
        self.arckfs("fsck", moved)

    def test_a_truncated_control_file_gives_errors_and_loses_nothing(self):
        for size in 0, 4096, 8 * MIB:
            shell = self.waiting_shell("echo lost >&3")
            control = self.shared_file("")
            os.truncate(control, size)
            self.refused(125, "has been truncated", "run", "--pool", self.pool, "--", "true")
            self.assertIn("Input/output error", shell.communicate("\n")[1])
            self.assertEqual(shell.returncode, 1)
            script = "echo kept >>/arckfs/log"
            self.arckfs("run", "--pool", self.pool, "--", "sh", "-c", script)
        self.assertEqual(
            self.arckfs("run", "--pool", self.pool, "--", "cat", "/arckfs/log"), "kept\n" * 3
        )

    def test_the_first_program_may_have_limits(self):
        for limit in "-f 65536", "-v 524288", "-S -f 1", "-n 24":
            script = f"exec 3>/arckfs/log 3>>/arckfs/log; {WRITE_EVERY_WAY} cat /arckfs/log"
            self.assertEqual(self.run_limited(limit, script), (EVERY_WAY, ""))
            self.arckfs("stop", self.pool)

    def test_a_limit_that_is_too_low_is_named(self):
        self.assertIn("ulimit -f", self.run_limited("-f 1024", "true", 125)[1])

    @needs_root
    def test_a_program_may_lock_its_future_memory(self):
        self.become_ordinary_user()
        self.pool.chmod(0o666)
        self.pool.parent.chmod(0o755)
        program = """
import ctypes, os
assert ctypes.CDLL(None).mlockall(2) == 0
root = os.open("/arckfs", os.O_RDONLY)
if os.fork() == 0:
    os._exit(os.fstat(root).st_nlink)
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
        script = f"/usr/bin/python3 -c '{program}'"
        self.assertEqual(self.run_limited("-l 4096", script), ("2\n", ""))
