"""Repeats measurements in turn under each allocator, and sums them up as ratios."""

import math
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
# Student's t for 95%, by degrees of freedom. Between two entries the larger t is used.
STUDENT = {
    1: 12.71,
    2: 4.3,
    3: 3.18,
    4: 2.78,
    5: 2.57,
    6: 2.45,
    7: 2.36,
    9: 2.26,
    14: 2.14,
    29: 2.05,
}


@dataclass(frozen=True)
class Schedule:
    allocators: Sequence[Allocator]
    rounds: int
    directory: Path
    size: float = 1

    def measure(
        self, title: str, run: Callable[[Trial], T], watch_footprint: bool = False
    ) -> dict[str, list[T]]:
        """Interleaved, and in another random order each round, so drift is shared."""
        print(f"measuring {title}", file=sys.stderr)
        results: dict[str, list[T]] = {allocator.name: [] for allocator in self.allocators}
        order = random.Random(title)
        for _ in range(self.rounds):
            for allocator in order.sample(self.allocators, len(self.allocators)):
                with tempfile.TemporaryDirectory(dir=self.directory) as directory:
                    trial = Trial(allocator, Path(directory), watch_footprint, self.size)
                    results[allocator.name].append(run(trial))
        return results


@dataclass(frozen=True)
class Ratio:
    """A geometric mean, and its 95% confidence interval."""

    value: float
    least: float
    most: float

    @staticmethod
    def of(rounds: Sequence[float]) -> "Ratio":
        value = statistics.geometric_mean(rounds)
        if len(rounds) == 1:
            return Ratio(value, 0, math.inf)
        student = min(t for freedom, t in STUDENT.items() if freedom < len(rounds))
        error = statistics.stdev(map(math.log, rounds)) / math.sqrt(len(rounds))
        return Ratio(value, value / math.exp(student * error), value * math.exp(student * error))

    def __str__(self) -> str:
        interval = f" ({self.least:.2f}-{self.most:.2f})" if self.least else ""
        return f"{self.value:.3f}{interval}"


def figures(results: dict[str, list[T]], pick: Callable[[T], float]) -> Figures:
    return {name: [pick(result) for result in rounds] for name, rounds in results.items()}


def paired(measured: Figures, name: str, to: str) -> list[float]:
    return [ours / theirs for ours, theirs in zip(measured[name], measured[to], strict=True)]


def ratio(measured: Figures, name: str, to: str) -> Ratio:
    return Ratio.of(paired(measured, name, to))


def mean_ratio(workloads: Iterable[Figures], name: str, to: str) -> Ratio:
    """The interval covers the noise in these workloads, and says nothing of others."""
    rounds = zip(*(paired(measured, name, to) for measured in workloads), strict=True)
    return Ratio.of([statistics.geometric_mean(each) for each in rounds])
