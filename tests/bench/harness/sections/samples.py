"""The CPU that one heap sample costs."""

from statistics import median

from .. import loads, report, variants
from ..bench import NO_RATE_CAP, Bench
from ..estimate import Estimate
from ..variants import Variant

TARGET = 0.25


def run(bench: Bench) -> None:
    report.heading("CPU for a sample")
    report.paragraph(
        """Churn 1 with blocks up to 64 KiB, the rate cap off and no warm-up: all the CPU added to
        the bare run, divided by the samples that the profiler took."""
    )
    load = loads.churn(bench.build, 1, 64 << 10, 0, bench.length(600_000))
    rounds = {variant: bench.rounds(9, 2) for variant in variants.USUAL if variant != variants.HOOK}
    rounds[variants.TCMALLOC] = rounds[variants.TCMALLOC_PROFILER] = bench.rounds(3, 1)
    runs = bench.interleave(rounds, lambda variant: bench.measure(load, variant, NO_RATE_CAP))

    def microseconds(variant: Variant) -> list[float]:
        both = report.pairs(runs, variant)
        return [run.added(bare) * run.units / run.samples * 1e6 for run, bare in both]

    rows = []
    for variant in (variant for variant in runs if variant.profiles):
        costs = microseconds(variant)
        row = [
            variant,
            len(costs),
            f"{median(run.samples for run in runs[variant]):.0f}",
            Estimate.median_of(costs).show(2),
            f"{min(costs):.2f} to {max(costs):.2f}",
        ]
        if variant.uploads:
            theirs = microseconds(variants.JEMALLOC_PROFILER)
            share = Estimate.median_of(ours / own for ours, own in zip(costs, theirs))
            what = f"CPU for a sample ({variant}), over jemalloc's"
            target = report.judge(bench, what, share, TARGET, "×", 2)
            rows.append([*row, share.show(2, "×"), *target])
        else:
            rows.append([*row, "", "", ""])
    report.table(
        ["Variant", "Runs", "Samples", "µs", "Range", "Over jemalloc's", "Target", "Holds"], rows
    )
