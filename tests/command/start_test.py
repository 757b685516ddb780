"""What spares a process work as it starts."""

import os
import sys
from pathlib import Path

from harness import ORDINARY_UID, CommandTest, needs_root


class Start(CommandTest):
    def setUp(self):
        super().setUp()
        self.make_pool()
        self.home = self.scratch / "home"
        self.home.mkdir(0o700)
        self.environment["HOME"] = str(self.home)

    def use_pool(self):
        script = "echo text >/arckfs/f; cat /arckfs/f"
        self.assertEqual(self.arckfs("run", "--pool", "pool", "--", "sh", "-c", script), "text\n")

    def note(self):
        (path,) = (self.home / ".cache/arckfs").iterdir()
        return path

    def replaces_note(self):
        """A note is replaced by a rename, whenever libc has been disassembled."""
        old = self.scratch / "old"
        os.link(self.note(), old, follow_symlinks=False)
        self.use_pool()
        replaced = old.lstat().st_ino != self.note().lstat().st_ino
        old.unlink()
        return replaced

    def test_libc_is_disassembled_once(self):
        self.use_pool()
        self.assertEqual(self.note().stat().st_mode & 0o777, 0o600)
        self.assertFalse(self.replaces_note())

    def test_the_cache_can_be_elsewhere(self):
        self.environment["XDG_CACHE_HOME"] = str(self.home / "other")
        self.use_pool()
        self.assertEqual([path.name for path in self.home.iterdir()], ["other"])

    def test_a_damaged_note_is_replaced(self):
        self.use_pool()
        good = self.note().read_text()
        for damaged in ["", "junk", good[:-5], good + "1,", good * 20]:
            self.note().write_text(damaged)
            self.assertTrue(self.replaces_note())
            self.assertEqual(self.note().read_text(), good)

    def test_a_note_that_others_can_write_is_not_trusted(self):
        self.use_pool()
        self.note().chmod(0o620)
        self.assertTrue(self.replaces_note())

    def test_a_link_or_a_fifo_is_not_a_note(self):
        self.use_pool()
        path = self.note()
        path.symlink_to(path.rename(self.scratch / "moved"))
        self.assertTrue(self.replaces_note())
        path.unlink()
        os.mkfifo(path, 0o600)
        self.assertTrue(self.replaces_note())

    @needs_root
    def test_another_users_note_is_not_trusted(self):
        self.use_pool()
        os.chown(self.note(), ORDINARY_UID, -1)
        self.assertTrue(self.replaces_note())

    @needs_root
    def test_nothing_is_made_in_another_users_home(self):
        os.chown(self.home, ORDINARY_UID, -1)
        self.use_pool()
        self.assertEqual(list(self.home.iterdir()), [])

    @needs_root
    def test_another_users_link_is_not_followed(self):
        (self.scratch / "target").mkdir(0o700)
        (self.home / ".cache").symlink_to(self.scratch / "target")
        os.chown(self.home / ".cache", ORDINARY_UID, -1, follow_symlinks=False)
        self.use_pool()
        self.assertEqual(list((self.scratch / "target").iterdir()), [])

    def test_nothing_is_made_under_the_pools_place(self):
        self.arckfs("run", "--pool", "pool", "--at", str(self.home), "--", "true")
        self.assertEqual(list(self.home.iterdir()), [])

    def test_the_umask_does_not_spoil_the_cache(self):
        holder = self.hold("pool")
        self.environment["XDG_CACHE_HOME"] = str(self.home / "other")
        self.command = ["sh", "-c", 'umask 177; exec "$@"', "sh", *self.command]
        self.arckfs("run", "--pool", "pool", "--", "true")
        self.assertEqual((self.home / "other").stat().st_mode & 0o777, 0o700)
        self.finish(holder)

    def test_a_missing_home_is_not_made(self):
        self.home.rmdir()
        self.use_pool()
        self.assertFalse(self.home.exists())

    def test_no_note_is_written_past_the_limit_on_a_files_size(self):
        holder = self.hold("pool")  # a verifier could not start under that limit
        self.note().unlink()
        self.command = ["prlimit", "--fsize=0", *self.command]
        self.arckfs("run", "--pool", "pool", "--", "true")
        self.assertEqual(list((self.home / ".cache/arckfs").iterdir()), [])
        self.finish(holder)

    def test_a_dead_clients_area_keeps_only_a_few_pages(self):
        holder = self.hold("pool")
        info = (self.scratch / "pool").stat()
        shared = Path("/dev/shm").glob(f"arckfs-control-{info.st_dev}-{info.st_ino}-*")
        (control,) = (path for path in shared if not path.suffix)
        before = control.stat().st_blocks
        script = "import os; [os.open(f'/arckfs/{i}', os.O_CREAT) for i in range(1000)]"
        for _ in range(2):
            self.arckfs("run", "--pool", "pool", "--", sys.executable, "-c", script)
        # Five pages for each of two places, and some slack.
        self.wait_until(lambda: control.stat().st_blocks - before <= 16 * 8)
        self.finish(holder)
