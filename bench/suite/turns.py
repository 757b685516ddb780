"""Runs a section: every job on every side, in turns."""

import sys
from collections import defaultdict

from .arena import Arena, Setting
from .model import DISK, SIDES, Cell, Figures, Job, Section, TurnFailed
from .results import CellResult, RowResult, ratio_of, spread_of

DISK_TURNS = 2  # it is slow, and no target depends on it
PEER_TURNS = 3  # they are slow to start, and to fill a file


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def measure(section: Section, setting: Setting) -> list[RowResult]:
    """A job that fails on a side takes no more turns there; the others go on."""
    runs = {(cell.side, cell.job): row for row in section.rows for cell in row.cells.values()}
    taken: dict[tuple[str, Job], list[Figures]] = defaultdict(list)
    failures: dict[tuple[str, Job], str] = {}
    with Arena(setting, max(job.room() for _, job in runs)) as arena:
        for side in dict.fromkeys(side for side, _ in runs):
            place = arena.place(side)
            try:
                if side in section.first:
                    place.take_turn(section.first[side])
            except TurnFailed as failure:
                failures |= {run: f"preparing: {failure}" for run in runs if run[0] == side}
        for turn in range(section.turns):
            # Backwards every other turn, so that no side always runs in another's wake.
            for side, job in reversed(runs) if turn % 2 else runs:
                most = section.turns if side in SIDES else PEER_TURNS
                most = DISK_TURNS if side == DISK else most
                if (side, job) in failures or turn >= most:
                    continue
                show_progress(f"turn {turn + 1} of {section.turns}: {runs[side, job].name}, {side}")
                try:
                    taken[side, job].append(arena.place(side).take_turn(job))
                except TurnFailed as failure:
                    failures[side, job] = str(failure)
                    taken[side, job] = []
                finally:
                    show_progress("")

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

    results = []
    for row in section.rows:
        cells = {title: result_of(cell) for title, cell in row.cells.items()}
        ratios = [ratio_of(ratio, cells) for ratio in row.ratios]
        table = row.table or section.name
        results.append(
            RowResult(name=row.name, title=row.title, table=table, cells=cells, ratios=ratios)
        )
    return results
