"""A refusal because the pool is in use says by whom."""

import fcntl
import os
import pwd
import signal
import struct

from harness import CommandTest, needs_root

USER = pwd.getpwuid(os.geteuid()).pw_name


class InUse(CommandTest):
    def test_each_subcommand_names_the_attached_program(self):
        holder = self.hold(self.make_pool())
        cause = rf"^arckfs: pool: the pool is in use by process {holder.pid} \(sh, {USER}\)$"
        self.refused(1, cause, "stop", "pool")
        self.refused(8, cause, "fsck", "pool")
        self.refused(1, cause, "grow", "pool", "--size=+32M")
        self.refused(1, cause, "mkfs", "pool", "--size=64M", "--force")
        self.refused(1, f"process {holder.pid} ", "mkfs", "new", "-s64M", "--add=pool", "--force")

    def test_a_name_is_escaped_and_the_list_is_bounded(self):
        self.make_pool()
        script = r"exec 3</arckfs; printf 'a\n\033' >/proc/$$/comm; echo ready; read -r _"
        for _ in range(8):
            holder = self.start("run", "--pool", "pool", "--", "sh", "-c", script)
            self.assertEqual(holder.stdout.readline(), "ready\n")
        one = rf"process \d+ \(a\\n\\x1b, {USER}\), "
        self.refused(1, f"in use by ({one}){{5}}and 3 more$", "stop", "pool")

    def test_a_stopped_verifier_hides_nobody(self):
        holder = self.hold(self.make_pool())
        verifier = self.status("pool")["daemon_pid"]
        os.kill(verifier, signal.SIGSTOP)
        self.addCleanup(os.kill, verifier, signal.SIGCONT)
        self.refused(1, rf"in use by process {holder.pid} \(sh, {USER}\)$", "stop", "pool")

    def test_whoever_has_locked_it_as_fsck_does_is_named(self):
        with open(self.scratch / self.make_pool(), "r+b") as pool:
            fcntl.fcntl(pool, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 2, 0))
            self.refused(1, f"in use by process {os.getpid()} ", "stop", "pool")
            cause = f"being checked or formatted; it is held by process {os.getpid()} "
            self.refused(125, cause, "run", "--pool", "pool", "true")

    @needs_root
    def test_another_users_program_is_named(self):
        self.arckfs("mkfs", "pool", "--size=64M", "--mode=666")
        holder = self.hold("pool")
        self.become_ordinary_user()
        self.refused(1, rf"in use by process {holder.pid} \(sh, root\)$", "stop", "pool")
