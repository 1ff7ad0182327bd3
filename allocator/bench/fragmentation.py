"""Compares what fragmented heaps cost under oakum and its peers, and judges each figure."""

import argparse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import fragmenting
from peers import BASELINE, OURS, Allocator, allocators
from report import Report
from settling import MIB, Bench, Settled, Workload

NO_SPILL = f"{OURS}-no-spill"
NEITHER = f"{OURS}-neither"  # no spill and no compaction: what a saving is measured against
ALLOCATORS = [BASELINE, "jemalloc", "mimalloc", "TCMalloc", OURS, NO_SPILL, NEITHER]
SPARSE_OBJECT_BYTES = {"sparse-64": 64, "sparse-256": 256}
WORKLOADS = ["llama", "redis", *SPARSE_OBJECT_BYTES]

Results = dict[str, Settled]  # by allocator's name


def contenders(library: Path, built: Path, extra: dict[str, str]) -> dict[str, Allocator]:
    known = {allocator.name: allocator for allocator in allocators(library)}

    def ours(name: str, **settings: str) -> Allocator:
        return Allocator(name, known[OURS].library, {"OAKUM_STALE_AFTER": "5s"} | settings | extra)

    with_trimmer = f"{known[BASELINE].library} {built / 'trimmer.so'}"
    return known | {
        BASELINE: replace(known[BASELINE], settings={"LD_PRELOAD": with_trimmer}),
        "jemalloc": replace(known["jemalloc"], settings={"MALLOC_CONF": "background_thread:true"}),
        OURS: ours(OURS),
        NO_SPILL: ours(NO_SPILL, OAKUM_SPILL_LIMIT="0"),
        NEITHER: ours(NEITHER, OAKUM_SPILL_LIMIT="0", OAKUM_COMPACT="false"),
    }


def workload(name: str, built: Path, options: argparse.Namespace) -> Workload:
    if name == "llama":
        swings = partial(fragmenting.swings, built, options.scale, options.swings)
        return Workload(name, swings, options.wait or 15)
    if name == "redis":
        return Workload(name, partial(fragmenting.eviction, options.scale), options.wait or 60)
    size = SPARSE_OBJECT_BYTES[name]
    sparse = partial(fragmenting.sparse, built, options.scale, size, options.touches)
    return Workload(name, sparse, options.wait or 120)


def verdicts(name: str, results: Results) -> Iterator[tuple[str, float, float]]:
    """Each measure that the runs allow, with its value and the most that it may be."""
    if name == "llama" and OURS in results:
        yield "footprint in MB", results[OURS].footprint_bytes / 1e6, 16
    if name == "redis" and {OURS, "TCMalloc"} <= results.keys():
        yield "waste / TCMalloc's", results[OURS].waste_bytes / results["TCMalloc"].waste_bytes, 0.2
    if name not in SPARSE_OBJECT_BYTES:
        return
    peers = [(run.footprint_bytes, peer) for peer, run in results.items() if not run.stats]
    for ours, means, most in ((NO_SPILL, "by compaction alone", 0.5), (OURS, "with spill", 0.2)):
        if peers and ours in results:
            least, best = min(peers)
            share = results[ours].footprint_bytes / least
            yield f"footprint {means} / the best peer's ({best})", share, most
    if {NO_SPILL, NEITHER} <= results.keys():
        kernel = kernel_saved_bytes(results)
        error = abs(results[NO_SPILL].stats["compaction_saved_bytes"] - kernel)
        # With nothing saved there is nothing to agree on.
        share = error / kernel if kernel > MIB else float("inf")
        yield f"compaction_saved_bytes, error / the kernel's {kernel / MIB:.1f} MiB", share, 0.05


def kernel_saved_bytes(results: Results) -> int:
    return results[NEITHER].footprint_bytes - results[NO_SPILL].footprint_bytes


def add_figures(report: Report, load: Workload, results: Results) -> None:
    header = ["", "footprint", "live", "waste", "anonymous", "shared", "page tables", "files"]
    header += ["said saved", "said spilled", "mappings", "load"]
    rows = []
    for name, run in results.items():
        sizes = [run.footprint_bytes, run.live_bytes, run.waste_bytes, *run.parts]
        sizes += [run.stats.get(key, 0) for key in ("compaction_saved_bytes", "spilled_bytes")]
        cells = (f"{size / MIB:.1f}" for size in sizes)
        rows.append([name, *cells, str(run.mappings), f"{run.load_seconds:.1f} s"])
    report.add_table(f"{load.name}: MiB, {load.settle_seconds:g} s after the load", header, rows)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bin", type=Path, required=True, help="holds oakum and liboakum.so")
    add("--built", type=Path, required=True, help="holds the workloads; gets results")
    add("--library", type=Path, help="another liboakum.so")
    add("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    add("--allocators", nargs="+", choices=ALLOCATORS, default=ALLOCATORS)
    add("--set", nargs="+", type=setting, default=[], metavar="NAME=VALUE", help="for oakum")
    add("--scale", type=float, default=1, help="of each heap, from 0.05 to 1")
    add("--swings", type=int, default=50, help="of llama's heap; 50 leave 5 MB live")
    add("--touches", type=int, default=100, help="of a sparse heap, per second")
    add("--wait", type=float, help="seconds from the end of a load to the measurement")
    add("--trace", action="store_true", help="print the footprint every second of the wait")
    options = parser.parse_args()
    if not (0.05 <= options.scale <= 1 and options.swings > 0 and options.touches > 0):  # noqa: PLR2004
        parser.error("--scale goes from 0.05 to 1, and --swings and --touches start at 1")
    return options


def main() -> None:
    options = parse_options()
    built = options.built.resolve()
    known = contenders(options.library or options.bin / "liboakum.so", built, dict(options.set))
    bench = Bench(options.bin / "oakum", built, options.trace)
    # The longest loads go last, and fill the others' waits.
    loads = [workload(name, built, options) for name in reversed(WORKLOADS) if name in options.only]
    runs = [
        (load, known[name])
        for load in loads
        for name in options.allocators
        if name != NEITHER or load.name in SPARSE_OBJECT_BYTES or options.allocators != ALLOCATORS
    ]
    results: dict[str, Results] = {load.name: {} for load in loads}
    with ThreadPoolExecutor(len(runs)) as pool:
        outcomes = pool.map(lambda run: bench.settle(*run), runs)
        for (load, _), outcome in zip(runs, outcomes, strict=True):
            results[load.name] |= outcome

    report = Report()
    for load in reversed(loads):
        add_figures(report, load, results[load.name])
        for measure, value, most in verdicts(load.name, results[load.name]):
            report.judge(f"{load.name}: {measure}", value, most)
    (built / "fragmentation.md").write_text(str(report))
    print(report)


if __name__ == "__main__":
    main()
