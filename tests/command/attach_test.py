"""A failed attach names the pool's file, once, and the true cause."""

import os
import subprocess

from harness import MIB, CommandTest, needs_root


class Attach(CommandTest):
    def refused_by_all(self, pool, cause, offline=True):
        """`offline` includes the subcommands that need no verifier."""
        (self.scratch / "m").mkdir(exist_ok=True)
        uses = [(125, "run", "true"), (1, "status"), (1, "top", "--once"), (1, "mount", "m")]
        uses += [(1, "kv", "/", "ls"), (1, "import", "m", "/m"), (1, "export", "/", "out")]
        if offline:
            uses += [(8, "fsck"), (1, "stop"), (1, "log"), (1, "grow", "-s1G")]
            uses += [(1, "grow", "-s+32M"), (1, "status", "--no-start")]
        for status, name, *words in uses:
            with self.subTest(name):
                once = f"^arckfs: {pool}: (?!.*{pool}).*{cause}"
                self.refused(status, once, name, "--pool", pool, *words)

    def test_a_file_that_is_no_pool(self):
        self.refused_by_all("absent", "No such file")
        (self.scratch / "folder").mkdir()
        self.refused_by_all("folder", "Is a directory")
        (self.scratch / "zeros").write_bytes(bytes(32 * MIB))
        (self.scratch / "prose").write_text("text")
        os.mkfifo(self.scratch / "fifo")
        for name in ["zeros", "prose"]:
            self.refused_by_all(name, "not an ArckFS pool")
        self.refused_by_all("fifo", "not a regular file or a DAX device")

    def test_a_truncated_pool(self):
        for size in [32 * MIB, MIB]:
            os.truncate(self.scratch / self.make_pool(f"cut{size}"), size)
            self.refused_by_all(f"cut{size}", "truncated")

    @needs_root
    def test_another_users_pool(self):
        self.make_pool("theirs")
        self.become_ordinary_user()
        self.refused_by_all("theirs", "Permission denied")

    def after_mounting(self, script):
        wrapper = ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            self.skipTest("needs a private mount namespace")
        self.command = [*wrapper, *self.command]

    def test_a_read_only_file_system(self):
        path = self.scratch / self.make_pool("frozen")
        self.after_mounting(f"mount --bind -o ro {path} {path}")
        self.refused_by_all("frozen", "Read-only file system")

    def test_no_room_in_shared_memory(self):
        self.make_pool("homeless")
        self.after_mounting(
            f"mount -t tmpfs -o size=4k tmpfs /mnt && mkdir /mnt/{self.scratch.name} && "
            f"mount --bind {self.scratch} /mnt/{self.scratch.name} && "
            f"echo >/mnt/filler && mount --rbind /mnt /dev/shm && cd {self.scratch}"
        )
        self.refused_by_all("homeless", "room in /dev/shm", offline=False)

    def test_a_verifier_that_cannot_start(self):
        self.make_pool("unserved")
        verifier = self.install() / "bin/arckfs-verifier"
        for script, cause in [
            ("kill -SEGV $$", "died as it started, of signal SEGV"),
            ("exit 127", "died as it started, with exit status 127"),
        ]:
            verifier.write_text(f"#!/bin/sh\n{script}\n")
            self.refused_by_all("unserved", f"{verifier}.*{cause}", offline=False)
        self.environment["ARCKFS_VERIFIER"] = "/absent"
        self.refused(1, "unserved: .*verifier, /absent: No such file", "status", "unserved")
