"""`arckfs mount`: by itself, beside preloaded programs, and as their way round the preload."""

import contextlib
import fcntl
import mmap
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from harness import ORDINARY_UID, PoolTest, needs_root

SYS_FLOCK = 73
APPENDER = "for i in $(seq 1000); do echo $0 $i; done >> m/log"
ROWS = """{
  echo .timeout 300000
  for n in $(seq 1000); do echo "INSERT INTO t VALUES ('$0', $n);"; done
} | sqlite3 -bail m/db"""


class MountTest(PoolTest):
    def setUp(self):
        super().setUp()
        self.mount()

    def test_each_path_sees_the_others_changes_at_once(self):
        with open(self.m / "f", "w+b", buffering=0) as file:
            file.write(b"one")
            self.assertEqual(self.script("cat m/f; printf ' two' >> m/f; mv m/f m/g"), "one")
            self.assertEqual(os.pread(file.fileno(), 99, 0), b"one two")
            self.assertEqual(os.listdir(self.m), ["g"])
            self.assertFalse((self.m / "f").exists())
            info = os.fstat(file.fileno())
            self.assertEqual(self.script("stat -c '%d %i' m/g"), f"{info.st_dev} {info.st_ino}\n")

    def test_a_tree_keeps_everything(self):
        tree = self.scratch / "tree"
        shutil.copytree("/usr/include/linux/netfilter", tree)
        (tree / "link").symlink_to("nowhere")
        os.link(tree / "nf_tables.h", tree / os.fsdecode(b"new\nline\xff"))
        os.mkfifo(tree / "fifo")
        self.unpreloaded("cp", "-a", "tree", "m/", check=True)
        describe = "cd {} && find . ! -type d -printf '%p %y %m %n %s %T@ %l\\n' | sort | cat -v"
        self.assertEqual(self.script(describe.format("m/tree")), self.script(describe.format(tree)))
        self.unpreloaded(
            "diff", "-r", "--no-dereference", "-x", "fifo", "tree", "m/tree", check=True
        )
        os.setxattr(self.m / "tree", "user.a", b"blue")
        self.assertEqual(os.listxattr(self.m / "tree"), ["user.a"])
        self.assertEqual(os.getxattr(self.m / "tree", "user.a"), b"blue")
        shutil.rmtree(self.m / "tree")
        self.assertEqual(self.script("ls m"), "")

    def test_appends_from_both_paths_are_whole(self):
        fast = self.preloaded("sh", "-c", APPENDER, "fast")
        self.unpreloaded("sh", "-c", APPENDER, "slow", check=True)
        self.finish(fast)
        lines = (self.m / "log").read_text().splitlines()
        for tag in ["fast", "slow"]:
            own = [line for line in lines if line.startswith(tag)]
            self.assertEqual(own, [f"{tag} {i}" for i in range(1, 1001)])

    def test_sqlite_writers_on_both_paths_lose_no_row(self):
        if not shutil.which("sqlite3"):
            self.skipTest("needs sqlite3")
        self.script("sqlite3 m/db 'CREATE TABLE t (writer, n)'")
        fast = self.preloaded("sh", "-c", ROWS, "fast")
        self.unpreloaded("sh", "-c", ROWS, "slow", check=True)
        self.finish(fast)
        check = "sqlite3 m/db 'PRAGMA integrity_check; SELECT count(*) FROM t'"
        self.assertEqual(self.script(check), "ok\n2000\n")

    def test_locks_hold_across_paths_until_a_close_or_a_death(self):
        probe = "import fcntl; fcntl.lockf(open('m/f', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        with open(self.m / "f", "w") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            fcntl.flock(file, fcntl.LOCK_EX)
            self.finish(self.preloaded(sys.executable, "-c", probe), 1)
            self.finish(self.preloaded("flock", "-n", "m/f", "true"), 1)
            open(self.m / "f").close()
            self.finish(self.preloaded(sys.executable, "-c", probe))

        holder = self.preloaded("sh", "-c", "exec 3<m/f; flock 3; echo held; read -r _")
        self.assertEqual(holder.stdout.readline(), "held\n")
        self.assertEqual(self.unpreloaded("flock", "-w", "0.2", "m/f", "true").returncode, 1)
        holder.kill()
        self.unpreloaded("flock", "m/f", "true", check=True)

    def test_an_open_file_outlives_its_name_and_its_directory(self):
        (self.m / "d").mkdir()
        with open(self.m / "d/f", "w+b", buffering=0) as file:
            self.script("rm m/d/f; rmdir m/d")
            file.write(b"x" * (1 << 22))
            self.assertEqual(os.pread(file.fileno(), 2, 5), b"xx")
            self.assertEqual(os.fstat(file.fileno()).st_nlink, 0)
            taken = os.statvfs(self.m).f_bfree
        self.wait_until(lambda: os.statvfs(self.m).f_bfree >= taken + 1000)

    def test_a_private_mapping_changes_nothing(self):
        (self.m / "f").write_text("text")
        with open(self.m / "f", "r+b") as file:
            with mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as private:
                private[0:1] = b"n"
                self.assertEqual(private[:], b"next")
            self.assertEqual(file.read(), b"text")

    def test_programs_built_in_the_pool_run_at_once(self):
        (self.m / "p").mkdir()
        (self.m / "p/library.c").write_text("int answer(void) { return 42; }")
        (self.m / "p/main.c").write_text(
            "#include <stdio.h>\nint answer(void);\nint main(void) { char word[9];\n"
            'return fscanf(fopen("note", "r"), "%8s", word) != 1 ||\n'
            'printf("%s %d\\n", word, answer()) < 0; }'
        )
        script = """cd m/p
            cc -shared -fPIC library.c -o library.so
            cc main.c ./library.so -o dynamic
            cc -static main.c library.c -o static
            printf '#!/bin/sh\\necho "$0"\\n' > script; chmod +x script
            exec 3> note; echo open >&3
            ./dynamic; ./static; ./script; exec 4< dynamic; /proc/self/fd/4"""
        self.assertEqual(self.script(script), "open 42\nopen 42\n./script\nopen 42\n")

    def test_fifos_and_sockets_fall_back_on_it(self):
        self.assertEqual(self.script("cd m; mkfifo p; echo through > p & cat p"), "through\n")
        unlinked = "cd m; mkfifo q; exec 3<> q; rm q; stat -Lc '%F %h' /dev/fd/3"
        self.assertEqual(self.script(unlinked), "fifo 0\n")
        program = """if 1:
            import os, socket
            print(os.open("p", os.O_RDWR, dir_fd=os.open("m", os.O_RDONLY)) > 0)
            server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            server.bind("m/s"); server.listen(); client.connect("m/s"); client.send(b"hello")
            print(server.accept()[0].recv(9))"""
        output, _ = self.finish(self.preloaded(sys.executable, "-c", program))
        self.assertEqual(output, "True\nb'hello'\n")

    @needs_root
    def test_roots_mount_serves_each_user_by_the_modes(self):
        self.scratch.chmod(0o755)
        self.script("""cd m; chmod 1777 .; echo secret > private; chmod 600 private
            mkfifo -m 600 fifo; mkdir -m 2770 team; chgrp 777 team; echo > tool; chmod 4777 tool""")

        def as_user(text):
            user = {"user": ORDINARY_UID, "group": ORDINARY_UID, "extra_groups": [777]}
            return self.unpreloaded("sh", "-c", text, **user).stderr

        for denied in ["cat m/private", "true 3<> m/fifo"]:
            self.assertIn("Permission denied", as_user(denied))
        for denied in ["rm -f m/private", "chmod 666 m/private", "mv m/tool m/mine"]:
            self.assertIn("Operation not permitted", as_user(denied))
        self.assertEqual(as_user("umask 22; touch m/own m/team/own; echo x >> m/tool"), "")
        self.assertEqual(
            self.script("stat -c '%u %g %a' m/own m/team/own m/tool"),
            f"{ORDINARY_UID} {ORDINARY_UID} 644\n{ORDINARY_UID} 777 644\n0 0 777\n",
        )

    @needs_root
    def test_an_open_file_gives_its_former_owner_no_privilege(self):
        self.script(f"touch m/f; chown {ORDINARY_UID} m/f")
        program = """if 1:
            import os
            os.fstat(0); print("ready", flush=True); os.read(2, 1)
            os.ftruncate(0, 1)
            try: os.fchmod(0, 0o4777)
            except PermissionError: print("refused")"""
        changed, tell = os.pipe()
        self.addCleanup(os.close, changed)
        self.addCleanup(os.close, tell)
        with open(self.m / "f", "r+") as file:
            former = self.spawn(
                "/usr/bin/python3", "-c", program, stdin=file, stderr=changed, user=ORDINARY_UID
            )
        self.assertEqual(former.stdout.readline(), "ready\n")
        self.script("chown 0 m/f; chmod 4755 m/f")
        os.write(tell, b"x")
        self.assertEqual(self.finish(former)[0], "refused\n")
        self.assertEqual(self.script("stat -c %a m/f"), "755\n")

    @needs_root
    def test_an_ordinary_user_mounts_for_itself_alone(self):
        if not os.stat("/dev/fuse").st_mode & 0o002:
            self.skipTest("only root may open /dev/fuse")
        if not os.path.exists("/etc/mtab"):
            self.skipTest("fusermount3 needs /etc/mtab to unmount for an ordinary user")
        self.become_ordinary_user()
        self.user["user"] = "nobody"  # fusermount3 wants an account
        self.make_pool("own")
        self.unpreloaded("mkdir", "home", check=True, **self.user)
        self.arckfs("mount", "own", "home")
        self.addCleanup(subprocess.run, ["fusermount3", "-uzq", self.scratch / "home"])
        program = """if 1:
            import fcntl, os
            file = os.open("home/f", os.O_CREAT | os.O_RDWR, 0o444)
            fcntl.lockf(file, fcntl.LOCK_EX); os.write(file, b"text")"""
        self.unpreloaded("/usr/bin/python3", "-c", program, check=True, **self.user)
        self.assertRaises(PermissionError, os.listdir, self.scratch / "home")
        self.arckfs("umount", "home")
        self.assertEqual(self.arckfs("kv", "own", "/", "get", "f"), "text")
        self.user = {}

    def test_a_stopped_server_ends_a_wait_for_a_lock(self):
        with open(self.m / "f", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            waiter = self.enterContext(subprocess.Popen(["flock", self.m / "f", "true"]))
            self.addCleanup(waiter.kill)
            doing = Path(f"/proc/{waiter.pid}/syscall")
            self.wait_until(lambda: doing.read_text().startswith(f"{SYS_FLOCK} "))
            os.kill(int(os.getxattr(self.m, "system.arckfs.pid")), signal.SIGTERM)
            self.assertNotEqual(waiter.wait(), 0)
            self.wait_until(lambda: str(self.m) not in Path("/proc/self/mounts").read_text())
            with contextlib.suppress(OSError):
                file.close()
        self.wait_until(lambda: self.status("pool")["clients"] == 0)
        self.arckfs("mount", "pool", "m")

    def test_a_killed_server_loses_nothing_and_is_unmounted(self):
        (self.m / "f").write_text("kept")
        server = int(os.getxattr(self.m, "system.arckfs.pid"))
        os.kill(server, signal.SIGKILL)
        self.assertEqual(self.script("cat m/f"), "kept")
        self.arckfs("umount", "m/")
        self.arckfs("mount", "pool", "m")
        self.assertEqual((self.m / "f").read_text(), "kept")

    def test_umount_warns_of_a_copy_in_another_namespace(self):
        if self.unpreloaded("unshare", "--mount", "true").returncode != 0:
            self.skipTest("this user may not make a mount namespace")
        # It lets go of every other test's mount, which it would keep busy too.
        script = """findmnt -rno TARGET -t fuse.arckfs | grep -vxF "$0" | xargs -r umount -cl
                    echo ready; exec cat"""
        keeper = self.spawn("unshare", "--mount", "sh", "-c", script, self.m, stdin=subprocess.PIPE)
        self.assertEqual(keeper.stdout.readline(), "ready\n")
        self.assertIn("another mount namespace", self.finish(self.start("umount", "m"))[1])
        self.finish(keeper)
        self.wait_until(lambda: self.status("pool")["clients"] == 0)

    def test_the_helper_takes_what_mount_gives_it(self):
        self.arckfs("umount", "m")
        helper = self.install() / "sbin/mount.arckfs"
        self.unpreloaded(helper, "pool", "m", "-n", "-o", "ro,nofail,x-systemd.a=b", check=True)
        self.assertIn(f" {self.m} fuse.arckfs ro,", Path("/proc/self/mounts").read_text())
        self.assertIn("Read-only", self.unpreloaded("touch", "m/f").stderr)

    def test_it_is_mounted_and_unmounted_as_people_type_it(self):
        everyone = "allow_other," if os.geteuid() == 0 else ""
        usual = f"defaults,{everyone}default_permissions,nodiratime,lazytime,comment=x,X-a,noexec"
        self.arckfs("unmount", "m")
        for words in [["pool"], ["--pool", "pool"], ["m", "--pool", "pool"]]:
            self.arckfs("mount", "--pool", "pool", "m", "-o", usual)
            self.assertTrue(os.statvfs(self.m).f_flag & os.ST_NOEXEC)
            self.assertTrue(os.statvfs(self.m).f_flag & os.ST_NOATIME)
            self.refused(1, "other is not mounted at m", "umount", "m", "--pool", "other")
            self.arckfs("umount", *words)
            self.assertFalse(self.m.is_mount())
        self.refused(1, "pool is not mounted", "umount", "pool")

    @needs_root
    def test_allow_root_keeps_other_users_out(self):
        self.scratch.chmod(0o755)
        self.assertEqual(self.unpreloaded("ls", "m", user=ORDINARY_UID).stderr, "")
        self.arckfs("umount", "m")
        self.arckfs("mount", "pool", "m", "-o", "allow_root")
        self.assertIn("Permission denied", self.unpreloaded("ls", "m", user=ORDINARY_UID).stderr)
        self.become_ordinary_user()
        self.refused(1, "would belong to you", "mount", "pool", "m", "-o", "ro,allow_other,rw")
        self.user = {}

    def test_a_pool_in_use_names_its_mount(self):
        server = int(os.getxattr(self.m, "system.arckfs.pid"))
        self.refused(1, rf"in use by process {server} \(the mount at {self.m}, ", "stop", "pool")

    def test_mistakes_are_named(self):
        self.refused(1, "'noexce'.*mean 'noexec'", "mount", "pool", "m", "-o", "noexce")
        self.refused(1, "a pool is mounted there", "mount", "pool", "m")
        self.refused(1, "missing: No such file", "mount", "pool", "missing")
        self.refused(1, "pool: Not a directory", "mount", "pool", "pool")
        self.refused(1, "would hide the pool", "mount", "pool", ".")
        self.refused(1, "'uid=0' is not one of", "mount", "pool", "m", "-o", "uid=0")
        self.refused(1, "no pool is mounted there", "umount", "/proc")

    def test_run_warns_of_a_static_program_only_without_it(self):
        self.environment["ARCKFS_NET"] = "0"  # which turns the loader off
        command = ["ldconfig", "--version"]
        self.assertEqual(self.finish(self.preloaded(*command, self.scratch / "m"))[1], "")
        elsewhere = self.start("run", "--pool", "pool", "--", *command, "/arckfs")
        self.assertIn("see the pool", self.finish(elsewhere)[1])
