"""Open files that move to the mount, and programs that use it since they cannot attach."""

import os
import shutil

from harness import BUILD, ORDINARY_UID, PoolTest, needs_root
from run_test import STATIC, home_for_programs

PYTHON = "/usr/bin/python3"
AS_USER = f"setpriv --reuid {ORDINARY_UID} --regid {ORDINARY_UID} --clear-groups"

# outside() runs Python without the pool, so the descriptors that it is given are real.
PRELUDE = f"""
import errno, fcntl, os, resource, signal, struct, subprocess, sys, time
from os import O_APPEND, O_CREAT, O_NONBLOCK, O_RDONLY, O_RDWR, O_WRONLY
def outside(code, *keep):
    code = "import fcntl, os, struct, sys; F = int(sys.argv[1]); " + code
    return subprocess.Popen([sys.executable, "-I", "-c", code, str(keep[0])], pass_fds=keep,
                            env=dict(os.environ, ARCKFS_POOL=""), stdin=-1, stdout=-1, text=True)
def run(code, *keep):
    child = outside(code, *keep)
    output = child.communicate()[0]
    assert child.returncode == 0
    return output.strip()
def make(name, data=b"", flags=O_RDWR):
    with open(name, "wb") as file: file.write(data)
    return os.open(name, flags)
def tell(file): return os.lseek(file, 0, os.SEEK_CUR)
def contents(name): return open(name, "rb").read()
def same(got, wanted): assert got == wanted, (got, wanted)
def error_of(call, *arguments):
    try: call(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
def record(kind, start=0, length=0, whence=0):
    return struct.pack("hhqqi4x", kind, whence, start, length, 0)
def in_child(body):
    child = os.fork()
    if child == 0:
        try: body()
        except BaseException: sys.excepthook(*sys.exc_info()); os._exit(1)
        os._exit(0)
    return child
def join(child): same(os.waitpid(child, 0)[1], 0)
def drop():
    os.setgroups([]); os.setgid({ORDINARY_UID}); os.setuid({ORDINARY_UID})
"""


class MountedTest(PoolTest):
    def setUp(self):
        super().setUp()
        self.mount()

    def python(self, program):
        """Returns what the program prints. It must have no complaint."""
        output, errors = self.finish(self.preloaded(PYTHON, "-c", f"{PRELUDE}if 1:\n{program}"))
        self.assertEqual(errors, "")
        return output

    def need(self, tool):
        if not shutil.which(tool):
            self.skipTest(f"this needs {tool}")


class MovedFile(MountedTest):
    def test_reads_and_seeks_move_one_offset(self):
        self.python("""
            file = make("m/f", b"0123456789", O_RDONLY)
            copy = os.dup(file)
            same(os.read(file, 2), b"01")
            same(run("print(os.read(F, 2).decode(), os.lseek(F, 1, 1))", file), "23 5")
            same((tell(copy), os.readv(file, [bytearray(1)])), (5, 1))
            same(struct.unpack("i", fcntl.ioctl(file, 0x541B, bytes(4))), (4,))  # FIONREAD
            same(subprocess.check_output(["head", "-c1"], stdin=file), b"6")
            same(os.sendfile(make("m/g"), file, None, 2), 2)
            same((contents("m/g"), run("print(os.read(F, 9).decode())", copy)), (b"78", "9"))""")

    def test_pwrite_lands_where_it_says_and_moves_nothing(self):
        self.python("""
            file = make("m/f", b"", O_WRONLY)
            child = outside("print(flush=True); input(); os.pwrite(F, b'HEAD', 0)", file)
            child.stdout.readline()
            os.write(file, b"....body")
            child.communicate("\\n")
            run("os.pwrite(F, b'late', 8)", file)
            os.write(file, b"L")
            same(contents("m/f"), b"HEADbodyLate")""")

    def test_status_flags_are_shared_both_ways(self):
        self.python("""
            for change in [lambda: os.write(file, b"!"), lambda: os.pwrite(file, b"!", 0)]:
                file = make("m/f", b"text")
                run("fcntl.fcntl(F, fcntl.F_SETFL, os.O_APPEND)", file)
                os.pwrite(os.open("m/f", O_RDWR), b"T", 0)  # the fast paths need the lease
                change()
                same(contents("m/f"), b"Text!")
            file = make("m/f", b"", O_RDWR | O_NONBLOCK)
            run("assert not os.get_blocking(F); fcntl.fcntl(F, fcntl.F_SETFL, os.O_APPEND)", file)
            same(fcntl.fcntl(file, fcntl.F_GETFL) & (O_APPEND | O_NONBLOCK), O_APPEND)
            file = make("m/f")
            child = outside("print(flush=True); input(); print(os.get_blocking(F))", file)
            child.stdout.readline()
            os.set_blocking(file, False)
            same(child.communicate("\\n")[0], "False\\n")""")

    def test_appends_leave_the_offset_at_the_end(self):
        self.python("""
            file = make("m/f", b"text", O_RDWR | O_APPEND)
            same(run("os.write(F, b'1'); print(os.lseek(F, 0, 1))", file), "5")
            os.write(os.open("m/f", O_WRONLY | O_APPEND), b"2")
            os.write(file, b"3")
            same(tell(file), 7)
            os.pwritev(file, [b"T"], 0, 0x20)  # RWF_NOAPPEND
            same(error_of(os.pwritev, file, [b"T"], -1, 0x20), "ENOTSUP")
            same(contents("m/f"), b"Text123")""")

    def test_a_writer_that_was_killed_in_its_turn_leaves_a_whole_offset(self):
        self.python("""
            for number in range(12):
                file, started, block = make("m/f"), os.pipe(), b"x" * (256 << 10)
                def write_for_ever():
                    while True:
                        os.lseek(file, 0, 0); os.write(file, block); os.write(started[1], b"x")
                writer = in_child(write_for_ever)
                os.read(started[0], 1)
                os.kill(writer, signal.SIGKILL); os.waitpid(writer, 0)
                offset = int(run("print(os.lseek(F, 0, 1))", file))
                assert offset in (0, len(block)), offset
                same(tell(file), offset)
                os.close(file)""")

    def test_a_directory_is_listed_once_between_them(self):
        self.python("""
            import ctypes
            os.mkdir("m/d")
            for number in range(40): make(f"m/d/{number:04}")
            reader = "b = ctypes.create_string_buffer(240); "
            reader += "ats = range(19, ctypes.CDLL(None).syscall(217, F, b, 240), 24); "  # getdents
            reader += "names = [b[at : at + 5].split(bytes(1))[0].decode() for at in ats]"
            F, seen = os.open("m/d", O_RDONLY), []
            for turn in range(3):
                exec(reader)
                seen += names + run(f"import ctypes; {reader}; print(*names)", F).split()
            same(sorted(seen), [".", ".."] + [f"{number:04}" for number in range(40)])""")

    def test_racing_writers_and_movers_each_get_a_place(self):
        self.python("""
            for flags in [O_RDWR, O_WRONLY, O_WRONLY | O_APPEND] * 2:
                file, stop = make("m/f", b"", flags), os.pipe2(O_NONBLOCK)
                def write_until_told():
                    count = 0
                    while error_of(os.read, stop[0], 1):
                        count += os.write(file, b"direct.\\n") // 8
                        if count > 20000: time.sleep(0.0002)
                    make(f"m/count{os.getpid()}", str(count).encode())
                writers = [in_child(write_until_told) for _ in range(2)]
                mover = lambda: run("[os.write(F, b'outside\\\\n') for _ in range(200)]", file)
                for child in [in_child(mover) for _ in range(3)]: join(child)
                os.write(stop[1], b"xx")
                for child in writers: join(child)
                direct = sum(int(contents(f"m/count{child}")) for child in writers)
                data = contents("m/f")
                same((data.count(b"direct.\\n"), data.count(b"outside\\n")), (direct, 600))
                same((len(data), tell(file)), ((direct + 600) * 8,) * 2)""")

    def test_its_locks_are_the_programs_own(self):
        self.python("""
            lockers = ["fcntl.flock(F, fcntl.LOCK_EX | fcntl.LOCK_NB)",
                       f"fcntl.fcntl(F, fcntl.F_OFD_SETLK, {record(fcntl.F_WRLCK)})"]
            unlockers = ["fcntl.flock(F, fcntl.LOCK_UN)",
                         f"fcntl.fcntl(F, fcntl.F_OFD_SETLK, {record(fcntl.F_UNLCK)})"]
            for lock, unlock in zip(lockers, unlockers):
                def is_locked():
                    with open("m/f", "r+") as rival:
                        return error_of(eval, lock, {"F": rival, "fcntl": fcntl}) is not None
                F = make("m/f")
                eval(lock)
                run(lock, F)
                same(is_locked(), True)
                run(unlock, F)
                same(is_locked(), False)
                run(lock, F)
                same(is_locked(), True)
                child = outside("os.close(F); print(flush=True); input()", F)
                child.stdout.readline()
                os.close(F)
                deadline = time.monotonic() + 10  # the kernel tells the mount of a close later
                while is_locked(): assert time.monotonic() < deadline
                child.communicate("\\n")""")

    def test_a_holders_record_locks_stay_its_own(self):
        self.python("""
            file = make("m/f", b"0123456789")
            fcntl.lockf(file, fcntl.LOCK_EX)
            run("os.read(F, 4)", file)
            fcntl.fcntl(file, fcntl.F_SETLK, record(fcntl.F_UNLCK, 1, 1, os.SEEK_CUR))
            def probe():
                how = fcntl.LOCK_EX | fcntl.LOCK_NB
                free = lambda at: not error_of(fcntl.lockf, file, how, 1, at)
                same([at for at in range(10) if free(at)], [5])
                found = fcntl.fcntl(file, fcntl.F_GETLK, record(fcntl.F_WRLCK, 2, 1, os.SEEK_CUR))
                same(struct.unpack("hhqqi4x", found), (fcntl.F_WRLCK, 0, 6, 0, os.getppid()))
            join(in_child(probe))""")

    def test_a_stand_in_that_two_processes_had_serves_no_other_file(self):
        self.python("""
            os.close(make("m/spare"))
            def move_a_new_file(): same(run("print(os.read(F, 9))", make("m/a", b"a")), "b'a'")
            join(in_child(move_a_new_file))
            for name in "bcd":
                file = make(f"m/{name}", name.encode())
                same(run("print(os.read(F, 9).decode())", file), name)
                os.close(file)
            os.close(make("m/spare"))
            for name in "bc":
                opening = [(os.POSIX_SPAWN_OPEN, 0, f"m/{name}", O_RDONLY, 0)]
                command = ["sh", "-c", f"test $(cat) = {name}"]
                no_pool = {"ARCKFS_POOL": ""}
                join(os.posix_spawn("/bin/sh", command, no_pool, file_actions=opening))""")

    def test_a_mover_may_be_killed_at_any_step(self):
        self.need("strace")
        for call in ["ioctl", "bind", "connect", "accept4", "sendmsg", "recvmsg", "lseek", "dup3"]:
            with self.subTest(call):
                kill = f"strace -qq -o /dev/null -e trace={call} -e inject={call}:signal=KILL"
                script = f"""exec 3> m/f; printf a >&3
                    {kill} env ARCKFS_POOL= /bin/printf X >&3 && exit 1
                    printf b >&3; env ARCKFS_POOL= /bin/printf c >&3 || printf E >&3
                    printf d >&3; cat m/f"""
                # A stand-in can be connected only once.
                wanted = "abEd" if call in ["accept4", "sendmsg"] else "abcd"
                self.assertEqual(self.script(script), wanted)

    def test_a_holder_that_cannot_follow_gets_an_error(self):
        self.python("""
            file = make("m/f", b"text")
            run("os.read(F, 1)", file)
            resource.setrlimit(resource.RLIMIT_NOFILE, (file + 1, file + 1))
            same([error_of(os.read, file, 1), error_of(os.write, file, b"x")], ["EREMCHG"] * 2)
            same(os.pread(file, 9, 0), b"text")""")

    def test_a_ticket_serves_its_own_file_with_its_own_access_while_it_is_kept(self):
        program = f"""{PRELUDE}if 1:
            from ctypes import CDLL, byref, c_uint64, c_void_p, create_string_buffer
            lib = CDLL("{BUILD}/lib/libarckfs.so")
            fs, root, file = c_void_p(), c_void_p(), c_void_p()
            make("m/f", b"text"); make("m/g")
            same(lib.arckfs_attach(b"pool", None, byref(fs)), 0)
            same(lib.arckfs_root(fs, byref(root)), 0)
            same(lib.arckfs_open(root, b"f", O_RDONLY, 0, byref(file)), 0)
            ticket, byte = (c_uint64 * 2)(), create_string_buffer(1)
            def keep(): return lib.arckfs_ticket_export(fs, byref(file), 1, ticket)
            def begin(real, ticket):
                return error_of(fcntl.ioctl, real, 0x4010A702, struct.pack("QQ", *ticket))
            def fields(*numbers):
                digits = "0123456789abcdefghijklmnopqrstuvwxyz"
                field = lambda n: "".join(digits[n // 36**i % 36] for i in range(12, -1, -1))
                return "".join(field(n) + "," for n in numbers)
            def offer(flags):
                nonce = int.from_bytes(os.urandom(4))
                name = lambda *key: ("m/.arckfs-open-file-" + fields(nonce, *key)).ljust(258, ".")
                os.access(name(*ticket), os.F_OK)
                return error_of(os.open, name(0, 0) + "/file", flags | O_CREAT)
            real = os.open("m/f", O_RDONLY)
            os.close(keep())
            same((begin(real, ticket), offer(O_RDONLY)), ("ENOENT", "ENOENT"))
            keep()
            same([offer(O_RDONLY), offer(O_WRONLY), offer(O_RDWR)], [None, "EACCES", "EACCES"])
            for other in os.open("m/g", O_RDONLY), os.open("m/f", O_RDWR):
                same(begin(other, ticket), "ENOENT")
            for forged in (ticket[0], 1), (1 << 40, 1): same(begin(real, forged), "ENOENT")
            same((begin(real, ticket), lib.arckfs_read(file, byte, 1)), (None, 1))
            def finish(flags):
                end = -(1 << 63) + (ticket[0] << 32) + flags
                return error_of(os.lseek, real, end, os.SEEK_DATA)
            same([finish(O_APPEND), finish(0), finish(0)], ["EAGAIN", None, "EALREADY"])
            same((os.read(real, 9), lib.arckfs_read(file, byte, 1)), (b"ext", -errno.EREMCHG))
            same([begin(os.open("m/f", O_RDONLY), ticket), offer(O_RDONLY)], ["ENOENT"] * 2)"""
        self.finish(self.spawn(PYTHON, "-c", program))


@needs_root
class ShutOut(MountedTest):
    """Only root can attach this pool."""

    def setUp(self):
        super().setUp()
        if self.unpreloaded("test", "-r", BUILD / "lib", user=ORDINARY_UID).returncode != 0:
            self.install()
        self.scratch.chmod(0o755)
        (self.scratch / "pool").chmod(0o600)
        self.script("chmod 755 m; mkdir -m 777 m/open; umask 22; echo 01234 > m/f")

    def test_another_user_has_paths_and_a_working_directory(self):
        script = f"""{AS_USER} cat m/f; mkdir -m 700 m/closed; mkdir -m 777 m/closed/d
            cd m/closed/d; {AS_USER} sh -c 'echo made > g; cat g; /bin/pwd -P'; stat -c %u g"""
        self.assertEqual(self.script(script), f"01234\nmade\n{self.m}/closed/d\n{ORDINARY_UID}\n")

    def test_another_user_has_just_the_access_that_it_inherits(self):
        script = f"""umask 77; exec 3> m/log 4< m/f; rm m/f; printf a >&3; read -rN1 _ <&4
            {AS_USER} sh -c 'printf b >&3; head -c2 <&4; ! cat m/log /dev/fd/3 <&3 && ! echo >&4'
            printf c >&3; cat m/log - <&4"""
        self.assertEqual(self.script(script), "12abc34\n")

    def test_a_process_that_has_dropped_privileges_can_fork_and_exec(self):
        self.python("""
            os.umask(0o77)
            log = make("m/log")
            os.chdir("m/open")
            drop()
            late = make("late", b"012")
            os.write(log, b"a")
            subprocess.run(["printf", "b"], stdout=log, check=True)
            def child():
                os.write(log, b"c")
                same((os.read(late, 1), contents("../f")), (b"0", b"01234\\n"))
                same((os.get_inheritable(late), os.listdir()), (False, ["late"]))
                join(in_child(lambda: os.write(log, b"d")))
            join(in_child(child))
            same(os.read(late, 9), b"12")
            os.dup2(log, 1)
            os.execv("/bin/cat", ["cat", "late"])""")
        self.assertEqual((self.m / "log").read_text(), "abcd012")

    def test_a_user_who_cannot_read_the_preload_has_its_descriptors(self):
        (self.scratch / "pool").chmod(0o666)
        private = home_for_programs(self)
        shutil.copy(BUILD / "lib/libarckfs-preload.so", private)
        private.chmod(0o700)
        script = f"{{ LD_PRELOAD={private}/libarckfs-preload.so {AS_USER} head -c2; cat; }} < m/f"
        self.assertEqual(self.script(script), "01234\n")

    def test_programs_that_need_the_loader_run_too(self):
        script = f"""umask 22; cp {STATIC} m/static; cp /bin/cat m; exec 3< m/f; umask 77; cd m/open
            {{ {AS_USER} ../static write 1 create made; {AS_USER} ../cat - ../f <&3; }} > log
            {PYTHON} -c "$0" >> log; cat log - <&3; stat -c %u made"""
        program = f"{PRELUDE}drop(); os.execv('../static', ['static', 'write', '1'])"
        output = self.finish(self.preloaded("bash", "-ec", script, program))
        self.assertEqual(output, (f"text\n01234\n01234\ntext\n{ORDINARY_UID}\n", ""))

    def test_a_daemon_keeps_its_files_when_its_parent_exits(self):
        output = self.python("""
            file = os.open("m", os.O_TMPFILE | O_RDWR)
            os.write(file, b"kept")
            drop()
            if os.fork(): os._exit(0)
            print(os.pread(file, 9, 0), tell(file))""")
        self.assertEqual(output, "b'kept' 4\n")

    def test_record_locks_do_not_end_in_silence(self):
        program = f"""{PRELUDE}if 1:
            file = make("m/g"); os.set_inheritable(file, True); fcntl.lockf(file, fcntl.LOCK_EX)
            drop()
            print(error_of(os.execv, "/bin/true", ["true"]))"""
        output, errors = self.finish(self.preloaded(PYTHON, "-c", program))
        self.assertEqual(output, "EACCES\n")
        self.assertIn("cannot pass record locks on", errors)

    def test_nothing_lands_on_the_host_once_the_mount_has_gone(self):
        script = "cat m/f; : < m/f; echo ready; read -r _; echo > m/stray; echo > m/stray"
        process = self.preloaded(*AS_USER.split(), "bash", "-c", script)
        self.assertEqual([process.stdout.readline() for _ in range(2)], ["01234\n", "ready\n"])
        self.arckfs("umount", "m")
        self.m.chmod(0o777)
        self.assertEqual(process.communicate("\n")[1].count("arckfs: "), 1)
        self.assertEqual((process.returncode, os.listdir(self.m)), (1, []))

    def test_without_the_mount_it_says_why_and_its_calls_fail(self):
        self.arckfs("umount", "m")
        script = f"exec 3>> m/f; {AS_USER} sh -c 'echo started; echo lost >&3' || cat m/f"
        output, errors = self.finish(self.preloaded("bash", "-c", script))
        self.assertEqual(output, "started\n01234\n")
        self.assertRegex(errors, r"\Aarckfs: .*cannot open the pool: Permission denied\n")
        self.assertEqual(errors.count("arckfs: "), 1)
        program = f"{PRELUDE}os.dup2(make('m/g'), 1); drop(); os.execv('/bin/echo', ['echo'])"
        errors = self.finish(self.preloaded(PYTHON, "-c", program), 1)[1]
        self.assertRegex(errors, r"\Aarckfs: .*cannot pass open files on.*Permission denied\necho")

    def test_the_report_tells_of_it(self):
        def report():
            run = ["run", "--report", "--pool", "pool", "--at", "m", "--"]
            script = f"{AS_USER} /bin/cat m/f; {AS_USER} true < m/f"
            return self.start(*run, "sh", "-c", script).communicate()[1]

        self.assertRegex(
            report(),
            r"Could not attach:\n +1  /bin/cat used the mount: .*Permission denied\n.*true used.*\n"
            r"Moved to the mount:\n +1  of the open files\n",
        )
        self.arckfs("umount", "m")
        self.assertRegex(report(), r"1  /bin/cat was not served: .*Permission denied")


class Confined(MountedTest):
    def test_a_limit_on_address_space(self):
        script = """echo 01234 > m/f; cd m; exec 3< f 4> out; mv f g; read -rN1 _ <&3
            (ulimit -v 50000; head -c2 <&3 >&4; (head -c1 <&3; cat g) >&4); cat - out <&3"""
        self.assertEqual(self.script(script), "4\n12301234\n")

    def test_a_sandbox_with_its_own_dev(self):
        self.need("bwrap")
        sandbox = "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all"
        if self.unpreloaded(*sandbox.split(), "true").returncode != 0:
            self.skipTest("bwrap cannot make a sandbox here")
        script = f"""echo 01234 > m/f; cd m; exec 3> out; printf a >&3
            {sandbox} --bind $PWD $PWD sh -c 'cat f $PWD/f; echo made > g' >&3
            {sandbox} --ro-bind $PWD $PWD printf b >&3
            {sandbox} --chdir / printf c >&3; printf d >&3; cat out g"""
        self.assertEqual(self.script(script), "a01234\n01234\nbcdmade\n")
        run = ["run", "--report", "--pool", "pool", "--at", "m", *sandbox.split(), "true"]
        self.assertIn("bwrap started a program that is not", self.finish(self.start(*run))[1])
