"""The job that most rows use: one of arckfs-workload's. bench/scale.h has the settings."""

import json
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .arena import Place
from .model import FLOOR, PAGE, Figures, TurnFailed
from .pool import pool_file
from .process import run


@dataclass(frozen=True)
class Workload:
    name: str
    settings: tuple[tuple[str, int], ...] = ()
    trust_group: bool = False
    program: str = "arckfs-workload"
    more_room: int = 0  # than its settings show

    def __call__(self, **settings: int) -> Self:
        """The same, with these settings too."""
        return replace(self, settings=tuple(sorted((dict(self.settings) | settings).items())))

    def __str__(self) -> str:
        return " ".join(self.words())

    def words(self) -> list[str]:
        return [self.name, *(f"{name}={value}" for name, value in self.settings)]

    def room(self) -> int:
        """A shadow for every page, and a page for every name."""
        settings = dict(self.settings)
        return 2 * settings.get("file_bytes", 0) + PAGE * settings.get("names", 0) + self.more_room

    def run(self, place: Place) -> Figures:
        words = (self(floor=1) if place.side == FLOOR else self).words()
        program = place.programs / "libexec" / self.program
        figures = figures_in(
            place.run(program, place.directory, *words, trust_group=self.trust_group)
        )
        if figures.get("huge_pages") == 0:
            raise TurnFailed("the floor needs huge pages, and the kernel gave none")
        return figures | place.deferred(figures["ended_ns"], figures["calls"])


@dataclass(frozen=True)
class Linked(Workload):
    """One that calls its side's shared libraries; or, with the setting `libc`, the preload."""

    program: str = "arckfs-linked-workload"
    libfs: str = "arckfs"

    def run(self, place: Place) -> Figures:
        assert place.pool
        return self.run_on(place, place.pool.path)

    def run_on(self, place: Place, pool: Path) -> Figures:
        program = place.programs / "libexec" / self.program
        ours = {
            "ARCKFS_POOL": pool,
            "ARCKFS_LIBFS": self.libfs,
            "LD_LIBRARY_PATH": place.build / "lib",
        }
        environment = os.environ | ours
        if "libc" in dict(self.settings):
            return figures_in(place.run(program, place.directory, *self.words(), env=environment))
        with tempfile.TemporaryDirectory(dir=place.scratch) as directory:
            return figures_in(run([program, directory, *self.words()], env=environment))


@dataclass(frozen=True)
class Internal(Linked):
    """One that has the library and the verifier inside it, on a new pool of its own."""

    program: str = "arckfs-internal-workload"

    def room(self) -> int:
        return 0

    def run(self, place: Place) -> Figures:
        pool = place.scratch / "own.pool"
        with pool_file(place.build, pool, super().room()):
            return self.run_on(place, pool)


def figures_in(output: str) -> Figures:
    """A peer may print things of its own."""
    for line in output.splitlines():
        with suppress(ValueError):
            if isinstance(figures := json.loads(line), dict) and "ns" in figures:
                return figures
    raise TurnFailed("it printed no figures")
