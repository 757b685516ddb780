"""Programs that the loader runs: one in Go, and one that lies in the pool."""

import atexit
import shutil
import tempfile
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ..arena import Place
from ..model import ARCKFS, MIB, OUTSIDE, TMPFS, Cell, Figures, Job, Plan, Row, Section
from ..process import run
from ..workload import figures_in
from .common import CALLS
from .costs import slowdown

GO_SOURCE = Path(__file__).parents[2] / "go_calls.go"


@cache
def go_program() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="arckfs-bench-"))
    atexit.register(shutil.rmtree, folder)
    run(["go", "build", "-o", folder, GO_SOURCE])
    return folder / GO_SOURCE.stem


@dataclass(frozen=True)
class GoCalls:
    call: str
    count: int

    def room(self) -> int:
        return 8 * MIB

    def run(self, place: Place) -> Figures:
        return figures_in(place.run(go_program(), place.work, self.call, str(self.count)))


@dataclass(frozen=True)
class Starts:
    """A shell runs a copy of `true` so many times."""

    count: int

    def room(self) -> int:
        return MIB

    def run(self, place: Place) -> Figures:
        place.run("install", "-D", "/bin/true", place.work / "true")
        loop = 'for _; do "$0"; done'
        start_ns = time.monotonic_ns()
        place.run("sh", "-ec", loop, place.work / "true", *map(str, range(self.count)))
        return {"ns": (time.monotonic_ns() - start_ns) / self.count}


def loader(plan: Plan) -> Section:
    def row(name: str, title: str, side: str, job: Job, at_most: float | None) -> Row:
        cells = {"Loaded": Cell(side, job), "Plain tmpfs": Cell(TMPFS, job)}
        return slowdown(name, title, cells, at_most)

    def in_go(call: str, title: str, side: str, at_most: float) -> Row:
        name = f"go_{call}" if side == ARCKFS else f"go_outside_{call}"
        made = row(name, f"Go: {title}", side, GoCalls(call, plan.count(CALLS)), at_most)
        return made if shutil.which("go") else replace(made, skipped="it needs Go")

    rows = [
        in_go("read_4k", "4 KiB `pread` in the pool", ARCKFS, 0.5),
        in_go("stat", "stat in the pool", ARCKFS, 0.5),
        in_go("stat", "stat, outside it", OUTSIDE, 1.1),
        in_go("open", "open and close, outside it", OUTSIDE, 1.1),
        in_go("read_256", "256 B `pread`, outside it", OUTSIDE, 1.1),
        row("start", "Running `true` from the pool", ARCKFS, Starts(plan.count(200, 2)), None),
    ]
    return Section("loader", rows)
