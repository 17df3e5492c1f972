"""The memory that a profiler adds to redis."""

from statistics import median
from typing import NamedTuple

from .. import loads, report, variants
from ..bench import Bench
from ..estimate import Estimate
from ..processes import memory_bytes, wait_until
from ..variants import Variant

TARGETS = {variants.JEMALLOC_INSIDE: 25, variants.JEMALLOC_OUTSIDE: 4}


class Megabytes(NamedTuple):
    rss: float
    pss: float
    others_pss: float


def measure(bench: Bench, variant: Variant) -> Megabytes:
    redis = loads.Redis(bench.length(80_000))
    with bench.start(redis, variant, {"PYROSCOPE_UPLOAD_INTERVAL": "500ms"}) as run:
        redis.await_start(run.tree)
        redis.request(redis.units)
        if variant.uploads:
            wait_until(lambda: bench.server.heap_profiles(run.service) > 0, "an upload")
        server = run.tree.find(redis.name)
        size = Megabytes(
            memory_bytes(server, "Rss") / 1e6,
            memory_bytes(server, "Pss") / 1e6,
            sum(memory_bytes(pid, "Pss") for pid in run.tree.members() if pid != server) / 1e6,
        )
        redis.stop(run.tree)
    return size


def run(bench: Bench) -> None:
    report.heading("Memory")
    report.paragraph(
        """MB (10⁶ bytes) added to redis-server at the end of its load. The interval is 500 ms, so
        that the agent has symbolized and uploaded by then. The target is judged on RSS, which
        counts shared libraries in full; PSS divides them among the processes that map them."""
    )
    sizes = bench.interleave(
        dict.fromkeys(variants.OVER_JEMALLOC, bench.rounds(6, 1)),
        lambda variant: measure(bench, variant),
    )
    bare = sizes.pop(variants.JEMALLOC)
    rows = []
    for variant, own in sizes.items():
        rss = Estimate.median_of(a.rss - b.rss for a, b in zip(own, bare))
        pss = Estimate.median_of(a.pss - b.pss for a, b in zip(own, bare))
        others = median(size.others_pss for size in own)
        target = ["", ""]
        if variant in TARGETS:
            what = f"RSS added to redis ({variant})"
            target = report.judge(bench, what, rss, TARGETS[variant], " MB", 1)
        rows.append([variant, rss.show(1), pss.show(1), f"{others:.1f}" if others else "", *target])
    report.table(["Variant", "RSS", "PSS", "PSS of launcher and agent", "Target", "Holds"], rows)
