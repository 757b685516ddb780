"""`arckfs mkfs`."""

import os
import stat

from harness import MIB, CommandTest, needs_root


class Mkfs(CommandTest):
    def test_sizes_read_as_people_type_them(self):
        sizes = ["64M", "64m", "64MB", "64MiB", "64 mib", "65536k", "67108864", "67108864B"]
        for size in [*sizes, "0.0625G", "0.00006103515625T", "65.5M"]:
            self.assertIn("64 MiB", self.arckfs("mkfs", "pool", "--size", size), size)
            self.assertLess(os.path.getsize(self.scratch / "pool"), 66 * MIB)
            os.unlink(self.scratch / "pool")

    def test_bad_values_are_refused(self):
        for size in ["G", "4X", "4GG", "4Gi", "-4G", "+4G", "1e9", "0x10", "1,5G", "inf", "nan"]:
            self.refused(2, "not a size", "mkfs", "pool", f"--size={size}")
        for size in ["8E", "16777216T", "18446744073709551680", "9" * 400]:
            self.refused(2, "too large", "mkfs", "pool", "--size", size)
        for size in ["0", "0G", "0.5"]:
            self.refused(2, "less than a byte", "mkfs", "pool", "--size", size)
        for mode in ["rw", "680", "1777", "-1", "600x"]:
            self.refused(2, "octal", "mkfs", "pool", "--size=64M", f"--mode={mode}")
        self.refused(2, "flush, eadr", "mkfs", "pool", "--size=64M", "--persistence=fast")
        self.refused(1, "size", "mkfs", "pool")
        self.refused(1, "MiB", "mkfs", "pool", "--size=4K")
        self.refused(1, "TiB", "mkfs", "pool", "--size=1P")
        self.refused(1, "No such file", "mkfs", "absent/pool", "--size=64M")
        self.assertEqual(os.listdir(self.scratch), [])

    def test_only_force_overwrites(self):
        (self.scratch / "pool").write_text("precious")
        self.refused(1, "--force", "mkfs", "pool", "--size=64M")
        self.assertEqual((self.scratch / "pool").read_text(), "precious")
        self.arckfs("mkfs", "pool", "--size=64M", "--force")
        self.assertIn("clean", self.arckfs("fsck", "pool"))

    def test_force_spares_a_pool_in_use(self):
        holder = self.hold(self.make_pool())
        self.refused(1, "in use|attached", "mkfs", "pool", "--size=64M", "--force")
        self.finish(holder)
        self.arckfs("run", "--pool", "pool", "--", "test", "-f", "/arckfs/held")

    @needs_root
    def test_force_spares_a_pool_that_it_cannot_take_over(self):
        self.arckfs("mkfs", "pool", "--size=64M", "--mode=666")
        self.become_ordinary_user()
        self.refused(1, "mode", "mkfs", "pool", "--size=64M", "--force")
        self.assertIn("clean", self.arckfs("fsck", "pool"))

    def test_mode_says_who_may_open_the_pool(self):
        self.make_pool("private")
        self.arckfs("mkfs", "shared", "--size=64M", "--mode=660")
        self.assertEqual(stat.S_IMODE(os.stat(self.scratch / "private").st_mode), 0o600)
        self.assertEqual(stat.S_IMODE(os.stat(self.scratch / "shared").st_mode), 0o660)

    def test_persistence_is_kept_and_emulation_is_admitted(self):
        self.assertIn("emulated", self.arckfs("mkfs", "a", "--size=64M", "--persistence=flush"))
        self.assertNotIn("emulated", self.arckfs("mkfs", "b", "--size=64M"))
        for pool, expected in [("a", ("flush", True)), ("b", ("volatile", False))]:
            status = self.status(pool)
            self.assertEqual((status["persistence"], status["emulated"]), expected)

    def test_too_little_room_is_named(self):
        self.limit_room("64M")
        self.refused(1, "room|space|free", "mkfs", "small/pool", "--size=128M")
