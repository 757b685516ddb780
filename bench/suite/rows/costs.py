"""What speed costs, and whether it lasts: extra writes, start-up, growth, age and recovery."""

import time
from dataclasses import dataclass

from ..arena import Place
from ..model import (
    AGED,
    ARCKFS,
    GIB,
    KIB,
    MIB,
    OUTSIDE,
    PAGE,
    TMPFS,
    Cell,
    Figures,
    Job,
    Plan,
    Ratio,
    Row,
    Section,
)
from ..process import run
from ..workload import Internal, Workload
from .calls import data_jobs, metadata_jobs
from .common import CALLS, on_file, on_names


def slowdown(name: str, title: str, cells: dict[str, Cell], at_most: float | None) -> Row:
    """The first cell's time against the second's."""
    over, under = cells
    return Row(name, title, cells, [Ratio("Time ratio", over, under, at_most=at_most)])


def amplification(plan: Plan) -> Section:
    rows = []
    for kibibytes, bound in [(1, 1.09), (4, 1.03), (16, None)]:
        size = plan.size(64 * MIB, 16 * KIB)
        io_bytes = kibibytes * KIB
        job = Internal("amplification")(
            file_bytes=size, io_bytes=io_bytes, calls=16 * size // io_bytes
        )
        cells = {figure: Cell(ARCKFS, job, figure, shown=False) for figure in ["during", "settled"]}
        ratios = [Ratio("In the calls", "during", at_most=bound), Ratio("With settling", "settled")]
        rows.append(Row(f"amplify_{kibibytes}k", f"{kibibytes} KiB random write", cells, ratios))
    return Section("amplification", rows, turns=1)


@dataclass(frozen=True)
class Copies:
    """A shell copies a file of 16 KiB so many times, and compares each copy."""

    count: int

    def room(self) -> int:
        return self.count * 32 * KIB

    def run(self, place: Place) -> Figures:
        make = 'mkdir "$0"; head -c 16384 /dev/urandom >"$0/original"'
        place.run("sh", "-ec", make, place.work)
        loop = 'cd "$0"; for name; do cp original "$name"; cmp original "$name"; done'
        place.settle()
        start_ns = time.monotonic_ns()
        place.run("sh", "-ec", loop, place.work, *map(str, range(self.count)))
        ended_ns = time.monotonic_ns()
        return {"ns": (ended_ns - start_ns) / self.count} | place.deferred(ended_ns, self.count)


@dataclass(frozen=True)
class Launches:
    """A plain shell runs `true` so many times: in a pool, each by an `arckfs run` of its own."""

    count: int

    def room(self) -> int:
        return 0

    def run(self, place: Place) -> Figures:
        loop = 'left=$0; while [ $((left -= 1)) -ge 0 ]; do "$@"; done'
        start_ns = time.monotonic_ns()
        run(["sh", "-ec", loop, str(self.count), *place.command("/bin/true")])
        ended_ns = time.monotonic_ns()
        return {"ns": (ended_ns - start_ns) / self.count} | place.deferred(ended_ns, self.count)


def start_up(plan: Plan) -> Section:
    def row(name: str, title: str, side: str, job: Job, at_most: float) -> Row:
        cells = {"Preloaded": Cell(side, job), "Plain tmpfs": Cell(TMPFS, job)}
        return slowdown(name, title, cells, at_most)

    rows = [
        row("copies", "`cp` and `cmp` in the pool", ARCKFS, Copies(plan.count(100, 2)), 1.25),
        row("run_true", "`arckfs run -- true`", ARCKFS, Launches(plan.count(100, 2)), 4),
    ]
    for name, title, job in [
        ("stat", "stat", on_names(plan, "stat", CALLS // 2)(absolute=1)),
        ("open", "open and close", on_names(plan, "open", CALLS // 2)(absolute=1)),
        ("read", "256 B read", on_file(plan, "read", 256, MIB)(calls=plan.count(CALLS))),
    ]:
        rows.append(row(f"outside_{name}", f"{title}, outside it", OUTSIDE, job, 1.1))
    return Section("start_up", rows)


def growth(plan: Plan) -> Section:
    def file_of(size: int) -> Workload:
        """A call for each page, so that as many writes are first overwrites at either size."""
        return Workload("life_of_file")(file_bytes=plan.size(size), calls=plan.size(size) // PAGE)

    def names_of(count: int) -> Workload:
        return Workload("life_of_names")(names=plan.count(count), calls=plan.count(CALLS))

    names, file = names_of(500_000), file_of(2 * GIB)
    rows = []
    for large, small, title, calls in [
        (names, names_of(50_000), "50,000 to 500,000 names", "create stat open rename unlink"),
        (file, file_of(200 * MIB), "200 MiB to 2 GiB", "append read write"),
    ]:
        for call in calls.split():
            figure = f"{call}_ns"
            cells = {"Large": Cell(ARCKFS, large, figure), "Small": Cell(ARCKFS, small, figure)}
            rows.append(slowdown(f"growth_{call}", f"{call}, {title}", cells, 2))
    for name, title, job, figure, bound in [
        ("name", "Bytes for each of 500,000 names", names, "bytes_per_name", 200),
        ("names", "MiB for 500,000 names", names, "private_mib", None),
        ("few_names", "MiB for 50,000 names", names_of(50_000), "private_mib", None),
        ("file", "MiB for a file of 2 GiB", file, "private_mib", 32),
    ]:
        cells = {"Memory": Cell(ARCKFS, job, figure, shown=False)}
        ratios = [Ratio("Private memory", "Memory", at_most=bound)]
        rows.append(Row(f"memory_{name}", title, cells, ratios, table="memory"))
    return Section("growth", rows, turns=3)


@dataclass(frozen=True)
class Ageing:
    """Ten rounds of bench/ageing.cc. What survives them stays, out of the way."""

    def room(self) -> int:
        return 0

    def run(self, place: Place) -> Figures:
        assert place.pool
        size = place.pool.path.stat().st_size
        figures = Workload("age")(calls=10, file_bytes=size).run(place)
        place.run("mv", place.work, place.directory / "survivors")
        return figures


def ageing(plan: Plan) -> Section:
    rows = []
    for name, title, job, _ in [*data_jobs(plan), *metadata_jobs(plan)]:
        if name in ["write_4k", "append_4k", "write_2m", "read_4k", "read_2m", "create"]:
            cells = {"Aged": Cell(AGED, job), "New": Cell(ARCKFS, job)}
            rows.append(slowdown(f"aged_{name}", title, cells, 1.25))
    return Section("ageing", rows, turns=3, first={AGED: Ageing()})


def recovery(plan: Plan) -> Section:
    def beside(idle_files: int) -> Cell:
        """The pool is as large for either count."""
        names = plan.count(idle_files)
        job = Internal("recovery", more_room=plan.size(4 * GIB) - names * PAGE)
        return Cell(ARCKFS, job(names=names, calls=9))

    cells = {"1,000,000 idle files": beside(1_000_000), "10,000": beside(10_000)}
    return Section("recovery", [slowdown("recovery", "100 new files", cells, None)], turns=1)
