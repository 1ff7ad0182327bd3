"""Repeats measurements in turn under each allocator, and sums them up as ratios."""

import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from peers import Allocator
from process import Trial

T = TypeVar("T")
# For each allocator's name, one figure from each round.
Figures = dict[str, list[float]]


@dataclass(frozen=True)
class Schedule:
    allocators: Sequence[Allocator]
    rounds: int
    directory: Path

    def measure(
        self, title: str, run: Callable[[Trial], T], watch_footprint: bool = False
    ) -> dict[str, list[T]]:
        """Interleaved, and in another random order each round, so drift is shared."""
        print(f"measuring {title}", file=sys.stderr)
        results: dict[str, list[T]] = {allocator.name: [] for allocator in self.allocators}
        for number in range(self.rounds):
            for allocator in random.Random(number).sample(self.allocators, len(self.allocators)):
                with tempfile.TemporaryDirectory(dir=self.directory) as directory:
                    trial = Trial(allocator, Path(directory), watch_footprint)
                    results[allocator.name].append(run(trial))
        return results


@dataclass(frozen=True)
class Ratio:
    median: float
    least: float
    most: float

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.least:.2f}-{self.most:.2f})"


def figures(results: dict[str, list[T]], pick: Callable[[T], float]) -> Figures:
    return {name: [pick(result) for result in rounds] for name, rounds in results.items()}


def ratio(measured: Figures, name: str, to: str) -> Ratio:
    """Round by round."""
    ratios = [ours / theirs for ours, theirs in zip(measured[name], measured[to], strict=True)]
    return Ratio(statistics.median(ratios), min(ratios), max(ratios))


def mean_ratio(workloads: Iterable[Figures], name: str, to: str) -> float:
    return statistics.geometric_mean(ratio(measured, name, to).median for measured in workloads)
