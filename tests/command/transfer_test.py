"""`arckfs import` and `export`. tests/library/admin/export_test.cc has them meet a live writer."""

import ctypes
import errno
import hashlib
import mmap
import os
import pty
import re
import shutil
import signal
import socket
import stat
import struct
import tempfile
import threading
import time
from pathlib import Path

from harness import LONG, MIB, ORDINARY_UID, CommandTest, needs_root

GIB = 1 << 30
INEXACT = 3
ROOT = os.geteuid() == 0


def extents(path):
    """Where the file has data, and a digest of each such stretch."""
    found = []
    with open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                assert error.errno == errno.ENXIO
                return found
            end = file.seek(start, os.SEEK_HOLE)
            data = os.pread(file.fileno(), end - start, start)
            found.append((start, end, hashlib.sha1(data).digest()))


def describe(top, atimes=True):
    """All that a copy must keep. Reading changes access times, so each is taken first."""
    top = os.fsencode(top)
    tree, first_names, left = {}, {}, [b""]
    infos = {}
    while left:
        name = left.pop()
        infos[name] = os.lstat(top + name)
        if stat.S_ISDIR(infos[name].st_mode):
            left += [name + b"/" + each for each in sorted(os.listdir(top + name))]
    for name, info in infos.items():
        path, kind = top + name, stat.S_IFMT(info.st_mode)
        keys = os.listxattr(path, follow_symlinks=False)
        tree[name] = {
            "mode": oct(info.st_mode),
            "owner": (info.st_uid, info.st_gid),
            "times": (info.st_mtime_ns, atimes and info.st_atime_ns),
            "device": info.st_rdev,
            "same as": first_names.setdefault(info.st_ino, name),
            "xattrs": {key: os.getxattr(path, key) for key in keys if key.startswith("user.")},
        }
        if kind == stat.S_IFREG:
            tree[name]["data"] = (info.st_size, extents(path))
        elif kind == stat.S_IFLNK:
            tree[name]["target"] = os.readlink(path)
    return tree


def paths_in(top):
    """With the top first. Path.rglob() fails at some links."""
    return [top, *sorted(Path(at, name) for at, *names in os.walk(top) for name in sum(names, []))]


def stamp(top):
    """Gives each file its own times, some before 1970."""
    for number, path in enumerate(paths_in(top)):
        ns = (number - 5) * 86_400_123_456_789 + 1
        os.utime(path, ns=(ns + 7, ns), follow_symlinks=False)


def make_awkward_tree(top):
    top.mkdir()
    for name in ["n" * 255, "new\nline", os.fsdecode(b"\xff\xfe\x1b[2J"), "-rf", " ", "copy", "1"]:
        (top / name).write_bytes(os.fsencode(name))
    (top / "empty").touch()
    (top / "large").write_bytes(hashlib.shake_128().digest(3 * MIB + 1))
    with open(top / "sparse", "wb") as file:
        for offset in [0, 5 * MIB + 3, 4 * GIB - 2, 19 * GIB]:
            os.pwrite(file.fileno(), b"data", offset)
        file.truncate(20 * GIB)
    with open(top / "all hole", "wb") as file:
        file.truncate(GIB + 1)
    (top / "sealed/inner").mkdir(parents=True)
    (top / "sealed/inner/first").write_text("one file")
    (top / "vacant").mkdir()
    for name in ["second", "third"]:
        os.link(top / "sealed/inner/first", top / name)
    links = {
        "up": "../..",
        "absolute": "/etc",
        "dangling": "gone",
        "loop": "loop",
        "far": "x" * 4095,
    }
    for name, target in links.items():
        (top / name).symlink_to(target)
    os.link(top / "dangling", top / "dangling too", follow_symlinks=False)
    os.mkfifo(top / "fifo")
    os.link(top / "fifo", top / "fifo too")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(top / "socket"))
    for path in [top, top / "large", top / "sealed"]:
        os.setxattr(path, "user.bytes", bytes(range(256)))
        os.setxattr(path, b"user.\xff\n", b"")
    if ROOT:
        os.mknod(top / "character", stat.S_IFCHR | 0o620, os.makedev(240, 300))
        os.mknod(top / "block", stat.S_IFBLK | 0o660, os.makedev(241, 1))
        for number, name in enumerate([".", "large", "sealed", "up", "fifo", "block"]):
            os.lchown(top / name, 61001 + number, 62001 + number)
    modes = {"large": 0o6751, "empty": 0o400, "vacant": 0o3777, "fifo": 0o642, ".": 0o751}
    for name, mode in (modes | {"sealed/inner": 0o500, "sealed": 0o555}).items():
        (top / name).chmod(mode)


class Transfer(CommandTest):
    maxDiff = None

    def setUp(self):
        super().setUp()
        # Beside the pool, tmpfs holds any time; but it has user.* attributes only from Linux 6.6.
        self.disk = Path(tempfile.mkdtemp(prefix="arckfs-test-")).resolve()
        self.addCleanup(self.remove, self.disk)
        self.disk.chmod(0o1777)
        self.source, self.out = self.disk / "source", self.disk / "out"

    def remove(self, top):
        self.spawn(
            "sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', top, user=None, group=None
        ).wait()

    def needs_xattrs(self):
        try:
            os.setxattr(self.disk, "user.probe", b"")
        except OSError:
            self.skipTest("the temporary directory takes no extended attributes")

    def small_tree(self):
        (self.source / "dir").mkdir(parents=True)
        (self.source / "dir/a").write_text("a")
        (self.source / "dir/big\n").write_bytes(b"b" * 4 * MIB)
        stamp(self.source)

    def in_pool(self, *command):
        return self.arckfs("run", "--pool", "pool", "--", *command)

    def assert_pool_is_empty(self):
        self.assertIn("clean; 0 files, 1 directory", self.arckfs("fsck", "pool"))

    def under_strace(self, *options):
        if not shutil.which("strace"):
            self.skipTest("this needs strace")
        self.command = ["strace", "-qq", "-o", self.scratch / "trace", *options, self.command[-1]]

    def round_trip(self, source, size, expected, atimes=True):
        self.arckfs("mkfs", "pool", "--size", f"{size}M")
        imported = self.arckfs("import", "pool", source, "/tree")
        self.arckfs("grow", "pool", "--size", f"{size + 64}M")
        exported = self.arckfs("export", "pool", "/tree", self.out)
        self.assertEqual(exported, imported.replace("imported", "exported"))
        self.assertEqual(describe(self.out, atimes), expected)
        self.assertIn(": clean", self.arckfs("fsck", "pool"))
        self.assertEqual(self.in_pool("ls", "-A", "/arckfs"), "tree\n")
        self.assertFalse(list(self.disk.glob(".*")))

    def test_awkward_cases_come_back_identical(self):
        self.needs_xattrs()
        make_awkward_tree(self.source)
        paths = paths_in(self.source)
        stamp(self.source)
        times = {path: path.lstat() for path in paths}
        expected = describe(self.source)
        for path, info in times.items():
            os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns), follow_symlinks=False)
        self.assertLess(expected[b""]["times"][0], 0)
        self.round_trip(self.source, 64, expected)
        self.assertEqual((self.out / "second").stat().st_nlink, 3)
        self.assertLess((self.out / "sparse").stat().st_blocks * 512, MIB)

    @needs_root
    def test_system_headers_come_back_identical(self):
        headers = Path("/usr/include" if LONG else "/usr/include/linux")
        expected = describe(headers, atimes=False)
        pages = sum(2 + about.get("data", [0])[0] // 4096 for about in expected.values())
        self.round_trip(headers, 64 + pages // 400 * 2, expected, atimes=False)

    def test_one_file_goes_to_a_new_name_or_into_a_directory(self):
        self.small_tree()
        (self.source / "link").symlink_to("dir")
        self.make_pool()
        said = self.arckfs("import", "pool", self.source / "dir/a", "renamed")
        self.assertEqual(said, "imported 1 file, 0 directories, 1 B\n")
        self.arckfs("import", "pool", self.source / "link", "/")
        self.arckfs("import", "pool", f"{self.source}/link/", "/followed/")
        listing = self.in_pool("ls", "-AF", "/arckfs")
        self.assertEqual(listing.split(), ["followed/", "link@", "renamed"])
        self.arckfs("export", "pool", "/renamed", self.disk)
        self.assertEqual(
            describe(self.disk / "renamed", False), describe(self.source / "dir/a", False)
        )

    def test_an_empty_directory_becomes_the_copy(self):
        self.small_tree()
        self.source.chmod(0o710)
        self.out.mkdir()
        self.arckfs("import", self.make_pool(), self.source, "/")
        self.arckfs("export", "pool", "/", self.out)
        self.assertEqual(describe(self.out, False), describe(self.source, False))

    def test_nothing_in_the_destination_is_replaced_or_followed(self):
        self.small_tree()
        self.arckfs("import", self.make_pool(), self.source, "/tree")
        self.in_pool("sh", "-c", "cd /arckfs; mkdir vacant; ln -s vacant link; ln -s gone dangling")
        self.out.mkdir()
        (self.out / "vacant").mkdir()
        (self.out / "a").write_text("precious")
        (self.out / "link").symlink_to("vacant")
        (self.out / "dangling").symlink_to("gone")
        before = describe(self.out, False)
        for name in ["link", "link/", "dangling", "a", "."]:
            for source in ["/tree", "/tree/dir/a"]:
                self.refused(1, "out/.*: it exists", "export", "pool", source, f"{self.out}/{name}")
        self.assertEqual(describe(self.out, False), before)
        for name in ["link", "link/", "dangling", "tree", "tree/dir/a", "/"]:
            self.refused(1, "pool:.*: it exists", "import", "pool", self.source, name)
        self.assertIn("clean; 4 files, 4 directories", self.arckfs("fsck", "pool"))
        self.refused(1, r"^arckfs: pool:/no\\n: No such", "export", "pool", "/no\n", "x")
        self.refused(1, "^arckfs: no/x: its directory: No such", "export", "pool", "/tree", "no/x")
        self.refused(2, "empty", "import", "pool", "", "/x")

    def test_a_link_that_is_swapped_in_is_not_followed(self):
        for directory, text in [(self.source / "dir", "public"), (self.disk / "outside", "SECRET")]:
            directory.mkdir(parents=True)
            (directory / "file").write_text(text)
        (self.source / "file").write_text("public")
        (self.source / "dir.link").symlink_to(self.disk / "outside")
        (self.source / "file.link").symlink_to(self.disk / "outside/file")
        done = threading.Event()

        def swap():
            exchange, here = 2, -100
            while not done.is_set():
                for name in [bytes(self.source / "dir"), bytes(self.source / "file")]:
                    ctypes.CDLL(None).renameat2(here, name, here, name + b".link", exchange)

        self.make_pool()
        self.under_strace(
            "-e", "trace=openat", "-P", self.source, "-e", "inject=all:delay_enter=500"
        )
        swapper = threading.Thread(target=swap)
        swapper.start()
        self.addCleanup(swapper.join)
        self.addCleanup(done.set)
        for turn in range(12):
            copy = self.start("import", "pool", self.source, str(turn))
            self.assertIn(copy.wait(), [0, INEXACT], copy.stderr.read())
        image = (self.scratch / "pool").read_bytes()
        self.assertEqual((b"public" in image, b"SECRET" in image), (True, False))

    def test_a_full_pool_keeps_no_part_of_the_copy(self):
        self.small_tree()
        (self.source / "dir/huge\n").write_bytes(b"h" * 16 * MIB)
        self.arckfs("mkfs", "pool", "--size", "16M")
        self.refused(1, r"pool:/t/dir/huge\\n: No space", "import", "pool", self.source, "/t")
        self.assert_pool_is_empty()

    def test_a_full_disk_keeps_no_part_of_the_copy(self):
        self.small_tree()
        self.arckfs("import", self.make_pool(), self.source, "/t")
        self.limit_room("1m")
        self.command[-1:-1] = ["sh", "-c", '"$@"; status=$?; ls -A small; exit $status', "sh"]
        self.refused(1, r"small/t/dir/big\\n: No space", "export", "pool", "/t", "small/t")

    def test_an_interrupt_keeps_no_part_of_the_copy(self):
        self.small_tree()
        self.make_pool()
        cause = "interrupted; nothing was copied"
        big = self.source / "dir/big\n"
        self.under_strace("-P", big, "-e", "inject=pread64:signal=SIGINT:when=2")
        self.refused(-signal.SIGINT, cause, "import", "pool", self.source, "/t")
        self.command = self.command[-1:]
        self.assert_pool_is_empty()
        self.arckfs("import", "pool", self.source, "/t")
        self.under_strace("-e", "inject=pwrite64:signal=SIGTERM:when=3")
        self.refused(-signal.SIGTERM, cause, "export", "pool", "/t", self.out)
        self.assertEqual(os.listdir(self.disk), ["source"])

    def test_a_store_that_moves_no_time_does_not_tear_an_import(self):
        source = self.scratch / "mapped"
        source.write_bytes(b"o" * 3 * MIB)
        with open(source, "r+b") as file:
            mapping = self.enterContext(mmap.mmap(file.fileno(), 0))
        mapping[0] = mapping[-1] = ord("o")  # only a page's first store can move the times
        copy = self.start_and_pause("pread64", 1, source, "import", self.make_pool(), source, "/f")
        mapping[0] = mapping[-1] = ord("n")
        self.finish(self.resume(copy))
        self.assertEqual(self.in_pool("sh", "-c", "tr -d o </arckfs/f"), "nn")

    def test_a_copy_is_private_and_unnamed_until_it_is_synced(self):
        self.small_tree()
        self.arckfs("import", self.make_pool(), self.source, "/t")
        self.under_strace("-e", "inject=pwrite64:signal=SIGKILL:when=3")
        self.finish(self.start("export", "pool", "/t", self.out, umask=0), -signal.SIGKILL)
        (partial,) = self.disk.glob(".arckfs-partial-*")
        self.assertEqual(partial.stat().st_mode & 0o777, 0o700)
        self.assertEqual((partial / "copy/dir/big\n").stat().st_mode & 0o777, 0o600)
        self.assertFalse(self.out.exists())

        self.under_strace("-e", "inject=syncfs:error=EIO")
        self.refused(1, "out: Input/output error", "export", "pool", "/t", self.out)
        self.assertFalse(self.out.exists())
        self.under_strace("-e", "trace=pwrite64,syncfs,renameat2,utimensat")
        self.arckfs("export", "pool", "/t", self.out)
        calls = re.findall(r"^\w+", (self.scratch / "trace").read_text(), re.MULTILINE)
        self.assertEqual(calls[-4:], ["syncfs", "renameat2", "utimensat", "syncfs"])

    def test_a_file_system_without_noreplace_takes_a_copy(self):
        self.small_tree()
        self.arckfs("import", self.make_pool(), self.source, "/t")
        self.under_strace("-e", "inject=renameat2:error=EINVAL:when=1")
        self.arckfs("export", "pool", "/t", self.out)
        self.assertEqual(describe(self.out, False), describe(self.source, False))
        self.arckfs("export", "pool", "/t/dir/a", self.disk)
        self.assertEqual((self.disk / "a").stat().st_nlink, 1)

    def test_a_move_far_above_the_walk_spoils_nothing(self):
        bottom = Path(*["a"] * 24)
        (self.source / bottom).mkdir(parents=True)
        for directory in [bottom, Path("a/a"), Path(".")]:
            (self.source / directory / "z").write_text("z")
        self.arckfs("import", self.make_pool(), self.source, "/t")
        move = [*self.command, "run", "--pool", "pool", "--", "mv", "/arckfs/t/a/a/a", "/arckfs"]
        self.under_strace("-e", "trace=pwrite64", "-e", "inject=pwrite64:delay_exit=1s:when=1")
        export = self.start("export", "pool", "/t", self.out)
        while export.poll() is None and not list(self.disk.glob(f".*/copy/{bottom}/z")):
            time.sleep(0.01)
        self.finish(self.spawn(*move))
        self.finish(export)
        self.assertEqual(len(list(self.out.rglob("z"))), 3)

    def test_depth_takes_neither_descriptors_nor_stack(self):
        depth = 1500
        self.source.mkdir()
        (self.source / "z").write_text("bottom")
        at = os.open(self.source, os.O_RDONLY)
        for _ in range(depth):
            os.mkdir("deep", dir_fd=at)
            above, at = at, os.open("deep", os.O_RDONLY, dir_fd=at)
            os.close(above)
        os.link(self.source / "z", "z", dst_dir_fd=at)
        os.close(at)
        self.make_pool()
        self.command = ["prlimit", "--nofile=64", "--stack=262144", *self.command]
        self.arckfs("import", "pool", self.source, "/t")
        self.assertIn(f"2 files, {depth + 1} dir", self.arckfs("export", "pool", "/t", self.out))
        found = self.spawn("find", self.out, "-samefile", self.out / "z", "-printf", "%d\n")
        self.assertEqual(sorted(self.finish(found)[0].split()), ["1", str(depth + 1)])
        self.under_strace("-e", "trace=syncfs", "-e", "inject=syncfs:error=ENOSPC")
        self.command = ["prlimit", "--nofile=64", *self.command]
        self.refused(1, "No space", "export", "pool", "/t", self.disk / "again")
        self.assertEqual(sorted(os.listdir(self.disk)), ["out", "source"])

    @needs_root
    def test_an_ordinary_user_copies_read_only_directories(self):
        self.needs_xattrs()
        make_awkward_tree(self.source)
        for name in ["block", "character"]:
            (self.source / name).unlink()
        for path in paths_in(self.source):
            os.lchown(path, ORDINARY_UID, ORDINARY_UID)
        (self.source / "large").chmod(0o6555)
        self.source.chmod(0o500)
        self.become_ordinary_user()
        self.arckfs("import", self.make_pool(), self.source, "/")
        self.arckfs("export", "pool", "/", self.out)
        self.assertEqual(describe(self.out, False), describe(self.source, False))
        self.finish(self.spawn("mkdir", self.disk / "vacant"))
        self.arckfs("export", "pool", "/", self.disk / "vacant")
        self.assertEqual(describe(self.disk / "vacant", False), describe(self.source, False))

    @needs_root
    def test_what_cannot_be_kept_is_reported_and_opens_nothing_up(self):
        self.source.mkdir(0o755)
        for name, mode in {"secret": 0o600, "setuid": 0o6775, "acl": 0o644, "fat": 0o644}.items():
            (self.source / name).write_text(name)
            (self.source / name).chmod(mode)
        os.mknod(self.source / "device", stat.S_IFCHR, os.makedev(240, 0))
        entries = [(1, 6, -1), (2, 0, 61001), (4, 0, -1), (16, 4, -1), (32, 4, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
        try:
            os.setxattr(self.source / "acl", "system.posix_acl_access", acl)
        except OSError:
            self.skipTest("the temporary directory takes no ACL")
        for number in range(12):
            (self.source / f"z{number}").touch(0o644)
        self.become_ordinary_user()
        said, errors = self.finish(
            self.start("import", self.make_pool(), self.source, "/t"), INEXACT
        )
        self.assertEqual(said, "imported 15 files, 1 directory, 12 B; 2 left out\n")
        for report in [
            "source/acl: extended attribute not kept: system.posix_acl_access: Operation not supp",
            "source/acl: mode not kept: 644 became 600",
            "source/device: left out: cannot make its copy: Operation not permitted",
            "source/secret: left out: Permission denied",
            f"source/setuid: owner not kept: 0:0 became {ORDINARY_UID}:{ORDINARY_UID}",
            "source/setuid: mode not kept: 6775 became 755",
            "arckfs: owner not kept in 6 more cases",
        ]:
            self.assertIn(report, errors)

    def test_a_time_or_a_size_that_does_not_fit_is_reported(self):
        self.small_tree()
        future = self.scratch / "future"
        future.touch()
        os.utime(future, (0, 1 << 34))
        _, errors = self.finish(self.start("import", self.make_pool(), future, "/"), INEXACT)
        self.assertIn("future: time not kept", errors)
        self.arckfs("import", "pool", self.source, "/t")
        holder = self.hold("pool")  # the verifier must not inherit the limit
        self.command = ["prlimit", f"--fsize={MIB}", *self.command]
        _, errors = self.finish(self.start("export", "pool", "/t", self.out), INEXACT)
        self.assertRegex(errors, r"pool:/t/dir/big\\n: left out: .*too large")
        self.assertEqual(os.listdir(self.out / "dir"), ["a"])
        self.finish(holder)

    def test_a_terminal_is_shown_progress(self):
        self.source.mkdir()
        (self.source / "\x1b[2J").touch()
        self.make_pool()
        for arguments in [
            ("import", "pool", self.source, "/t"),
            ("export", "pool", "/t", self.out),
        ]:
            screen, terminal = pty.openpty()
            self.addCleanup(os.close, screen)
            self.addCleanup(os.close, terminal)
            self.finish(self.start(*arguments, stderr=terminal))
            shown = b""
            while not shown.endswith(b"syncing\x1b[?7h\r\x1b[K"):
                shown += os.read(screen, 4096)
            self.assertIn(rb"0 files, 1 directory, 0 B: \x1b[2J", shown)
