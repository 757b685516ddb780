"""Every row of the suite, and its target."""

from dataclasses import replace

from .model import (
    ARCKFS,
    DISK,
    FLOOR,
    GIB,
    KIB,
    MIB,
    TMPFS,
    Cell,
    Job,
    Plan,
    Ratio,
    Row,
    Section,
)
from .workload import Workload

PAGE = 4 * KIB
CALLS = 1 << 18
NAMES = 10_000


def room_for(file_bytes: int = 0, names: int = 0) -> int:
    """A shadow for every page, a page for every name, and some to spare."""
    return (2 * file_bytes + PAGE * names) * 5 // 4 + 64 * MIB


def beside_kernel(
    name: str, title: str, job: Job, room: int, speed: float | None = None, figure: str = "ns"
) -> Row:
    """ArckFS against tmpfs, whose `speed` it should reach that many times, and the disk."""
    columns = {"ArckFS": ARCKFS, "tmpfs": TMPFS, "Disk": DISK}
    cells = {column: Cell(side, job, figure, side != DISK) for column, side in columns.items()}
    ratios = [
        Ratio("Speed / tmpfs", "tmpfs", "ArckFS", at_least=speed),
        Ratio("Speed / disk", "Disk", "ArckFS"),
    ]
    return Row(name, title, cells, ratios, pool_bytes=room)


def on_file(plan: Plan, name: str, io_bytes: int = PAGE, file_bytes: int = 256 * MIB) -> Workload:
    """Calls that move the file four times over, or as many as that takes with pages."""
    unit = max(io_bytes, PAGE)
    size = plan.size(file_bytes, unit)
    return Workload(name)(file_bytes=size, io_bytes=io_bytes, calls=4 * size // unit)


def room_of(job: Workload) -> int:
    settings = dict(job.settings)
    return room_for(settings.get("file_bytes", 0), settings.get("names", 0))


def on_names(plan: Plan, name: str, calls: int = CALLS) -> Workload:
    return Workload(name)(names=plan.count(NAMES, 16), calls=plan.count(calls, 16))


def data(plan: Plan) -> Section:
    rows = []
    for name, title, job, bound in [
        ("write_4k", "4 KiB random write", on_file(plan, "write"), 1.3),
        ("write_256", "256 B random write", on_file(plan, "write", 256), 1.4),
        ("append_4k", "4 KiB append", on_file(plan, "append"), 1.4),
        ("write_2m", "2 MiB write", on_file(plan, "write", 2 * MIB), 1.25),
        ("read_4k", "4 KiB random read", on_file(plan, "read"), 1.35),
        ("read_256", "256 B random read", on_file(plan, "read", 256), 1.75),
        ("read_2m", "2 MiB read", on_file(plan, "read", 2 * MIB), 1.15),
    ]:
        row = beside_kernel(name, title, job, room_of(job))
        cells = {"ArckFS": row.cells["ArckFS"], "Floor": Cell(FLOOR, job)} | row.cells
        floor = Ratio("Time / floor", "ArckFS", "Floor", at_most=bound)
        rows.append(replace(row, cells=cells, ratios=[floor, *row.ratios]))

        # Level is enough where everyone is at the memory's limit.
        lead = 0.95 if name == "read_2m" else 1
        cells = {"ArckFS": Cell(ARCKFS, job, shown=False)} | {p: Cell(p, job) for p in plan.peers}
        ratios = [Ratio(f"Speed / {p}", p, "ArckFS", at_least=lead) for p in plan.peers]
        rows.append(replace(row, cells=cells, ratios=ratios, table="peers"))
    return Section("data", rows)


def metadata(plan: Plan) -> Section:
    def job(name: str, calls: int = CALLS // 2) -> Workload:
        return on_names(plan, name, calls)

    rows = [
        beside_kernel(name, title, work, room_of(work), speed)
        for name, title, work, speed in [
            ("create", "create and close", job("create"), 5),
            ("open", "open and close", job("open"), 5),
            ("stat", "stat", job("stat"), 4),
            ("rename", "rename", job("rename"), 5),
            ("unlink", "unlink", job("unlink"), 8),
            ("readdir", "readdir, for each name", job("readdir", 2 * CALLS), 3),
            ("mail", "mail, 8 KiB", job("mail", 4000)(io_bytes=8 * KIB), 4),
            ("stat_foreign", "first stat of another's file", job("stat")(foreign=1), None),
            ("open_foreign", "first open of another's file", job("open")(foreign=1), None),
            ("unlink_foreign", "unlink of another's file", job("unlink")(foreign=1), None),
        ]
    ]
    return Section("metadata", rows)


def scaling(
    name: str, title: str, job: Workload, threads: int, sides: list[str], gain: float | None = None
) -> Row:
    """So many threads against one, which does all of the same work."""
    cells: dict[str, Cell] = {}
    ratios = []
    for side in sides:
        column = {ARCKFS: "ArckFS", FLOOR: "Floor"}.get(side, side)
        cells[column] = Cell(side, job(threads=threads), shown=side != FLOOR)
        cells[f"{column} alone"] = Cell(side, job(threads=1), shown=False)
        bound = gain if side == ARCKFS else None
        ratios.append(Ratio(f"{column} / one thread", f"{column} alone", column, at_least=bound))
    return Row(name, title, cells, ratios, pool_bytes=room_of(job))


def for_every_core(plan: Plan, job: Workload) -> Workload:
    """The counts suit two threads; more get more to do."""
    times = max(max(plan.threads) // 2, 1)
    return job(**{key: count * times for key, count in job.settings if key in ("names", "calls")})


def threads(plan: Plan) -> Section:
    write = for_every_core(plan, on_file(plan, "write"))
    create = for_every_core(plan, on_names(plan, "create")(names=plan.count(4 * NAMES, 16)))
    read = on_file(plan, "read_beside_writes")
    rows = []
    for count in (count for count in plan.threads if count > 1):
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
        row = beside_kernel(name, title, job, room_of(job), 1)
        row.cells["Share"] = Cell(ARCKFS, job, "least_share", shown=False)
        row.ratios.append(Ratio("Lesser share", "Share", at_least=0.25))
        rows.append(row)

    job = Workload("take_turns")(file_bytes=plan.size(2 * MIB), calls=plan.count(100_000, 16))
    grouped = replace(job, trust_group=True)
    rows.append(beside_kernel("turns_group", "strict turns, trust group", grouped, 0, 1))
    rows.append(beside_kernel("turns", "strict turns, no group", job(calls=plan.count(2000, 16)), 0))
    return Section("sharing", rows, turns=3, on_request=frozenset([DISK]))


def sections(plan: Plan) -> list[Section]:
    return [section(plan) for section in [data, metadata, threads, sharing]]
