"""What OAKUM_QUARANTINE=true costs the real programs, in time and in memory."""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

from peers import OURS, Allocator
from process import Cost
from programs import PROGRAMS
from report import Report
from results import Figures, Schedule, figures, mean_ratio, ratio

MIB = 1 << 20
GUARDED = "quarantine"
MOST_TIME = 1.20
MOST_MEMORY = 1.25
SLACK_MIB = 2
Costs = dict[str, dict[str, list[Cost]]]


def add_table(report: Report, title: str, costs: Costs, pick: Callable[[Cost], float]) -> float:
    """Returns the geometric mean of the ratios."""
    measured: dict[str, Figures] = {name: figures(runs, pick) for name, runs in costs.items()}
    mean = mean_ratio(measured.values(), GUARDED, OURS).value
    rows = [
        [
            program,
            *(f"{statistics.median(rounds):.3g}" for rounds in both.values()),
            str(ratio(both, GUARDED, OURS)),
        ]
        for program, both in measured.items()
    ]
    rows.append(["geometric mean", "", "", f"{mean:.2f}"])
    report.add_table(title, ["", "without", "with", "ratio"], rows)
    return mean


def add_marking(report: Report, costs: Costs) -> None:
    rows = []
    for program, runs in costs.items():
        both = figures(runs, lambda cost: cost.cpu_seconds - cost.main_thread_seconds)
        rows.append([program, *(f"{statistics.median(rounds):.2f}" for rounds in both.values())])
    title = "CPU seconds outside the main thread, which is where marks and releases run"
    report.add_table(title, ["", "without", "with"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--built", type=Path, required=True, help="gets the results")
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    options = parser.parse_args()
    library, built = options.library.resolve(), options.built.resolve()
    both = [Allocator(OURS, library), Allocator(GUARDED, library, {"OAKUM_QUARANTINE": "true"})]

    timed = Schedule(both, options.rounds, built)
    times = {name: timed.measure(name, PROGRAMS[name]) for name in options.only}
    watched = Schedule(both, 1, built)
    peaks = {
        name: watched.measure(f"the footprint of {name}", PROGRAMS[name], watch_footprint=True)
        for name in options.only
    }

    report = Report()
    elapsed = add_table(report, "Elapsed seconds", times, lambda cost: cost.seconds)
    cpu = add_table(report, "CPU seconds, markers included", times, lambda cost: cost.cpu_seconds)
    add_marking(report, times)
    add_table(
        report, "Peak footprint in MiB, markers included", peaks, lambda cost: cost.peak_bytes / MIB
    )
    memory = statistics.geometric_mean(
        max(runs[GUARDED][0].peak_bytes - SLACK_MIB * MIB, runs[OURS][0].peak_bytes)
        / runs[OURS][0].peak_bytes
        for runs in peaks.values()
    )
    report.judge("mean elapsed time / that without quarantine", elapsed, MOST_TIME)
    report.judge("mean CPU time / that without quarantine", cpu, MOST_TIME)
    report.judge("mean (peak footprint - 2 MiB) / that without quarantine", memory, MOST_MEMORY)
    (built / "quarantine.md").write_text(str(report))
    print(report)


if __name__ == "__main__":
    main()
