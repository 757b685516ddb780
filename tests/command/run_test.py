"""`arckfs run` on a named pool."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, ORDINARY_UID, CommandTest, PoolTest, needs_root

PRELOAD = str(BUILD / "lib/libarckfs-preload.so")
STATIC = BUILD / "tests/preload/without-preload"
LIKE_GO = BUILD / "tests/preload/like-go"
SPOIL_LIBC = Path(__file__).parent.parent / "preload/scripts/spoil_libc.py"
PYTHON = "/usr/bin/python3"
AS_USER = f"setpriv --reuid {ORDINARY_UID} --regid {ORDINARY_UID} --clear-groups"


def home_for_programs(test):
    """A folder that every user can read. /dev/shm often forbids execution."""
    home = Path(test.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
    home.chmod(0o755)
    return home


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

    def test_protection_and_delegation_are_chosen_by_flag_or_else_by_variable(self):
        self.assertEqual(self.seen("ARCKFS_DELEGATE", "--delegate"), "1")
        self.environment.update(ARCKFS_PROTECT="1", ARCKFS_DELEGATE="1")
        self.assertEqual(self.seen("ARCKFS_PROTECT", "--no-protect"), "0")
        self.assertEqual(self.seen("ARCKFS_DELEGATE", "--no-protect", "--no-delegate"), "0")
        self.refused(125, "excludes", "run", "--protect", "--no-protect", "--", "true")
        self.environment["ARCKFS_PROTECT"] = "yes"
        self.refused(125, "ARCKFS_PROTECT must be 0 or 1", "run", "--", "true")

    def test_io_uring_is_let_through_only_on_request(self):
        self.assertEqual(self.seen("ARCKFS_IO_URING", "--io-uring"), "1")
        self.assertNotIn("ARCKFS_IO_URING", self.arckfs("run", "--", "env"))

    def test_other_preloads_are_kept(self):
        self.environment["LD_PRELOAD"] = "libm.so.6 libdl.so.2"
        self.assertEqual(self.seen("LD_PRELOAD"), f"libm.so.6:libdl.so.2:{PRELOAD}")

    def test_a_trust_group_is_new_for_each_run_and_kept_by_its_descendants(self):
        run = ["run", "--trust-group", "--"]
        show = "printenv ARCKFS_TRUST_GROUP"
        nested = " ".join(map(str, [*self.command, *run]))
        names = self.arckfs(*run, "sh", "-c", f"{show}; env -i {show}; {nested} {show}").split()
        self.assertEqual(names, names[:1] * 3)
        self.assertNotEqual(self.seen("ARCKFS_TRUST_GROUP", "--trust-group"), names[0])
        self.arckfs("run", "--", *show.split(), status=1)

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

    def test_the_command_may_be_a_link_in_the_pool(self):
        self.arckfs("run", "--", "ln", "-s", "/bin/echo", "/arckfs/say")
        self.assertEqual(self.arckfs("run", "--", "/arckfs/say", "$0", "a b"), "$0 a b\n")
        self.environment["PATH"] += ":/arckfs"
        self.assertEqual(self.arckfs("run", "--", "say", "found"), "found\n")
        self.refused(127, "No such file", "run", "--", "/arckfs/missing")

    def test_it_reaches_each_kind_of_program_or_else_warns(self):
        home = home_for_programs(self)
        (home / "script").write_text(f"#! {STATIC} write\n")
        (home / "script").chmod(0o755)
        for program in STATIC, LIKE_GO:
            self.arckfs("run", "--", program, "create", f"/arckfs/{program.name}")
        self.arckfs("run", "--", "/lib64/ld-linux-x86-64.so.2", "/bin/mkdir", "/arckfs/d")
        made = self.arckfs("run", "--", "ls", "/arckfs").split()
        self.assertEqual(made, ["d", LIKE_GO.name, STATIC.name])
        self.environment["ARCKFS_NET"] = "0"
        for program in STATIC, LIKE_GO, home / "script":
            errors = self.start("run", "--", program, "/arckfs").communicate()[1]
            self.assertRegex(errors, "warning.*turned off, so it may not see the pool")


class Report(PoolTest):
    def reporting(self, *command, **options):
        return self.start("run", "--report", "--pool", "pool", "--at", "m", *command, **options)

    def report_of(self, process, status=0):
        """Maps each heading to its lines, and each of those to its count."""
        report = {}
        for line in self.finish(process, status)[1].partition("arckfs: report")[2].split("\n")[1:]:
            if heading := re.fullmatch(r"(\w[\w ]+):( none)?", line):
                part = report[heading[1]] = {}
            elif line:
                count, what = line.split(maxsplit=1)
                part[what] = int(count)
        self.assertEqual(list(self.scratch.glob("arckfs-report-*")), [])
        return report

    def test_it_and_status_tell_of_clients_that_are_unprotected(self):
        has_keys = "ospke" in Path("/proc/cpuinfo").read_text().split()
        script = f"exec 3>m/f; ARCKFS_POOL= {BUILD}/bin/arckfs status --json pool; true"
        for variable, protected in [("", has_keys), ("0", False)]:
            process = self.reporting("env", f"ARCKFS_PROTECT={variable}", "sh", "-c", script)
            output, errors = self.finish(process)
            shown = {client["protected"] for client in json.loads(output)["processes"]}
            self.assertEqual(shown, {protected})
            self.assertEqual("Unprotected from stray writes: none" in errors, protected)
            self.assertIn("Unprotected from stray writes:", errors)

    def test_it_counts_the_calls_of_all_descendants(self):
        program = """if 1:
            import os, signal, subprocess
            file = os.open("m/f", os.O_CREAT | os.O_WRONLY)
            os.fsync(file)
            os.fsync(os.open("host", os.O_CREAT | os.O_WRONLY))
            os.stat("m/../host")
            if os.fork() == 0:
                os.fsync(file)
                os.kill(os.getpid(), signal.SIGKILL)
            os.wait()
            subprocess.run(["env", "-i", "/bin/sync", "m/f"])
            try: os.rename("m/f", "out")
            except OSError: pass
            os.execv("/bin/sync", ["sync", "m/f"])"""
        report = self.report_of(self.reporting(PYTHON, "-c", program))
        served = report.pop("Served directly")
        self.assertEqual((served.pop("fsync"), served.pop("openat")), (4, 3))
        self.assertLessEqual(set(served), {"close", "close_range", "fcntl"})
        self.assertEqual(report.pop("Refused"), {"renameat2: Invalid cross-device link": 1})
        self.assertEqual(report["Left to the mount"], {})

    def test_it_tells_a_refusal_from_a_fall_back(self):
        self.environment["ARCKFS_NET"] = "0"
        script = f"cp /bin/true m/t; m/t 2>/dev/null; {STATIC}"
        report = self.report_of(self.reporting("sh", "-c", script))
        self.assertEqual(report["Refused"]["execve: Permission denied"], 1)
        unreached = {f"{STATIC} is in need of the net, which is turned off": 1}
        self.assertEqual(report["Run without the preload"], unreached)
        self.mount()
        report = self.report_of(self.reporting("sh", "-c", f"mkfifo m/p; true <> m/p; {script}"))
        self.assertEqual(report["Left to the mount"], {"execve": 1, "openat": 1})

    def test_it_ranks_hand_offs_and_keeps_names_as_text(self):
        program = r"""if 1:
            import os
            os.mkdir("m/d")
            files = [os.open(name, os.O_CREAT | os.O_WRONLY) for name in (b"m/a\n\xff\x1b", "m/b")]
            ping, pong = os.pipe(), os.pipe()
            child = os.fork() == 0
            for turn in range(20):
                if child: os.read(ping[0], 1)
                for file in files[: 2 if turn < 10 else 1]: os.write(file, b"x")
                if turn < 5: os.mkdir(f"m/d/{turn}{child}")
                os.write((pong if child else ping)[1], b"x")
                if not child: os.read(pong[0], 1)
            os.unlink("m/b") if child else os.wait()"""
        ranked = self.report_of(self.reporting(PYTHON, "-c", program))["Handed off most"]
        self.assertEqual(list(ranked)[:2], [rf"{self.m}/a\n\xff\x1b", f"{self.m}/b"])
        self.assertAlmostEqual(ranked[f"{self.m}/b"], 20, delta=2)
        self.assertGreaterEqual(ranked[f"{self.m}/d"], 8)

    @needs_root
    def test_it_follows_a_change_of_user(self):
        copy = shutil.copy(PRELOAD, home_for_programs(self))  # the build may be in a private home
        self.scratch.chmod(0o755)
        (self.scratch / "pool").chmod(0o666)
        script = f"""umask 22; touch m/f; export LD_PRELOAD={copy}
            {AS_USER} sync m/f; ! {AS_USER} ls ${{ARCKFS_REPORT%/*}}"""
        self.assertEqual(
            self.report_of(self.reporting("sh", "-ec", script))["Served directly"]["fsync"], 1
        )

    def test_it_survives_a_spoiled_tally(self):
        program = """if 1:
            import os
            with open(os.environ["ARCKFS_REPORT"], "r+b") as file:
                file.write(b"\\x9b" * os.fstat(file.fileno()).st_size)"""
        errors = self.finish(self.reporting(PYTHON, "-c", program))[1]
        self.assertRegex(errors, r"Handed off most:\n *\d+  (\\x9b)+\n")

    def test_it_outlives_a_truncated_tally(self):
        spoiler = self.reporting("sh", "-c", f'exec {STATIC} create "$ARCKFS_REPORT"')
        self.assertRegex(self.finish(spoiler)[1], r"\Aarckfs: no report: .*\n\Z")
        self.assertEqual(list(self.scratch.glob("arckfs-report-*")), [])

    def test_so_do_the_programs_that_count_in_it(self):
        script = 'echo a >m/f; : >"$ARCKFS_REPORT"; echo b >>m/f; cat m/f'
        for first in "", ': >"$ARCKFS_REPORT";':  # once attached, and before
            output, errors = self.finish(self.reporting("sh", "-c", first + script))
            self.assertEqual(output, "a\nb\n")
            self.assertRegex(errors, r"\Aarckfs: no report: .*\n\Z")

    def test_it_removes_the_tally_of_a_killed_run_and_no_other(self):
        killed, alive = (self.reporting("sh", "-c", "echo; read -r _; true") for _ in range(2))
        for process in killed, alive:
            process.stdout.readline()
        killed.kill()
        self.finish(killed, -signal.SIGKILL)
        self.finish(self.reporting("true"))
        self.assertIn("Refused", self.report_of(alive))

    def test_it_still_exits_as_env_does(self):
        self.assertIn("Refused", self.report_of(self.reporting("sh", "-c", "exit 127"), 127))
        killed = self.reporting("sh", "-c", "kill -KILL $$")
        self.assertIn("Refused", self.report_of(killed, -signal.SIGKILL))
        run = ["run", "--report", "--pool", "pool", "--"]
        self.refused(126, "Permission denied", *run, "/etc/passwd")
        self.refused(127, "No such file", *run, "no-such-program")
        self.command = ["env", "--ignore-signal=CHLD", "--block-signal=USR2", *self.command]
        masks = ["grep", "^Sig[BI]", "/proc/self/status"]
        self.assertEqual(
            self.finish(self.reporting(*masks))[0], self.finish(self.preloaded(*masks))[0]
        )

    def test_it_passes_signals_on(self):
        def state(pid):
            try:
                return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
            except (FileNotFoundError, ProcessLookupError):
                return "Z"

        program = """if 1:
            import os, signal
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
            print(os.getpid(), flush=True)
            while True: print(signal.sigwait([signal.SIGHUP]).name, flush=True)"""
        process = self.reporting(PYTHON, "-c", program, process_group=0)
        child = int(process.stdout.readline())
        process.send_signal(signal.SIGTSTP)
        self.wait_until(lambda: state(child) == state(process.pid) == "T")
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGHUP)
        self.assertEqual(process.stdout.readline(), "SIGHUP\n")
        process.terminate()
        self.assertIn("Refused", self.report_of(process, -signal.SIGTERM))

        process = self.reporting(PYTHON, "-c", program)
        child = int(process.stdout.readline())
        process.kill()
        self.wait_until(lambda: state(child) == "Z")

    def test_an_interrupt_from_the_terminal_arrives_once(self):
        program = """if 1:
            import os, signal, sys
            if sys.argv[1] == "own group": os.setpgid(0, 0)
            wanted = [signal.SIGINT, signal.SIGTERM]
            signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
            print("ready", flush=True)
            while signal.sigwait(wanted) == signal.SIGINT: print("interrupted", flush=True)"""
        run = ["setsid", "--ctty", *self.command, "run", "--report", "--pool", "pool", "--"]
        for group in ["same group", "own group"]:
            keyboard, terminal = os.openpty()
            self.addCleanup(os.close, keyboard)
            self.addCleanup(os.close, terminal)
            process = self.spawn(*run, PYTHON, "-c", program, group, stdin=terminal)
            self.assertEqual(process.stdout.readline(), "ready\n")
            os.write(keyboard, b"\x03")
            self.assertEqual(process.stdout.readline(), "interrupted\n")
            process.terminate()
            self.assertEqual(process.stdout.read(), "")
            self.finish(process)


class BesideTheMount(PoolTest):
    def setUp(self):
        super().setUp()
        self.environment["ARCKFS_NET"] = "0"  # so that no static program gets the loader
        self.mount()

    def test_a_reader_without_the_preload_continues_at_the_offset(self):
        readers = [f"{STATIC} print 3", f"{LIKE_GO} print 3", "ARCKFS_POOL= cat <&3"]
        for change in ["true", "mv m/f m/g", "mkdir -p m/d; mv m/f m/d/", "rm m/f; echo no > m/f"]:
            for reader in readers:
                with self.subTest(change=change, reader=reader):
                    script = f"echo 01234 > m/f; exec 3< m/f; read -rN2 _ <&3; {change}; {reader}"
                    self.assertEqual(self.script(script + "; rm -rf m/*"), "234\n")

    def test_real_descriptors_keep_their_flags_and_their_duplicates(self):
        program = f"""if 1:
            import os, subprocess
            def static(*steps, keep):
                subprocess.run(["{STATIC}", *map(str, steps)], pass_fds=keep)
            log = os.open("m/log", os.O_CREAT | os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
            unnamed = os.open("m", os.O_TMPFILE | os.O_RDWR)
            copy, top, closed = os.dup(unnamed), os.open("m", 0), os.open("m/log", 0)
            os.write(unnamed, b"> ")
            static("flags", log, "flags", closed, "list", top, keep=[log, top])
            static("write", unnamed, "write", copy, keep=[unnamed, copy])
            print(os.pread(unnamed, 99, 0), flush=True)
            os.execv("{STATIC}", ["static", "flags", str(log)])"""
        flags, *rest = self.finish(self.preloaded(PYTHON, "-c", program))[0].splitlines()
        wanted = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK
        self.assertEqual(int(flags) & (wanted | os.O_ACCMODE), wanted)
        self.assertEqual(rest, ["-1", "log", r"b'> text\ntext\n'", "-1"])

    def test_writers_with_and_without_the_preload_share_an_offset(self):
        steps = f"echo a; {STATIC} write 1; echo b; {LIKE_GO} write 1 write 2; /bin/echo c"
        for redirection in ["> m/f", "1<> m/g", ">> m/h"]:
            with self.subTest(redirection):
                script = f"{{ {steps}; }} {redirection} 2>&1; cat {redirection.split()[1]}"
                self.assertEqual(self.script(script), "a\ntext\nb\ntext\ntext\nc\n")

    def test_writers_that_run_at_once_lose_no_line(self):
        static = f"{STATIC}{' write 1' * 300}"
        lines = self.script(
            f"{{ {static} & {static} & for i in {{1..3000}}; do echo shell; done; wait; }} > m/f\n"
            "sort m/f | uniq -c"
        )
        self.assertEqual(lines.split(), ["3000", "shell", "600", "text"])

    def test_a_write_to_another_place_leaves_the_shared_offset(self):
        patch = "import os; os.write(1, b'cd'); os.pwrite(1, b'X', 1); os.write(1, b'e')"
        script = f'{{ printf ab; ARCKFS_POOL= {PYTHON} -c "{patch}"; printf f; }} > m/f; cat m/f'
        self.assertEqual(self.script(script), "aXcdef")

    def test_a_real_descriptor_keeps_its_lock(self):
        for program in STATIC, LIKE_GO:
            holder = self.preloaded(
                "flock", "--no-fork", "m/f", program, "write", "1", "print", "0"
            )
            self.assertEqual(holder.stdout.readline(), "text\n")
            self.finish(self.preloaded("flock", "--nonblock", "m/f", "true"), 1)
            self.finish(holder)
            self.script("flock --nonblock m/f true")

    def test_a_program_with_real_descriptors_has_no_ticket_to_pass_on(self):
        holder = self.preloaded("sh", "-c", f"exec {STATIC} write 1 print 0 3> m/secret")
        self.assertEqual(holder.stdout.readline(), "text\n")
        with open(f"/proc/{holder.pid}/environ") as environment:
            self.assertNotIn("ARCKFS_INHERIT=", environment.read())
        self.finish(holder)

    def test_a_failed_exec_leaves_the_descriptors_as_they_were(self):
        program = f"""if 1:
            import os
            def view():
                return [(os.fstat(n), os.lseek(n, 0, 1), os.get_inheritable(n)) for n in held]
            def numbers(): return sorted(os.listdir("/proc/self/fd"))
            held = [os.open("m/f", os.O_CREAT | os.O_RDWR), os.open("m", os.O_TMPFILE | os.O_RDWR)]
            for file in held: os.set_inheritable(file, True)
            def fail(program):
                try: os.execv(program, ["x" * 200000])
                except OSError as error: print(error.strerror)
            fail("/bin/true")
            before = numbers(), view()
            fail("{STATIC}")
            print(before == (numbers(), view()), os.write(held[0], b"text"))"""
        output = self.finish(self.preloaded(PYTHON, "-c", program))[0]
        self.assertEqual(output, "Argument list too long\n" * 2 + "True 4\n")
        self.assertEqual((self.m / "f").read_text(), "text")

    @needs_root
    def test_a_set_id_program_in_the_pool_follows_the_mount(self):
        del self.environment["ARCKFS_NET"]
        self.script(f"install --mode 4755 --owner {ORDINARY_UID} /usr/bin/id m/id")
        self.assertEqual(self.script("m/id --user"), "0\n")
        self.finish(self.spawn("mount", "--internal-only", "-o", "remount,suid", self.m))
        self.assertEqual(self.script("m/id --user"), f"{ORDINARY_UID}\n")

    @needs_root
    def test_a_set_id_program_gets_real_descriptors(self):
        home = home_for_programs(self)
        shutil.copy("/bin/cat", home / "cat")
        os.chown(home / "cat", ORDINARY_UID, -1)
        (home / "cat").chmod(0o4755)
        script = f"umask 22; echo 01234 > m/f; exec < m/f; read -rN2 _; rm m/f; {home}/cat"
        self.assertEqual(self.script(script), "234\n")

    @needs_root
    def test_the_name_of_an_unlinked_file_is_of_no_use_to_others(self):
        self.scratch.chmod(0o755)
        script = """umask 22; mkdir -m 700 m/d; echo secret > m/d/f; exec 3< m/d/f; rm m/d/f
            ARCKFS_POOL= exec sh -c 'readlink /proc/self/fd/3; read -r _; cat <&3'"""
        holder = self.preloaded("sh", "-ec", script)
        name = holder.stdout.readline().rstrip("\n").removesuffix(" (deleted)")
        self.assertIn("/m/.arckfs-open-file-", name)
        for user in [ORDINARY_UID, 0]:
            self.assertIn("No such file", self.unpreloaded("cat", name, user=user).stderr)
        self.assertEqual(holder.communicate("\n")[0], "secret\n")

    def test_a_libc_that_cannot_be_rewritten_uses_the_mount(self):
        home = home_for_programs(self)
        subprocess.run([sys.executable, SPOIL_LIBC, home / "odd"], check=True)
        script = f"""echo 01234 > m/f; cd m; exec 3< f; read -rN2 _ <&3; mv f g
            LD_LIBRARY_PATH={home}/odd exec cat g - <&3"""
        output, errors = self.finish(self.preloaded("bash", "-ec", script))
        self.assertEqual(output, "01234\n234\n")
        self.assertRegex(errors, r"\Aarckfs: .*no unwind index\narckfs: .*using the mount.*\n\Z")

    def test_the_stat_family_agrees_with_the_mount(self):
        program = """if 1:
            import os
            file = os.open("m/f", os.O_CREAT | os.O_WRONLY)
            os.write(file, b"12345")
            for info in os.fstat(file), os.lstat("m/f"), os.stat("f", dir_fd=os.open("m", 0)):
                print(info.st_size, info.st_dev, info.st_ino)"""
        output = self.finish(self.preloaded(PYTHON, "-c", program))[0]
        by_statx = self.script("stat -c '%s %d %i' m/f")
        info = (self.m / "f").stat()
        self.assertEqual(output + by_statx, f"5 {info.st_dev} {info.st_ino}\n" * 4)

    def test_a_running_program_cannot_be_written(self):
        self.script("cp /bin/cat m/cat; ln -s cat m/link")
        running = self.spawn(self.m / "cat")
        for change in ["true > m/cat", "cd m; true >> link", "truncate -s 0 m/cat"]:
            self.assertIn("Text file busy", self.finish(self.preloaded("bash", "-c", change), 1)[1])
        self.finish(running)
        self.script("cmp /bin/cat m/cat; true > m/cat")

    def test_a_library_built_in_the_pool_is_opened_at_once(self):
        script = f"""cd m; echo 'int answer(void) {{ return 42; }}' > a.c; cc -shared a.c -o a.so
            {PYTHON} -c 'import ctypes; print(ctypes.CDLL("./a.so").answer())'"""
        self.assertEqual(self.script(script), "42\n")
