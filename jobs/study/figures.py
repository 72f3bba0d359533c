"""The study's figures, sized for one column of a paper or proposal."""

from __future__ import annotations

from collections.abc import Callable
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, NullLocator, PercentFormatter

from study.results import PARTS, Point

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#E69F00", "#009E73", "#999999", "#CC79A7"]
MARKERS = "osD^vx"


def new_axes(title: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(title, fontsize=11)
    axes.set(xlabel="Ranks", ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return figure, axes


def rank_scale(axes: Axes, ranks: list[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ranks, [str(count) for count in ranks])
    axes.xaxis.set_minor_locator(NullLocator())


def draw_medians(axes: Axes, points: list[Point], unit: Callable[[Point], float]) -> None:
    """With bars from the slowest repeat to the fastest."""
    for crowded, label in [(False, "measured"), (True, "measured, oversubscribed")]:
        chosen = [p for p in points if p.oversubscribed == crowded]
        if not chosen:
            continue
        below = [(median(p.rates) - min(p.rates)) / unit(p) for p in chosen]
        above = [(max(p.rates) - median(p.rates)) / unit(p) for p in chosen]
        axes.errorbar(
            [p.ranks for p in chosen],
            [median(p.rates) / unit(p) for p in chosen],
            yerr=[below, above],
            fmt="s" if crowded else "o-",
            color=COLOURS[crowded],
            markerfacecolor="white" if crowded else None,
            capsize=4,
            label=label,
        )
    rank_scale(axes, [p.ranks for p in points])
    axes.legend(frameon=False)


def throughput(title: str, points: list[Point]) -> Figure:
    figure, axes = new_axes(title, "Images per second")
    axes.plot([p.ranks for p in points], [p.ideal for p in points], "k--", lw=1, label="ideal")
    draw_medians(axes, points, lambda _: 1)
    axes.set_yscale("log")
    plain = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 10 else f"{value:.2g}")
    axes.yaxis.set_major_formatter(plain)
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter(plain if high < 12 * low else NullFormatter())
    return figure


def efficiency(title: str, points: list[Point]) -> Figure:
    figure, axes = new_axes(title, "Parallel efficiency")
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="ideal")
    draw_medians(axes, points, lambda point: point.ideal)
    axes.set_ylim(0, max(1.1, axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def breakdown(title: str, points: list[Point]) -> Figure:
    figure, axes = new_axes(title, "Share of a step")
    labels = [f"{p.ranks}\noversubscribed" if p.oversubscribed else str(p.ranks) for p in points]
    totals = [p.milliseconds("total_ms") for p in points]

    def shares(part: str) -> list[float]:
        return [p.milliseconds(part) / total for p, total in zip(points, totals, strict=True)]

    bottoms = [0.0] * len(points)
    for (part, name), colour in zip(PARTS.items(), COLOURS, strict=False):
        bars = axes.bar(labels, shares(part), 0.6, bottom=bottoms, color=colour, label=name)
        bottoms = [bottom + share for bottom, share in zip(bottoms, shares(part), strict=True)]
    axes.bar_label(bars, [f"{total:.1f} ms" for total in totals], fontsize=8, padding=2)
    hidden = [min(pair) for pair in zip(shares("hidden_ms"), shares("compute_ms"), strict=True)]
    name = "communication hidden behind computation"
    axes.bar(labels, hidden, 0.6, color=COLOURS[0], hatch="//", ec="white", lw=0, label=name)
    axes.set_ylim(0, 1.08)
    axes.tick_params(axis="x", labelsize=8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncol=2, frameon=False, fontsize=8)
    return figure


def projected(projection: dict[str, Any]) -> Figure:
    title = (
        f"PROJECTION, not measured: {projection['model']}, "
        f"{projection['samples_per_rank']:g} samples a rank\n"
        f"nodes of {projection['ranks_per_node']}, "
        f"links of {projection['link_gbit']:.3g} Gbit/s ({projection['link']})"
    )
    figure, axes = new_axes(title, "Projected weak-scaling efficiency")
    ranks = projection["ranks"]
    for strategy, colour, marker in zip(projection["strategies"], COLOURS, MARKERS, strict=False):
        style = f"{marker}:"
        axes.plot(
            ranks, strategy["efficiency"], style, c=colour, mfc="none", label=strategy["name"]
        )
    rank_scale(axes, ranks)
    axes.set_ylim(0, 1.05)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, fontsize=8)
    return figure
