"""Runs the built command in a scratch directory, which also stands in for /dev/shm."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["ARCKFS_BUILD_DIR"]).resolve()
MIB = 1 << 20
ORDINARY_UID = 54321
LONG = os.environ.get("ARCKFS_LONG") == "1"

needs_root = unittest.skipUnless(os.geteuid() == 0, "acting as another user needs root")


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(tempfile.mkdtemp(prefix="arckfs-test-", dir="/dev/shm")).resolve()
        self.addCleanup(shutil.rmtree, self.scratch)
        self.addCleanup(self.stop_verifiers)
        self.command = [BUILD / "bin/arckfs"]
        self.user = {}
        self.environment = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "ARCKFS_SHM_DIR": str(self.scratch),
        }

    def stop_verifiers(self):
        for path in self.scratch.rglob("*"):
            if path.is_file() and path.stat().st_size >= 16 * MIB:
                subprocess.run([BUILD / "bin/arckfs", "stop", path], capture_output=True)

    def start(self, *arguments, **options):
        return self.spawn(*self.command, *arguments, **options)

    def spawn(self, *command, **options):
        """Starts a program; it is killed at the end of the test if it is still running."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            command,
            cwd=self.scratch,
            env=self.environment,
            encoding="utf-8",  # strict, so every test also checks that the output is text
            **(pipes | self.user | options),
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        """Returns the process's output and its errors, having checked how it exits."""
        output, errors = process.communicate()
        self.assertEqual(process.returncode, status, f"{process.args}\n{output}{errors}")
        return output, errors

    def arckfs(self, *arguments, status=0):
        """Returns the output of a command that has nothing to complain of."""
        output, errors = self.finish(self.start(*arguments), status)
        self.assertEqual(errors, "")
        return output

    def refused(self, status, cause, *arguments, **options):
        """Checks for exactly one line of complaint, which matches `cause`."""
        output, errors = self.finish(self.start(*arguments, **options), status)
        self.assertFalse(output)
        self.assertRegex(errors, r"\Aarckfs: .*\n\Z")
        self.assertRegex(errors, cause)

    def make_pool(self, name="pool"):
        self.arckfs("mkfs", name, "--size", "64M")
        return name

    def status(self, *pool):
        return json.loads(self.arckfs("status", "--json", *pool))

    def hold(self, pool):
        """Returns a process that stays attached to the pool until it is finished."""
        script = "exec 3>/arckfs/held; echo ready; read -r _; true"
        process = self.start("run", "--pool", pool, "--", "sh", "-c", script)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def wait_until(self, condition):
        """ctest's timeout bounds the wait."""
        while not condition():
            time.sleep(0.01)

    def start_and_pause(self, call, count, path, *arguments):
        """Returns the command, stopped after making that call on `path` for the count-th time."""
        if not shutil.which("strace"):
            self.skipTest("this needs strace")
        trace = self.scratch / "pause"
        trace.write_text("")
        inject = ["-P", path, "-e", f"inject={call}:signal=SIGSTOP:when={count}"]
        strace = ["strace", "-qq", "-o", trace, *inject]
        process = self.spawn(*strace, *self.command, *arguments, start_new_session=True)
        self.addCleanup(self.resume, process)
        self.wait_until(lambda: "stopped by" in trace.read_text() or process.poll() is not None)
        self.assertIsNone(process.poll())
        return process

    def resume(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGCONT)
        return process

    def install(self, name="prefix"):
        """Installs the build in the scratch directory, and uses that command from then on."""
        # /dev/shm often forbids execution.
        home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        home.chmod(0o755)
        # Installing elsewhere first shows that the tree can be moved.
        cmake = [os.environ.get("CMAKE_COMMAND", "cmake"), "--install", BUILD, "--prefix"]
        subprocess.run([*cmake, home / "first"], check=True, stdout=subprocess.DEVNULL, umask=0o22)
        prefix = (home / "first").rename(home / name).resolve()
        self.command = [prefix / "bin/arckfs"]
        return prefix

    def become_ordinary_user(self):
        self.install()  # the build tree may be in a private home
        self.scratch.chmod(0o1777)
        self.user = {"user": ORDINARY_UID, "group": ORDINARY_UID, "extra_groups": []}

    def limit_room(self, size):
        """Gives each later command an empty tmpfs of that size as its shared-memory directory."""
        small = self.scratch / "small"
        small.mkdir(exist_ok=True)
        script = f'mount -t tmpfs -o size={size} tmpfs {small} && exec "$@"'
        wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            self.skipTest("mounting a small tmpfs needs a private mount namespace")
        self.command = [*wrapper, self.command[-1]]
        self.environment["ARCKFS_SHM_DIR"] = str(small)


class PoolTest(CommandTest):
    """Has a pool, which programs see at `m`. It must end clean, with nothing rolled back."""

    mkfs_options = ["--size", "64M"]
    run_options = []

    def setUp(self):
        super().setUp()
        self.arckfs("mkfs", "pool", *self.mkfs_options)
        self.m = self.scratch / "m"

    def tearDown(self):
        if self.m.is_mount():
            self.arckfs("umount", "m")
        self.arckfs("fsck", "pool")  # first, since it settles what dead clients left
        self.assertEqual(self.status("pool")["rollbacks"], 0)

    def mount(self, *options):
        if not os.access("/dev/fuse", os.R_OK | os.W_OK) or not shutil.which("fusermount3"):
            self.skipTest("mounting needs /dev/fuse and fusermount3")
        self.m.mkdir()
        mounting = self.start("mount", "pool", "m", *options)
        _, errors = mounting.communicate()
        if re.search("not permitted|Permission denied|device not found|No such device", errors):
            self.skipTest(f"this user may not mount: {errors}")
        self.addCleanup(subprocess.run, ["fusermount3", "-uzq", self.m])
        self.assertEqual((mounting.returncode, errors), (0, ""))

    def preloaded(self, *command, **options):
        run = ["run", "--pool", "pool", "--at", "m", *self.run_options]
        return self.start(*run, "--", *command, **options)

    def script(self, text):
        """What a preloaded shell prints."""
        return self.finish(self.preloaded("bash", "-eo", "pipefail", "-c", text))[0]

    def unpreloaded(self, *command, **options):
        return subprocess.run(command, cwd=self.scratch, capture_output=True, text=True, **options)
