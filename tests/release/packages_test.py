"""What other people's projects, shells and package managers get."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, ORDINARY_UID, CommandTest, needs_root

HERE = Path(__file__).resolve().parent


class Installed(CommandTest):
    def output(self, *command):
        return self.finish(self.spawn(*command))[0]

    def needs(self, program):
        if not shutil.which(program):
            self.skipTest(f"needs {program}")

    def build_outside_project(self, languages):
        prefix = self.install()
        self.environment["PATH"] += f":{prefix}/bin"  # where a static program finds the verifier
        cmake, made = os.environ["CMAKE_COMMAND"], prefix.parent / "outside"
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLANGUAGES={languages}"]
        self.output(cmake, "-S", HERE / "project", "-B", made, *options)
        self.output(cmake, "--build", made)
        return made

    def test_a_c_project_builds_by_find_package(self):
        made = self.build_outside_project("C")
        self.make_pool()
        self.assertEqual(self.output(made / "notes", "pool", "one"), "one\n")
        self.assertEqual(self.output(made / "notes-static", "pool", "two"), "one\ntwo\n")
        self.assertRegex(self.output(made / "visits", "pool", "home"), r"\b1\b")
        self.assertRegex(self.output(made / "visits-static", "pool", "home"), r"\b2\b")

    def test_a_cpp_project_builds_by_find_package(self):
        made = self.build_outside_project("C;CXX")
        self.make_pool()
        self.assertEqual(self.output(made / "settings", "pool", "a", "1"), "a=1\n")
        self.assertEqual(self.output(made / "settings-static", "pool", "b", "2"), "a=1\nb=2\n")
        self.assertEqual(
            self.output(made / "attach-errors"),
            "".join(
                f"{line}\n"
                for line in [
                    "2 first: cannot open the pool: No such file or directory",
                    "21 /: cannot open the pool: Is a directory",
                    "2 arckfs: No such file or directory",
                ]
            ),
        )

    @needs_root
    def test_a_set_id_program_runs_no_verifier_of_its_callers(self):
        made = self.build_outside_project("C")
        (made / "bin").mkdir()
        for place in ["arckfs-verifier", "bin/arckfs-verifier"]:
            (made / place).write_text(f"#!/bin/sh\n: >{self.scratch}/ran\n")
            (made / place).chmod(0o755)
        self.environment |= {"PATH": str(made), "ARCKFS_VERIFIER": f"{made}/arckfs-verifier"}
        arguments = [made / "bin/notes", self.make_pool(), "note"]
        for real_uid in [ORDINARY_UID, 0]:
            become = functools.partial(os.setresuid, real_uid, 0, 0)
            self.spawn(*arguments, executable=made / "notes-static", preexec_fn=become).wait()
            self.arckfs("stop", "pool")
            self.assertEqual((self.scratch / "ran").exists(), real_uid == 0)

    def test_every_part_gives_one_version(self):
        prefix = self.install()
        self.environment["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
        source = "#include <arckfs/arckfs.h>\n#include <stdio.h>\n"
        source += "int main() { puts(arckfs_version()); }"
        (self.scratch / "v.c").write_text(source)
        program = prefix.parent / "v"
        flags = self.output("pkg-config", "--cflags", "--libs", "arckfs").split()
        self.output("cc", "v.c", "-o", program, *flags, f"-Wl,-rpath,{prefix}/lib")
        version = self.output(program)
        self.assertRegex(version, r"\A\d+\.\d+\.\d+\n\Z")
        self.assertEqual(self.output("pkg-config", "--modversion", "arckfs-kvfs"), version)
        for command in ["arckfs", "arckfs-verifier"]:
            self.assertIn(version, self.output(prefix / "bin" / command, "--version"))

    def test_the_man_pages_are_the_manual(self):
        prefix = self.install()
        for page, text in [
            ("man1/arckfs.1", "trust-group"),
            ("man3/libarckfs.3", "arckfs_pwrite"),
            ("man8/arckfs-verifier.8", "lease-term"),
        ]:
            roff = (prefix / "share/man" / page).read_text().replace("\\-", "-")
            self.assertRegex(roff, r"(?m)^\.SH\s+NAME$")
            self.assertIn(text, roff)

    def test_the_shell_completes_commands_options_and_values(self):
        prefix = self.install()
        script = """source "$1"; COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2))
                    _arckfs "$2" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
        rules = prefix / "share/bash-completion/completions/arckfs"
        for words, expected in [
            (["st"], ["status", "stop"]),
            (["u"], ["umount", "unmount"]),
            (["help", "gr"], ["grow"]),
            (["fsck", "--re"], ["--repair"]),
            (["grow", "--s"], ["--size"]),
            (["export", "--p"], ["--pool"]),
            (["mount", "-o", "allow_o"], ["allow_other"]),
            (["kv", "--pool", "p", "/", "g"], ["get"]),
            (["mkfs", "p", "--persistence", "f"], ["flush"]),
            (["run", "--", "ls", "--p"], []),
        ]:
            offered = self.output("bash", "-c", script, "bash", rules, *self.command, *words)
            self.assertEqual(sorted(offered.split()), expected)

    def test_the_debian_packages_work_where_they_are_unpacked(self):
        self.needs("dpkg-shlibdeps")
        home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        cpack = Path(os.environ["CMAKE_COMMAND"]).with_name("cpack")
        self.output(cpack, "--config", BUILD / "CPackConfig.cmake", "-B", home)
        packages = {path.name.split("_")[0]: path for path in home.glob("*.deb")}
        self.assertEqual(set(packages), {"arckfs", "arckfs-dev", "arckfs-dkms"})
        needed = self.output("dpkg-deb", "--field", packages["arckfs"], "Depends")
        for library in ["libpmem2", "libfuse3", "libzydis"]:
            self.assertIn(library, needed)

        self.output("dpkg-deb", "--extract", packages["arckfs"], home / "root")
        unit = (home / "root/usr/lib/systemd/system/arckfs-verifier@.service").read_text()
        self.assertIn('ExecStart="/usr/bin/arckfs-verifier"', unit)
        self.command = [home / "root/usr/bin/arckfs"]
        run = ["run", "--pool", self.make_pool(), "--libfs", "fpfs", "--", "sh", "-c"]
        self.assertEqual(self.arckfs(*run, "echo kept > /arckfs/f; cat /arckfs/f"), "kept\n")
        for package in packages.values():
            listing = subprocess.check_output(["dpkg-deb", "--contents", package], text=True)
            for line in listing.splitlines():
                self.assertTrue(re.match(r"(l.{9}|.r..r-.r-.) root/root .* \./usr/", line), line)
