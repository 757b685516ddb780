"""What the library offers beyond libc's calls, each against the usual way. They have no targets."""

from dataclasses import replace
from pathlib import Path

from ..model import ARCKFS, KIB, MIB, Cell, Plan, Ratio, Row, Section
from ..workload import Linked, Workload

PROTECT, NO_PROTECT, DELEGATE, NO_DELEGATE = 8, 16, 32, 64  # as in <arckfs/arckfs.h>


def gain(name: str, title: str, usual: Workload, special: Workload, figure: str = "ns") -> Row:
    cells = {"Without": Cell(ARCKFS, usual, figure), "With": Cell(ARCKFS, special, figure)}
    return Row(name, title, cells, [Ratio("Speed", "Without", "With")])


def customfs(plan: Plan) -> Section:
    rows = []
    for name, title, workload, size, calls in [
        ("kvfs_get", "KVFS get, 512 B", "flat_get", 512, 200_000),
        ("kvfs_set", "KVFS set, 512 B, against overwriting", "flat_set", 512, 50_000),
        ("kvfs_replace", "KVFS set, 512 B, against `O_TRUNC`", "flat_replace", 512, 50_000),
        ("kvfs_webproxy", "KVFS Webproxy, 512 B", "flat_webproxy", 512, 20_000),
        ("kvfs_webproxy_16k", "KVFS Webproxy, 16 KiB", "flat_webproxy", 16 * KIB, 5000),
        ("fpfs_stat", "FPFS stat", "deep_stat", 512, 50_000),
        ("fpfs_open", "FPFS open and close", "deep_open", 512, 50_000),
        ("fpfs_varmail", "FPFS Varmail, 512 B", "deep_varmail", 512, 10_000),
        ("fpfs_varmail_16k", "FPFS Varmail, 16 KiB", "deep_varmail", 16 * KIB, 4000),
    ]:
        job = Linked(workload, more_room=180 * MIB)(io_bytes=size, calls=plan.count(calls))
        if name.startswith("kvfs"):
            rows.append(gain(name, title, job, job(kvfs=1)))
        else:
            fpfs = replace(job, libfs="fpfs")
            rows.append(gain(name, title, job, fpfs))
            rows.append(gain(f"{name}_libc", "The same, preloaded", job(libc=1), fpfs(libc=1)))
    return Section("customfs", rows, turns=9)


def zerocopy(plan: Plan) -> Section:
    size = plan.size(128 * MIB, 4 * MIB)
    rows = []
    for name, title, usual, special in [
        ("peek", "Peek and scan", "scan_pread", "scan_peek"),
        ("patch", "Fill and patch", "fill_pwrite", "fill_patch"),
        ("streamed", "Fill and patch, streamed", "fill_pwrite", "fill_streamed"),
        ("base64", "Base64", "decode_copying", "decode_in_place"),
    ]:
        for kib in [4, 16, 64, 256, 1024, 4096]:
            job = Linked(usual, more_room=7 * size)(file_bytes=size, io_bytes=kib * KIB, calls=9)
            rows.append(
                gain(f"{name}_{kib}k", f"{title}, {kib} KiB", job, replace(job, name=special))
            )
    return Section("zerocopy", rows, turns=3)


def options(plan: Plan) -> Section:
    has_keys = "ospke" in Path("/proc/cpuinfo").read_text().split()
    sizes = {"file_bytes": plan.size(256 * MIB, 2 * MIB), "calls": plan.count(101)}
    large = "write_2m read_2m write_256k read_256k write_4k read_4k"
    small = "write_4k read_4k read_256 create patch_4k write_256"
    rows = []
    for option, workload, flags, figures in [
        ("delegation", "large_calls", DELEGATE | NO_PROTECT, large),
        ("protection", "small_calls", PROTECT | NO_DELEGATE, small),
    ]:
        job = Linked(workload, more_room=32 * MIB)(**sizes, attach_flags=NO_PROTECT | NO_DELEGATE)
        skipped = (
            "this processor has no protection keys" if flags & PROTECT and not has_keys else None
        )
        for figure in figures.split():
            title = f"{option.title()}, `{figure}`"
            row = gain(f"{option}_{figure}", title, job, job(attach_flags=flags), figure)
            rows.append(replace(row, skipped=skipped))
    return Section("options", rows)
