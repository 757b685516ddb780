"""The memory that a client costs while it sleeps."""

import re
import select
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from ..arena import Place
from ..model import ARCKFS, KIB, TMPFS, Cell, Figures, Plan, Row, Section, TurnFailed
from ..pool import Pool, new_pool
from ..process import LIMIT_SECONDS, started
from .stalls import PROCESS_BYTES

# Each new shell writes a file and keeps it open, prints its pid, and sleeps until its input ends.
SLEEPERS = """
mkdir "$0"; cd "$0"; exec 4<&0
for name; do sh -ec 'exec 3>"$0"; echo data >&3; echo $$; read -r _ || :' "$name" <&4 & done
exec >&-; wait
"""


def kibibytes_of(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[0])


def shared_kibibytes(pool: Pool, verifier_pid: int) -> Figures:
    """What the pool's own files in /dev/shm have allocated, and the verifier's private memory."""
    info = pool.path.stat()
    tops = list(Path("/dev/shm").glob(f"arckfs-*-{info.st_dev}-{info.st_ino}-*"))
    if not tops:
        raise TurnFailed("the pool has no control file in /dev/shm")
    files = [*tops, *(path for top in tops for path in top.rglob("*"))]
    return {
        "control_kib": sum(path.stat().st_blocks for path in files) * 512 / KIB,
        "verifier_kib": kibibytes_of(verifier_pid, "RssAnon"),
    }


@dataclass(frozen=True)
class Sleepers:
    """Its figures are KiB for each of them."""

    count: int

    def room(self) -> int:
        return 0

    def run(self, place: Place) -> Figures:
        if not place.pool:
            return self.measure(place)
        # On a pool of its own, since neither a verifier nor a control file need shrink again.
        path = place.scratch / "sleepers.pool"
        with new_pool(place.build, path, self.count * PROCESS_BYTES) as pool:
            figures = self.measure(replace(place, directory=path.with_suffix(""), pool=pool))
            pool.check()
            return figures

    def measure(self, place: Place) -> Figures:
        verifier_pid = place.pool.settle().daemon_pid if place.pool else 0
        before = shared_kibibytes(place.pool, verifier_pid) if place.pool else {}
        command = place.command("sh", "-ec", SLEEPERS, place.work, *map(str, range(self.count)))
        with started(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as running:
            given, output = running.process.stdin, running.process.stdout
            assert given and output
            pids: list[int] = []
            while len(pids) < self.count:
                if not select.select([output], [], [], LIMIT_SECONDS)[0]:
                    raise TurnFailed(f"only {len(pids)} clients started")
                if not (line := output.readline()):
                    running.process.wait()
                    raise running.failure()
                pids.append(int(line))
            after = shared_kibibytes(place.pool, verifier_pid) if place.pool else {}
            sums = {name: after[name] - before[name] for name in after}
            sums["private_kib"] = sum(kibibytes_of(pid, "RssAnon") for pid in pids)
            sums["tables_kib"] = sum(kibibytes_of(pid, "VmPTE") for pid in pids)
            given.close()
            running.process.wait()
        sums["total_kib"] = sum(sums.values())
        return {name: total / self.count for name, total in sums.items()}


def clients(plan: Plan) -> Section:
    job = Sleepers(plan.count(1000, 2))
    columns = {
        "Private": "private_kib",
        "Page tables": "tables_kib",
        "Control file": "control_kib",
        "Verifier": "verifier_kib",
        "In all": "total_kib",
    }
    cells = {column: Cell(ARCKFS, job, figure) for column, figure in columns.items()}
    cells["In all, on tmpfs"] = Cell(TMPFS, job, "total_kib")
    row = Row("client_memory", "KiB for each of 1,000 sleeping clients", cells)
    return Section("clients", [row], turns=1, compared=False)
