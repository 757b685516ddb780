"""The kernel module against ext4 with DAX, by the instructions that they take in a guest."""

import signal
from dataclasses import dataclass
from pathlib import Path

from ..arena import Place
from ..model import ARCKFS, Cell, Figures, Plan, Ratio, Row, Section
from ..process import Command, run

TOP = Path(__file__).resolve().parents[3]
GUEST_LIMIT_SECONDS = 1800  # it may have to fetch a kernel and build the module
JOBS = [("grep", "`grep -r`", 0.5), ("rm", "`rm -r`", 0.5), ("cats", "100 `cat`s", 1.3)]
CALLS = [
    ("read", "4 KiB random read"),
    ("write", "4 KiB random write"),
    ("append", "4 KiB append"),
    ("create", "create and close"),
    ("unlink", "unlink"),
    ("stat", "stat"),
    ("stat_foreign", "first stat of another process's file"),
]


@dataclass(frozen=True)
class Guest:
    """One boot, in which bench/module.sh counts every row on every file system."""

    names: int
    cats: int

    def room(self) -> int:
        return 0

    def run(self, place: Place) -> Figures:
        boot: Command = [TOP / "scripts/vm.sh", "--build", place.build, "--count-instructions"]
        memory_for_ext4 = ["--append", "memmap=256M!1G"]
        script = [TOP / "bench/module.sh", place.programs / "libexec/arckfs-workload"]
        command = [*boot, *memory_for_ext4, *script, str(self.names), str(self.cats)]
        output = run(command, limit_seconds=GUEST_LIMIT_SECONDS, stop=signal.SIGTERM, cwd=TOP)
        jobs = [name for name, _, _ in JOBS]
        return {
            f"{side} {row}": float(count) / (1e6 if row in jobs else 1)
            for side, row, count in map(str.split, output.splitlines())
        }


def module(plan: Plan) -> Section:
    guest = Guest(plan.count(1000, 24), plan.count(100, 2))

    def row(name: str, title: str, at_most: float | None, table: str) -> Row:
        columns = {"Module": "module", "ext4-DAX": "ext4", "tmpfs": "tmpfs"}
        cells = {column: Cell(ARCKFS, guest, f"{side} {name}") for column, side in columns.items()}
        ratios = [Ratio("Module / ext4-DAX", "Module", "ext4-DAX", at_most=at_most)]
        return Row(f"module_{name}", title, cells, ratios, table)

    rows = [row(name, title, at_most, "module") for name, title, at_most in JOBS]
    rows += [row(name, title, None, "module_calls") for name, title in CALLS]
    return Section("module", rows, turns=1, compared=False, only_if_named=True)
