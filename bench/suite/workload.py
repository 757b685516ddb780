"""The job that most rows use: one of arckfs-workload's. bench/workloads.h has the settings."""

import json
from dataclasses import dataclass, replace

from .arena import Place
from .model import FLOOR, Figures, TurnFailed


@dataclass(frozen=True)
class Workload:
    name: str
    settings: tuple[tuple[str, int], ...] = ()
    trust_group: bool = False
    program: str = "arckfs-workload"

    def __call__(self, **settings: int) -> "Workload":
        """The same, with these settings too."""
        return replace(self, settings=tuple(sorted((dict(self.settings) | settings).items())))

    def __str__(self) -> str:
        return " ".join(self.words())

    def words(self) -> list[str]:
        return [self.name, *(f"{name}={value}" for name, value in self.settings)]

    def run(self, place: Place) -> Figures:
        words = (self(floor=1) if place.side == FLOOR else self).words()
        program = place.build / "libexec" / self.program
        output = place.run(program, place.directory, *words, trust_group=self.trust_group)
        # A peer may print things of its own.
        lines = [line for line in output.splitlines() if line.startswith('{"')]
        if not lines:
            raise TurnFailed("it printed no figures")
        figures: Figures = json.loads(lines[-1])
        if figures.get("huge_pages") == 0:
            raise TurnFailed("the floor needs huge pages, and the kernel gave none")
        return figures
