"""The pool that `arckfs run` makes when none is named."""

import os
import re

from harness import ORDINARY_UID, CommandTest, needs_root


class DefaultPool(CommandTest):
    def directory(self):
        return self.scratch / f"arckfs-user-{os.geteuid()}"

    def test_is_made_once_and_found_by_every_subcommand(self):
        _, errors = self.finish(self.start("run", "--", "mkdir", "/arckfs/kept"))
        self.assertRegex(errors, r"\Aarckfs: .*volatile.*\n\Z")
        self.environment["ARCKFS_POOL"] = ""
        self.arckfs("run", "--", "test", "-d", "/arckfs/kept")
        status = self.status()
        self.assertEqual(status["pool"], str(self.directory() / "pool"))
        self.assertEqual(status["persistence"], "volatile")
        self.assertIn(": stopped", self.arckfs("stop"))
        self.assertIn(": clean", self.arckfs("fsck"))

    def test_only_run_makes_it(self):
        for subcommand, status in [("status", 1), ("stop", 1), ("fsck", 8)]:
            self.refused(status, "no pool was named", subcommand)
        self.assertEqual(os.listdir(self.scratch), [])

    def test_simultaneous_first_runs_share_one(self):
        names = list("abcdef")
        runs = [self.start("run", "--", "touch", f"/arckfs/{name}") for name in names]
        notices = "".join(self.finish(run)[1] for run in runs)
        self.assertEqual(notices.count("\n"), 1, notices)
        self.assertEqual(self.arckfs("run", "--", "ls", "/arckfs").split(), names)

    def test_a_link_or_an_open_directory_is_not_trusted(self):
        target = self.scratch / "target"
        target.mkdir(0o700)
        self.directory().symlink_to(target)
        self.refused(125, "not a directory", "run", "--", "true")
        self.directory().unlink()
        target.rename(self.directory()).chmod(0o777)
        self.refused(125, "writable by others", "run", "--", "true")
        self.assertEqual(os.listdir(self.directory()), [])

    @needs_root
    def test_another_users_pool_under_that_name_is_not_trusted(self):
        self.directory().mkdir(0o700)
        self.make_pool(self.directory() / "pool")
        os.chown(self.directory(), ORDINARY_UID, ORDINARY_UID)
        self.refused(125, f"belongs to user {ORDINARY_UID}", "run", "--", "true")
        self.refused(1, f"belongs to user {ORDINARY_UID}", "status")

    @needs_root
    def test_an_ordinary_user_needs_no_setup(self):
        self.become_ordinary_user()
        script = "cd /arckfs && echo mine > file && cat file && stat -c %u file"
        output, _ = self.finish(self.start("run", "--", "bash", "-c", script))
        self.assertEqual(output.split(), ["mine", str(ORDINARY_UID)])
        self.assertIn(": clean", self.arckfs("fsck"))

    def test_fits_a_small_shared_memory(self):
        self.limit_room("64M")
        # The tmpfs ends with the command, so the verifier is stopped from inside.
        script = '"$0" run -- touch /arckfs/file && "$0" stop'
        self.command[-1:] = ["sh", "-c", script, self.command[-1]]
        _, errors = self.finish(self.start())
        self.assertEqual(re.findall(r"\((\d+) MiB\)", errors), ["32"])

    def test_too_little_room_is_named(self):
        self.limit_room("4M")
        self.refused(125, "has 4 MiB free", "run", "--", "true")
