"""Lays the results out as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from peers import BASELINE
from results import Figures, Ratio, mean_ratio, ratio


@dataclass
class Report:
    sections: list[str] = field(default_factory=list)
    verdicts: list[list[str]] = field(default_factory=list)

    def judge(self, measure: str, value: float | Ratio, most: float) -> None:
        low, high = (value.least, value.most) if isinstance(value, Ratio) else (value, value)
        verdict = "met" if high <= most else "**missed**" if low > most else "within the noise"
        shown = str(value) if isinstance(value, Ratio) else f"{value:.3f}"
        self.verdicts.append([measure, shown, f"{most:.2f}", verdict])

    def add_table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.sections.append(_table(title, header, rows))

    def add_ratios(self, title: str, unit: str, workloads: dict[str, Figures]) -> None:
        others = [name for name in next(iter(workloads.values())) if name != BASELINE]
        rows = [
            [
                workload,
                f"{statistics.median(measured[BASELINE]):.3g} {unit}",
                *(str(ratio(measured, name, BASELINE)) for name in others),
            ]
            for workload, measured in workloads.items()
        ]
        if len(rows) > 1:
            means = (str(mean_ratio(workloads.values(), name, BASELINE)) for name in others)
            rows.append(["geometric mean", "", *means])
        self.add_table(f"{title}, as a ratio to {BASELINE}", ["", BASELINE, *others], rows)

    def __str__(self) -> str:
        targets = _table("Targets", ["measure", "oakum", "at most", ""], self.verdicts)
        return "\n".join([targets, *self.sections])


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
