"""Compares oakum with its peers, and judges each figure against its target."""

import argparse
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import chart
from instructions import MOST_OF_MIMALLOC, instructions_per_pair
from leaking import leaking_service
from peers import BASELINE, OURS, allocators
from process import Cost, Trial
from programs import PROGRAMS, TABLE_JOBS
from report import Report
from results import Figures, Schedule, figures, mean_ratio, ratio

MIB = 1 << 20
LEAST_SPILL_RATE = 700_000
OPERATIONS = {
    "small-churn": 20_000_000,
    "producer-consumer": 10_000_000,
    "server-churn": 20_000_000,
    "false-sharing": 8_000_000,
    "large-realloc": 60,
}


@dataclass
class Comparison:
    schedule: Schedule
    oakum: Path
    built: Path
    report: Report = field(default_factory=Report)
    panels: dict[str, dict[str, Figures]] = field(default_factory=dict)

    @property
    def peers(self) -> list[str]:
        return [allocator.name for allocator in self.schedule.allocators if allocator.name != OURS]

    def only(self, *names: str) -> Schedule:
        chosen = [allocator for allocator in self.schedule.allocators if allocator.name in names]
        return replace(self.schedule, allocators=chosen)

    def run_pattern(self, name: str, threads: int, heap_scale: int, trial: Trial) -> Cost:
        numbers = map(str, (threads, OPERATIONS[name], heap_scale))
        return trial.run([self.built / "patterns", name, *numbers])

    def add_times(self, title: str, costs: dict[str, dict[str, list[Cost]]]) -> dict[str, Figures]:
        """Returns the elapsed times."""
        elapsed = {name: figures(runs, lambda cost: cost.seconds) for name, runs in costs.items()}
        cpu = {name: figures(runs, lambda cost: cost.cpu_seconds) for name, runs in costs.items()}
        self.report.add_ratios(f"{title}: elapsed time", "s", elapsed)
        self.report.add_ratios(f"{title}: CPU time", "s", cpu)
        self.panels[title] = elapsed
        return elapsed

    def judge_against_fastest(self, title: str, times: dict[str, Figures], most: float) -> None:
        best, peer = min((mean_ratio(times.values(), peer, BASELINE), peer) for peer in self.peers)
        value = mean_ratio(times.values(), OURS, BASELINE) / best
        self.report.judge(f"{title}, mean time / the fastest peer's ({peer})", value, most)

    def programs(self) -> None:
        costs = {name: self.schedule.measure(name, run) for name, run in PROGRAMS.items()}
        times = self.add_times("Real programs", costs)
        mean = mean_ratio(times.values(), OURS, BASELINE)
        self.report.judge("real programs, mean time / glibc's", mean, 0.97)
        self.judge_against_fastest("real programs", times, 1.02)
        value, worst = max((ratio(times[name], OURS, BASELINE).median, name) for name in times)
        self.report.judge(f"the worst program ({worst}), time / glibc's", value, 1.03)

    def tables(self) -> None:
        """With room, the default must cost no more than observing does."""
        glibc, ours = self.only(BASELINE, OURS).allocators
        observing = replace(ours, name=f"{OURS}, observing", settings={"OAKUM_MODE": "observe"})
        # A difference of 3% takes more rounds to see than the others do.
        rounds = 4 * self.schedule.rounds
        schedule = replace(self.schedule, allocators=[glibc, ours, observing], rounds=rounds)
        cpu = {}
        for name, command in TABLE_JOBS.items():
            costs = schedule.measure(f"a table in {name}", partial(Trial.run, command=command))
            cpu[name] = figures(costs, lambda cost: cost.cpu_seconds)
            value = ratio(cpu[name], OURS, observing.name).median
            self.report.judge(f"a table in {name}, CPU / that in observe mode", value, 1.03)
        self.report.add_ratios("Building a table: CPU time", "s", cpu)

    def patterns(self) -> None:
        costs = {
            name: self.schedule.measure(name, partial(self.run_pattern, name, 2, 1))
            for name in OPERATIONS
        }
        self.judge_against_fastest("patterns", self.add_times("Patterns", costs), 1.10)

    def instructions(self) -> None:
        counts = {
            allocator.name: instructions_per_pair(allocator, self.built / "patterns")
            for allocator in self.schedule.allocators
        }
        row = [f"{count:.1f}" for count in counts.values()]
        self.report.add_table("Instructions for a small malloc and free", list(counts), [row])
        value = counts[OURS] / counts["mimalloc"]
        self.report.judge("instructions / mimalloc's", value, MOST_OF_MIMALLOC)

    def leaking(self) -> None:
        run = partial(leaking_service, oakum=self.oakum)
        outcomes = self.only(BASELINE, OURS).measure("a leaking service", run)
        spilling = min(outcome.spilled_bytes_per_second for outcome in outcomes[OURS])
        if spilling < LEAST_SPILL_RATE:
            raise RuntimeError(f"the service spilled only {spilling:.0f} bytes a second")
        cpu = figures(outcomes, lambda outcome: outcome.cpu_seconds)
        p99 = figures(outcomes, lambda outcome: outcome.p99_ms)
        self.report.add_ratios("Leaking 1 MB/s: CPU time", "s", {"Redis": cpu})
        self.report.add_ratios("Leaking 1 MB/s: p99 latency", "ms", {"Redis": p99})
        self.report.judge("leaking, CPU / glibc's", ratio(cpu, OURS, BASELINE).median, 1.03)
        self.report.judge("leaking, p99 / glibc's", ratio(p99, OURS, BASELINE).median, 1.05)

    def footprint(self) -> None:
        once = replace(self.schedule, rounds=1)
        rows = []
        for name, run in PROGRAMS.items():
            costs = once.measure(f"the footprint of {name}", run, watch_footprint=True)
            peaks = {allocator: runs[0].peak_bytes / MIB for allocator, runs in costs.items()}
            rows.append([name, *(f"{peak:.1f}" for peak in peaks.values())])
            value = (peaks[OURS] - 2) / min(peaks[peer] for peer in self.peers)
            self.report.judge(f"{name}, (peak footprint - 2 MiB) / the best peer's", value, 1.05)
        self.report.add_table("Peak footprint in MiB", ["", *self.peers, OURS], rows)

    def start_up(self) -> None:
        # Here the baseline is no preload at all.
        libraries = {
            allocator.name: "" if allocator.name == BASELINE else str(allocator.library)
            for allocator in self.schedule.allocators
            if not allocator.settings
        } | {"an empty library": str(self.built / "empty.so")}
        times: Figures = {name: [] for name in libraries}
        for _ in range(self.schedule.rounds):
            medians = subprocess.check_output([self.built / "spawn", "300", *libraries.values()])
            for name, nanoseconds in zip(libraries, medians.split(), strict=True):
                times[name].append(int(nanoseconds) / 1e6)
        self.report.add_ratios("Start-up", "ms", {"/bin/true": times})
        self.report.judge("start-up / no preload", ratio(times, OURS, BASELINE).median, 1.15)

    def scaling(self) -> None:
        def cpu_seconds(threads: int, heap_scale: int) -> dict[str, float]:
            run = partial(self.run_pattern, "small-churn", threads, heap_scale)
            costs = self.only("mimalloc", OURS).measure(
                f"{threads} threads, heap {heap_scale}", run
            )
            cpu = figures(costs, lambda cost: cost.cpu_seconds)
            return {name: statistics.median(rounds) for name, rounds in cpu.items()}

        base = cpu_seconds(1, 1)
        rows = []
        cases = {f"{threads} threads": (threads, 1) for threads in (4, 16, 64)}
        for title, case in (cases | {"ten times the heap": (1, 10)}).items():
            growth = {name: cost / base[name] for name, cost in cpu_seconds(*case).items()}
            rows.append([title, *(f"{value:.2f}" for value in growth.values())])
            value = growth[OURS] / growth["mimalloc"]
            self.report.judge(f"{title}, growth in cost / mimalloc's", value, 1.0)
        title = "CPU time for an operation of small-churn, as a ratio to one thread's"
        self.report.add_table(title, ["", *base], rows)


PARTS: dict[str, Callable[[Comparison], None]] = {
    "programs": Comparison.programs,
    "tables": Comparison.tables,
    "patterns": Comparison.patterns,
    "instructions": Comparison.instructions,
    "leaking": Comparison.leaking,
    "footprint": Comparison.footprint,
    "start-up": Comparison.start_up,
    "scaling": Comparison.scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="holds oakum and liboakum.so")
    parser.add_argument(
        "--built", type=Path, required=True, help="holds the workloads; gets results"
    )
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    built = options.built.resolve()
    schedule = Schedule(allocators(options.bin / "liboakum.so"), options.rounds, built)
    comparison = Comparison(schedule, options.bin / "oakum", built)
    for part in options.only:
        PARTS[part](comparison)
        (built / "results.md").write_text(str(comparison.report))
    if comparison.panels:
        chart.draw(comparison.panels, built / "results.png")
    print(comparison.report)


if __name__ == "__main__":
    main()
