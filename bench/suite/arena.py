"""Where the sides do their work: scratch directories and pools, which go away however it ends."""

import shutil
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .model import AGED, ARCKFS, DISK, OTHER, OUTSIDE, Figures, Job, TurnFailed
from .pool import Pool, new_pool
from .process import Command, run


@dataclass(frozen=True)
class Setting:
    build: Path  # of the command, the verifier and the libraries
    programs: Path  # the build of the workloads
    other_build: Path | None
    memory: Path  # a directory on tmpfs
    disk: Path
    peers: dict[str, Path]


@dataclass(frozen=True)
class Place:
    """A side's directory, and the way to run a program that can see it."""

    side: str
    build: Path
    programs: Path
    scratch: Path  # on tmpfs, for sockets and the like
    directory: Path
    pool: Pool | None = None
    peer: Path | None = None

    @property
    def work(self) -> Path:
        """A job makes this, and keeps to it; it is removed after each turn."""
        return self.directory / "arckfs-workload"

    def command(self, *words: str | Path, trust_group: bool = False) -> Command:
        if self.peer:
            return ["env", f"--chdir={self.directory}", f"LD_PRELOAD={self.peer}", *words]
        if not self.pool:
            return words
        # The kernel has no such directory, so a preload that failed to load cannot go unnoticed.
        at = self.pool.path.with_suffix("")
        options = ["--trust-group"] if trust_group else []
        launch: Command = [self.build / "bin/arckfs", "run", "--pool", self.pool.path, "--at", at]
        return [*launch, *options, "--", *words]

    def run(self, *words: str | Path, trust_group: bool = False, **options: Any) -> str:
        return run(self.command(*words, trust_group=trust_group), **options)

    def settle(self) -> None:
        """Waits for the verifier, and fails if it has rolled anything back."""
        if self.pool:
            self.pool.check()

    def deferred(self, ended_ns: float, calls: float) -> Figures:
        """For each call, the time from then until the verifier has nothing left to do."""
        if not self.pool or self.side == OUTSIDE:
            return {}
        self.settle()
        return {"deferred_ns": (time.monotonic_ns() - ended_ns) / calls}

    def take_turn(self, job: Job) -> Figures:
        try:
            figures = job.run(self)
        except TurnFailed:
            with suppress(TurnFailed):  # which would hide the cause
                self.clear()
            raise
        self.clear()
        return figures

    def clear(self) -> None:
        try:
            self.run(self.programs / "libexec/arckfs-workload", self.directory, "clear")
        finally:
            if self.peer:  # which may keep files of its own there
                shutil.rmtree(self.directory)
                self.directory.mkdir()
        self.settle()


class Arena(ExitStack):
    """Makes each side's place, in a scratch directory of its own, when it is first asked for."""

    def __init__(self, setting: Setting, room: int) -> None:
        super().__init__()
        self.setting = setting
        self.room = room
        self.places: dict[str, Place] = {}

    def place(self, side: str) -> Place:
        if side not in self.places:
            self.places[side] = self.new_place(side)
        return self.places[side]

    @cached_property
    def other(self) -> "Arena":
        assert self.setting.other_build
        setting = replace(self.setting, build=self.setting.other_build)
        return self.enter_context(Arena(setting, self.room))

    def scratch_in(self, parent: Path) -> Path:
        made = tempfile.TemporaryDirectory(prefix="arckfs-bench-", dir=parent)
        return Path(self.enter_context(made))

    def new_place(self, side: str) -> Place:
        if side.startswith(OTHER):
            return self.other.place(side.removeprefix(OTHER))
        build, programs = self.setting.build, self.setting.programs
        scratch = self.scratch_in(self.setting.memory)
        if side in (ARCKFS, AGED):
            pool = self.enter_context(new_pool(build, scratch / f"{side}.pool", self.room))
            return Place(side, build, programs, scratch, scratch / side, pool)
        directory = (self.scratch_in(self.setting.disk) if side == DISK else scratch) / side
        directory.mkdir()
        if side == OUTSIDE:
            return Place(side, build, programs, scratch, directory, self.place(ARCKFS).pool)
        return Place(side, build, programs, scratch, directory, peer=self.setting.peers.get(side))
