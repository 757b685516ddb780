"""The command line."""

import argparse
import json
import os
import platform
import re
import signal
import sys
import time
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from types import FrameType

from . import rows
from .against import side_by_side
from .arena import Setting
from .model import ARCKFS, OTHER, SIDES, Plan, Section, TurnFailed
from .process import run
from .results import Results, RowResult, summarise
from .tables import by_table, summary_of, table_of
from .turns import measure

TOP = Path(__file__).resolve().parents[2]
ENDING_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
MORE_TLS = "glibc.rtld.optional_static_tls=8192"

EXAMPLES = """examples:
  bench/run.py write_4k --sides floor     one row against its baseline
  bench/run.py metadata 'share_*' -t 3    a section, and some rows
  bench/run.py data --peer madfs=/opt/madfs/libmadfs.so
  bench/run.py --against ../old/build --shrink 4     every row, on two builds

Times are nanoseconds for each call. A ratio is the median of the turns', with their range.
The status is 1 if any side but a peer failed; a missed target does not change it."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({positive(count) for count in text.split(",")})


def directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).resolve()


def peer(text: str) -> tuple[str, Path]:
    name, _, library = text.partition("=")
    if not re.fullmatch(r"\w+", name) or name.lower() in SIDES:
        raise argparse.ArgumentTypeError(f"{name!r} cannot name a peer")
    path = Path(library).resolve()
    # The loader would only warn, and tmpfs would be measured under the peer's name.
    loaded = run(["env", f"LD_PRELOAD={path}", "LD_TRACE_LOADED_OBJECTS=1", "true"])
    if f"\t{path} (" not in loaded:
        raise argparse.ArgumentTypeError(f"{library!r} is not a library that can be preloaded")
    return name, path


def thread_counts() -> list[int]:
    """Powers of two, and then every core. The targets need two threads on any machine."""
    cores = max(len(os.sched_getaffinity(0)), 2)
    return sorted({cores, *(1 << power for power in range(cores.bit_length()))})


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Measures ArckFS beside tmpfs, a disk file system, the floor and any peers.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        metavar="ROW",
        help="rows, sections or patterns (default: all but module)",
    )
    add("-l", "--list", action="store_true", help="list the rows and their jobs, and run nothing")
    add("-s", "--sides", type=lambda text: text.split(","), help="only these, besides arckfs")
    add("-t", "--turns", type=positive, help="for every row (default: its section's, up to 5)")
    add(
        "--threads", type=counts, default=thread_counts(), help="such as 1,8,64 (default: by cores)"
    )
    add("--shrink", type=positive, default=1, metavar="N", help="divide sizes and counts by N")
    add("--peer", type=peer, action="append", default=[], metavar="NAME=LIBRARY")
    add("--build", type=directory, default=str(TOP / "build"), metavar="DIR")
    add("--against", type=directory, metavar="DIR", help="compare ArckFS with that build's")
    add("--seconds", type=float, default=2, help="with --against, for each job's turns (2)")
    memory = os.environ.get("ARCKFS_SHM_DIR", "/dev/shm")
    add("--memory", type=directory, default=memory, metavar="DIR", help=f"on tmpfs ({memory})")
    add("--disk", type=directory, default="/var/tmp", metavar="DIR", help="on a disk (/var/tmp)")
    add("--json", type=Path, metavar="FILE", help="write every turn's figures there")
    add("--docs", type=Path, metavar="FILE", help="write the tables into that page, with charts")
    add("--load", type=Path, metavar="FILE", help="take the results from that JSON; run nothing")
    return parser


def choose(sections: list[Section], options: argparse.Namespace) -> list[Section]:
    """Raises ValueError for a row or a side that there is not."""
    known = [*SIDES, *dict(options.peer)]
    for side in options.sides or []:
        if side not in known:
            raise ValueError(f"no side is called {side!r}; there are {', '.join(known)}")
    unused = set(options.rows)
    chosen = []
    for section in sections:
        sides = {ARCKFS, *(options.sides or set(known) - section.on_request)}
        by_default = not options.rows and (options.list or not section.only_if_named)
        kept = []
        for row in section.rows:
            names = [row.name, section.name]
            patterns = {p for p in options.rows if any(fnmatchcase(name, p) for name in names)}
            unused -= patterns
            cells = {title: cell for title, cell in row.cells.items() if cell.side in sides}
            ratios = [r for r in row.ratios if r.over in cells and r.under in [None, *cells]]
            if (patterns or by_default) and (ratios or any(c.shown for c in cells.values())):
                kept.append(replace(row, cells=cells, ratios=ratios))
        if kept:
            chosen.append(replace(section, rows=kept, turns=options.turns or section.turns))
    if unused:
        raise ValueError(f"no row matches {min(unused)!r}; --list names them")
    return chosen


def list_rows(sections: list[Section]) -> None:
    for section in sections:
        print(section.name)
        for row in section.rows:
            print(f"  {row.name:<24}{row.title}: {next(iter(row.cells.values())).job}")


def file_system_of(path: Path) -> str:
    return run(["findmnt", "--noheadings", "--output", "FSTYPE", "--target", path]).split()[-1]


def describe_machine(setting: Setting) -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    linux = ".".join(platform.release().split(".")[:2])
    meltdown = Path("/sys/devices/system/cpu/vulnerabilities/meltdown")
    if meltdown.exists() and "PTI" in meltdown.read_text():
        linux += " with page-table isolation, which slows system calls"
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model}; {system}; Linux {linux}; "
        f"{file_system_of(setting.disk)} on the disk"
    )


def processor_ticks() -> tuple[int, int]:
    """Those in which this machine had work to do, and those of them that its host withheld."""
    user, nice, system, _, _, hard, soft, stolen = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    return user + nice + system + hard + soft + stolen, stolen


def print_tables(found: list[RowResult], note: str) -> None:
    for name, table in by_table(found).items():
        print(table_of(table, name + note, pad=True), end="\n\n", flush=True)


def run_sections(sections: list[Section], options: argparse.Namespace) -> Results:
    setting = Setting(
        options.build,
        options.build,
        options.against,
        options.memory,
        options.disk,
        dict(options.peer),
    )
    if "libarckfs-preload" in os.environ.get("LD_PRELOAD", ""):
        raise ValueError("tmpfs cannot be measured fairly under 'arckfs run'")
    if file_system_of(setting.memory) != "tmpfs":
        raise ValueError(f"{setting.memory} is not on a tmpfs")
    if setting.other_build and not (setting.other_build / "lib/libarckfs-kvfs.so.1").exists():
        # The loader would fall back on this build's.
        raise ValueError(f"{setting.other_build} has no lib/libarckfs-kvfs.so.1; build all of it")
    machine = describe_machine(setting)
    results = Results(machine=machine, shrink=options.shrink, seconds=0, whole=False, rows=[])
    start, ticks = time.monotonic(), processor_ticks()
    for section in sections:
        before = time.monotonic()
        for row in section.rows:
            if row.skipped:
                print(f"Skipped {row.name}: {row.skipped}.")
        runnable = [row for row in section.rows if not row.skipped]
        found = list(measure(replace(section, rows=runnable), setting)) if runnable else []
        summaries = [summarise(summary, section.name, found) for summary in section.summaries]
        found += filter(None, summaries)
        print_tables(found, f", {time.monotonic() - before:.0f} s")
        results["rows"] += found
        results["seconds"] = time.monotonic() - start
        busy, stolen = (now - then for now, then in zip(processor_ticks(), ticks, strict=True))
        if stolen:
            results["machine"] = f"{machine}; the host withheld {stolen / busy:.0%} of the time"
        results["whole"] = section is sections[-1] and not (options.rows or options.against)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    return results


def unwind(number: int, _frame: FrameType | None) -> None:
    """Only once, so that a second signal does not cut the cleaning short."""
    for ending in ENDING_SIGNALS:
        signal.signal(ending, lambda *_: None)
    sys.exit(128 + number)


def main() -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    # Two builds' libraries need more static thread-local storage than glibc keeps by default.
    if options.against and MORE_TLS not in (tunables := os.environ.get("GLIBC_TUNABLES", "")):
        os.environ["GLIBC_TUNABLES"] = f"{tunables}:{MORE_TLS}".lstrip(":")
        os.execv(sys.executable, sys.orig_argv)
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)
    try:
        plan = Plan(options.shrink, options.threads, list(dict(options.peer)))
        sections = choose(rows.sections(plan), options)
        if options.against:
            sections = [section for section in sections if section.compared or options.rows]
            sections = [side_by_side(s, options.turns or 3, options.seconds) for s in sections]
        if options.list:
            list_rows(sections)
            return 0
        if options.docs:
            from .documentation import write_page  # only this needs matplotlib
        if options.load:
            results: Results = json.loads(options.load.read_text())
            print_tables(results["rows"], "")
        else:
            results = run_sections(sections, options)
        print(summary_of(results["rows"]))
        if options.docs:
            write_page(options.docs, results)
    except ValueError as error:
        parser.error(str(error))
    except (TurnFailed, OSError, ImportError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    cells = [cell for row in results["rows"] for cell in row["cells"].values()]
    return int(any(cell["failure"] and cell["side"].removeprefix(OTHER) in SIDES for cell in cells))
