"""Runs a job file of bench/fio."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .arena import Place
from .model import Figures, TurnFailed

FILES = Path(__file__).resolve().parents[1] / "fio"


@dataclass(frozen=True)
class Fio:
    name: str
    file_bytes: int
    milliseconds: int
    threads: int

    def path(self) -> Path:
        return FILES / f"{self.name}.fio"

    def cases(self) -> list[str]:
        sections = re.findall(r"^\[(.*)\]$", self.path().read_text(), re.MULTILINE)
        return [name for name in sections if name not in ["global", "fill", "check"]]

    def room(self) -> int:
        return 2 * self.file_bytes

    def run(self, place: Place) -> Figures:
        """Nanoseconds for each read or write, by case."""
        place.run("mkdir", place.work)
        environment = os.environ | {
            "DIRECTORY": str(place.work).replace(":", r"\:"),
            "SIZE": str(self.file_bytes),
            "RUNTIME": f"{self.milliseconds}ms",
            "THREADS": str(self.threads),
        }
        output = place.run("fio", "--output-format=json", self.path(), env=environment)
        report, _ = json.JSONDecoder().raw_decode(output, output.index('{\n  "fio version"'))
        jobs = {job["jobname"]: job for job in report["jobs"]}
        if jobs["check"]["read"]["io_bytes"] != self.file_bytes:
            raise TurnFailed("fio did not check the whole file")
        rates = {
            case: jobs[case]["read"]["iops"] + jobs[case]["write"]["iops"] for case in self.cases()
        }
        if 0 in rates.values():
            raise TurnFailed("one of fio's jobs did nothing")
        return {case: 1e9 / rate for case, rate in rates.items()}
