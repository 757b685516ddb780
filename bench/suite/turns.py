"""Runs a section: every job on every side, in turns."""

import itertools
import sys
import time
from collections import defaultdict
from collections.abc import Iterator

from .arena import Arena, Setting
from .model import DISK, Cell, Figures, Job, Section, TurnFailed
from .results import CellResult, RowResult, ratio_of, spread_of

DISK_TURNS = 2  # it is slow, and no target depends on it
PEER_TURNS = 3  # they are slow to start, and to fill a file


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def measure(section: Section, setting: Setting) -> Iterator[RowResult]:
    """A job that fails on a side takes no more turns there; the others go on."""
    runs = {(cell.side, cell.job): row for row in section.rows for cell in row.cells.values()}
    taken: dict[tuple[str, Job], list[Figures]] = defaultdict(list)
    failures: dict[tuple[str, Job], str] = {}

    def take_round(arena: Arena, order: list[tuple[str, Job]]) -> None:
        for side in dict.fromkeys(side for side, _ in order):
            place = arena.place(side)
            try:
                if place.side in section.first:
                    place.take_turn(section.first[place.side])
            except TurnFailed as failure:
                failures.update({run: f"preparing: {failure}" for run in runs if run[0] == side})
        most = {DISK: DISK_TURNS} | dict.fromkeys(setting.peers, PEER_TURNS)
        spent: dict[Job, float] = defaultdict(float)
        for turn in itertools.count():
            due = [
                (side, job)
                for side, job in order
                if (side, job) not in failures and turn < most.get(side, turn + 1)
                if turn < section.turns or spent[job] < section.seconds
            ]
            if not due:
                return
            # Backwards every other turn, so that no side always runs in another's wake.
            for side, job in reversed(due) if turn % 2 else due:
                show_progress(f"turn {turn + 1}: {runs[side, job].name}, {side}")
                start = time.monotonic()
                try:
                    taken[side, job].append(arena.place(side).take_turn(job))
                except TurnFailed as failure:
                    failures[side, job] = str(failure)
                    taken[side, job] = []
                finally:
                    show_progress("")
                spent[job] += time.monotonic() - start

    # Some memory is slower than other, so the sides also take turns to get their pool first.
    for number in range(section.rounds):
        with Arena(setting, max(job.room() for _, job in runs)) as arena:
            take_round(arena, list(reversed(runs) if number % 2 else runs))

    def result_of(cell: Cell) -> CellResult:
        turns = taken[cell.side, cell.job]
        deferred = [turn["deferred_ns"] for turn in turns if "deferred_ns" in turn]
        return CellResult(
            side=cell.side,
            job=str(cell.job),
            shown=cell.shown,
            value=spread_of([turn[cell.figure] for turn in turns]),
            deferred_ns=spread_of(deferred) if cell.figure == "ns" else None,
            failure=failures.get((cell.side, cell.job)),
        )

    for row in section.rows:
        cells = {title: result_of(cell) for title, cell in row.cells.items()}
        ratios = [ratio_of(ratio, cells) for ratio in row.ratios]
        table = row.table or section.name
        yield RowResult(name=row.name, title=row.title, table=table, cells=cells, ratios=ratios)
