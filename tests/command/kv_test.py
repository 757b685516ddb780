"""`arckfs kv`."""

import os

from harness import CommandTest


class Kv(CommandTest):
    def setUp(self):
        super().setUp()
        self.environment["ARCKFS_POOL"] = self.make_pool()
        self.arckfs("run", "--", "mkdir", "/arckfs/store")

    def kv(self, *words, value=b""):
        """Returns the output as bytes."""
        given, got = self.scratch / "given", self.scratch / "got"
        given.write_bytes(value)
        with given.open() as stdin, got.open("w") as stdout:
            process = self.start("kv", "pool", "/store", *words, stdin=stdin, stdout=stdout)
            self.assertEqual(self.finish(process)[1], "")
        return got.read_bytes()

    def test_a_value_is_any_bytes(self):
        for value in [bytes(range(256)) * 1000, b"short\n", b""]:
            self.assertEqual(self.kv("set", "key", value=value), b"")
            self.assertEqual(self.kv("get", "key"), value)
        self.kv("rm", "key")
        self.assertEqual(self.kv("ls"), b"")

    def test_a_key_is_any_name_and_is_listed_as_text(self):
        keys = [b"++", b"--", b"--help", b"[a,b]", b"new\nline\xff", b"status"]
        for key in keys:
            self.kv("set", os.fsdecode(key), value=key)
            self.assertEqual(self.kv("get", os.fsdecode(key)), key)
        self.assertEqual(self.kv("ls"), b"++\n--\n--help\n[a,b]\nnew\\nline\\xff\nstatus\n")
        self.assertEqual(self.kv("ls", "-0"), b"\0".join([*keys, b""]))

    def test_values_are_ordinary_files(self):
        self.kv("set", "from-kv", value=b"text")
        self.arckfs("run", "--", "cp", "/arckfs/store/from-kv", "/arckfs/store/copy")
        self.assertEqual(self.kv("get", "copy"), b"text")

    def test_a_failure_names_its_cause(self):
        store = ["kv", "pool", "store"]
        self.refused(1, "key 'absent': No such file", *store, "get", "absent")
        self.refused(1, "key 'absent': No such file", *store, "rm", "absent")
        self.refused(1, "key 'a/b': a key is a file name", *store, "set", "a/b")
        self.refused(1, "key '': a key is a file name", *store, "get", "")
        self.refused(1, "too long", *store, "set", "x" * 256)
        self.refused(1, "nowhere: No such file", "kv", "pool", "nowhere", "ls")
        self.refused(1, "no-pool: .*No such file", "kv", "no-pool", "store", "ls")
        self.refused(2, "ACTION is required", *store)
        self.refused(2, "put", *store, "put", "key")
        self.refused(2, "key is required", *store, "get")
        self.refused(2, "value", *store, "set", "key", "value")
        self.refused(2, "key", *store, "ls", "key")

    def test_unreadable_input_changes_nothing(self):
        self.kv("set", "key", value=b"kept")
        directory = os.open(self.scratch, os.O_RDONLY)
        self.addCleanup(os.close, directory)
        self.refused(1, "reading the value", "kv", "pool", "store", "set", "key", stdin=directory)
        self.assertEqual(self.kv("get", "key"), b"kept")

    def test_lost_output_is_a_failure(self):
        self.kv("set", "key", value=b"x" * 100000)
        with open("/dev/full", "w") as full:
            self.refused(1, "No space", "kv", "pool", "store", "get", "key", stdout=full)
