"""`arckfs bench`: its report and its tidiness, never its figures."""

import json
import os
import shlex
import shutil
import signal
import statistics
import tempfile
from pathlib import Path

from harness import BUILD, CommandTest

WORKLOAD = BUILD / "libexec/arckfs-workload"
ROWS = "read_4k write_4k write_256 append_4k create open stat rename unlink".split()
JOBS = "tar_x find grep du tar_c cp_r cp_al chmod rm_r make wc touch install workers".split()
JOBS += ["git_commit", "git_status", "git_clone", "git_checkout"]
FIGURES = json.dumps({"calls": 1, "ns": 1, "ended_ns": 1})


class BenchTest(CommandTest):
    def processes_in_scratch(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/maps"):
            try:
                if f"{self.scratch}/" in path.read_text(errors="replace"):
                    found.append(path.parent.name)
            except OSError:
                continue  # it has exited, or is another user's
        return found

    def assert_nothing_left(self):
        self.assertEqual(os.listdir(self.scratch), [])
        self.assertEqual(self.processes_in_scratch(), [])

    def spoil_find_in_pools(self):
        """Makes it list one name too many."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        (folder / "find").write_text(
            '#!/bin/sh\n[ -z "$ARCKFS_AT" ] || [ "${*%-print0}" != "$*" ] || echo more\n'
            f'exec {shutil.which("find")} "$@"\n'
        )
        (folder / "find").chmod(0o755)
        self.environment["PATH"] = f"{folder}:{self.environment['PATH']}"


class Bench(BenchTest):
    def replace_workload(self, script):
        """The command finds its parts from where it is, so this needs a copy of it."""
        prefix = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        for folder in ["bin", "libexec"]:
            (prefix / folder).mkdir()
        helpers = [f"libexec/arckfs-{name}" for name in ["everyday", "exec", "loader"]]
        for part in ["lib", "bin/arckfs-verifier", *helpers]:
            (prefix / part).symlink_to(BUILD / part)
        self.command = [shutil.copy(BUILD / "bin/arckfs", prefix / "bin")]
        workload = prefix / "libexec/arckfs-workload"
        workload.write_text(f"#!/bin/sh\n{script}\n")
        workload.chmod(0o755)

    def shrink_workload(self):
        """The last of a setting counts."""
        self.replace_workload(
            f'exec {shlex.quote(str(WORKLOAD))} "$@" file_bytes=65536 names=16 calls=64'
        )

    def test_json_has_every_row_and_nothing_is_left(self):
        self.shrink_workload()
        report = json.loads(self.arckfs("bench", "--quick", "--json"))
        self.assertEqual((report["persistence"], report["emulated"]), ("flush", True))
        self.assertEqual([row["name"] for row in report["rows"]], ROWS)
        for row in report["rows"]:
            for side in ["tmpfs", "arckfs"]:
                self.assertEqual(len(row[f"{side}_turns_ns"]), report["turns"])
                self.assertEqual(row[f"{side}_ns"], statistics.median(row[f"{side}_turns_ns"]))
            self.assertAlmostEqual(row["speedup"], row["tmpfs_ns"] / row["arckfs_ns"])
            self.assertGreater(row["deferred_ns"], 0)
        everyday = report["everyday"]
        self.assertEqual(
            ([job["name"] for job in everyday["jobs"]], everyday["skipped"]), (JOBS, [])
        )
        for job in everyday["jobs"]:
            self.assertEqual(job["arckfs_turns_ms"], [job["arckfs_ms"]])
            self.assertAlmostEqual(job["speedup"], job["tmpfs_ms"] / job["arckfs_ms"])
        speeds = {job["name"]: job["speedup"] for job in everyday["jobs"]}
        self.assertAlmostEqual(
            everyday["geometric_mean"], statistics.geometric_mean(speeds.values())
        )
        self.assertEqual(everyday["worst_start"], min(speeds.pop("make"), speeds.pop("wc")))
        self.assertEqual(everyday["worst"], min(speeds.values()))
        self.assert_nothing_left()

    def test_a_job_without_its_program_is_skipped(self):
        self.shrink_workload()
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        for program in Path("/usr/bin").iterdir():
            if program.name not in ["git", "make", "dpkg-deb"]:
                (folder / program.name).symlink_to(program)
        self.environment["PATH"] = str(folder)
        table = self.arckfs("bench", "--quick")
        self.assertRegex(table, r"\ngit clone +skipped: it needs git\n")
        self.assertEqual(table.count("skipped"), 6)
        self.assertIn("Geometric mean", table)

    def test_a_job_with_a_wrong_result_is_named_and_nothing_is_left(self):
        self.shrink_workload()
        self.spoil_find_in_pools()
        self.refused(
            1, "tar x on ArckFS: its result differs from that on tmpfs", "bench", "--quick"
        )
        self.assert_nothing_left()

    def test_the_table_shrinks_to_a_small_shared_memory(self):
        self.limit_room("64M")
        table = self.arckfs("bench", "--quick")
        self.assertRegex(table, r"\n4 KiB append +\d+ +\d+ +[\d.]+x +\d+\n")
        self.assertRegex(table, r"\ngit clone +[\d.]+ +[\d.]+ +[\d.]+x\n")
        self.assertIn("8 MiB file", table)
        self.assertIn("emulated", table)

    def test_too_little_room_is_named(self):
        self.limit_room("16M")
        self.refused(1, "has 16 MiB free; bench needs", "bench")

    def test_a_failed_workload_is_named_and_nothing_is_left(self):
        self.replace_workload("echo went wrong >&2; exit 1")
        self.refused(1, "4 KiB random read on tmpfs: went wrong", "bench", "--quick")
        self.assert_nothing_left()

    def test_a_signal_leaves_nothing(self):
        # Stalls on the ArckFS side, with a file open in the pool.
        self.replace_workload(
            f'[ -z "$ARCKFS_AT" ] && echo {shlex.quote(FIGURES)} && exit\n'
            'exec 3> "$1/file"; : > stalled; exec sleep 1000'
        )
        stalled = self.scratch / "stalled"
        for number in [signal.SIGINT, signal.SIGTERM]:
            # A test run in the background starts with SIGINT ignored.
            self.command = ["env", "--default-signal", self.command[-1]]
            bench = self.start("bench", "--quick")
            self.wait_until(lambda bench=bench: stalled.exists() or bench.poll() is not None)
            bench.send_signal(number)
            self.assertEqual(self.finish(bench, -number), ("", ""))
            stalled.unlink()
            self.assert_nothing_left()

    def test_is_refused_under_run(self):
        run = ["run", "--pool", self.make_pool(), "--"]
        self.refused(1, "under 'arckfs run'", *run, *self.command, "bench", "--quick")
