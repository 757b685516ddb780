"""`arckfs run --libfs`, and LibFSes built as an outsider would build them."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, CommandTest

SOURCE = Path(__file__).resolve().parents[2]
FPFS = BUILD / "lib/arckfs/fpfs.so"

# Goes through a deep path, before and after another process renames part of it.
DEEP_WORK = """
cd /arckfs; rm -rf a; mkdir -p a/b/c; echo one > a/b/c/file
read -r before < a/b/c/file
mv a/b a/moved; test -e a/b/c/file && exit 1
mkdir -p a/b/c; echo two > a/b/c/file
read -r after < a/b/c/file; read -r moved < a/moved/c/file
echo $before $after $moved
"""

REFUSER = """
#include <arckfs/libfs.h>
#include <errno.h>
static int refuse(void*, arckfs_walk*, arckfs_waypoint*, const char*, size_t) { return -ENOKEY; }
const arckfs_libfs arckfs_plugin = {sizeof(arckfs_libfs), nullptr, nullptr, refuse};
"""


class Libfs(CommandTest):
    def setUp(self):
        super().setUp()
        self.environment["ARCKFS_POOL"] = str(self.scratch / self.make_pool())

    def on(self, libfs, script):
        return self.arckfs("run", "--libfs", libfs, "--", "sh", "-ec", script)

    def workshop(self):
        """Installs the build, and returns a directory that has only the LibFSes' sources."""
        prefix = self.install()
        self.environment["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
        self.environment["LD_LIBRARY_PATH"] = str(prefix / "lib")
        self.environment["PATH"] += f":{prefix}/bin"
        self.bench = prefix.parent / "work"
        shutil.copytree(SOURCE / "customfs", self.bench, ignore=shutil.ignore_patterns("include"))
        shutil.copytree(SOURCE / "examples", self.bench, dirs_exist_ok=True)
        return self.bench

    def shell(self, script):
        options = {"cwd": self.bench, "env": self.environment, "text": True}
        return subprocess.check_output(["sh", "-ec", script], **options)

    def build_lines(self, example):
        """Those in its opening comment."""
        text = (self.bench / example).read_text().replace("$(\n *", "$(")
        lines = re.findall(r"^ \*   cc (.*)", text, re.MULTILINE)
        return [f"cc -Wall -Wextra -Wpedantic -Werror {line}" for line in lines]

    def test_programs_work_on_fpfs(self):
        self.assertEqual(self.on("fpfs", DEEP_WORK), "one two one\n")

    def test_the_choice_crosses_exec_and_can_be_changed(self):
        count = "grep -c fpfs.so /proc/self/maps || true"
        self.assertNotEqual(self.on("fpfs", f"env -i {count}"), "0\n")
        self.assertEqual(self.on("fpfs", f"ARCKFS_LIBFS=arckfs {count}"), "0\n")
        self.environment["ARCKFS_LIBFS"] = "fpfs"
        self.assertNotEqual(self.arckfs("run", "--", "sh", "-c", count), "0\n")
        self.assertEqual(self.on("arckfs", count), "0\n")

    def test_a_path_is_made_absolute(self):
        (self.scratch / "plugins").symlink_to(FPFS.parent)
        self.assertEqual(self.on("plugins/fpfs.so", "cd /; printenv ARCKFS_LIBFS"), f"{FPFS}\n")

    def test_a_program_keeps_its_name(self):
        name = "c_char_p.in_dll(CDLL(None), 'program_invocation_name').value.decode()"
        script = f'python3 -c "from ctypes import *; print({name})"'
        self.assertEqual(self.on("fpfs", script), "python3\n")

    def test_a_bad_one_is_refused_at_once(self):
        for libfs, cause in [
            ("nofs", "nofs"),
            ("./absent.so", "absent.so.*No such file"),
            ("/etc/passwd", "/etc/passwd"),
            (BUILD / "lib/libarckfs.so", "arckfs_plugin"),
            ("", "empty"),
        ]:
            self.refused(125, cause, "run", "--libfs", libfs, "--", "true")

    def test_a_bad_one_named_later_shuts_only_the_pool(self):
        script = "ARCKFS_LIBFS=nofs ls -d /arckfs /arckfs/. /etc"
        output, errors = self.finish(self.start("run", "--", "sh", "-c", script), 2)
        self.assertEqual(output, "/etc\n")
        self.assertEqual(len(re.findall("^arckfs: .*nofs", errors, re.MULTILINE)), 1, errors)

    def test_the_plugin_is_what_resolves_paths(self):
        (self.workshop() / "refuser.cc").write_text(REFUSER)
        self.shell("c++ -shared -fPIC refuser.cc -o refuser.so $(pkg-config --cflags arckfs)")
        self.on("arckfs", "mkdir /arckfs/a; touch /arckfs/a/file")
        output = self.on(self.bench / "refuser.so", "cat /arckfs/a/file 2>&1 || true")
        self.assertIn("Required key not available", output)

    def test_the_tutorials_libfs_builds_and_works(self):
        plugin = self.workshop() / "lastdir.so"
        (line,) = self.build_lines("lastdir.c")
        self.shell(line)
        self.assertEqual(self.on(plugin, DEEP_WORK), "one two one\n")
        copy = "tar -cf - libfs | tar -C /arckfs -xf -; diff -r libfs /arckfs/libfs"
        self.on(plugin, f"cd '{SOURCE}'; {copy}")

    def test_fpfs_is_installed_and_builds_against_the_installed_tree(self):
        plugin = self.workshop() / "mine.so"
        flags = "-std=c++20 -shared -fPIC $(pkg-config --cflags arckfs)"
        self.shell(f"c++ {flags} fpfs/fpfs.cc -o mine.so")
        for libfs in [plugin, "fpfs"]:
            self.assertEqual(self.on(libfs, DEEP_WORK), "one two one\n")
        installed = self.bench.parent.resolve() / "prefix/lib/arckfs/fpfs.so"
        self.assertIn(str(installed), self.on("fpfs", "cat /proc/self/maps"))

    def test_kvfs_is_installed_and_builds_against_the_installed_tree(self):
        self.workshop()
        shared, static = self.build_lines("visits.c")
        from_source = (
            "c++ -std=c++20 -c kvfs/kvfs.cc $(pkg-config --cflags arckfs);"
            "cc -c visits.c $(pkg-config --cflags arckfs);"
            "c++ visits.o kvfs.o -o visits $(pkg-config --libs arckfs)"
        )
        for count, line in enumerate([shared, from_source, static], 1):
            self.shell(line)
            if line is static:
                del self.environment["LD_LIBRARY_PATH"]
            self.assertEqual(self.shell("./visits $ARCKFS_POOL home"), f"{count}\n")
        self.assertEqual(self.arckfs("kv", "pool", "/", "get", "home"), "3\n")
