"""One thread's calls, in a process that shares nothing."""

from dataclasses import replace

from ..model import ARCKFS, DISK, FLOOR, KIB, MIB, TMPFS, Cell, Plan, Ratio, Row, Section
from ..workload import Workload
from .common import CALLS, NAMES, beside_kernel, on_file, on_names


def data_jobs(plan: Plan) -> list[tuple[str, str, Workload, float]]:
    """With the most time that each may take, against the floor's."""
    return [
        ("write_4k", "4 KiB random write", on_file(plan, "write"), 1.3),
        ("write_256", "256 B random write", on_file(plan, "write", 256), 1.4),
        ("append_4k", "4 KiB append", on_file(plan, "append"), 1.4),
        ("write_2m", "2 MiB write", on_file(plan, "write", 2 * MIB), 1.25),
        ("read_4k", "4 KiB random read", on_file(plan, "read"), 1.35),
        ("read_256", "256 B random read", on_file(plan, "read", 256), 1.75),
        ("read_2m", "2 MiB read", on_file(plan, "read", 2 * MIB), 1.15),
    ]


def data(plan: Plan) -> Section:
    rows = []
    for name, title, job, bound in data_jobs(plan):
        row = beside_kernel(name, title, job)
        cells = {"ArckFS": row.cells["ArckFS"], "Floor": Cell(FLOOR, job)} | row.cells
        floor = Ratio("Time / floor", "ArckFS", "Floor", at_most=bound)
        rows.append(replace(row, cells=cells, ratios=[floor, *row.ratios]))

        # Level is enough where everyone is at the memory's limit.
        lead = 0.95 if name == "read_2m" else 1
        cells = {"ArckFS": Cell(ARCKFS, job, shown=False)} | {p: Cell(p, job) for p in plan.peers}
        ratios = [Ratio(f"Speed / {p}", p, "ArckFS", at_least=lead) for p in plan.peers]
        rows.append(replace(row, cells=cells, ratios=ratios, table="peers"))
    return Section("data", rows)


def metadata_jobs(plan: Plan) -> list[tuple[str, str, Workload, float]]:
    """With the least speed that each should have, against tmpfs's."""
    return [
        ("create", "create and close", on_names(plan, "create"), 5),
        ("open", "open and close", on_names(plan, "open"), 5),
        ("stat", "stat", on_names(plan, "stat"), 4),
        ("rename", "rename", on_names(plan, "rename"), 5),
        ("unlink", "unlink", on_names(plan, "unlink"), 8),
        ("readdir", "readdir, for each name", on_names(plan, "readdir", 4 * CALLS), 3),
        ("mail", "mail, 8 KiB", on_names(plan, "mail", 2 * NAMES)(io_bytes=8 * KIB), 4),
    ]


def metadata(plan: Plan) -> Section:
    rows = []
    for name, title, job, speed in metadata_jobs(plan):
        rows.append(beside_kernel(name, title, job, speed))
        if name == "mail":  # a disk takes milliseconds to sync
            rows[-1].cells["Disk"] = Cell(DISK, job(calls=plan.count(100)), shown=False)
    for name in ["stat", "open", "unlink"]:
        job = on_names(plan, name)(foreign=1)
        title = f"first {name} of another process's file"
        rows.append(beside_kernel(f"{name}_foreign", title, job, 4))
    return Section("metadata", rows)


def latency(plan: Plan) -> Section:
    rows = []
    for name, title, job, _ in [*data_jobs(plan), *metadata_jobs(plan)]:
        if name.endswith("_2m"):  # too few calls for these percentiles
            continue
        cells = {
            f"{column} {thousandths / 10:g}%": Cell(side, job(latency=1), f"p{thousandths}_ns")
            for column, side in [("ArckFS", ARCKFS), ("tmpfs", TMPFS)]
            for thousandths in [500, 990, 999]
        }
        rows.append(Row(f"latency_{name}", title, cells))
    return Section("latency", rows, turns=1)
