"""CPU time of a program that only allocates."""

from .. import loads, report, variants
from ..bench import Bench
from ..estimate import Estimate
from ..variants import Variant

TARGET = 1.05
SMALL, LARGE = 256, 64 << 10
# Warm-up and measured pairs. A full warm-up uses up the burst that the rate cap allows.
PAIRS = {SMALL: (16_000_000, 16_000_000), LARGE: (64_000, 256_000)}
MIN_PAIRS_PER_THREAD = 16_000  # or it would do little but fill its window
HEAPTRACK_SHORTENING = 50


def judge(bench: Bench, name: str, runs: report.Runs) -> dict[Variant, list[str]]:
    targets = {}
    for variant in (variants.INSIDE, variants.OUTSIDE):
        figure = report.ratio(runs, variant)
        targets[variant] = report.judge(bench, f"{name} ({variant})", figure, TARGET, "×")
    for variant in (variants.JEMALLOC_INSIDE, variants.JEMALLOC_OUTSIDE):
        # Both add to the same bare run, so the one that adds less is the one that costs less.
        rounds = zip(runs[variant], runs[variants.JEMALLOC_PROFILER], runs[variants.JEMALLOC])
        figure = Estimate.median_of(ours.cost(bare) / own.cost(bare) for ours, own, bare in rounds)
        what = f"{name} ({variant}), over jemalloc's profiler"
        targets[variant] = ["≤ its own profiler", report.judge(bench, what, figure, 1, "×")[1]]
    return targets


def compare(bench: Bench, threads: int, size: int) -> None:
    warm_up, pairs = map(bench.length, PAIRS[size])
    pairs = max(pairs, threads * bench.length(MIN_PAIRS_PER_THREAD))
    load = loads.churn(bench.build, threads, size, warm_up, pairs)
    short_load = loads.churn(bench.build, threads, size, 0, pairs // HEAPTRACK_SHORTENING)
    if bench.only not in load.name:
        return
    has_target = size == SMALL and threads in (1, 2)
    rounds = dict.fromkeys(variants.USUAL, bench.rounds(3, 1))
    if has_target:
        for variant in (variants.BARE, variants.INSIDE, variants.OUTSIDE, *variants.OVER_JEMALLOC):
            rounds[variant] = bench.rounds(12, 2)
        rounds[variants.HEAPTRACK] = bench.rounds(3, 1)

    report.heading(load.name, 3)
    runs = bench.interleave(
        rounds,
        lambda variant: bench.measure(
            short_load if variant == variants.HEAPTRACK else load, variant
        ),
    )
    report.comparison(runs, "ns a pair", 1e9, judge(bench, load.name, runs) if has_target else {})


def run(bench: Bench) -> None:
    report.heading("Allocation and nothing else")
    report.paragraph(
        f"""CPU for a malloc/free pair. "churn 2" has two threads, and "churn 0" works on the main
        thread, where an agent inside also costs glibc its single-thread shortcuts. heaptrack gets
        1/{HEAPTRACK_SHORTENING} of the pairs."""
    )
    for size in (SMALL, LARGE):
        for threads in (0, 1, 2, 64):
            compare(bench, threads, size)
