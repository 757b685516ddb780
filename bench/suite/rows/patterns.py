"""The patterns of the papers' benchmarks. They have no targets."""

from dataclasses import replace

from ..fio import Fio
from ..model import ARCKFS, DISK, KIB, MIB, PAGE, TMPFS, Cell, Plan, Ratio, Row, Section
from ..workload import Workload
from .common import CALLS, NAMES, beside_kernel, for_every_core, on_names, thread_counts


def by_threads(name: str, title: str, jobs: dict[int, Workload]) -> Row:
    """A column of speeds against tmpfs for each number of threads."""
    cells = {}
    ratios = []
    for count, job in jobs.items():
        cells[f"ArckFS, {count}"] = Cell(ARCKFS, job(threads=count))
        cells[f"tmpfs, {count}"] = Cell(TMPFS, job(threads=count), shown=False)
        ratios.append(Ratio(f"Speed / tmpfs, {count}", f"tmpfs, {count}", f"ArckFS, {count}"))
    return Row(name, title, cells, ratios)


def fxmark(plan: Plan) -> Section:
    def job(name: str, calls: int = CALLS // 4, **settings: int) -> Workload:
        return for_every_core(plan, on_names(plan, name, calls))(**settings)

    truncate = job("truncate", NAMES)
    truncate = replace(truncate, more_room=dict(truncate.settings)["calls"] * PAGE)
    rows = []
    for name, title, work in [
        ("DWTL", "shorten a private file by 4 KiB", truncate),
        ("MRPL", "open a private file", job("open", apart=1)),
        ("MRPM", "open a file at random", job("open")),
        ("MRPH", "open the same file", job("open_one")),
        ("MRDL", "list a private directory", job("readdir", 2 * CALLS, apart=1)),
        ("MRDM", "list a shared directory", job("readdir", 2 * CALLS)),
        ("MWCL", "create in a private directory", job("create", apart=1)),
        ("MWCM", "create in a shared directory", job("create")),
        ("MWUL", "unlink in a private directory", job("unlink", apart=1)),
        ("MWUM", "unlink in a shared directory", job("unlink")),
        ("MWRL", "rename in a private directory", job("rename", apart=1)),
        ("MWRM", "move to a shared directory", job("move", apart=1)),
    ]:
        jobs = {count: work(names=count) if name == "MRPL" else work for count in plan.threads}
        rows.append(by_threads(name, f"{name}: {title}", jobs))
    return Section("fxmark", rows, turns=1)


def filebench(plan: Plan) -> Section:
    rows = []
    for name, size, files, loops in [
        ("fileserver", 128 * KIB, 500, 1000),
        ("webserver", 16 * KIB, 1000, 2000),
        ("webproxy", 16 * KIB, 1000, 2000),
        ("varmail", 16 * KIB, 1000, 2000),
    ]:
        jobs = {}
        for count in plan.threads:
            names, calls = count * plan.count(files, 4), count * plan.count(loops, 4)
            job = Workload(name, more_room=(2 * names + calls) * size)
            jobs[count] = job(io_bytes=size, names=names, calls=calls)
        rows.append(by_threads(name, name.title(), jobs))
    return Section("filebench", rows, turns=1)


def fio(plan: Plan) -> Section:
    def job(file: str, threads: int = 1) -> Fio:
        return Fio(file, plan.size(256 * MIB, 2 * MIB), plan.count(200, 5), threads)

    jobs = [(job(file), "") for file in ["sizes", "sync", "mix"]]
    jobs += [(job("threads", count), f"_x{count}") for count in thread_counts(plan)]
    rows = [
        beside_kernel(f"fio_{case}{suffix}", f"`{case}{suffix}`", work, figure=case)
        for work, suffix in jobs
        for case in work.cases()
    ]
    return Section("fio", rows, turns=1, on_request=frozenset([DISK]))
