"""`arckfs run` on a named pool."""

import signal

from harness import BUILD, CommandTest

PRELOAD = str(BUILD / "lib/libarckfs-preload.so")


class Run(CommandTest):
    def setUp(self):
        super().setUp()
        self.environment["ARCKFS_POOL"] = self.make_pool()

    def seen(self, variable, *options):
        return self.arckfs("run", *options, "--", "printenv", variable).rstrip("\n")

    def test_a_second_run_reads_what_the_first_wrote(self):
        self.arckfs("run", "--", "sh", "-c", "cd /; echo hello > /arckfs/greeting")
        self.assertEqual(self.arckfs("run", "--at=/other", "cat", "/other/greeting"), "hello\n")

    def test_the_program_gets_absolute_paths(self):
        self.assertEqual(self.seen("ARCKFS_POOL"), str(self.scratch / "pool"))
        self.assertEqual(self.seen("ARCKFS_VERIFIER"), str(BUILD / "bin/arckfs-verifier"))
        self.assertEqual(self.seen("LD_PRELOAD"), PRELOAD)
        self.assertEqual(self.seen("ARCKFS_AT"), "/arckfs")
        self.assertEqual(self.seen("ARCKFS_AT", "--at", "//a/./b//../c/"), "/a/c")
        self.assertEqual(self.seen("ARCKFS_AT", "--at", "here"), str(self.scratch / "here"))
        self.refused(125, "place of /", "run", "--at", "/a/..", "--", "true")

    def test_the_flag_outranks_the_variable(self):
        other = self.make_pool("other")
        self.assertEqual(self.seen("ARCKFS_POOL", "--pool", other), str(self.scratch / other))

    def test_other_preloads_are_kept(self):
        self.environment["LD_PRELOAD"] = "libm.so.6 libdl.so.2"
        self.assertEqual(self.seen("LD_PRELOAD"), f"libm.so.6:libdl.so.2:{PRELOAD}")

    def test_runs_nest(self):
        inner = [*self.command, "run", "--pool", self.make_pool("other"), "--at", "/inner", "--"]
        script = "echo $LD_PRELOAD > /inner/file"
        self.arckfs("run", "--", *inner, "sh", "-c", script)
        self.assertEqual(self.arckfs(*inner[1:], "cat", "/inner/file"), PRELOAD + "\n")

    def test_the_pool_may_lie_under_its_own_directory(self):
        self.arckfs("run", "--at", self.scratch, "--", "touch", self.scratch / "file")
        self.arckfs("run", "--", "test", "-f", "/arckfs/file")

    def test_arguments_arrive_untouched(self):
        words = ["--help", "[a,b]", "", "--", "status", "--pool", "++", "a b"]
        expected = "".join(f"<{word}>" for word in words)
        self.assertEqual(self.arckfs("run", "--", "printf", "<%s>", *words), expected)
        self.assertEqual(self.arckfs("run", "printf", "<%s>", *words), expected)

    def test_exits_as_env_does(self):
        self.arckfs("run", "--", "sh", "-c", "exit 42", status=42)
        self.arckfs("run", "--", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
        self.refused(125, "absent: .*No such file", "run", "--pool", "absent", "--", "true")
        self.refused(126, "Permission denied", "run", "--", "/etc/passwd")
        self.refused(127, "no-such-program: No such file", "run", "--", "no-such-program")
        self.refused(127, "status: No such file", "run", "status")

    def test_the_program_inherits_no_child(self):
        script = "import os\ntry: os.wait()\nexcept ChildProcessError: print('none')"
        self.assertEqual(self.arckfs("run", "--", "python3", "-c", script), "none\n")
