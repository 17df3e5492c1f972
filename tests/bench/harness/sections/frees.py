"""Whether free slows down with a large heap or many threads."""

from statistics import median

from .. import report
from ..bench import NO_RATE_CAP, Bench, Run
from ..estimate import Estimate
from ..loads import Marked
from ..variants import BARE, OUTSIDE, Variant

TARGET = 1.1
SMALL = "1 thread"
CASES = {SMALL: (1, 0), "1 thread, 50 GiB live": (1, 50), "64 threads": (64, 0)}


def run(bench: Bench) -> None:
    report.heading("free at scale")
    report.paragraph(
        """The thread's CPU in free alone, for small blocks over glibc, with the agent outside. The
        live heap is untouched blocks of 512 KiB. The rate cap is off, so that it is sampled as
        densely as one that grew slowly. The bare ratio is what glibc itself loses."""
    )
    frees = bench.length(12_000_000)

    def measure(key: tuple[str, Variant]) -> Run:
        case, variant = key
        load = Marked(case, frees, bench.build / "tests/bin/load_frees", *CASES[case], frees)
        return bench.measure(load, variant, NO_RATE_CAP)

    keys = [(case, variant) for case in CASES for variant in (BARE, OUTSIDE)]
    runs = bench.interleave(dict.fromkeys(keys, bench.rounds(9, 1)), measure)
    times = {key: [float(run.output) for run in runs[key]] for key in keys}

    rows = []
    for case, variant in keys:
        own = times[case, variant]
        ratio = Estimate.median_of(a / b for a, b in zip(own, times[SMALL, variant]))
        target = ["", ""]
        if variant.profiles and case != SMALL:
            target = report.judge(bench, f"free with {case}, over {SMALL}", ratio, TARGET, "×")
        rows.append(
            [
                case,
                variant,
                f"{median(run.samples for run in runs[case, variant]):.0f}",
                f"{median(own):.2f}",
                f"{min(own):.2f} to {max(own):.2f}",
                ratio.show(3, "×") if case != SMALL else "",
                *target,
            ]
        )
    report.table(
        ["Case", "Variant", "Samples", "ns", "Range", f"Over {SMALL}", "Target", "Holds"], rows
    )
