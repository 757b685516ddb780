"""Threads of one process, and processes that share a file or a directory."""

from dataclasses import replace

from ..model import ARCKFS, DISK, FLOOR, GIB, MIB, TMPFS, Cell, Plan, Ratio, Row, Section
from ..workload import Linked, Workload
from .common import NAMES, beside_kernel, for_every_core, on_file, on_names, scaling, thread_counts
from .costs import slowdown


def threads(plan: Plan) -> Section:
    write = for_every_core(plan, on_file(plan, "write"))
    create = for_every_core(plan, on_names(plan, "create")(names=plan.count(4 * NAMES, 16)))
    read = on_file(plan, "read_beside_writes")
    rows = []
    for count in thread_counts(plan):
        for name, title, job, sides, gain in [
            ("write", "{} write one file", write, [ARCKFS, TMPFS, FLOOR], 1.7),
            ("create", "{} create in one directory", create, [ARCKFS, TMPFS], 1.7),
            ("reader", "One of {} reads, beside writes", read, [ARCKFS, TMPFS, FLOOR], 0.9),
        ]:
            bound = gain if count == 2 else None
            rows.append(scaling(f"{name}_x{count}", title.format(count), job, count, sides, bound))
    return Section("threads", rows, turns=3)


def sharing(plan: Plan) -> Section:
    def writes(file_bytes: int) -> Workload:
        return Workload("share_file")(file_bytes=plan.size(file_bytes))

    rows = []
    for name, title, job in [
        ("share_2m", "4 KiB writes, 2 MiB file", writes(2 * MIB)),
        ("share_1g", "4 KiB writes, 1 GiB file", writes(GIB)),
        ("share_10", "create and unlink, 10 names", Workload("share_directory")(names=10)),
        ("share_100", "create and unlink, 100 names", Workload("share_directory")(names=100)),
    ]:
        job = job(milliseconds=plan.count(600, 10))
        row = beside_kernel(name, title, job, 1)
        row.cells["Share"] = Cell(ARCKFS, job, "least_share", shown=False)
        row.ratios.append(Ratio("Lesser share", "Share", at_least=0.25))
        rows.append(row)

    job = Workload("take_turns")(file_bytes=plan.size(2 * MIB), calls=plan.count(100_000, 16))
    grouped = replace(job, trust_group=True)
    rows.append(beside_kernel("turns_group", "strict turns, trust group", grouped, 1))
    apart = job(calls=plan.count(2000, 16))
    rows.append(beside_kernel("turns", "strict turns, no group", apart, 0.3))
    return Section("sharing", rows, turns=3, on_request=frozenset([DISK]))


def hand_off(plan: Plan) -> Section:
    columns = {
        "Whole": "whole_ns",
        "Settle": "settle_ns",
        "Lease to read": "read_ns",
        "Lease to write": "write_ns",
        "A bare request": "request_ns",
    }
    rows = []
    for name, title, size, calls in [
        ("2m", "2 MiB file", 2 * MIB, 800),
        ("1g", "1 GiB file", GIB, 80),
    ]:
        job = Linked("hand_off")(file_bytes=plan.size(size), calls=plan.count(calls, 8))
        cells = {column: Cell(ARCKFS, job, figure) for column, figure in columns.items()}
        rows.append(Row(f"hand_off_{name}", title, cells))
    small, large = rows
    large.cells["Small"] = replace(small.cells["Whole"], shown=False)
    large.ratios.append(Ratio("Whole / 2 MiB's", "Whole", "Small", at_most=1.5))
    return Section("hand_off", rows, turns=3)


def large_directory(plan: Plan) -> Section:
    job = Workload("large_directory")(calls=plan.count(200, 8), milliseconds=2000)
    large, small = job(names=plan.count(1_000_000)), job(names=plan.count(1000))
    rows = []
    for name, title, figure in [
        ("directory_turn", "Two processes create in turn", "turn_ns"),
        ("directory_lookup", "A new process's first lookup", "lookup_ns"),
    ]:
        cells = {
            "A million names": Cell(ARCKFS, large, figure),
            "A thousand": Cell(ARCKFS, small, figure),
        }
        rows.append(slowdown(name, title, cells, 2))
    cells = {"Memory": Cell(ARCKFS, large, "private_mib", shown=False)}
    ratios = [Ratio("Private MiB", "Memory", at_most=16)]
    rows.append(Row("directory_memory", "A new process looks up every name", cells, ratios))
    return Section("large_directory", rows, turns=3)
