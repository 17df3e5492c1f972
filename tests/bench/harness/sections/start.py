"""What a process pays to start and exit."""

from statistics import median
from typing import NamedTuple

from .. import report
from ..bench import Bench
from ..estimate import Estimate
from ..loads import Marked
from ..variants import BARE, HOOK, IDLE, OUTSIDE, Variant

TARGETS = {IDLE: 0.5, OUTSIDE: 3}


class Milliseconds(NamedTuple):
    wall: float
    cpu: float


def measure(bench: Bench, variant: Variant) -> Milliseconds:
    count = bench.length(200)
    load = Marked("/bin/true", count, bench.build / "tests/bin/load_spawns", count)
    with bench.start(load, variant, witness=False) as run:
        run.marks = load.drive(run.tree)
    wall, children_cpu = map(float, run.output.split())
    return Milliseconds(wall * 1e3, (children_cpu + run.work_cpu / count) * 1e3)


def run(bench: Bench) -> None:
    report.heading("Start and exit")
    report.paragraph(
        """Milliseconds from the spawn of /bin/true to its exit. With the agent outside, the launcher
        is already running. The target is judged on elapsed time; CPU includes the agent's."""
    )
    times = bench.interleave(
        dict.fromkeys((BARE, HOOK, IDLE, OUTSIDE), bench.rounds(9, 3)),
        lambda variant: measure(bench, variant),
    )
    rows = []
    for variant, own in times.items():
        wall = Estimate.median_of(a.wall - b.wall for a, b in zip(own, times[BARE]))
        cpu = Estimate.median_of(a.cpu - b.cpu for a, b in zip(own, times[BARE]))
        added = [wall.show(2), cpu.show(2)] if variant != BARE else ["", ""]
        target = ["", ""]
        if variant in TARGETS:
            what = f"Added to /bin/true ({variant})"
            target = report.judge(bench, what, wall, TARGETS[variant], " ms", 2)
        rows.append([variant, f"{median(time.wall for time in own):.2f}", *added, *target])
    report.table(["Variant", "Elapsed", "Added", "CPU added", "Target", "Holds"], rows)
