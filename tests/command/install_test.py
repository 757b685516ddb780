"""The command as `cmake --install` leaves it."""

import shutil
import subprocess

from harness import CommandTest


class Install(CommandTest):
    def setUp(self):
        super().setUp()
        self.environment["ARCKFS_POOL"] = self.make_pool()

    def test_an_installed_tree_uses_only_its_own_parts(self):
        prefix = self.install()
        script = "echo $LD_PRELOAD $ARCKFS_VERIFIER > /arckfs/parts; cat /arckfs/parts"
        parts = [str(prefix / "lib/libarckfs-preload.so"), str(prefix / "bin/arckfs-verifier")]
        self.assertEqual(self.arckfs("run", "--", "sh", "-c", script).split(), parts)
        self.assertTrue((prefix / "libexec/arckfs-workload").is_file())

    def test_the_unit_and_the_rule_name_the_installed_verifier(self):
        if not shutil.which("systemd-analyze"):
            self.skipTest("needs systemd-analyze")
        moved = self.install()
        prefix = moved.rename(moved.with_name("first"))
        unit = prefix / "lib/systemd/system/arckfs-verifier@.service"
        for file in [unit, prefix / "lib/udev/rules.d/70-arckfs.rules"]:
            self.assertIn(f"{prefix}/bin/arckfs-verifier", file.read_text())
        verify = ["systemd-analyze", "verify", f"{unit}:arckfs-verifier@dev-dax0.0.service"]
        self.assertEqual(subprocess.check_output(verify, stderr=subprocess.STDOUT), b"")

    def test_a_link_to_the_command_finds_the_parts(self):
        prefix = self.install()
        link = prefix.parent / "link"
        link.symlink_to(prefix / "bin/arckfs")
        self.command = [link]
        self.arckfs("run", "--", "test", "-d", "/arckfs")

    def test_a_missing_part_is_named(self):
        prefix = self.install()
        for part in ["bin/arckfs-verifier", "libexec/arckfs-loader", "lib/libarckfs-preload.so"]:
            (prefix / part).unlink()
            self.refused(125, f"incomplete installation: .*{part}", "run", "--", "true")

    def test_a_plain_run_does_not_load_the_other_subcommands(self):
        prefix = self.install()
        pool = self.make_pool("named")
        (prefix / "lib/libarckfs-command.so").unlink()
        self.arckfs("run", "--at", "/m", "--trust-group", "--pool", pool, "--", "test", "-d", "/m")
        self.refused(125, "missing: .*No such file", "run", "--pool", "missing", "--", "true")
        incomplete = "incomplete installation: .*libarckfs-command.so"
        self.refused(125, incomplete, "run", "--pool", pool, "--report", "--", "true")
        self.refused(127, incomplete, "fsck", pool)

    def test_a_prefix_that_cannot_be_preloaded_is_named(self):
        self.install("with space")
        self.refused(125, "space or a colon", "run", "--", "true")
