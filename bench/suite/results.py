"""What a run found, as its JSON has it. Tables and charts are made from this alone."""

import math
import statistics
from typing import TypedDict

from .model import Ratio


class Spread(TypedDict):
    median: float
    low: float
    high: float
    turns: list[float]


class CellResult(TypedDict):
    side: str
    job: str
    shown: bool
    value: Spread | None
    deferred_ns: Spread | None
    failure: str | None


class RatioResult(TypedDict):
    title: str
    value: Spread | None  # none if a cell failed
    at_most: float | None
    at_least: float | None
    met: bool | None


class RowResult(TypedDict):
    name: str
    title: str
    table: str
    cells: dict[str, CellResult]
    ratios: list[RatioResult]


class Results(TypedDict):
    machine: str
    shrink: int
    seconds: float
    whole: bool  # every row of the suite was run
    rows: list[RowResult]


def spread_of(turns: list[float]) -> Spread | None:
    if not turns:
        return None
    return Spread(median=statistics.median(turns), low=min(turns), high=max(turns), turns=turns)


def ratio_of(ratio: Ratio, cells: dict[str, CellResult]) -> RatioResult:
    """Turn by turn, since the two cells of a turn ran under the same conditions. The disk takes
    only the first turns."""
    value = cells[ratio.over]["value"]
    if value and ratio.under is not None:
        under = cells[ratio.under]["value"]
        pairs = zip(value["turns"], under["turns"], strict=False) if under else iter([])
        value = spread_of([a / b for a, b in pairs])
    if value and ratio.interval:
        # Each turn is below the true median with probability one half, whatever the noise is like.
        turns = sorted(value["turns"])
        outside = max(int(len(turns) / 2 - 0.98 * math.sqrt(len(turns)) - 0.5), 0)
        value["low"], value["high"] = turns[outside], turns[-1 - outside]
    met = None
    if value and ratio.at_most is not None:
        met = value["median"] <= ratio.at_most
    if value and ratio.at_least is not None:
        met = value["median"] >= ratio.at_least
    return RatioResult(
        title=ratio.title, value=value, at_most=ratio.at_most, at_least=ratio.at_least, met=met
    )
