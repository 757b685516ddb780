"""Pools of several devices, and `arckfs grow`."""

import os
import random
import shutil
import signal
import time

from harness import MIB, CommandTest, needs_root


class PoolOfFiles(CommandTest):
    def make(self, *more, size="32M", name="pool"):
        added = [f"--add={device}" for device in more]
        output = self.arckfs("mkfs", name, "--size", size, *added)
        self.data = random.Random(1).randbytes(9 * MIB)
        (self.scratch / "data").write_bytes(self.data)
        self.arckfs("run", "--pool", name, "--", "cp", "data", "/arckfs/kept")
        self.arckfs("stop", name)
        return output

    def expect_whole(self, name="pool"):
        self.arckfs("run", "--pool", name, "--", "cmp", "data", "/arckfs/kept")
        self.assertIn("clean", self.arckfs("fsck", name))

    def expect_room_for(self, mebibytes):
        script = f"head -c {mebibytes}M /dev/zero | tr '\\0' x > /arckfs/new && rm /arckfs/new"
        self.arckfs("run", "--pool", "pool", "--", "sh", "-c", script)


class Devices(PoolOfFiles):
    def expect_refusal(self, cause):
        self.refused(1, cause, "status", "pool")
        self.refused(8, cause, "fsck", "--repair", "pool")
        self.refused(1, cause, "grow", "pool", "--size=64M")

    def test_three_files_make_one_pool(self):
        self.assertIn("92 MiB", self.make("b", "c"))
        self.expect_room_for(70)
        self.expect_whole()
        self.refused(1, "device 3 of a pool", "status", "c")

    def test_a_missing_swapped_foreign_or_truncated_device_is_named(self):
        self.make("other", name="stranger")
        self.make("b", "c")
        b, c, away = (self.scratch / name for name in ["b", "c", "away"])
        b.rename(away)
        self.expect_refusal(f"device 2, {b}: it is missing")
        b.symlink_to(c)
        self.expect_refusal(f"device 2, {b}: it has been swapped with device 3")
        b.unlink()
        (self.scratch / "other").rename(b)
        self.expect_refusal(f"device 2, {b}: it belongs to another pool")
        os.truncate(b, MIB)
        self.expect_refusal(f"device 2, {b}: it is truncated")
        b.unlink()
        b.symlink_to(away)
        self.expect_whole()

    def test_an_older_copy_of_one_device_is_refused(self):
        self.make("b")
        for name, cause in [("b", "it is an older copy"), ("pool", "first device is an older")]:
            device, old, new = (self.scratch / n for n in [name, "old", "new"])
            shutil.copy(device, old)
            self.expect_whole()
            device.rename(new)
            old.rename(device)
            self.expect_refusal(cause)
            new.rename(device)
        self.expect_whole()

    def test_a_copy_of_the_first_device_does_not_share_the_others(self):
        self.make("b")
        holder = self.hold("pool")
        shutil.copy(self.scratch / "pool", self.scratch / "copy")
        self.refused(1, "device 2.*of which this is a copy", "status", "copy")
        self.refused(1, "in use", "mkfs", "b", "--size=32M", "--force")
        os.kill(self.status("pool")["daemon_pid"], signal.SIGKILL)
        self.refused(1, "in use", "mkfs", "b", "--size=32M", "--force")
        self.finish(holder)
        self.arckfs("stop", "pool")
        self.refused(8, "device 2.*of which this is a copy", "fsck", "copy")
        self.expect_whole()

    def test_a_copy_made_while_the_pool_was_in_use_is_refused_after_it(self):
        self.make("b")
        holder = self.hold("pool")
        shutil.copy(self.scratch / "b", self.scratch / "old")
        self.finish(holder)
        self.arckfs("stop", "pool")
        (self.scratch / "old").rename(self.scratch / "b")
        self.expect_refusal("device 2.*it is an older copy")

    @needs_root
    def test_every_file_has_the_first_ones_group(self):
        team = self.scratch / "team"
        team.mkdir()
        os.chown(team, 0, 4321)
        team.chmod(0o2770)
        self.arckfs("mkfs", "team/pool", "--size=16M", "--mode=660", "--add=b")
        self.assertEqual((self.scratch / "b").stat().st_gid, 4321)

    def test_files_in_one_directory_move_with_it(self):
        (self.scratch / "here").mkdir()
        self.make("here/b", name="here/pool")
        (self.scratch / "here").rename(self.scratch / "there")
        self.expect_whole("there/pool")

    def test_a_refusal_destroys_nothing_and_leaves_nothing(self):
        (self.scratch / "b").write_text("precious")
        mkfs = ["mkfs", "pool", "--size=16M"]
        self.refused(1, "device 2, b: it exists already; --force", *mkfs, "--add=b")
        self.refused(1, "device 3, ./b: the pool has it", *mkfs, "--add=b", "--add=./b", "--force")
        self.refused(1, "device 3, no/c: .*No such", *mkfs, "--add=b", "--add=no/c", "--force")
        self.refused(1, "at most 16", *mkfs, *(f"--add={number}" for number in range(16)))
        self.assertEqual(os.listdir(self.scratch), ["b"])
        self.assertEqual((self.scratch / "b").read_text(), "precious")


class Grow(PoolOfFiles):
    def test_a_file_grows(self):
        self.make()
        before = self.status("pool")["verifications"]
        self.assertIn("from 32 MiB to 64 MiB", self.arckfs("grow", "pool", "--size", "64M"))
        self.assertEqual(self.status("pool")["verifications"], before)
        self.expect_room_for(45)
        self.expect_whole()

    def test_devices_are_added_and_then_all_grow(self):
        self.make()
        self.assertIn("to 46 MiB", self.arckfs("grow", "pool", "--add", "b", "--size", "16M"))
        self.assertIn("to 94 MiB", self.arckfs("grow", "pool", "--size", "48M"))
        self.expect_room_for(72)
        self.expect_whole()

    def test_what_cannot_be_done_changes_nothing(self):
        self.make(size="128M")
        self.refused(1, "cannot shrink", "grow", "pool", "--size=64M")
        self.refused(1, "too small a step", "grow", "pool", "--size=130M")
        self.refused(1, "--size", "grow", "pool")
        self.refused(1, "too little room", "grow", "pool", "--size=15T")
        self.refused(1, "exists already", "grow", "pool", "--add=data", "--size=32M")
        holder = self.hold("pool")
        self.refused(1, "in use", "grow", "pool", "--size=256M")
        self.finish(holder)
        self.assertEqual(os.path.getsize(self.scratch / "pool"), 128 * MIB)
        self.expect_whole()

    def test_one_that_is_killed_can_be_run_again(self):
        seed = int(os.environ.get("ARCKFS_SEED") or random.getrandbits(31))
        print(f"replay with: ARCKFS_SEED={seed}")
        choices = random.Random(seed)
        self.make()
        for size in ["40M", "48M", "56M", "64M"]:
            growing = self.start("grow", "pool", "--size", size)
            time.sleep(choices.uniform(0, 0.06))
            growing.kill()
            growing.wait()
            self.expect_whole()
        self.arckfs("grow", "pool", "--size=80M")
        self.expect_room_for(60)
        self.expect_whole()
