"""Turns a section into a comparison of two builds."""

from dataclasses import replace

from .model import AGED, ARCKFS, OTHER, OUTSIDE, Cell, Ratio, Row, Section
from .rows.module import Guest
from .workload import Internal

NOT_TIMES = ["least_share", "private_mib", "bytes_per_name", "percent"]
NOT_TIMES += [f"{part}_kib" for part in ["private", "tables", "control", "verifier", "total"]]
RATIO = Ratio("Time / other (95% interval)", "This", "Other", at_most=1.05, interval=True)


def side_by_side(section: Section, turns: int, seconds: float) -> Section:
    """A row for each time that ArckFS has a part in. Two rounds share the `seconds` of each job."""
    rows: dict[Cell, Row] = {}
    for row in section.rows:
        ours = {
            title: replace(cell, shown=True)
            for title, cell in row.cells.items()
            if cell.side in [ARCKFS, AGED, OUTSIDE] and cell.figure not in NOT_TIMES
        }
        for title, cell in ours.items():
            name = f"{row.name} ({title})" if len(ours) > 1 else row.name
            cells = {"This": cell, "Other": replace(cell, side=OTHER + cell.side)}
            skipped = row.skipped
            if isinstance(cell.job, Internal):
                skipped = "its program has this build's library and verifier inside it"
            if isinstance(cell.job, Guest):
                skipped = "its guest has this tree's module"
            rows.setdefault(
                cell, Row(name, name, cells, [RATIO], f"{section.name}, 2 builds", skipped)
            )
    return replace(
        section, rows=[*rows.values()], turns=turns, rounds=2, seconds=seconds / 2, summaries=[]
    )
