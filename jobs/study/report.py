"""Writes the figures as PDF and PNG, and one HTML page that needs no other file."""

from __future__ import annotations

import base64
import re
import shlex
from html import escape
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from study import figures
from study.results import PARTS, Measurement, Point, points_of, verdict
from study.runs import WARM_UP_STEPS, Study

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76em; margin: 2em auto; padding: 0 1em }
img { width: 36em; max-width: 100% }
table { border-collapse: collapse; font-size: 13px }
th, td { padding: 0.2em 0.7em; text-align: right; border-bottom: 1px solid #ccc }
"""


def saved(study: Study, name: str, figure: Figure) -> str:
    folder = study.folder / "figures"
    folder.mkdir(exist_ok=True)
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # some publishers refuse Type 3 fonts
        figure.savefig(folder / f"{name}.pdf")
    figure.savefig(folder / f"{name}.png", dpi=200)
    data = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
    return f'<img alt="{name}" src="data:image/png;base64,{data}">'


def table(rows: list[list[str]]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return f"<table>{line('th', rows[0])}{''.join(line('td', row) for row in rows[1:])}</table>"


def measured_table(study: Study, points: list[Point]) -> str:
    parts = PARTS | {"hidden_ms": "hidden communication"}
    rows = [["Ranks", "Nodes", "Batch", "Runs", "Images/s", "Range", "Efficiency"]]
    rows[0] += [f"{title}, ms" for title in parts.values()]
    for point in points:
        rows.append(
            [
                f"{point.ranks}{' (oversubscribed)' if point.oversubscribed else ''}",
                str(point.repeats[0].summary["nodes"]),
                str(study.global_batch(point.ranks)),
                str(len(point.rates)),
                f"{median(point.rates):,.1f}",
                f"{min(point.rates):,.1f} to {max(point.rates):,.1f}",
                f"{point.efficiency:.0%}",
                *(f"{point.milliseconds(part):.2f}" for part in parts),
            ]
        )
    return table(rows)


def projection_section(study: Study, projection: dict[str, Any]) -> str:
    rows = [["Projected efficiency on ranks", *map(str, projection["ranks"])]]
    for strategy in projection["strategies"]:
        rows.append([strategy["name"], *(f"{value:.0%}" for value in strategy["efficiency"])])
    return f"""<h2>Projection</h2>
<p><strong>These are not measurements.</strong> A model replays the measured times of the layers
({projection["compute_ms"]:.1f} ms a step) against sums over links of {projection["link_gbit"]:.3g}
Gbit/s ({projection["link"]}) and {projection["link_us"]:.1f} &micro;s a round. It leaves out slow
ranks, congested switches and the file system, so expect less.</p>
{saved(study, "projection", figures.projected(projection))}
{table(rows)}"""


def write_report(
    study: Study, measurements: list[Measurement], projection: dict[str, Any] | None
) -> str:
    """Returns the verdict."""
    points = points_of(measurements)
    first = measurements[0]
    config = (first.run.folder / "out/config.ini").read_text()
    model = "".join(re.findall(r"^model = (.*)", config, re.MULTILINE))
    batch = f"{study.batch} samples a rank" if study.kind == "weak" else f"batch {study.batch}"
    title = f"{study.kind.capitalize()} scaling of {model}, {batch}"
    sentence = verdict(study.kind, points)
    drawings = [figures.throughput, figures.efficiency, figures.breakdown]
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title><style>{STYLE}</style>
<h1>{escape(title)}</h1>
<p><strong>{escape(sentence)}</strong></p>
{"".join(saved(study, draw.__name__, draw(title, points)) for draw in drawings)}
<h2>Measurements</h2>
{measured_table(study, points)}
<p>Device: {escape(first.summary["device_model"])}; threads on each rank: {study.threads}. Each run
took {study.steps} steps, loading included, of which the first {WARM_UP_STEPS} were not timed.
Points are medians, and bars reach from the slowest run to the fastest. Ideal is the rate of the
smallest run, scaled up. Oversubscribed runs had more threads than cores, or shared a GPU.
Options of the trainer: <code>{escape(shlex.join(study.options)) or "none"}</code>.</p>
{projection_section(study, projection) if projection else ""}
</html>
"""
    (study.folder / "report.html").write_text(page, encoding="utf-8")
    return sentence
