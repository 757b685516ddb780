"""The jobs of bench/everyday.sh, on several trees of files."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ..arena import Place
from ..model import (
    ARCKFS,
    KIB,
    MIB,
    TMPFS,
    Cell,
    Figures,
    Plan,
    Ratio,
    Row,
    Section,
    Summary,
    TurnFailed,
)
from ..process import run

SCRIPT = Path(__file__).parents[2] / "everyday.sh"
TREE_NAMES = 8000
BYTES_PER_NAME = 8 * KIB  # the most that a copied tree has, on average
ROOM_PER_NAME = 128 * KIB


def names_under(top: Path) -> Iterator[Path]:
    """In order, and each directory before what is in it."""
    for path in sorted(top.iterdir()):
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from names_under(path)


def copy_part(source: Path, copy: Path, names: int) -> None:
    """The first so many names, or fewer if their files are large."""
    copy.mkdir()
    bytes_left = names * BYTES_PER_NAME
    for path in islice(names_under(source), names):
        new = copy / path.relative_to(source)
        if path.is_symlink():
            new.symlink_to(os.readlink(path))
        elif path.is_dir():
            new.mkdir()
        elif (size := path.stat().st_size) <= bytes_left:
            bytes_left -= size
            shutil.copy(path, new)


@dataclass(frozen=True)
class Everyday:
    """All the jobs in order. Each one's figure is its milliseconds until the pool has settled."""

    source: Path | None  # of the tree, unless that is generated
    names: int
    jobs: tuple[str, ...] = field(repr=False)
    on_tmpfs: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"everyday.sh on up to {self.names} names of {self.source or 'source_tree'}"

    def room(self) -> int:
        return self.names * ROOM_PER_NAME + 32 * MIB

    def inputs(self, place: Place) -> Path:
        """Made in the side's first turn."""
        inputs = place.scratch / f"inputs-{self.source.name if self.source else 'generated'}"
        if not inputs.exists():
            inputs.mkdir()
            if self.source:
                copy_part(self.source, inputs / "tree", self.names)
            else:
                program = place.programs / "libexec/arckfs-workload"
                run([program, inputs, "source_tree", f"names={self.names}"])
                (inputs / "arckfs-workload/tree").rename(inputs / "tree")
            run(["sh", SCRIPT, "prepare", inputs])
        return inputs

    def run_jobs(self, place: Place, inputs: Path) -> Figures:
        """The first call's results are what every later call must find."""
        place.run("sh", SCRIPT, "begin", inputs, place.directory)
        figures = {}
        for job in self.jobs:
            try:
                place.settle()
                start_ns = time.monotonic_ns()
                place.run("sh", SCRIPT, "run", inputs, place.directory, job)
                place.settle()
                figures[job] = (time.monotonic_ns() - start_ns) / 1e6
                result = place.run("sh", SCRIPT, "check", inputs, place.directory, job)
            except TurnFailed as failure:
                raise TurnFailed(f"{job}: {failure}") from failure
            if result != self.on_tmpfs.setdefault(job, result):
                raise TurnFailed(f"{job}: its result differs from that on tmpfs")
        return figures

    def run(self, place: Place) -> Figures:
        inputs = self.inputs(place)
        if place.side != TMPFS and len(self.on_tmpfs) < len(self.jobs):
            with tempfile.TemporaryDirectory(dir=place.scratch) as directory:
                plain = Place(TMPFS, place.build, place.programs, place.scratch, Path(directory))
                self.run_jobs(plain, inputs)
        return self.run_jobs(place, inputs)


def everyday(plan: Plan) -> Section:
    listed = [line.split("\t") for line in run(["sh", SCRIPT, "list"]).splitlines()]
    jobs = tuple(job for job, _, missing, _ in listed if missing == "-")
    libraries = sorted(path.parent for path in Path("/usr/lib").glob("python3.*/os.py"))
    rows, summaries = [], []
    kinds: dict[str, list[str]] = {"files": [], "programs": []}
    for tree, words, source in [
        ("generated", "the generated tree", None),
        ("include", "`/usr/include`", Path("/usr/include")),
        ("python", "Python's library", libraries[-1] if libraries else Path("/usr/lib/python3")),
    ]:
        work = Everyday(source, plan.count(TREE_NAMES, 24), jobs)
        absent = f"there is no {source}" if source and not source.is_dir() else None
        runnable = []
        for job, kind, missing, title in listed:
            name = f"{tree}_{job}"
            # tmpfs goes first, so that its turn also gives the results to check against.
            cells = {"tmpfs": Cell(TMPFS, work, job), "ArckFS": Cell(ARCKFS, work, job)}
            ratios = [Ratio("Speed / tmpfs", "tmpfs", "ArckFS")]
            skipped = absent or (None if job in jobs else f"it needs {missing}")
            rows.append(Row(name, title, cells, ratios, f"everyday_{tree}", skipped))
            if not skipped:
                runnable.append(name)
                kinds[kind].append(name)
        summaries.append(Summary(f"{tree}_mean", f"Geometric mean, on {words}", runnable))
    files, programs = kinds.values()
    summaries += [
        Summary("everyday_mean", "Geometric mean of all", files + programs, at_least=2),
        Summary("everyday_worst", "The worst job on files", files, worst=True, at_least=1),
        Summary(
            "everyday_worst_start",
            "The worst job that mostly starts programs",
            programs,
            worst=True,
            at_least=0.8,
        ),
    ]
    return Section("everyday", rows, turns=3, summaries=summaries)
