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


class Bench(BenchTest):
    def replace_workload(self, script):
        """The command finds its parts from where it is, so this needs a copy of it."""
        prefix = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        for folder in ["bin", "libexec"]:
            (prefix / folder).mkdir()
        for part in ["lib", "bin/arckfs-verifier", "libexec/arckfs-exec", "libexec/arckfs-loader"]:
            (prefix / part).symlink_to(BUILD / part)
        self.command = [shutil.copy(BUILD / "bin/arckfs", prefix / "bin")]
        workload = prefix / "libexec/arckfs-workload"
        workload.write_text(f"#!/bin/sh\n{script}\n")
        workload.chmod(0o755)

    def test_json_has_every_row_and_nothing_is_left(self):
        # The last of a setting counts. The next test runs the workloads as they are.
        self.replace_workload(
            f'exec {shlex.quote(str(WORKLOAD))} "$@" file_bytes=65536 names=16 calls=64'
        )
        report = json.loads(self.arckfs("bench", "--quick", "--json"))
        self.assertEqual((report["persistence"], report["emulated"]), ("flush", True))
        self.assertEqual([row["name"] for row in report["rows"]], ROWS)
        for row in report["rows"]:
            for side in ["tmpfs", "arckfs"]:
                self.assertEqual(len(row[f"{side}_turns_ns"]), report["turns"])
                self.assertEqual(row[f"{side}_ns"], statistics.median(row[f"{side}_turns_ns"]))
            self.assertAlmostEqual(row["speedup"], row["tmpfs_ns"] / row["arckfs_ns"])
            self.assertGreater(row["deferred_ns"], 0)
        self.assert_nothing_left()

    def test_the_table_shrinks_to_a_small_shared_memory(self):
        self.limit_room("64M")
        table = self.arckfs("bench", "--quick")
        self.assertRegex(table, r"\n4 KiB append +\d+ +\d+ +[\d.]+x +\d+\n")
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
