"""A file that one process maps shared, while another uses it by the same way or a different one."""

import signal

from harness import BUILD
from program import HERE, PYTHON, ProgramTest, mount_can_map


class Sharing(ProgramTest):
    def peer(self, way, name):
        self.need(PYTHON)
        command = [PYTHON, "-IS", HERE / "clients/peer.py"]
        if way == "link":
            return self.spawn(*command, name, BUILD / "lib/libarckfs.so", "pool")
        return (self.preloaded if way == "preload" else self.spawn)(*command, f"m/{name}")

    def pair(self, first, second):
        """Two processes with a new file of zeros open. The first has mapped it."""
        name = f"{first}-{second}"
        self.script(f"head -c 8192 /dev/zero > m/{name}")
        peers = self.peer(first, name), self.peer(second, name)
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

    def test_a_mapping_by_preload_agrees_with_calls_by_preload(self):
        self.expect_one_copy("preload", "preload")

    def test_a_mapping_by_preload_agrees_with_calls_by_link(self):
        self.expect_one_copy("preload", "link")

    def test_a_mapping_by_preload_agrees_with_calls_by_mount(self):
        self.mount()
        self.expect_one_copy("preload", "mount")

    @mount_can_map
    def test_a_mapping_by_mount_agrees_with_calls_by_preload(self):
        self.mount()
        self.expect_one_copy("mount", "preload")

    @mount_can_map
    def test_a_mapping_by_mount_agrees_with_calls_by_link(self):
        self.mount()
        self.expect_one_copy("mount", "link")

    @mount_can_map
    def test_a_mapping_by_mount_agrees_with_calls_by_mount(self):
        self.mount()
        self.expect_one_copy("mount", "mount")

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
