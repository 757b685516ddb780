"""`arckfs mkfs`."""

import os
import stat
import subprocess

from harness import MIB, CommandTest, needs_root


class Mkfs(CommandTest):
    def test_sizes_read_as_people_type_them(self):
        sizes = ["64M", "64m", "64MB", "64MiB", "64 mib", "65536k", "67108864", "67108864B"]
        for size in [
            *sizes,
            "64Mi",
            " 64 M ",
            ".0625G",
            "0,0625Gi",
            "0.0625G",
            "0.00006103515625T",
            "65.5M",
        ]:
            self.assertIn("64 MiB", self.arckfs("mkfs", "pool", "--size", size), size)
            self.assertLess(os.path.getsize(self.scratch / "pool"), 66 * MIB)
            os.unlink(self.scratch / "pool")

    def test_a_percentage_is_of_memory_and_makes_a_valid_size(self):
        self.assertIn("of 16 MiB", self.arckfs("mkfs", "least", "-s", ".0001%"))
        groups = self.scratch / "groups"
        (groups / "memory").mkdir(parents=True)
        script = f'mount --bind {groups} /sys/fs/cgroup && exec "$@"'
        wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            self.skipTest("showing other cgroup limits needs a private mount namespace")
        self.command = [*wrapper, *self.command]
        (groups / "memory.max").write_text("max\n")
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
        self.assertIn("of 32 MiB", self.arckfs("mkfs", "a", f"-s{100 * 33 * MIB / memory:.9f}%"))
        for name in ["memory.max", "memory/memory.limit_in_bytes"]:
            (groups / name).write_text(f"{410 * MIB}\n")
        self.assertIn("of 40 MiB", self.arckfs("mkfs", "b", "--size", "10%"))

    def test_grow_takes_a_step(self):
        self.make_pool()
        self.assertIn("from 64 MiB to 128 MiB", self.arckfs("grow", "pool", "--size", "+64M"))
        self.assertIn("to 160 MiB", self.arckfs("grow", "pool", "-s", "+31M"))
        self.assertIn("to 190 MiB", self.arckfs("grow", "pool", "-s", "+32M", "--add", "second"))
        self.refused(1, "differ in size", "grow", "pool", "--size=+64M")
        self.refused(2, "ambiguous: a share of memory, or", "grow", "pool", "--size=+10%")
        self.refused(2, "cannot shrink", "grow", "pool", "--size", "-64M")
        self.refused(2, "not a size", "grow", "pool", "--size=++64M")
        self.arckfs("mkfs", "a", "-s", "32M", "--add", "b")
        self.assertIn("from 62 MiB to 94 MiB", self.arckfs("grow", "a", "-s", "+16M"))

    def test_bad_values_are_refused(self):
        for size in [
            "G",
            "4X",
            "4GG",
            "4i",
            ".",
            "%",
            "-4G",
            "+4G",
            "1e9",
            "0x10",
            "1.5,5G",
            "inf",
            "nan",
        ]:
            self.refused(2, "not a size", "mkfs", "pool", f"--size={size}")
        for size in ["8E", "16777216T", "18446744073709551680", "9" * 400]:
            self.refused(2, "too large", "mkfs", "pool", "--size", size)
        for size in ["1,500M", "67,108,864"]:
            self.refused(2, "ambiguous: the comma", "mkfs", "pool", "--size", size)
        for size in ["0", "0G", "0.5", "0%"]:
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
