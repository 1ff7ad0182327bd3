"""Draws the two footprints over time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

GLIBC_COLOUR = "#c8442f"
OAKUM_COLOUR = "#13795b"
INK = "#24292f"
FAINT_INK = "#656d76"
RULE = "#d8dee4"


class Sample(NamedTuple):
    seconds: float
    glibc_mib: float
    oakum_mib: float


def draw(samples: Sequence[Sample], target_mib: int, subtitle: str, path: Path) -> None:
    seconds, glibc, oakum = zip(*samples, strict=True)
    figure = Figure(figsize=(9, 4.6), dpi=150)
    figure.subplots_adjust(left=0.085, right=0.86, top=0.8, bottom=0.125)
    title = "One leaking service, run twice"
    figure.text(0.085, 0.92, title, size=16, weight="bold", color=INK)
    figure.text(0.085, 0.86, subtitle, size=10, color=FAINT_INK)

    axes = figure.add_subplot()
    axes.fill_between(seconds, oakum, glibc, color=GLIBC_COLOUR, alpha=0.07, linewidth=0)
    axes.fill_between(seconds, oakum, color=OAKUM_COLOUR, alpha=0.13, linewidth=0)
    axes.axhline(target_mib, color=FAINT_INK, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.annotate(
        f"memory target, {target_mib} MiB",
        (seconds[-1], target_mib),
        xytext=(-4, 5),
        textcoords="offset points",
        ha="right",
        size=9,
        color=FAINT_INK,
    )
    for name, values, colour in (("glibc", glibc, GLIBC_COLOUR), ("oakum", oakum, OAKUM_COLOUR)):
        axes.plot(seconds, values, color=colour, linewidth=2.4)
        axes.plot(seconds[-1], values[-1], "o", color=colour, clip_on=False)
        axes.annotate(
            f"{name}\n{values[-1]:.0f} MiB",
            (seconds[-1], values[-1]),
            xytext=(10, 0),
            textcoords="offset points",
            va="center",
            size=12,
            weight="bold",
            color=colour,
        )

    axes.set_xlim(0, seconds[-1])
    axes.set_ylim(0, max(*glibc, *oakum, target_mib) * 1.05)
    axes.set_xlabel("seconds", color=FAINT_INK)
    axes.set_ylabel("footprint in RAM (MiB)", color=FAINT_INK)
    axes.tick_params(colors=FAINT_INK, length=0, pad=6)
    axes.grid(axis="y", color=RULE, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.spines["bottom"].set_color(RULE)
    figure.savefig(path)
