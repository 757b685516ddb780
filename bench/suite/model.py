"""What the suite measures. A section is a table; its rows have cells, and ratios between them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from .arena import Place

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4 * KIB

Figures = dict[str, float]

# The sides. Any other name is a peer's.
ARCKFS = "arckfs"
TMPFS = "tmpfs"
DISK = "disk"
FLOOR = "floor"
OUTSIDE = "outside"  # tmpfs, from a process that has the preload
AGED = "aged"  # a second pool, which its section prepares
SIDES = [ARCKFS, TMPFS, DISK, FLOOR, OUTSIDE, AGED]
OTHER = "other "  # before a side: the same side, on the build that --against names


class TurnFailed(Exception):
    """A program failed, or a check did."""


class Job(Protocol):
    """One turn's work. Cells with equal jobs on one side share their turns."""

    def run(self, place: Place) -> Figures: ...

    def room(self) -> int:
        """The bytes that it needs in its side's pool."""

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Cell:
    side: str
    job: Job
    figure: str = "ns"
    shown: bool = True  # or only its ratios are


@dataclass(frozen=True)
class Ratio:
    """One cell over another, turn by turn; or, with nothing `under` it, a cell with a target."""

    title: str
    over: str
    under: str | None = None
    at_most: float | None = None
    at_least: float | None = None
    interval: bool = False  # show the median's 95% confidence interval in place of the range


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    cells: dict[str, Cell]  # by the title of the column
    ratios: list[Ratio] = field(default_factory=list)
    table: str | None = None  # if not its section's
    skipped: str | None = None  # why it cannot run


@dataclass(frozen=True)
class Summary:
    """The geometric mean of some rows' first ratios, or the lowest. It needs all of those rows."""

    name: str
    title: str
    rows: list[str]
    worst: bool = False
    at_least: float | None = None


@dataclass(frozen=True)
class Section:
    """Rows that take their turns together, on a new pool."""

    name: str
    rows: list[Row]
    turns: int = 5
    on_request: frozenset[str] = frozenset()  # sides that only --sides asks for
    first: dict[str, Job] = field(default_factory=dict)  # done once on a side, before its turns
    rounds: int = 1  # each has new pools, and all the turns
    seconds: float = 0  # in a round, a job takes more turns until it has had so long
    compared: bool = True  # by --against, when that is given no rows
    only_if_named: bool = False  # a run of every row leaves it out
    summaries: list[Summary] = field(default_factory=list)  # in the table of the section's name


@dataclass(frozen=True)
class Plan:
    """What the command line says about the rows."""

    shrink: int
    threads: list[int]
    peers: list[str]

    def count(self, full: int, least: int = 1) -> int:
        return max(full // self.shrink, least)

    def size(self, full: int, unit: int = PAGE) -> int:
        """Two units or more."""
        return self.count(full // unit, 2) * unit
