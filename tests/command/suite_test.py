"""The benchmark suite, at a tiny scale: its rows run and its checks bite. Never its figures."""

import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from bench_test import WORKLOAD, BenchTest
from harness import BUILD, LONG, MIB

TOP = Path(__file__).resolve().parents[2]
DEBIANS_PYTHON = "/usr/bin/python3"

# A workload, a call of its that strace answers without making it, and the complaint.
LIES = [
    ("write", "pwrite64:retval=4096:when=10", "does not hold what was written"),
    ("read", "pread64:retval=4096:when=8", "did not return what was written"),
    ("append", "write:retval=4096:when=3", "wrong size"),
    ("truncate", "ftruncate:retval=0:when=10", "wrong size"),
    ("rename", "rename:retval=0:when=3", "wrong names"),
    ("unlink", "unlink:retval=0:when=3", "wrong names"),
    ("readdir", "getdents64:retval=0:when=1", "left out a name"),
    ("mail", "pread64:retval=4096:when=8", "did not return what was written"),
    ("share_file", "pwrite64:retval=4096:when=1+", "does not hold what was written"),
    ("share_directory", "unlink:retval=0:when=1", "wrong names"),
    ("take_turns", "pwrite64:retval=4096:when=2", "did not return what was written"),
    ("lock_turns processes=2", "pwrite64:retval=8:when=2", "missed a turn"),
    ("crowd_appends threads=2", "write:retval=16:when=1", "lacks a line"),
    ("large_removal", "unlink:retval=0:when=1", "still there"),
    ("large_directory", "getdents64:retval=0:when=1", "wrong names"),
    ("webserver", "read:retval=4096:when=20", "wrong contents"),
]


class Suite(BenchTest):
    def setUp(self):
        super().setUp()
        self.outside = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        self.report = self.outside / "report.json"
        self.command = [sys.executable, "-B", TOP / "bench/run.py", "--build", BUILD]
        self.command += ["--disk", self.scratch, "--json", self.report]
        self.command += ["--shrink", "1000", "--turns", "1", "--threads", "1,2"]

    def rows(self, *arguments):
        self.arckfs(*arguments)
        self.assert_nothing_left()
        return json.loads(self.report.read_text())["rows"]

    def peer(self, source):
        library = self.outside / "peer.so"
        subprocess.run(["cc", "-w", "-shared", "-xc", "-", "-o", library], input=source, check=True)
        return f"--peer=other={library}"

    def test_its_rows_run(self):
        sections = re.findall(r"^\w+$", self.arckfs("--list"), re.MULTILINE)
        if LONG:
            chosen = [name for name in sections if name not in ["applications", "module"]]
            chosen += ["rocksdb_*", "sqlite_*", "redis", "pgbench", "-sfloor,tmpfs,aged,outside"]
        else:
            slow = [
                "applications",
                "fio",
                "latency",
                "ageing",
                "zerocopy",
                "stalls",
                "everyday",
                "module",
            ]
            chosen = [name for name in sections if name not in slow]
            chosen += [
                "sqlite_wal",
                "latency_mail",
                "aged_create",
                *["peek_4k", "patch_16k", "streamed_4096k", "base64_4k"],
                *["crowd_lockf", "crowd_64_own*", "crowd_group", "two_settlings", "at_rest"],
                "crowd_log_own",
                *["beside_flock", "beside_64_one", "beside_hand_off", "beside_removal"],
                "--sides=aged,outside",
                "--threads=2",
            ]
        rows = self.rows(*chosen)
        self.assertGreater(len(rows), 60)
        for row in rows:
            for cell in row["cells"].values():
                self.assertEqual(len(cell["value"]["turns"]), 1, row)

    def test_ratios_are_judged_and_a_peer_that_loses_writes_is_named(self):
        peer = self.peer(b"long pwrite(int fd, void* from, long bytes) { return bytes; }")
        write, lost, _, read = self.rows("write_4k", "read_4k", "--turns=2", peer)
        ours, floor = (write["cells"][title]["value"]["turns"] for title in ["ArckFS", "Floor"])
        ratio = statistics.median(a / b for a, b in zip(ours, floor, strict=True))
        self.assertEqual(write["ratios"][0]["value"]["median"], ratio)
        self.assertEqual(write["ratios"][0]["met"], ratio <= 1.3)
        self.assertGreater(write["cells"]["ArckFS"]["deferred_ns"]["median"], 0)
        self.assertIn("does not hold what was written", lost["cells"]["other"]["failure"])
        self.assertIsNone(lost["ratios"][0]["met"])
        self.assertIsNotNone(read["ratios"][0]["met"])

    def test_everyday_jobs_are_summarised(self):
        rows = {row["name"]: row["ratios"][0] for row in self.rows("everyday")}
        mean, worst, start = (rows.pop(f"everyday_{x}") for x in ["mean", "worst", "worst_start"])
        speeds = {name: rows[name]["value"]["median"] for name in rows if "_mean" not in name}
        self.assertIn("generated_git_checkout", speeds)
        self.assertAlmostEqual(mean["value"]["median"], statistics.geometric_mean(speeds.values()))
        self.assertEqual(mean["met"], mean["value"]["median"] >= 2)
        self.assertEqual(min(speeds[worst["row"]], speeds[start["row"]]), min(speeds.values()))
        self.assertRegex(start["row"], "_(make|wc)$")

    def test_an_everyday_job_with_a_wrong_result_is_named(self):
        self.spoil_find_in_pools()
        self.finish(self.start("generated_find"), 1)
        cells = json.loads(self.report.read_text())["rows"][0]["cells"]
        self.assertEqual(cells["ArckFS"]["failure"], "tar_x: its result differs from that on tmpfs")
        self.assert_nothing_left()

    def test_the_modules_rows_run_only_if_named(self):
        choice = "from suite import main, model, rows\n" + (
            "options = main.make_parser().parse_args()\n"
            "sections = rows.sections(model.Plan(1, [1, 2], []))\n"
            "print(*(section.name for section in main.choose(sections, options)))"
        )
        for names, runs in [([], False), (["module_rm"], True)]:
            command = [sys.executable, "-Bc", choice, "--build", BUILD, *names]
            chosen = subprocess.check_output(command, cwd=TOP / "bench", text=True).split()
            self.assertEqual("module" in chosen, runs)

    def other_build(self, *copied):
        """It shares this build's files, except for those named."""
        other = self.outside / "other"
        for folder in ["bin", "lib", "libexec"]:
            (other / folder).mkdir(parents=True)
            for path in (BUILD / folder).iterdir():
                place = shutil.copy if f"{folder}/{path.name}" in copied else os.symlink
                place(path, other / folder / path.name)
        return other

    def test_two_builds_take_turns_and_the_slower_is_marked(self):
        other = self.other_build("bin/arckfs", "lib/libarckfs.so")
        # Its command makes any workload look a million times faster.
        (other / "bin/arckfs").write_text(
            f'#!/bin/bash\nset -o pipefail\n{BUILD}/bin/arckfs "$@" | '
            """sed -E 's/"ns": [0-9.]+/&e-6/'\n"""
        )
        output = self.arckfs("stat", "kvfs_get", "recovery", f"--against={other}", "--seconds=0")
        self.assert_nothing_left()
        self.assertIn("Skipped recovery (10,000): its program has this build's", output)
        self.assertRegex(output, r"\| stat .* \*\*missed\*\* \|")
        stat, *linked = json.loads(self.report.read_text())["rows"]
        self.assertEqual([row["name"] for row in linked], ["kvfs_get (Without)", "kvfs_get (With)"])
        ours, theirs = (stat["cells"][title]["value"]["turns"] for title in ["This", "Other"])
        self.assertEqual(len(ours), 2)
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        self.assertEqual(stat["ratios"][0]["value"]["turns"], ratios)

    def test_linked_workloads_load_the_other_builds_library(self):
        other = self.other_build("lib/libarckfs-kvfs.so.1")
        (other / "lib/libarckfs-kvfs.so.1").write_text("damaged")
        self.finish(self.start("kvfs_get", f"--against={other}", "--seconds=0"), 1)
        cells = json.loads(self.report.read_text())["rows"][0]["cells"]
        self.assertIsNone(cells["This"]["failure"])
        self.assertIn(f"{other}/lib/libarckfs-kvfs.so.1", cells["Other"]["failure"])
        self.assert_nothing_left()

    def test_a_signal_leaves_nothing(self):
        stalled = self.outside / "stalled"
        peer = self.peer(
            b'int mkdir(), pause(); long pwrite() { mkdir("%s", 0700); pause(); }' % bytes(stalled)
        )
        suite = self.start("write_4k", "--sides=other", peer)
        self.wait_until(lambda: stalled.exists() or suite.poll() is not None)
        suite.terminate()
        self.assertEqual(self.finish(suite, 128 + signal.SIGTERM), ("", ""))
        self.assert_nothing_left()

    def test_bad_arguments_are_named(self):
        for argument, cause in [
            ("nothing", "no row matches 'nothing'"),
            ("--sides=nothing", "no side is called 'nothing'"),
            (f"--against={self.outside}", "has no lib/"),
            (f"--peer=other={__file__}", "is not a library"),
        ]:
            self.assertIn(cause, self.finish(self.start(argument), 2)[1])

    @unittest.skipUnless(LONG, "loading matplotlib is slow; ARCKFS_LONG=1 does it")
    def test_results_replace_their_part_of_the_page(self):
        if subprocess.run([DEBIANS_PYTHON, "-c", "import matplotlib"]).returncode != 0:
            self.skipTest("python3-matplotlib is not installed")
        page = Path(shutil.copy(TOP / "docs/performance.md", self.outside))
        before = page.read_text()
        self.command[0] = DEBIANS_PYTHON
        self.finish(self.start("stat", "--sides=tmpfs", "--docs", page))
        after = page.read_text()
        self.assertRegex(after, r"results metadata -->\n.*\n.*\n\| stat \|.*\n\n!\[.*metadata.svg")
        self.assertIn(">stat<", (self.outside / "charts/metadata.svg").read_text())
        self.assertEqual(after.partition("## Latency")[2], before.partition("## Latency")[2])
        self.assertEqual(after.partition("## Metadata")[0], before.partition("## Metadata")[0])
        self.assertRegex(after, r"metadata.svg\)\n\nFrom a run of its own, .* divided by 1000")

        self.report.write_text(json.dumps(json.loads(self.report.read_text()) | {"whole": True}))
        self.finish(self.start("--load", self.report, "--docs", page))
        after = page.read_text()
        self.assertRegex(after, r"results run -->\n.* divided by 1000.\nTargets met: \d of 1\.")
        self.assertIn("metadata.svg)\n\n<!-- end -->", after)

    def test_the_page_has_a_place_for_each_table(self):
        listing = "from suite import model, rows\n" + (
            "for section in rows.sections(model.Plan(1, [1, 2], ['peer'])):\n"
            "    print(*(row.table or section.name for row in section.rows))\n"
            "    print(*(section.name for _ in section.summaries))"
        )
        tables = subprocess.check_output([sys.executable, "-Bc", listing], cwd=TOP / "bench")
        places = re.findall(r"<!-- results (\w+) -->", (TOP / "docs/performance.md").read_text())
        self.assertEqual({"run", *tables.decode().split()}, set(places))

    def test_workloads_notice_a_file_system_that_lies(self):
        strace = ["strace", "-f", "-o", "/dev/null", "-e"]
        if subprocess.run([*strace, "trace=none", "true"]).returncode != 0:
            self.skipTest("strace cannot trace here")
        settings = [f"file_bytes={MIB // 16}", "names=4", "calls=10", "milliseconds=1"]
        for workload, lie, complaint in LIES:
            name, *more = workload.split()
            with self.subTest(name):
                (self.scratch / name).mkdir()
                liar = self.spawn(*strace, f"inject={lie}", WORKLOAD, name, name, *settings, *more)
                self.assertIn(complaint, self.finish(liar, 1)[1])
