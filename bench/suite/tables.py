"""Results as Markdown tables, for a terminal and for the documentation alike."""

from .model import ARCKFS
from .results import RatioResult, RowResult


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{2 if abs(value) < 10 else 1}f}"


def describe(ratio: RatioResult) -> str:
    value = ratio["value"]
    if value is None:
        return "none"
    # A third digit where two would hide which side of its target it is on.
    close = round(value["median"], 2) in (ratio["at_most"], ratio["at_least"])
    text = f"{value['median']:.3f}" if close else number(value["median"])
    if len(value["turns"]) > 1:
        text += f" ({number(value['low'])}–{number(value['high'])})"
    if "row" in ratio:
        text += f" in `{ratio['row']}`"
    if ratio["met"] is None:
        return text
    bound = f"≥ {ratio['at_least']:g}" if ratio["at_most"] is None else f"≤ {ratio['at_most']:g}"
    return f"{text}, {bound} {'met' if ratio['met'] else '**missed**'}"


def columns_of(row: RowResult) -> tuple[dict[str, str], dict[str, str]]:
    """Its cells, and its ratios. What ArckFS defers goes beside its first cell."""
    cells: dict[str, str] = {}
    for title, cell in row["cells"].items():
        if not cell["shown"]:
            continue
        first = not cells
        cells[title] = number(cell["value"]["median"]) if cell["value"] else "failed"
        if first and cell["side"] == ARCKFS and cell["deferred_ns"]:
            cells["Deferred"] = number(cell["deferred_ns"]["median"])
    return cells, {ratio["title"]: describe(ratio) for ratio in row["ratios"]}


def table_of(rows: list[RowResult], corner: str = "", pad: bool = False) -> str:
    """With a line below it for each failure."""
    parts = [columns_of(row) for row in rows]
    titles = list(dict.fromkeys(title for half in (0, 1) for part in parts for title in part[half]))
    if "Deferred" in titles:  # which the first row may lack
        titles.remove("Deferred")
        titles.insert(1, "Deferred")
    lines = [[corner, *titles]]
    for row, (cells, ratios) in zip(rows, parts, strict=True):
        first = row["name"] if pad else row["title"]
        lines.append([first, *((cells | ratios).get(title, "") for title in titles)])
    if pad:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines = [
            [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines
        ]
    text = [f"| {' | '.join(line)} |" for line in lines]
    if not pad:
        text.insert(1, "|---|" + "--:|" * len(titles))
    failed: dict[str, dict[str, None]] = {}  # the rows' titles, for each failure
    for row in rows:
        for cell in row["cells"].values():
            if cell["failure"]:
                how = f"failed on {cell['side']}: {ascii(cell['failure'])}"
                failed.setdefault(how, {})[row["title"]] = None
    failures = [f"- {'; '.join(which)} {how}" for how, which in failed.items()]
    return "\n".join([*text, "", *failures]).strip()


def by_table(rows: list[RowResult]) -> dict[str, list[RowResult]]:
    tables: dict[str, list[RowResult]] = {}
    for row in rows:
        tables.setdefault(row["table"], []).append(row)
    return tables


def summary_of(rows: list[RowResult]) -> str:
    verdicts = [
        (row["name"], ratio["met"])
        for row in rows
        for ratio in row["ratios"]
        if ratio["at_most"] or ratio["at_least"]
    ]
    text = f"Targets met: {sum(met is True for _, met in verdicts)} of {len(verdicts)}."
    for words, verdict in [("Missed in", False), ("Not judged, since a side failed, in", None)]:
        if names := dict.fromkeys(name for name, met in verdicts if met is verdict):
            text += f" {words}: {', '.join(names)}."
    return text
