"""`arckfs top` without the privilege for BPF, which only tests/guest/top_test.py may have."""

import fcntl
import itertools
import json
import os
import re
import struct
import subprocess
import termios

from harness import BUILD, CommandTest

EXCUSE = "BPF needs root (CAP_SYS_ADMIN)"
NOTICE = f"arckfs: {EXCUSE}; showing only the controller's counters\n"


class Top(CommandTest):
    def setUp(self):
        super().setUp()
        if os.geteuid() == 0:
            self.become_ordinary_user()
        self.command = ["setpriv", "--inh-caps=-all", "--no-new-privs", *self.command]
        self.make_pool()

    def top(self, *arguments):
        output, errors = self.finish(self.start("top", "pool", "--once", *arguments))
        self.assertEqual(errors, NOTICE)
        return output

    def test_without_privilege_it_says_so_and_shows_the_counters(self):
        self.arckfs("run", "--pool", "pool", "--", "touch", "/arckfs/file")
        holder = self.hold("pool")  # keeps the verifier, whose pid is in the status
        status = self.status("pool")
        self.assertGreater(status["handoffs"], 0)
        unknown = dict.fromkeys(["seconds", "processes", "files", "dropped_events"])
        summary = dict(itertools.islice(status.items(), list(status).index("last_rollback") + 1))
        expected = {"status": summary, "untraced": EXCUSE} | unknown
        self.assertEqual(json.loads(self.top("--json")), expected)
        self.assertEqual(self.top(), self.arckfs("status", "pool").split("\n\n")[0] + "\n")
        self.finish(holder)

    def test_live_reports_follow_the_pool_until_nobody_reads_them(self):
        top = self.start("top", "pool", "--json", "--interval", "0.1")
        self.assertEqual(json.loads(top.stdout.readline())["status"]["handoffs"], 0)
        self.arckfs("run", "--pool", "pool", "--", "touch", "/arckfs/file")
        self.wait_until(lambda: json.loads(top.stdout.readline())["status"]["handoffs"] > 0)
        top.stdout.close()
        top.wait()
        self.assertEqual(top.stderr.read(), NOTICE)

    def test_a_terminal_is_redrawn_with_the_notice(self):
        outer, inner = (self.enterContext(open(fd, "r+b", buffering=0)) for fd in os.openpty())
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.start("top", "pool", "--interval", "0.1", stdout=inner)
        inner.close()
        clear, seen = "\033[H\033[J", ""
        while seen.count(clear) < 2:
            seen += outer.read(4096).decode()
        self.assertRegex(seen.split(clear)[1], r"(?s)hand-offs +0\r\n.*" + re.escape(EXCUSE))

    def test_mistakes_are_named(self):
        self.refused(1, "absent: .*No such file", "top", "absent")
        for interval in ["0", "-1", "nan", "inf", "1e9", "soon"]:
            self.refused(2, "not a number of seconds", "top", "pool", f"--interval={interval}")
        with open("/dev/full", "w") as full:
            _, errors = self.finish(self.start("top", "pool", stdout=full), 1)
        self.assertRegex(errors.removeprefix(NOTICE), r"\Aarckfs: .*No space.*\n\Z")


class Cost(CommandTest):
    def output_of(self, *command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def test_the_command_starts_without_libbpf(self):
        self.assertIn("libbpf", self.output_of("ldd", BUILD / "lib/libarckfs-tracer.so"))
        for part in ["bin/arckfs", "lib/libarckfs-command.so"]:
            self.assertNotIn("libbpf", self.output_of("ldd", BUILD / part))

    def test_each_probe_is_in_one_place_behind_a_semaphore(self):
        for library in [BUILD / "lib/libarckfs.so", BUILD / "lib/libarckfs-preload.so"]:
            notes = self.output_of("readelf", "--notes", library)
            guarded = re.findall(r"Provider: arckfs\s+Name: (\w+)\s.*Semaphore: 0x0*[^0\s]", notes)
            self.assertCountEqual(guarded, ["call", "read", "write"])
