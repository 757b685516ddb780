"""Pools on disks that fail or fill up, copies of pools, and damaged names."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys

from harness import BUILD, MIB, CommandTest, PoolTest

LIVE_COPY = "copy that was made while the pool was in use"


def tool(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class StorageTest(CommandTest):
    def shell(self, pool, script, status=0):
        """Returns the output and the errors of a script that sees the pool."""
        return self.finish(self.start("run", "--pool", pool, "--", "sh", "-c", script), status)

    def make_pool_with_file(self, pool, *options):
        self.arckfs("mkfs", pool, "--size=32M", *options)
        self.shell(pool, "echo kept >/arckfs/kept")
        self.arckfs("stop", pool)

    def expect_quiet(self, pool):
        self.assertEqual(self.shell(pool, "cat /arckfs/kept"), ("kept\n", ""))
        self.arckfs("stop", pool)

    def mount(self, name, *arguments):
        at = self.scratch / name
        at.mkdir(exist_ok=True)
        if subprocess.run(["mount", *arguments, at], capture_output=True).returncode != 0:
            self.skipTest(f"this user or kernel cannot mount {arguments}")
        self.addCleanup(subprocess.run, ["umount", "-lq", at])
        self.addCleanup(self.stop_pools, at)
        return at

    def stop_pools(self, directory):
        for pool in directory.glob("pool*"):
            subprocess.run([*self.command, "stop", pool], capture_output=True)

    def mount_image(self, kind, mebibytes, *options):
        if not shutil.which(f"mkfs.{kind}"):
            self.skipTest(f"it needs mkfs.{kind}")
        image = self.scratch / "image"
        tool("truncate", f"--size={mebibytes}M", image)
        tool(f"mkfs.{kind}", "-q", *options, image)
        return self.mount("disk", "-o", "loop", image)

    def fill(self, directory):
        filler = directory / "filler"
        for _ in range(2):  # a sync may give back what was set aside
            with open(filler, "ab", buffering=0) as file, self.assertRaises(OSError) as raised:
                while True:
                    file.write(bytes(1 << 16))
            self.assertEqual(raised.exception.errno, errno.ENOSPC)
            tool("sync", "-f", directory)
        return filler


class WriteErrors(StorageTest):
    def setUp(self):
        super().setUp()
        self.thin = self.mount("thin", "-t", "tmpfs", "-o", "size=66m", "tmpfs")
        self.image = self.thin / "image"
        tool("fallocate", "-l64M", self.image)
        eager = "nodiscard,lazy_itable_init=0,lazy_journal_init=0"
        tool("mkfs.ext4", "-q", "-b4096", "-E", eager, self.image)
        tool("fallocate", "-l64M", self.image)
        self.disk = self.mount("disk", "-o", "loop", self.image)
        self.pool = self.disk / "pool"
        self.make_pool_with_file(self.pool)
        tool("sync", "-f", self.disk)

    def extents(self):
        """The first and last page of each, its place on the disk, and whether it is unwritten."""
        listing = tool("filefrag", "-v", "-b4096", self.pool)
        for line in re.finditer(r"^ *\d+: +(\d+)\.\. *(\d+): +(\d+)\.\.(.*)", listing, re.M):
            yield int(line[1]), int(line[2]), int(line[3]), "unwritten" in line[4]

    def test_one_write_error_stops_every_program_until_a_repair(self):
        script = "exec 3>/arckfs/held; echo ready; read -r _; ! echo x >&3 && ! sync /arckfs/held"
        bystander = self.start("run", "--pool", self.pool, "--", "sh", "-c", script)
        self.assertEqual(bystander.stdout.readline(), "ready\n")
        for first, last, place, unwritten in self.extents():
            start, end = max(first, 512), min(last + 1, 6144)
            if unwritten and start < end:
                hole = f"-o{(place + start - first) * 4096}", f"-l{(end - start) * 4096}"
                tool("fallocate", "--punch-hole", *hole, self.image)
        filler = self.fill(self.thin)
        write = "dd if=/dev/urandom of=/arckfs/kept bs=4M count=1 iflag=fullblock conv=notrunc"
        self.assertRegex(self.shell(self.pool, write, 1)[1], "Input/output error|No space left")
        filler.unlink()
        self.finish(bystander)
        self.arckfs("stop", self.pool)

        run = ["run", "--pool", self.pool, "--", "true"]
        self.refused(125, "a write to its disk failed.*fsck --repair", *run)
        self.assertIn("a write to its disk failed", self.arckfs("fsck", self.pool, status=4))
        self.arckfs("fsck", self.pool, "--repair", status=1)
        tool("umount", self.disk)
        tool("mount", "-o", "loop", self.image, self.disk)
        self.assertIn(": clean; 2 files", self.arckfs("fsck", self.pool))
        self.expect_quiet(self.pool)

    def test_a_block_that_cannot_be_read_is_an_error_and_not_a_signal(self):
        before = self.image.read_bytes()
        device = tool("findmnt", "-no", "SOURCE", self.disk).strip()
        # The disk ends before the pool's last written extent, which holds part of its tables.
        os.truncate(self.image, 4096 * max(at for _, _, at, blank in self.extents() if not blank))
        tool("losetup", "--set-capacity", device)
        tool("dd", f"if={self.pool}", "iflag=nocache", "count=0")
        cause = "its disk cannot read one of its blocks"
        self.refused(125, cause, "run", "--pool", self.pool, "--", "true")
        self.refused(8, cause, "fsck", self.pool)
        self.refused(8, cause, "fsck", self.pool, "--repair")

        with open(self.image, "ab") as image:
            image.write(before[image.tell() :])
        tool("losetup", "--set-capacity", device)
        self.expect_quiet(self.pool)
        self.assertIn(": clean", self.arckfs("fsck", self.pool))

    def damage_behind_the_cache(self):
        page, offset = divmod(self.pool.read_bytes().index(b"kept\0"), 4096)
        [place] = [
            at + page - first for first, last, at, _ in self.extents() if first <= page <= last
        ]
        with open(self.image, "r+b") as image:
            os.pwrite(image.fileno(), b"k/pt", place * 4096 + offset)

    def test_fsck_reads_the_disk(self):
        self.damage_behind_the_cache()
        self.assertIn("I1", self.arckfs("fsck", self.pool, status=4))

    def test_a_repair_saves_what_only_the_cache_holds(self):
        self.damage_behind_the_cache()
        repaired = self.arckfs("fsck", self.pool, "--repair", status=1)
        self.assertIn("in the cache but not on the disk: 1\n", repaired)
        self.assertIn(": clean", self.arckfs("fsck", self.pool))
        self.expect_quiet(self.pool)


class Room(StorageTest):
    def test_a_sparse_copy_is_refused_without_room_and_can_still_be_checked(self):
        self.make_pool_with_file("pool", "--add=second")
        small = self.mount("small", "-t", "tmpfs", "-o", "size=40m", "tmpfs")
        tool("cp", "--sparse=always", self.scratch / "pool", self.scratch / "second", small)
        pool = small / "pool"
        filler = self.fill(small)
        self.assertIn(": clean; 1 file", self.arckfs("fsck", pool))
        self.refused(8, "too little room", "fsck", pool, "--repair")
        self.refused(1, "too little room", "status", pool)
        filler.unlink()
        self.refused(125, "device 2.*too little room", "run", "--pool", pool, "--", "true")

        tool("mount", "-o", "remount,size=70m", small)
        self.expect_quiet(pool)
        self.fill(small)
        self.shell(pool, "head -c 50M /dev/zero >/arckfs/large")

    def test_a_reflinked_pool_gets_blocks_of_its_own(self):
        disk = self.mount_image("xfs", 300)
        pool = disk / "pool"
        self.make_pool_with_file(pool)
        self.shell(pool, "head -c 12M /dev/urandom >/arckfs/large")
        self.arckfs("stop", pool)
        tool("cp", "--reflink=always", pool, disk / "backup")
        filler = self.fill(disk)
        self.refused(125, "too little room", "run", "--pool", pool, "--", "true")
        self.assertIn(": clean; 2 files", self.arckfs("fsck", pool))

        os.truncate(filler, 0)
        self.expect_quiet(pool)
        self.fill(disk)
        self.shell(pool, "dd if=/dev/zero of=/arckfs/large bs=1M count=12 conv=notrunc")

    def test_a_pool_that_shares_blocks_on_btrfs_needs_no_room_for_a_whole_copy(self):
        disk = self.mount_image("btrfs", 128, "--mixed")
        pool = disk / "pool"
        self.make_pool_with_file(pool)
        self.shell(pool, "head -c 24M /dev/urandom >/arckfs/large")
        self.arckfs("stop", pool)
        tool("btrfs", "subvolume", "snapshot", disk, disk / "snapshot")
        tool("fallocate", f"-l{shutil.disk_usage(disk).free - 16 * MIB}", disk / "filler")
        tool("sync", "-f", disk)
        self.expect_quiet(pool)

    def test_a_full_btrfs_gives_an_error_and_loses_nothing(self):
        disk = self.mount_image("btrfs", 128, "--mixed")
        self.make_pool_with_file(disk / "made")
        self.assertIn("C", tool("lsattr", disk / "made").split()[0])
        pool = disk / "pool"  # which is copied as it is written
        pool.write_bytes((disk / "made").read_bytes())
        script = "echo ready; read -r _; dd if=/dev/zero of=/arckfs/large bs=1M count=24"
        writer = self.start("run", "--pool", pool, "--", "sh", "-c", ": >/arckfs/large;" + script)
        self.assertEqual(writer.stdout.readline(), "ready\n")
        filler = self.fill(disk)
        self.assertIn("No space left on device", self.finish(writer, 1)[1])
        self.arckfs("stop", pool)
        self.assertIn(": clean", self.arckfs("fsck", pool))

        filler.unlink()
        tool("btrfs", "filesystem", "sync", disk)
        self.expect_quiet(pool)
        self.assertIn(": clean", self.arckfs("fsck", pool))


class Copies(StorageTest):
    def setUp(self):
        super().setUp()
        self.make_pool_with_file("pool")
        self.pool, self.copy = self.scratch / "pool", self.scratch / "copy"

    def image_in_use(self):
        holder = self.hold("pool")
        # The verifier may raise the count during a read, which then shows no one instant.
        image = self.pool.read_bytes()
        while (again := self.pool.read_bytes()) != image:
            image = again
        self.finish(holder)
        self.arckfs("stop", "pool")
        return image

    def expect_one_warning(self, pool):
        output, errors = self.shell(pool, "cat /arckfs/kept")
        self.assertEqual(output, "kept\n")
        self.assertEqual(errors.count(LIVE_COPY), 1, errors)
        self.arckfs("stop", pool)
        self.assertIn(LIVE_COPY, self.arckfs("fsck", pool, "--repair"))
        self.expect_quiet(pool)

    def test_a_sound_live_copy_is_served_with_a_warning(self):
        self.copy.write_bytes(self.image_in_use())
        self.expect_one_warning("copy")

    def test_the_warning_outlasts_grow_a_check_and_a_take_over(self):
        self.copy.write_bytes(self.image_in_use())
        self.assertIn(LIVE_COPY, self.finish(self.start("grow", "copy", "--size=64M"))[1])
        self.assertIn(LIVE_COPY, self.arckfs("fsck", "copy"))
        holder = self.hold("copy")
        service = self.spawn(BUILD / "bin/arckfs-verifier", "copy")
        self.assertIn(LIVE_COPY, service.stderr.readline())
        self.finish(holder)
        self.expect_one_warning("copy")

    def test_a_linked_program_and_status_tell_of_a_live_copy(self):
        self.copy.write_bytes(self.image_in_use())
        self.environment["ARCKFS_VERIFIER"] = str(BUILD / "bin/arckfs-verifier")
        attach = f"""from ctypes import *
exit(CDLL("{BUILD}/lib/libarckfs.so").arckfs_attach(b"copy", None, byref(c_void_p())))"""
        self.assertIn(LIVE_COPY, self.finish(self.spawn(sys.executable, "-c", attach))[1])
        running = self.finish(self.start("status", "copy", "--json"))[0]
        self.assertIs(json.loads(running)["live_copy"], True)
        self.arckfs("stop", "copy")
        self.assertIn(LIVE_COPY, self.arckfs("status", "copy", "--no-start"))
        self.assertIn('live_copy{pool="copy"} 1', self.arckfs("status", "copy", "--prometheus"))
        self.assertIs(self.status("pool")["live_copy"], False)

    def test_a_torn_live_copy_is_refused_until_it_is_repaired(self):
        image = bytearray(self.image_in_use())
        image[20 * MIB] = 1  # a page that was in use when it was read, and free by the tables
        self.copy.write_bytes(image)
        for _ in range(2):
            self.refused(125, LIVE_COPY + ".*fsck --repair", "run", "--pool", "copy", "--", "true")
            self.assertIn(LIVE_COPY, self.arckfs("fsck", "copy", status=4))
        self.arckfs("fsck", "copy", "--repair", status=1)
        self.expect_quiet("copy")

    def test_a_copy_that_outlasts_a_whole_use_is_noticed(self):
        before = self.pool.read_bytes()
        self.expect_quiet("pool")
        self.copy.write_bytes(before[:MIB] + self.pool.read_bytes()[MIB:])
        self.expect_one_warning("copy")

    def test_a_live_copy_that_is_written_over_the_pool_is_noticed(self):
        if not os.listxattr(self.pool):
            self.skipTest("this tmpfs has no extended attributes")
        holder = self.hold("pool")
        tool("cp", "-a", self.pool, self.copy)
        self.finish(holder)
        self.arckfs("stop", "pool")
        tool("cp", "-a", self.copy, self.pool)
        self.expect_one_warning("pool")

    def crash(self, holder, pool="pool"):
        os.kill(self.status(pool)["daemon_pid"], signal.SIGKILL)
        holder.kill()
        holder.wait()
        self.arckfs("stop", pool)

    def test_a_live_copy_that_is_put_back_after_a_crash_is_noticed(self):
        if not os.listxattr(self.pool):
            self.skipTest("this tmpfs has no extended attributes")
        holder = self.hold("pool")
        image = self.pool.read_bytes()
        for _ in range(2):  # the first count may have been on its way as the copy was made
            counts = set(os.listxattr(self.pool))
            self.shell("pool", "echo later >/arckfs/later")
            self.wait_until(lambda counts=counts: counts.isdisjoint(os.listxattr(self.pool)))
        self.crash(holder)
        self.pool.write_bytes(image)
        self.expect_one_warning("pool")

    def test_a_torn_copy_with_the_counts_of_a_crash_is_refused(self):
        self.crash(self.hold("pool"))
        with open(self.pool, "r+b") as file:
            file.seek(20 * MIB)
            file.write(b"\1")
        for _ in range(2):
            run = ["run", "--pool", "pool", "--", "true"]
            self.refused(125, "was copied while in use.*fsck --repair", *run)
            self.arckfs("fsck", "pool", status=4)
        self.arckfs("fsck", "pool", "--repair", status=1)
        self.expect_quiet("pool")

    def test_a_large_pool_is_recovered_with_no_whole_check_and_says_so(self):
        if shutil.disk_usage(self.scratch).free < 8192 * MIB:
            self.skipTest("it needs 8 GiB in /dev/shm")
        self.arckfs("mkfs", "large", "--size=4098M")
        self.crash(self.hold("large"), "large")
        self.shell("large", "true")
        self.assertIn("with no whole check", self.arckfs("stop", "large"))

    def test_a_live_copy_is_noticed_though_the_writer_keeps_its_lease(self):
        disk = self.mount_image("ext4", 64)
        self.make_pool_with_file(disk / "pool")
        script = "exec 3>/arckfs/log; while echo ready; read -r _; do echo line >&3; done"
        for pool in disk / "pool", self.pool:
            if not os.listxattr(pool):
                self.skipTest("this tmpfs has no extended attributes")
            writer = self.start("run", "--pool", pool, "--", "sh", "-c", script)
            self.assertEqual(writer.stdout.readline(), "ready\n")
            image = pool.read_bytes()
            for _ in range(3):  # more than the writer's arrival accounts for
                counts = set(os.listxattr(pool))

                def write_and_look(pool=pool, writer=writer, counts=counts):
                    print(file=writer.stdin, flush=True)
                    writer.stdout.readline()
                    return counts.isdisjoint(os.listxattr(pool))

                self.wait_until(write_and_look)
            self.crash(writer, pool)
            pool.write_bytes(image)
            self.expect_one_warning(pool)

    def test_a_pool_that_was_left_in_use_with_no_count_is_checked(self):
        counted = self.image_in_use()
        # As a release that keeps no count leaves it.
        uncounted = counted[: 8192 + 64] + bytes(64) + counted[8192 + 128 : -8] + bytes(8)

        def put_back(image):
            self.pool.write_bytes(image)
            for name in os.listxattr(self.pool):
                os.removexattr(self.pool, name)

        for image in counted, uncounted:
            put_back(image)
            self.expect_quiet("pool")
            put_back(image[: 20 * MIB] + b"\1" + image[20 * MIB + 1 :])
            for _ in range(2):
                run = ["run", "--pool", "pool", "--", "true"]
                self.refused(125, "was copied while in use.*fsck --repair", *run)
                self.arckfs("fsck", "pool", status=4)
            self.arckfs("fsck", "pool", "--repair", status=1)
            self.expect_quiet("pool")

    def test_a_check_leaves_a_stopped_pool_as_it_was(self):
        before = self.pool.read_bytes(), os.listxattr(self.pool)
        self.arckfs("fsck", "pool")
        self.assertTrue(before == (self.pool.read_bytes(), os.listxattr(self.pool)))

    def test_a_stopped_copy_and_a_crashed_and_renamed_pool_open_quietly(self):
        shutil.copy(self.pool, self.copy)
        self.expect_quiet("copy")
        self.arckfs("grow", "copy", "--size=64M")
        shutil.copy(self.copy, self.scratch / "grown")
        self.expect_quiet("grown")

        self.crash(self.hold("pool"))
        self.pool.rename(self.scratch / "renamed")
        self.expect_quiet("renamed")


class HiddenFaults(StorageTest):
    def test_poison_under_the_device_mapper_is_warned_of(self):
        self.make_pool_with_file("pool")
        blocks = self.scratch / "blocks"  # stands in for /sys/dev/block
        device = os.stat(self.scratch / "pool").st_dev
        mapper = blocks / f"{os.major(device)}:{os.minor(device)}"
        for folder in mapper / "slaves/dm-0/slaves", blocks / "pmem0/pmem0p1":
            folder.mkdir(parents=True)
        (mapper / "slaves/dm-0/slaves/pmem0p1").symlink_to(blocks / "pmem0/pmem0p1")
        script = f'mount --bind {blocks} /sys/dev/block && exec "$@"'
        wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            self.skipTest("it needs a private mount namespace")
        self.command = [*wrapper, *self.command]
        (blocks / "pmem0/badblocks").write_text("")
        self.assertNotIn("poison", self.arckfs("fsck", "pool"))
        (blocks / "pmem0/badblocks").write_text("4096 8\n")
        self.assertRegex(self.arckfs("fsck", "pool"), "has poison .* device mapper")

    def test_a_count_of_shutdowns_that_cannot_be_read_is_warned_of(self):
        self.make_pool_with_file("pool", "--persistence=flush")
        self.shell("pool", "true")
        self.assertNotIn("unseen", self.arckfs("stop", "pool"))
        with open(self.scratch / "pool", "r+b") as file:
            file.seek(8192 + 48)  # the label's `memory`, which an earlier user could read
            file.write(b"\1")
        self.shell("pool", "true")
        self.assertIn("may go unseen", self.arckfs("stop", "pool"))


LIST = """
import os, sys
names = []
try:
    for entry in os.scandir("m/d"):
        names.append(entry.name)
except OSError as error:
    print(len(names), all(os.path.exists("m/d/" + name) for name in names), error.errno)
try:
    os.readlink("m/link")
except OSError as error:
    print(error.errno)
"""


class DamagedNames(PoolTest):
    def setUp(self):
        super().setUp()
        self.script("mkdir m/d; ln -s TARGET m/link; touch m/d/{QQQQQQQ,RRRRRRR,SSSSSSS,{1..3000}}")
        self.arckfs("stop", "pool")
        image = (self.scratch / "pool").read_bytes()
        for old, new in [(b"Q" * 7, b"../../x"), (b"R" * 7, b"..\0RRRR"), (b"S" * 7, b"SSSsSSS")]:
            image = image.replace(old, new)
        (self.scratch / "pool").write_bytes(image.replace(b"TARGET", b"d\0RGET"))
        self.expected = f"3000 True {errno.EUCLEAN}\n{errno.EUCLEAN}\n"

    def tearDown(self):
        if self.m.is_mount():
            self.arckfs("umount", "m")
        self.assertIn("3 files are now in", self.arckfs("fsck", "pool", "--repair", status=1))

    def test_a_listing_gives_every_sound_name_and_then_fails(self):
        self.assertEqual(self.finish(self.preloaded(sys.executable, "-c", LIST))[0], self.expected)

    def test_so_does_a_listing_through_the_mount(self):
        self.mount()
        self.assertEqual(self.unpreloaded(sys.executable, "-c", LIST).stdout, self.expected)
