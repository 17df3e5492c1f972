"""Prints Markdown."""

import textwrap
from collections.abc import Iterable, Sequence
from statistics import median

from .bench import Bench, Run
from .estimate import Estimate
from .variants import Variant

Runs = dict[Variant, list[Run]]


def heading(text: str, level: int = 2) -> None:
    print(f"{'#' * level} {text}\n", flush=True)


def paragraph(text: str) -> None:
    print(textwrap.fill(" ".join(text.split()), 100), end="\n\n", flush=True)


def verbatim(text: str) -> None:
    print(f"```\n{text.rstrip()}\n```\n", flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)


def judge(
    bench: Bench, what: str, figure: Estimate, limit: float, unit: str = "", digits: int = 3
) -> list[str]:
    """Returns the cells Target and Holds, and keeps the row for the closing table."""
    cells = [f"≤ {limit:g}{unit}", figure.verdict(limit)]
    bench.verdicts.append([what, figure.show(digits, unit), *cells])
    return cells


def pairs(runs: Runs, variant: Variant) -> list[tuple[Run, Run]]:
    """Each run, with the bare run of the same round and allocator."""
    return list(zip(runs[variant], runs[variant.baseline]))


def ratio(runs: Runs, variant: Variant) -> Estimate:
    return Estimate.median_of(run.ratio(bare) for run, bare in pairs(runs, variant))


def comparison(runs: Runs, unit: str, per_second: float, targets: dict[Variant, list[str]]) -> None:
    rows = []
    for variant in runs:
        both = pairs(runs, variant)
        row = [variant, len(both), f"{median(a.cost(b) for a, b in both) * per_second:.2f}"]
        if variant == variant.baseline:
            rows.append(row + [""] * 6)
            continue
        ratios = [run.ratio(bare) for run, bare in both]
        fixed = median(run.fixed_cpu - bare.fixed_cpu for run, bare in both)
        row += [
            ratio(runs, variant).show(3, "×"),
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            f"{fixed * 1e3:.0f} ms" if both[0][0].marks else "in full",
            f"{median(run.samples for run, _ in both):.0f}" if variant.profiles else "",
        ]
        rows.append(row + targets.get(variant, ["", ""]))
    table(
        ["Variant", "Runs", unit, "Over bare", "Range", "Fixed", "Samples", "Target", "Holds"], rows
    )
