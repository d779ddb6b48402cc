"""The plot of search time against catalog size, from the figures of scale.py."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def plot(measured: Sequence[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7.2, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    sizes = [figures["images"] for figures in measured]
    lines = [
        ("whole search, 95th percentile", "search", "p95_ms", "#9dbfe0"),
        ("whole search, median", "search", "median_ms", "#1f5fa0"),
        ("one shard scan, median", "scan", "median_ms", "#d9731a"),
    ]
    for label, part, figure_name, colour in lines:
        times = [figures[part][figure_name] for figures in measured]
        axes.plot(sizes, times, "o-", color=colour, label=label)
        axes.annotate(
            f"{times[-1]:.1f}", (sizes[-1], times[-1]), (7, -3), textcoords="offset points", color=colour
        )
    axes.set_xscale("log")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.set_xlim(right=1.7 * sizes[-1])
    axes.set_ylim(bottom=0)
    axes.set_xlabel(f"images in the catalog (beyond {sizes[0]:,}: derived from real features)")
    axes.set_ylabel("milliseconds")
    axes.set_title("Search time on the covers photos, file to result, one shard", loc="left")
    axes.grid(axis="y", color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
