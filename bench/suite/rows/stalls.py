"""Whether anybody stalls anybody: crowds, long work for the verifier, and rest."""

from dataclasses import dataclass, replace

from ..arena import Place
from ..model import ARCKFS, GIB, KIB, MIB, PAGE, TMPFS, Cell, Figures, Plan, Ratio, Row, Section
from ..workload import Linked, Workload

BYSTANDERS_ROUND_BYTES = 16 * KIB + PAGE  # its share of an append, and a file to open
PROCESS_BYTES = 256 * KIB  # a client's first grants and its log


@dataclass(frozen=True)
class WithVerifier(Workload):
    """One that is told which process the verifier is."""

    def run(self, place: Place) -> Figures:
        pid = place.pool.settle().daemon_pid if place.pool else 0
        return Workload.run(self(verifier_pid=pid), place)


def crowd_row(name: str, title: str, job: Workload, at_most: float | None = 2) -> Row:
    """A linked job is compared with the same calls through libc."""
    plain = Workload(job.name, job.settings, more_room=job.more_room)
    cells = {"ArckFS": Cell(ARCKFS, job), "tmpfs": Cell(TMPFS, plain)}
    return Row(name, title, cells, [Ratio("Time / tmpfs", "ArckFS", "tmpfs", at_most=at_most)])


def bystander_row(plan: Plan, name: str, title: str, load: Workload, on_tmpfs: bool = True) -> Row:
    rounds = plan.count(16_384, 32)
    job = replace(load, more_room=load.more_room + 2 * rounds * BYSTANDERS_ROUND_BYTES)
    job = job(bystander=rounds)
    columns = {
        "`flock`": "flock_us",
        "First open": "open_us",
        "Append": "append_us",
        "Longest call": "longest_us",
    }
    cells = {column: Cell(ARCKFS, job, figure) for column, figure in columns.items()}
    cells["Worst"] = Cell(ARCKFS, job, "p99_us", shown=False)
    if on_tmpfs:
        cells["tmpfs, worst 99%"] = Cell(TMPFS, job, "p99_us")
        cells["tmpfs, longest"] = Cell(TMPFS, job, "longest_us")
    ratios = [Ratio("Worst 99%", "Worst", at_most=1000)]
    return Row(f"beside_{name}", title, cells, ratios, table="bystander")


def stalls(plan: Plan) -> Section:
    """Names and titles have the full counts, whatever --shrink makes of them."""
    milliseconds = plan.count(500, 5)
    processes = plan.count(300, 3)
    turns = Workload("lock_turns", more_room=processes * PROCESS_BYTES)(
        processes=processes, calls=6 * processes
    )
    appends = Workload("crowd_appends")(file_bytes=plan.size(256 * MIB), milliseconds=milliseconds)
    crowds, bystanders = [], []

    for call, flock in [("lockf", 0), ("flock", 1)]:
        name, title = f"crowd_{call}", f"300 processes take turns at `{call}`"
        job = turns(flock=flock, hold_us=200)
        crowds.append(crowd_row(name, title, job))
        bystanders.append(bystander_row(plan, call, title, job))
    crowds.append(crowd_row("crowd_no_pause", "The same, with no pause", turns(flock=1), None))

    for count in [64, 1000]:
        for kind, words, apart in [("one", "one descriptor", 0), ("own", "a descriptor each", 1)]:
            name, title = f"{count}_{kind}", f"{count:,} threads append, {words}"
            job = appends(threads=plan.count(count, 3), apart=apart)
            crowds.append(crowd_row(f"crowd_{name}", title, job))
            linked = Linked(job.name, job.settings)
            crowds.append(crowd_row(f"crowd_{name}_linked", "The same, linked", linked))
            bystanders.append(bystander_row(plan, name, title, job))
    job = replace(appends, more_room=turns.more_room)(processes=processes)
    title = "300 processes append, one descriptor"
    crowds.append(crowd_row("crowd_processes", title, job, None))
    grouped = replace(job, trust_group=True)
    crowds.append(crowd_row("crowd_group", "The same, in a trust group", grouped, None))
    many = plan.count(1000, 3)
    for kind, words, apart in [("one", "one descriptor", 0), ("own", "a descriptor each", 1)]:
        job = replace(appends, more_room=many * PROCESS_BYTES)(processes=many, apart=apart)
        crowds.append(crowd_row(f"crowd_log_{kind}", f"1,000 processes append, {words}", job))

    job = Workload("large_hand_off")(names=plan.count(1_000_000))
    title = "A million new files are handed off"
    bystanders.append(bystander_row(plan, "hand_off", title, job, on_tmpfs=False))
    size = plan.size(4 * GIB)  # which gets no shadows
    job = Workload("large_removal", more_room=-size)(file_bytes=size, milliseconds=milliseconds)
    bystanders.append(bystander_row(plan, "removal", "A file of 4 GiB is removed", job))

    names = plan.count(250_000, 2)
    job = Workload("two_settlings", more_room=names * PAGE)(names=names)
    cells = {"At once": Cell(ARCKFS, job(threads=2)), "In turn": Cell(ARCKFS, job(threads=1))}
    ratios = [Ratio("Time ratio", "At once", "In turn", at_most=0.65)]
    title = "Two directories of 250,000 new files"
    settlings = Row("two_settlings", title, cells, ratios, table="settlings")

    sleepers, waiters = plan.count(1000, 2), plan.count(200, 2)
    job = WithVerifier("rest", more_room=(sleepers + waiters) * PROCESS_BYTES)(
        processes=sleepers, waiters=waiters, milliseconds=4 * milliseconds
    )
    cells = {
        "Whole": Cell(ARCKFS, job, "percent", shown=False),
        "tmpfs": Cell(TMPFS, job, "percent"),
    }
    title = "1,000 sleeping clients and 200 that wait for a lock"
    rest = Row("at_rest", title, cells, [Ratio("ArckFS", "Whole", at_most=1)], table="rest")

    return Section("stalls", [*crowds, *bystanders, settlings, rest], turns=3, compared=False)
