"""Draws each workload's CPU time under each allocator."""

from pathlib import Path

from matplotlib.figure import Figure
from peers import BASELINE, OURS
from results import Figures, ratio

PEER_COLOURS = ["#8c959f", "#c3cad1", "#d9a441", "#7d9fd3"]
OUR_COLOUR = "#13795b"


def draw(panels: dict[str, dict[str, Figures]], path: Path) -> None:
    figure = Figure(figsize=(12, 3.2 * len(panels)), dpi=120, layout="constrained")
    for row, (title, workloads) in enumerate(panels.items()):
        axes = figure.add_subplot(len(panels), 1, row + 1)
        names = [name for name in next(iter(workloads.values())) if name != BASELINE]
        width = 0.8 / len(names)
        for place, name in enumerate(names):
            ratios = [ratio(measured, name, BASELINE) for measured in workloads.values()]
            axes.bar(
                [group + (place - (len(names) - 1) / 2) * width for group in range(len(ratios))],
                [each.value for each in ratios],
                width,
                yerr=[[r.value - r.least for r in ratios], [r.most - r.value for r in ratios]],
                error_kw={"linewidth": 0.7},
                color=OUR_COLOUR if name == OURS else PEER_COLOURS[place],
                label=name,
            )
        axes.axhline(1, color="black", linewidth=0.7, linestyle="--")
        axes.set_xticks(range(len(workloads)), list(workloads), rotation=15)
        axes.set_title(title, loc="left", weight="bold")
        axes.set_ylabel(f"CPU time / {BASELINE}'s (lower is better)")
        axes.spines[["top", "right"]].set_visible(False)
        if row == 0:
            figure.legend(loc="upper right", ncols=len(names), frameon=False)
    figure.savefig(path)
