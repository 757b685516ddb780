"""An emulated pool, with a client of the suite's own that keeps its verifier running."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .model import MIB, TurnFailed
from .process import run

SETTLING_LIMIT_SECONDS = 60
COUNTS = "emulated bytes_total bytes_free daemon_pid clients handoffs verifications rollbacks"


class Status(ctypes.Structure):
    """`arckfs_status`. Running `arckfs status` would take longer than most of what it waits for."""

    _fields_ = [
        ("size", ctypes.c_size_t),
        ("controller", ctypes.c_char_p),
        ("persistence", ctypes.c_char_p),
        *((name, ctypes.c_uint64) for name in [*COUNTS.split(), "waiting_for_pid"]),
        ("rollback_rule", ctypes.c_char_p),
        *((f"rollback_{name}", ctypes.c_uint64) for name in ["inode", "pid", "uid"]),
    ]


class Pool:
    def __init__(self, build: Path, path: Path) -> None:
        self.path = path
        self.library = ctypes.CDLL(str(build / "lib/libarckfs.so"))
        self.library.arckfs_attach_error.restype = ctypes.c_char_p
        self.client = ctypes.c_void_p()
        self.rollbacks = 0
        if self.library.arckfs_attach(bytes(path), None, ctypes.byref(self.client)) < 0:
            raise TurnFailed(os.fsdecode(self.library.arckfs_attach_error()))

    def settle(self) -> Status:
        """Waits until every other client has gone, and all that it wrote is verified."""
        deadline = time.monotonic() + SETTLING_LIMIT_SECONDS
        status = Status(size=ctypes.sizeof(Status))
        while time.monotonic() < deadline:
            if error := self.library.arckfs_get_status(self.client, ctypes.byref(status)):
                raise TurnFailed(f"asking the verifier for its status: {os.strerror(-error)}")
            if status.clients == 0:
                return status
            time.sleep(0.0001)
        raise TurnFailed("the verifier did not settle a process that had exited")

    def close(self) -> None:
        """A program that was killed counts as attached until the verifier has settled it."""
        try:
            self.settle()
        finally:
            self.library.arckfs_detach(self.client)

    def check(self) -> None:
        status = self.settle()
        if status.rollbacks != self.rollbacks:
            self.rollbacks = status.rollbacks
            raise TurnFailed(f"rolled back for {status.rollback_rule.decode()}")


@contextmanager
def pool_file(build: Path, path: Path, room: int) -> Iterator[None]:
    """With that much room for files, after the tables and some to spare."""
    command = build / "bin/arckfs"
    os.environ["ARCKFS_VERIFIER"] = str(build / "bin/arckfs-verifier")
    run([command, "mkfs", path, "--size", str(room * 5 // 4 + 32 * MIB), "--persistence", "flush"])
    try:
        yield
    finally:
        run([command, "stop", path])
        path.unlink()


@contextmanager
def new_pool(build: Path, path: Path, room: int) -> Iterator[Pool]:
    with pool_file(build, path, room), closing(Pool(build, path)) as pool:
        yield pool
