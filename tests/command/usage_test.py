"""Help, mistakes in the arguments, and the form of messages."""

import os

from harness import BUILD, CommandTest


class Usage(CommandTest):
    def test_version_is_printed(self):
        self.assertRegex(self.arckfs("--version"), r"\Aarckfs \d+\.\d+\.\d+\n\Z")

    def test_every_subcommand_has_help_with_an_example(self):
        overview = self.arckfs("--help")
        for name in [
            "mkfs",
            "grow",
            "log",
            "run",
            "mount",
            "umount",
            "status",
            "top",
            "stop",
            "fsck",
            "import",
            "export",
            "kv",
            "bench",
        ]:
            self.assertIn(f"\n  {name} ", overview)
            self.assertIn(f"Examples:\n  arckfs {name}", self.arckfs(name, "--help"))
            self.assertEqual(self.arckfs("help", name), self.arckfs(name, "--help"))
        self.assertEqual(self.arckfs("help"), overview)
        self.assertEqual(self.arckfs("help", "unmount"), self.arckfs("umount", "--help"))

    def test_an_unknown_word_is_named_with_the_nearest(self):
        for typed, meant in [
            ("stauts", "status"),
            ("mkf", "mkfs"),
            ("RUN", "run"),
            ("format", "mkfs"),
        ]:
            advice = rf"unknown subcommand '{typed}' \(did you mean '{meant}'\?\)"
            self.refused(2, advice, typed, "pool", "--size", "64M")
            self.refused(2, advice, "help", typed)
        self.refused(2, "unknown subcommand 'frobnicate'; see", "frobnicate")
        self.refused(2, "option '--verison'.*'--version'", "--verison")
        self.refused(2, "option '--szie'.*'--size'.*mkfs --help", "mkfs", "--szie=64M")
        self.refused(2, "option '--yaml'; see", "status", "--yaml")
        self.refused(16, "option '--repiar'.*'--repair'", "fsck", "pool", "--repiar")
        self.refused(125, "option '--io_uring'.*'--io-uring'", "run", "--io_uring", "true")
        self.refused(125, "excludes", "run", "--protect", "--no-protect", "ls", "--all")

    def test_every_subcommand_takes_the_pool_as_an_option(self):
        self.environment["ARCKFS_POOL"] = "outranked"
        (self.scratch / "file").write_text("text")
        self.arckfs("mkfs", "-s", "32M", "--pool", "pool")
        self.arckfs("grow", "--pool=pool", "-s", "64M")
        self.arckfs("import", "--pool", "pool", "file", "/--pool")
        self.arckfs("export", "/--pool", "copy", "--pool", "pool")
        self.assertEqual((self.scratch / "copy").read_text(), "text")
        for words in [["--pool", "pool", "/", "get", "--pool"], ["pool", "/", "get", "--pool"]]:
            self.assertEqual(self.arckfs("kv", *words), "text")
        self.assertEqual(self.arckfs("kv", "/", "ls", "-0", "--pool=pool"), "--pool\0")
        self.refused(1, "key '--pool=x'", "kv", "pool", "/", "get", "--pool=x")
        self.refused(1, "key 'k'", "kv", "/", "get", "k", "--pool", "pool")
        self.assertEqual(self.arckfs("--pool", "pool", "run", "echo", "--pool", "x"), "--pool x\n")
        self.finish(self.start("top", "--pool", "pool", "--once", "--interval", ".1"))
        for name in ["status", "log", "fsck", "stop"]:
            self.arckfs(name, "--pool", "pool")
            self.arckfs("--pool", "pool", name)
        self.refused(2, "other; --pool takes the place of POOL", "stop", "other", "--pool", "pool")
        self.refused(2, "--pool", "stop", "--pool")
        self.refused(2, "empty", "stop", "--pool", "")

    def test_mistakes_get_one_line_and_the_subcommands_status(self):
        self.refused(2, "subcommand is required")
        self.refused(2, "frobnicate", "frobnicate")
        self.refused(2, "POOL is required.*arckfs mkfs --help", "mkfs")
        self.refused(2, "--yaml", "status", "--yaml")
        self.refused(2, "extra", "stop", "pool", "extra")
        self.refused(16, "--fast", "fsck", "--fast")
        self.refused(125, "--fast", "run", "--fast", "--", "true")
        self.refused(125, "command is required", "run")
        self.refused(125, "command is required", "run", "--")
        self.assertEqual(os.listdir(self.scratch), [])

    def test_a_likely_slip_gets_advice(self):
        self.make_pool()
        self.refused(126, "name a pool with --pool", "run", "./pool", "--", "true")
        self.refused(125, r"no LibFS named x.so.*\./FILE", "run", "--libfs=x.so", "--", "true")
        self.refused(1, "not a DAX device; give it a --size", "grow", "pool")
        self.refused(2, "of POOL SRC DEST", "export", "/", "backup")
        self.refused(2, "standard input", "kv", "pool", "/", "set", "colour", "blue")
        self.refused(1, "without /arckfs", "kv", "pool", "/arckfs", "ls")
        self.refused(1, "without /arckfs", "export", "pool", "/arckfs", "backup")
        self.refused(1, "a/b: its directory: No such file", "export", "pool", "/", "a/b")
        self.assertEqual(os.listdir(self.scratch), ["pool"])

    def test_an_empty_path_does_not_mean_the_default(self):
        self.refused(125, "empty", "run", "--pool", "", "--", "true")
        self.refused(125, "empty", "run", "--at", "", "--", "true")
        self.refused(16, "empty", "fsck", "")

    def test_any_bytes_in_a_name_stay_text(self):
        name = os.fsdecode("é\n\033\\\u009b\u202e".encode() + b"\xff\xc3")
        shown = r"é\n\x1b\\\xc2\x9b\xe2\x80\xae\xff\xc3"
        _, errors = self.finish(self.start("status", name), 1)
        self.assertTrue(errors.startswith(f"arckfs: {shown}: "), errors)
        self.assertTrue(self.arckfs("mkfs", name, "--size", "64M").startswith(shown))
        self.assertEqual(self.status(name)["pool"], shown)
        self.assertEqual(
            self.arckfs("run", "--pool", name, "--", "ls", "-d", "/arckfs"), "/arckfs\n"
        )
        self.assertTrue(self.arckfs("fsck", name).startswith(shown))

    def test_lost_output_is_a_failure(self):
        with open("/dev/full", "w") as full:
            self.refused(1, "No space", "status", self.make_pool(), stdout=full)

    def test_the_verifier_refuses_a_lease_term_out_of_range(self):
        for term in ["0", "-1", "3601", "nan", "inf", "soon"]:
            verifier = self.spawn(BUILD / "bin/arckfs-verifier", "absent", f"--lease-term={term}")
            self.assertIn("--lease-term", self.finish(verifier, 78)[1])
