"""Compares oakum with its peers, and judges each figure against its target."""

import argparse
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import chart
from instructions import MOST_OF_MIMALLOC, instructions_per_pair
from leaking import leaking_service
from peers import BASELINE, CONTROL, MIMALLOC, OURS, allocators, newest_allocators
from process import Cost, Trial
from programs import HELD_OUT, TABLE_JOBS, TUNED_TO, Programs
from report import Report
from results import Figures, Ratio, Schedule, figures, mean_ratio, paired, ratio

MIB = 1 << 20
LEAST_SPILL_RATE = 700_000
SIZES = {"small": 0.2, "large": 2}
OPERATIONS = {
    "small-churn": 40_000_000,
    "aligned-churn": 30_000_000,
    "producer-consumer": 20_000_000,
    "server-churn": 30_000_000,
    "false-sharing": 10_000_000,
    "beside-a-leak": 60_000_000,
    "reads-into-buffers": 600_000,
    "medium-buffers": 500_000,
    "large-buffers": 2000,
    "large-realloc": 100,
    "large-heap": 10_000_000,
}


@dataclass
class Comparison:
    schedule: Schedule
    oakum: Path
    built: Path
    sizes: list[str]
    report: Report = field(default_factory=Report)
    panels: dict[str, dict[str, Figures]] = field(default_factory=dict)

    @property
    def peers(self) -> list[str]:
        names = (allocator.name for allocator in self.schedule.allocators)
        return [name for name in names if name not in (OURS, CONTROL)]

    def only(self, *names: str) -> Schedule:
        chosen = [allocator for allocator in self.schedule.allocators if allocator.name in names]
        return replace(self.schedule, allocators=chosen)

    def run_pattern(self, name: str, threads: int, heap_scale: int, trial: Trial) -> Cost:
        if name == "beside-a-leak":  # or the leak, having room, would not be routed
            trial = trial.with_settings(OAKUM_STALE_AFTER="2m")
        numbers = (str(threads), trial.scaled(OPERATIONS[name]), str(heap_scale))
        return trial.run([self.built / "patterns", name, *numbers])

    def time(self, title: str, workloads: Programs, size: str) -> dict[str, Figures]:
        schedule = replace(self.schedule, size=SIZES[size])
        times = {
            name: figures(schedule.measure(f"{name}, {size}", run), lambda cost: cost.cpu_seconds)
            for name, run in workloads.items()
        }
        self.report.add_ratios(f"{title}, {size}: CPU time", "s", times)
        self.panels[f"{title}, {size}"] = times
        return times

    def judge_against_fastest(self, title: str, times: list[Figures], most: float) -> None:
        peer = max(self.peers, key=lambda peer: mean_ratio(times, OURS, peer).value)
        self.report.judge(
            f"{title} / the fastest peer ({peer})", mean_ratio(times, OURS, peer), most
        )

    def programs(self) -> None:
        for size in self.sizes:
            times = self.time("Programs tuned to", TUNED_TO, size)
            held_out = self.time("Programs held out", HELD_OUT, size)
            times |= held_out
            self.judge_against_fastest(f"{size} programs", list(times.values()), 0.97)
            self.judge_against_fastest(f"{size} programs held out", list(held_out.values()), 0.97)
            ratios = {name: ratio(measured, OURS, BASELINE) for name, measured in times.items()}
            worst = max(ratios, key=lambda name: ratios[name].value)
            self.report.judge(f"the worst {size} program ({worst}) / glibc", ratios[worst], 1.01)
            control = mean_ratio(times.values(), CONTROL, BASELINE)
            error = max(control.most, 1 / control.least if control.least else control.most)
            self.report.judge(
                f"{size} programs: the most that glibc may differ from itself", error, 1.02
            )

    def tables(self) -> None:
        """With room, the default must cost no more than observing does."""
        glibc, ours = self.only(BASELINE, OURS).allocators
        observing = replace(ours, name=f"{OURS}, observing", settings={"OAKUM_MODE": "observe"})
        schedule = replace(self.schedule, allocators=[glibc, ours, observing])
        cpu = {}
        for name, command in TABLE_JOBS.items():
            costs = schedule.measure(f"a table in {name}", partial(Trial.run, command=command))
            cpu[name] = figures(costs, lambda cost: cost.cpu_seconds)
            value = ratio(cpu[name], OURS, observing.name)
            self.report.judge(f"a table in {name}, CPU / that in observe mode", value, 1.03)
        self.report.add_ratios("Building a table: CPU time", "s", cpu)

    def patterns(self) -> None:
        patterns: Programs = {name: partial(self.run_pattern, name, 2, 1) for name in OPERATIONS}
        times = self.time("Patterns", patterns, self.sizes[-1])
        self.judge_against_fastest("patterns", list(times.values()), 0.80)
        for name, measured in times.items():
            self.judge_against_fastest(name, [measured], 1.10)

    def instructions(self) -> None:
        debian = allocators(self.oakum.with_name("liboakum.so"))
        counts = {
            allocator.name: instructions_per_pair(allocator, self.built / "patterns")
            for allocator in [*debian, *self.only(MIMALLOC).allocators]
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
        self.report.judge("leaking, CPU / glibc's", ratio(cpu, OURS, BASELINE), 1.02)
        self.report.judge("leaking, p99 / glibc's", ratio(p99, OURS, BASELINE), 1.05)

    def footprint(self) -> None:
        size = SIZES[self.sizes[-1]]
        once = replace(self.only(*self.peers, OURS), rounds=1, size=size)
        rows = []
        for name, run in (TUNED_TO | HELD_OUT).items():
            costs = once.measure(f"the footprint of {name}", run, watch_footprint=True)
            peaks = {allocator: runs[0].peak_bytes / MIB for allocator, runs in costs.items()}
            rows.append([name, *(f"{peak:.1f}" for peak in peaks.values())])
            value = (peaks[OURS] - 2) / min(peaks[peer] for peer in self.peers)
            self.report.judge(f"{name}, (peak footprint - 2 MiB) / the best peer's", value, 1.05)
        self.report.add_table("Peak footprint in MiB", ["", *self.peers, OURS], rows)

    def start_up(self) -> None:
        # Here the baseline is no preload at all.
        libraries = {
            allocator.name: "" if allocator.name in (BASELINE, CONTROL) else str(allocator.library)
            for allocator in self.schedule.allocators
        } | {"an empty library": str(self.built / "empty.so")}
        times: Figures = {name: [] for name in libraries}
        for _ in range(self.schedule.rounds):
            medians = subprocess.check_output([self.built / "spawn", "100", *libraries.values()])
            for name, nanoseconds in zip(libraries, medians.split(), strict=True):
                times[name].append(int(nanoseconds) / 1e6)
        self.report.add_ratios("Start-up", "ms", {"/bin/true": times})
        self.report.judge("start-up / no preload", ratio(times, OURS, BASELINE), 1.15)

    def scaling(self) -> None:
        schedule = replace(self.only(MIMALLOC, OURS), size=SIZES[self.sizes[-1]])

        def against_mimalloc(threads: int, heap_scale: int) -> list[float]:
            run = partial(self.run_pattern, "small-churn", threads, heap_scale)
            costs = schedule.measure(f"{threads} threads, heap {heap_scale}", run)
            return paired(figures(costs, lambda cost: cost.cpu_seconds), OURS, MIMALLOC)

        base = against_mimalloc(1, 1)
        cases = {f"{threads} threads": (threads, 1) for threads in (4, 16, 64)}
        for title, case in (cases | {"ten times the heap": (1, 10)}).items():
            growth = [now / then for now, then in zip(against_mimalloc(*case), base, strict=True)]
            self.report.judge(f"{title}, growth in cost / mimalloc's", Ratio.of(growth), 1.0)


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
    parser.add_argument("--rounds", type=int, default=15, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    built = options.built.resolve()
    schedule = Schedule(
        newest_allocators(options.bin / "liboakum.so", built), options.rounds, built
    )
    comparison = Comparison(schedule, options.bin / "oakum", built, options.sizes)
    for part in options.only:
        PARTS[part](comparison)
        (built / "results.md").write_text(str(comparison.report))
    if comparison.panels and options.rounds > 1:
        chart.draw(comparison.panels, built / "results.png")
    print(comparison.report)


if __name__ == "__main__":
    main()
