"""Puts tables and charts in a page, between `<!-- results NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .results import Results, RowResult
from .tables import by_table, summary_of, table_of

CHARTED = ["data", "metadata", "applications", "fxmark", "filebench"]
# Text stays text, and the same results give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "arckfs", "font.size": 9}
MET, MISSED = "#4878a8", "#d08030"


def draw(rows: list[RowResult], path: Path) -> str:
    """Bars of each row's first ratio, with its range and its target. Returns what they show."""
    title = rows[0]["ratios"][0]["title"]
    figure = Figure(figsize=(7, 0.7 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        ratio = row["ratios"][0]
        if value := ratio["value"]:
            axes.barh(place, value["median"], 0.7, color=MISSED if ratio["met"] is False else MET)
            axes.plot([value["low"], value["high"]], [place, place], color="black", linewidth=0.8)
        if target := ratio["at_most"] or ratio["at_least"]:
            axes.plot([target, target], [place - 0.45, place + 0.45], color="firebrick")
    axes.axvline(1, color="gray", linewidth=0.6, linestyle=":")
    axes.set_yticks(range(len(rows)), [row["title"].replace("`", "") for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(title)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
    return title


def write_page(page: Path, results: Results) -> None:
    """Parts of the page that these results lack stay as they are. Its header tells of the last
    whole run, so a table from any other says so itself."""
    shrunk = f", with sizes divided by {results['shrink']}" if results["shrink"] != 1 else ""
    where = results["machine"] + shrunk
    parts = {}
    if whole := results.get("whole"):
        parts["run"] = f"The last whole run was on {where}.\n{summary_of(results['rows'])}"
    for name, rows in by_table(results["rows"]).items():
        parts[name] = table_of(rows)
        if name in CHARTED and all(row["ratios"] for row in rows):
            chart = Path("charts", f"{name}.svg")
            (page.parent / chart).parent.mkdir(exist_ok=True)
            with rc_context(STYLE):
                parts[name] += f"\n\n![{draw(rows, page.parent / chart)}]({chart})"
        if not whole:
            parts[name] += f"\n\nFrom a run of its own, on {where}."

    text = page.read_text()
    for name, part in parts.items():
        place = re.search(rf"<!-- results {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if not place:
            raise ValueError(f"{page} has no place for the results {name!r}")
        text = f"{text[: place.start(1)]}{part}\n\n{text[place.end(1) :]}"
    page.write_text(text)
