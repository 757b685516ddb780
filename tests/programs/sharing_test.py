"""A file that one process maps shared, while another uses it by the same way or a different one."""

import errno
import os
import signal
import struct

from harness import BUILD
from program import HERE, PYTHON, ProgramTest, mount_can_map, scaled


class Sharing(ProgramTest):
    def peer(self, way, name, mode="r+"):
        self.need(PYTHON)
        command = [PYTHON, "-IS", HERE / "clients/peer.py"]
        if way == "link":
            return self.spawn(*command, name, BUILD / "lib/libarckfs.so", "pool")
        return (self.preloaded if way == "preload" else self.spawn)(*command, f"m/{name}", mode)

    def pair(self, first, second, mode="r+"):
        """Two processes with a new file of zeros open. The first has mapped it."""
        name = f"{first}-{second}"
        self.script(f"head -c 8192 /dev/zero > m/{name}")
        peers = self.peer(first, name, mode), self.peer(second, name, mode)
        self.assertEqual(self.ask(peers[0], "map"), "ok")
        return peers

    def expect_one_copy(self, mapper_way, other_way):
        """Nobody calls msync. Both change one page, so a second copy of it would lose a byte."""
        mapper, other = self.pair(mapper_way, other_way)
        for byte in [1, 2, 3]:
            self.assertEqual(self.ask(mapper, f"store 10 {byte}"), "ok")
            self.assertEqual(self.ask(other, "pread 10"), str(byte))
            self.assertEqual(self.ask(mapper, f"store 11 {byte}"), "ok")
            self.assertEqual(self.ask(other, f"pwrite 12 {byte}"), "ok")
            for offset in [11, 12]:
                self.assertEqual(self.ask(mapper, f"load {offset}"), str(byte))
        self.finish(mapper)
        for offset in [10, 11, 12]:
            self.assertEqual(self.ask(other, f"pread {offset}"), "3")
        self.finish(other)

    def expect_one_copy_by_every_way(self, mapper_way):
        for other_way in ["link", "preload", "mount"]:
            if "mount" in [mapper_way, other_way] and not self.m.is_mount():
                self.mount()
            self.expect_one_copy(mapper_way, other_way)

    def test_a_mapping_by_link_agrees_with_calls_by_every_way(self):
        self.expect_one_copy_by_every_way("link")

    def test_a_mapping_by_preload_agrees_with_calls_by_every_way(self):
        self.expect_one_copy_by_every_way("preload")

    @mount_can_map
    def test_a_mapping_by_mount_agrees_with_calls_by_every_way(self):
        self.expect_one_copy_by_every_way("mount")

    @mount_can_map
    def test_a_punch_by_mount_zeroes_just_its_part_of_a_mapping(self):
        self.need(PYTHON)
        self.mount()
        program = """if 1:
            import mmap, os, subprocess
            file = os.open("m/f", os.O_CREAT | os.O_RDWR)
            os.ftruncate(file, 8192)
            mapping = mmap.mmap(file, 8192)
            mapping[:] = b"x" * 8192
            subprocess.run("fallocate --punch-hole --offset 100 --length 5000 m/f".split())
            mapping[200:201] = b"x"
            mapping.flush()"""
        self.finish(self.spawn(PYTHON, "-c", program))
        expected = "x" * 100 + "\0" * 100 + "x" + "\0" * 4899 + "x" * 3092
        self.assertEqual(self.script("cat m/f"), expected)

    @mount_can_map
    def test_a_file_mapped_by_mount_is_not_mapped_by_preload_too(self):
        self.mount()
        first, second = self.pair("mount", "preload")
        self.assertEqual(self.ask(first, "store 10 1"), "ok")
        self.assertEqual(self.ask(second, "map"), "EBUSY")
        self.finish(first)
        self.wait_until(lambda: self.ask(second, "map") == "ok")  # the kernel tells the server late
        self.assertEqual(self.ask(second, "load 10"), "1")
        self.finish(second)

    @mount_can_map
    def test_a_file_mapped_by_preload_is_not_mapped_by_mount_too(self):
        self.mount()
        first, second = self.pair("preload", "mount")
        self.assertEqual(self.ask(first, "store 10 1"), "ok")
        self.assertEqual(self.ask(second, "map"), "ok")  # the server is not asked
        print("store 10 2", file=second.stdin, flush=True)
        self.finish(second, -signal.SIGBUS)
        self.assertEqual(self.ask(first, "load 10"), "1")
        self.finish(first)

    @mount_can_map
    def test_a_private_mapping_by_preload_leaves_a_shared_one_by_mount_alone(self):
        self.need(PYTHON)
        self.mount()
        self.script("head -c 256K /dev/zero > m/f")
        program = """if 1:
            import mmap, os, sys
            mapping = mmap.mmap(os.open("m/f", os.O_RDONLY), 0, access=mmap.ACCESS_COPY)
            for offset in sys.stdin:
                print(mapping[int(offset)], flush=True)"""
        private = self.preloaded(PYTHON, "-c", program)
        self.assertEqual(self.ask(private, "10"), "0")
        shared = self.peer("mount", "f")
        self.assertEqual(self.ask(shared, "map"), "ok")
        self.assertEqual(self.ask(shared, "store 10 1"), "ok")
        later = self.preloaded(PYTHON, "-c", program)
        self.assertEqual(self.ask(later, "10"), "1")
        for process in [shared, private, later]:
            self.finish(process)

    @mount_can_map
    def test_pwrites_and_stores_by_mount_race_for_a_page_and_lose_nothing(self):
        self.mount()
        mapper, writer = self.pair("mount", "mount")
        rounds = scaled(3, 300)
        print(f"count_by_stores {rounds}", file=mapper.stdin, flush=True)
        self.wait_until(lambda: self.ask(writer, "pread 2048") != "0")
        self.assertEqual(self.ask(writer, f"count_by_pwrite {rounds}"), "ok")
        stores = int(self.finish(mapper)[0])
        self.finish(writer)
        cells = struct.unpack_from("<512Q", (self.m / "mount-mount").read_bytes())
        self.assertEqual(cells, (rounds,) * 256 + (stores,) * 256)

    @mount_can_map
    def test_a_file_mapped_read_only_both_ways_is_not_opened_to_write_by_mount(self):
        self.mount()
        readers = self.pair("mount", "preload", "r")
        self.assertEqual(self.ask(readers[1], "map"), "ok")
        for reader in readers:
            self.assertEqual(self.ask(reader, "load 10"), "0")
        path = self.m / "mount-preload"
        with self.assertRaises(OSError) as refusal:
            os.close(os.open(path, os.O_RDWR))
        self.assertEqual(refusal.exception.errno, errno.EBUSY)

        self.script(f"printf 1 1<> {path}")
        for reader in readers:
            self.assertEqual(self.ask(reader, "load 0"), str(ord("1")))
            self.finish(reader)
        os.close(os.open(path, os.O_RDWR))

    def test_a_program_run_from_the_mount_unlinks_itself_and_writes_out_its_own_pages(self):
        self.need("cc")
        self.mount()
        script = f"mkdir m/d; cd m/d; cc {HERE}/clients/vanish.c -o vanish; ./vanish; ls; cat note"
        self.assertEqual(self.script(script), "note\nuntouched\n")
