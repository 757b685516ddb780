"""`arckfs status`, `stop` and `fsck`, and what each subcommand says of a bad pool."""

import os
import subprocess

from harness import BUILD, MIB, CommandTest, needs_root


class Inspection(CommandTest):
    def refused_by_all(self, cause, pool):
        cause = f"^arckfs: {pool}: .*({cause})"
        self.refused(1, cause, "status", pool)
        self.refused(1, cause, "stop", pool)
        self.refused(8, cause, "fsck", pool)
        self.refused(125, cause, "run", "--pool", pool, "--", "true")

    def test_status_follows_use(self):
        before = self.status(self.make_pool())
        self.assertEqual((before["controller"], before["clients"]), ("hosted", 0))
        self.assertTrue(0 < before["bytes_free"] <= before["bytes_total"] <= 64 * MIB)
        script = "head -c 8M /dev/zero > /arckfs/file; cmp -n 8M /arckfs/file /dev/zero"
        self.arckfs("run", "--pool", "pool", "--", "sh", "-c", script)
        self.arckfs("stop", "pool")  # the counts are kept in the pool

        after = self.status("pool")
        self.assertLessEqual(after["bytes_free"], before["bytes_free"] - 8 * MIB)
        self.assertGreater(after["handoffs"], before["handoffs"])
        self.assertGreater(after["verifications"], before["verifications"])
        self.assertEqual((after["rollbacks"], after["last_rollback"]), (0, None))
        self.assertRegex(self.arckfs("status", "pool"), rf"hand-offs +{after['handoffs']}\n")

    def test_status_names_the_last_rollback(self):
        self.arckfs("run", "--pool", self.make_pool(), "--", "mkdir", "-p", "/arckfs/dir/name")
        vandal = [BUILD / "bin/arckfs-vandal", self.scratch / "pool", "/dir"]
        subprocess.run(vandal, check=True, env=self.environment)
        status = self.status("pool")
        self.assertEqual(status["rollbacks"], 1)
        self.assertEqual(status["last_rollback"]["uid"], os.geteuid())
        self.assertRegex(status["last_rollback"]["rule"], "^I1")
        self.assertIn(status["last_rollback"]["rule"], self.arckfs("status", "pool"))
        self.assertEqual(self.arckfs("run", "--pool", "pool", "--", "ls", "/arckfs/dir"), "name\n")
        self.assertIn(": clean", self.arckfs("fsck", "pool"))

    def test_stop_and_fsck_refuse_a_pool_in_use(self):
        holder = self.hold(self.make_pool())
        status = self.status("pool")
        self.assertEqual(status["clients"], 1)
        self.assertRegex(os.readlink(f"/proc/{status['daemon_pid']}/exe"), "/arckfs-verifier$")
        self.refused(1, f"in use by process {holder.pid} ", "stop", "pool")
        self.refused(8, "in use|attached", "fsck", "pool")
        self.finish(holder)
        self.assertEqual(self.arckfs("stop", "pool"), "pool: stopped\n")
        self.assertEqual(self.arckfs("stop", "pool"), "pool: already stopped\n")

    def test_fsck_tells_clean_from_damaged(self):
        self.arckfs("run", "--pool", self.make_pool(), "--", "touch", "/arckfs/landmark")
        self.assertIn("pool: clean; 1 file, ", self.arckfs("fsck", "pool"))
        image = self.scratch / "pool"
        image.write_bytes(image.read_bytes().replace(b"landmark", b"land/\n\xffk"))
        *problems, summary = self.arckfs("fsck", "pool", status=4).splitlines()
        self.assertRegex(summary, f"^pool: {len(problems)} problem")
        self.assertIn("I1", problems[0])

        repaired = self.arckfs("fsck", "pool", "--repair", status=1)
        self.assertIn("1 file is now in lost+found", repaired)
        self.assertIn(": clean", self.arckfs("fsck", "pool"))
        found = self.arckfs("run", "--pool", "pool", "--", "find", "/arckfs", "-type", "f")
        self.assertRegex(found, r"^/arckfs/lost\+found/uid\d+-\d+/\d+\n$")

    def test_what_is_no_pool_is_named(self):
        self.refused_by_all("No such file", "absent")
        (self.scratch / "directory").mkdir()
        os.mkfifo(self.scratch / "fifo")
        (self.scratch / "empty").touch()
        (self.scratch / "text").write_text("not a pool\n" * MIB)
        for name in ["directory", "fifo", "empty", "text"]:
            self.refused_by_all("not an? .*pool|not a regular file|Is a directory", name)

    def test_a_truncated_pool_is_named(self):
        os.truncate(self.scratch / self.make_pool(), 32 * MIB)
        self.refused_by_all("truncated", "pool")

    @needs_root
    def test_a_missing_permission_is_named(self):
        self.make_pool()
        self.become_ordinary_user()
        self.refused_by_all("Permission denied", "pool")
