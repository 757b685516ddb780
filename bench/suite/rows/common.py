"""Shapes of rows and of jobs, which several sections use."""

from ..model import ARCKFS, DISK, FLOOR, MIB, PAGE, TMPFS, Cell, Job, Plan, Ratio, Row
from ..workload import Workload

CALLS = 1 << 17
NAMES = 10_000


def beside_kernel(
    name: str, title: str, job: Job, speed: float | None = None, figure: str = "ns"
) -> Row:
    """ArckFS against tmpfs, whose `speed` it should reach that many times, and the disk."""
    columns = {"ArckFS": ARCKFS, "tmpfs": TMPFS, "Disk": DISK}
    cells = {column: Cell(side, job, figure, side != DISK) for column, side in columns.items()}
    ratios = [
        Ratio("Speed / tmpfs", "tmpfs", "ArckFS", at_least=speed),
        Ratio("Speed / disk", "Disk", "ArckFS"),
    ]
    return Row(name, title, cells, ratios)


def on_file(plan: Plan, name: str, io_bytes: int = PAGE, file_bytes: int = 256 * MIB) -> Workload:
    """Each page is read twice or written four times, on average; so first overwrites count."""
    unit = max(io_bytes, PAGE)
    size = plan.size(file_bytes, unit)
    passes = 4 if name == "write" else 2
    return Workload(name)(file_bytes=size, io_bytes=io_bytes, calls=passes * size // unit)


def on_names(plan: Plan, name: str, calls: int = CALLS) -> Workload:
    return Workload(name)(names=plan.count(NAMES, 16), calls=plan.count(calls, 16))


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
    return Row(name, title, cells, ratios)


def for_every_core(plan: Plan, job: Workload) -> Workload:
    """The counts suit two threads; more get more to do."""
    times = max(max(plan.threads) // 2, 1)
    return job(**{key: count * times for key, count in job.settings if key in ("names", "calls")})


def thread_counts(plan: Plan) -> list[int]:
    """Those above one, which every such row is compared with."""
    return [count for count in plan.threads if count > 1]
