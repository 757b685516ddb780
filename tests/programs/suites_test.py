"""Outside test suites, each through the preload alone and through the mount alone."""

import re

from harness import needs_root
from program import HERE, ProgramTest, mount_can_map, pool_of, scaled, seed

# The kernel cannot run a program in a pool that is not mounted, or mount on a directory of it.
NEED_THE_MOUNT = {"rmdir::ebusy"}

# Each stressor, with the number of its operations in a short run.
STRESSORS = {
    "access": 5, "chdir": 10, "chmod": 10, "chown": 50, "copy-file": 20, "dentry": 200, "dir": 200,
    "dirmany": 500, "fallocate": 4, "fcntl": 50, "filename": 30, "flock": 200, "fsize": 5,
    "hdd": 400, "locka": 500, "lockofd": 500, "mknod": 100, "msync": 100, "open": 200,
    "rename": 200, "seek": 200, "sendfile": 10, "sync-file": 2, "touch": 200, "utime": 100,
    "xattr": 1,
}  # fmt: skip
# These end only at the time limit: fpunch sleeps until then, and lockf's processes can deadlock.
LINGERING_STRESSORS = {"fpunch": 10, "lockf": 500}
# One operation of these makes 8,192 names.
LONG_STRESSORS = {"link": 1, "symlink": 1}
STRESS_SIZES = """--chdir-dirs=64 --copy-file-bytes=128M --dentries=100 --dir-dirs=100
    --fallocate-bytes=4M --hdd-bytes=4M --msync-bytes=1M --open-max=100
    --seek-size=4M --seek-punch --sendfile-size=1M --sync-file-bytes=1M""".split()


class Suites(ProgramTest):
    mkfs_options = pool_of("256M")

    def pjdfstest(self, start):
        """The cases that pass on tmpfs and not on the pool, and the pool's report."""
        self.need("pjdfstest")
        command = ["pjdfstest", "--configuration-file", HERE / "pjdfstest.toml", "--path"]
        on_tmpfs = self.spawn(*command, self.scratch)
        report, errors = start(*command, self.m).communicate()
        expected, passed = (
            set(re.findall(r"^(\S+) +ok$", text, re.MULTILINE))
            for text in [on_tmpfs.communicate()[0], report]
        )
        print(
            f"of {len(expected)} cases that tmpfs passes, the pool passes {len(expected & passed)}"
        )
        self.assertGreater(len(expected), 350)
        return expected - passed, re.sub(r"(?m)^\S+ +ok\n", "", report) + errors

    @needs_root
    def test_pjdfstest_by_preload(self):
        failed, report = self.pjdfstest(self.preloaded)
        self.assertEqual(failed - NEED_THE_MOUNT, set(), report)

    @needs_root
    def test_pjdfstest_by_mount(self):
        self.mount("-o", "dev,suid")
        failed, report = self.pjdfstest(self.spawn)
        self.assertEqual(failed, set(), report)

    def fsx(self, start, operations):
        self.need("fsx")
        # It never unmaps after a mapped read, and a process may have only 65,530 mappings.
        weights = (HERE / "fsx.toml").read_text() + f"mapread = {scaled(10, 0.2)}\n"
        (self.scratch / "fsx.toml").write_text(weights)
        options = ["-f", "fsx.toml", "-N", str(operations), "-S", str(seed()), "-P", "."]
        self.assertIn("A-OK", self.finish(start("fsx", *options, "m/f"))[0])

    def test_fsx_by_preload(self):
        self.fsx(self.preloaded, scaled(5000, 1_000_000))

    @mount_can_map
    def test_fsx_by_mount(self):
        self.mount()
        self.fsx(self.spawn, scaled(2000, 1_000_000))

    def stress(self, start, stressors, times, seconds, chosen):
        """The stressors that counted no operation."""
        command = ["stress-ng", "--metrics-brief", f"--timeout={seconds}"]
        command += [f"--temp-path={self.m}", f"--seed={chosen}", *STRESS_SIZES]
        runs = []
        for name, operations in stressors.items():
            # Version 0.19 expects zeros after a FALLOC_FL_ZERO_RANGE that failed, as on tmpfs.
            verify = [] if name == "fpunch" and self.has_version_19 else ["--verify"]
            # A run for each, since version 0.19 ends all of a run's stressors with the first.
            runs.append(
                start(*command, *verify, f"--{name}=1", f"--{name}-ops={operations * times}")
            )
        report = "".join(text for run in runs for text in self.finish(run))
        # One that finds its call unsupported says so, counts nothing, and succeeds.
        self.assertNotRegex(report, "fail:|error:|skipping|not supported")
        counts = re.findall(r"metrc: \[\d+\] (\S+) +(\d+) ", report)
        return set(stressors) - {name for name, count in counts if int(count)}

    def stress_ng(self, start, times):
        self.need("stress-ng")
        chosen = seed()
        others = STRESSORS | scaled({}, LONG_STRESSORS)
        self.has_version_19 = "version 0.19." in self.unpreloaded("stress-ng", "--version").stdout
        if self.has_version_19:
            print("sync-file is left out: this stress-ng ignores its size, and needs 1 GiB")
            del others["sync-file"]
        # dirdeep goes by the number of free inodes, which the others would change.
        for stressors in [{"dirdeep": 30}, others]:
            self.assertEqual(self.stress(start, stressors, times, scaled(200, 3600), chosen), set())
        seconds = scaled(1, 30)
        while idle := self.stress(start, LINGERING_STRESSORS, times, seconds, chosen):
            seconds *= 4  # a busy machine needs longer to reach the first operation
            self.assertLess(seconds, scaled(100, 1000), idle)

    def test_stress_ng_by_preload(self):
        self.stress_ng(self.preloaded, scaled(1, 100))

    @mount_can_map
    def test_stress_ng_by_mount(self):
        self.mount()
        # Each component of each path is a request here, so dirdeep's time grows as a square.
        self.stress_ng(self.spawn, scaled(1, 10))
