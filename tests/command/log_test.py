"""`arckfs log`."""

import os
import subprocess
from pathlib import Path

from harness import BUILD, ORDINARY_UID, CommandTest, needs_root

ROLLBACK = r"\d{4}-\d\d-\d\dT[\d:]{8}Z arckfs-verifier\[\d+\]: rolled back "


class Log(CommandTest):
    def roll_back(self, name):
        self.arckfs("run", "--pool", "pool", "--", "mkdir", "-p", f"/arckfs/{name}/victim")
        vandal = [BUILD / "bin/arckfs-vandal", self.scratch / "pool", f"/{name}"]
        subprocess.run(vandal, check=True, env=self.environment, stdout=subprocess.DEVNULL)

    def files(self):
        """Those of the running verifier."""
        descriptors = Path(f"/proc/{self.status('pool')['daemon_pid']}/fd").iterdir()
        [current] = [path.readlink() for path in descriptors if "arckfs-log-" in os.readlink(path)]
        self.prefix = "-".join(current.name.split("-")[:3])
        return sorted(current.parent.glob(f"{self.prefix}-*"))

    def test_a_rollback_is_logged_as_text_and_outlives_its_verifier(self):
        self.assertEqual(self.arckfs("log", self.make_pool()), "")
        self.roll_back("a\n\033b")
        line = ROLLBACK + r'"/a\\n\\x1b\\x62" .*I1: invalid name\n'
        self.assertRegex(self.arckfs("log", "pool"), rf"\A{line}\Z")
        self.arckfs("fsck", "pool")
        self.roll_back("later")
        self.assertRegex(self.arckfs("log", "pool"), rf'\A{line}{ROLLBACK}"/later".*\n\Z')
        self.assertEqual(self.arckfs("log", self.make_pool("other")), "")

    def test_stop_prints_it_and_leaves_nothing(self):
        self.make_pool()
        self.roll_back("d")
        [file] = self.files()
        self.assertRegex(self.arckfs("stop", "pool"), rf"\A{ROLLBACK}.*\npool: stopped\n\Z")
        self.assertFalse(file.exists())

    def test_no_verifier_starts_a_log_while_stop_gathers_the_files_to_remove(self):
        self.make_pool()
        stop = self.start_and_pause("openat", 1, "/dev/shm/", "stop", "pool")
        self.refused(125, "being checked", "run", "--pool", "pool", "--", "true")
        self.finish(self.resume(stop))

    def test_stop_keeps_what_it_could_not_print(self):
        self.make_pool()
        self.roll_back("d")
        with open("/dev/full", "w") as full:
            stop = [BUILD / "bin/arckfs", "stop", self.scratch / "pool"]
            subprocess.run(stop, check=False, env=self.environment, stdout=full, stderr=full)
        self.assertRegex(self.arckfs("stop", "pool"), rf"\A{ROLLBACK}.*\npool: already stopped")

    def test_no_more_files_are_read_than_a_verifier_keeps(self):
        self.hold(self.make_pool())
        self.roll_back("d")
        [file] = self.files()
        for number in range(10, 30):
            file.with_name(f"{self.prefix}-extra-0{number}").write_text(f"{number}\n")
        self.assertEqual(self.arckfs("log", "pool").splitlines()[:-1], [*map(str, range(23, 30))])

    def test_it_keeps_the_latest_lines_in_bounded_room(self):
        self.hold(self.make_pool())
        deep = "/".join(["\1" * 250] * 12)
        for number in range(30):
            self.roll_back(f"{deep}/{number}")
        self.assertLessEqual(sum(file.stat().st_size for file in self.files()), 256 << 10)
        lines = self.arckfs("log", "pool").splitlines()
        numbers = [int(line.split('"')[1].rsplit("/")[-1]) for line in lines]
        self.assertEqual(numbers, list(range(14, 30)))

    @needs_root
    def test_other_users_neither_read_nor_forge_it(self):
        self.hold(self.make_pool())
        self.roll_back("secret")
        [file] = self.files()
        self.assertEqual(file.stat().st_mode & 0o777, 0o600)
        forged, link = (file.with_name(f"{self.prefix}-{name}-1") for name in ["forged", "link"])
        forged.write_text("forged\n")
        os.chown(forged, ORDINARY_UID, ORDINARY_UID)
        (self.scratch / "private").write_text("private\n")
        link.symlink_to(self.scratch / "private")
        self.addCleanup(link.unlink, missing_ok=True)
        self.assertRegex(self.arckfs("log", "pool"), rf"\A{ROLLBACK}.*\n\Z")

        self.become_ordinary_user()
        self.refused(1, "Permission denied", "log", "pool")
        (self.scratch / "pool").chmod(0o666)
        forged.unlink()
        self.refused(0, "only that user and root can read", "log", "pool")
