"""What a run found, as its JSON has it. Tables and charts are made from this alone."""

import math
import statistics
from typing import NotRequired, TypedDict

from .model import Ratio, Summary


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
    row: NotRequired[str]  # from which a summary took it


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


def summarise(summary: Summary, table: str, rows: list[RowResult]) -> RowResult | None:
    """A mean is taken turn by turn. The worst row is the one with the lowest median."""
    ratios = {row["name"]: row["ratios"][0] for row in rows if row["ratios"]}
    if not summary.rows or not ratios.keys() >= set(summary.rows):
        return None
    title = ratios[summary.rows[0]]["title"]
    ratio = RatioResult(title=title, value=None, at_most=None, at_least=summary.at_least, met=None)
    values = {name: value for name in summary.rows if (value := ratios[name]["value"])}
    if len(values) == len(summary.rows):
        if summary.worst:
            ratio["row"] = min(values, key=lambda name: values[name]["median"])
            ratio["value"] = values[ratio["row"]]
        else:
            turns = zip(*(value["turns"] for value in values.values()), strict=True)
            ratio["value"] = spread_of([statistics.geometric_mean(turn) for turn in turns])
    if ratio["value"] and summary.at_least:
        ratio["met"] = ratio["value"]["median"] >= summary.at_least
    return RowResult(name=summary.name, title=summary.title, table=table, cells={}, ratios=[ratio])
