"""A mount that is not root's and outstays the lease term holds nobody up, and loses nothing."""

import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BUILD, ORDINARY_UID, CommandTest

DEVICE = "/dev/dax0.0"
NODE = Path("/dev/arckfs-dax0.0")
USER = ["setpriv", f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", "--clear-groups"]
MAY_MOUNT = ["--inh-caps=+sys_admin", "--ambient-caps=+sys_admin"]
MAPPER = """if 1:
    import mmap, os
    file = os.open("m/f", os.O_CREAT | os.O_RDWR)
    os.write(file, b"." * 8192)
    mapping = mmap.mmap(file, 8192)
    mapping[0:6] = mapping[4096:4102] = b"mapped"
    print("stored", flush=True)
    input()
    mapping.flush()"""


@unittest.skipUnless(os.uname().nodename == "arckfs-guest", "the module is loaded only in a guest")
class SlowMount(CommandTest):
    def as_root(self, script):
        return self.arckfs("run", "--pool", DEVICE, "--", "sh", "-c", script)

    def mount(self):
        """Returns the server."""
        subprocess.run(["modprobe", "fuse"], check=True)
        Path("/dev/fuse").chmod(0o666)
        self.scratch.chmod(0o755)
        point = self.scratch / "m"
        point.mkdir()
        program = BUILD / "libexec/arckfs-fuse"
        server = self.spawn(*USER, *MAY_MOUNT, program, DEVICE, point, "", "foreground")
        self.wait_until(
            lambda: server.poll() is not None or str(point) in Path("/proc/mounts").read_text()
        )
        if server.poll() is not None:
            self.fail(server.stderr.read())
        self.addCleanup(subprocess.run, ["umount", "--lazy", point])
        return server

    def test_its_stores_are_merged_with_what_was_written_meanwhile(self):
        if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 6):
            self.skipTest("shared mappings through the mount need Linux 6.6")
        self.arckfs("mkfs", DEVICE, "--size", "64M", "--force")
        self.spawn(BUILD / "bin/arckfs-verifier", DEVICE, "--lease-term", "0.5")
        self.wait_until(NODE.exists)
        self.as_root("chmod 777 /arckfs")
        NODE.chmod(0o666)
        server = self.mount()
        mapper = self.spawn(*USER, sys.executable, "-c", MAPPER)
        self.assertEqual(mapper.stdout.readline(), "stored\n")

        server.send_signal(signal.SIGSTOP)
        os.waitpid(server.pid, os.WUNTRACED)
        self.as_root("printf later | dd of=/arckfs/f bs=1 seek=8 conv=notrunc status=none")
        server.send_signal(signal.SIGCONT)

        self.assertEqual(mapper.communicate("\n")[1], "")
        expected = "mapped..later".ljust(4096, ".") + "mapped".ljust(4096, ".")
        self.assertEqual(self.as_root("cat /arckfs/f"), expected)
