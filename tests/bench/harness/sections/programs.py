"""CPU time of real programs."""

from dataclasses import dataclass

from .. import loads, report, variants
from ..bench import Bench
from ..variants import Variant


@dataclass
class Program:
    load: loads.Load
    target: float
    unit: str
    per_second: float
    compared: list[Variant]
    judged: Variant = variants.OUTSIDE
    short_load: loads.Load | None = None  # for heaptrack
    rounds: int = 25  # for the judged variant and its baseline


def choose(bench: Bench, stretch: int = 1) -> list[Program]:
    requests, rounds = bench.length(32_000) * stretch, bench.length(120) * stretch
    usual = variants.USUAL
    # Debian links redis to jemalloc.
    for_redis = [variants.JEMALLOC, variants.JEMALLOC_HOOK, *variants.OVER_JEMALLOC[1:]]
    json, short_json = loads.json_churn(rounds), loads.json_churn(rounds // 10)
    programs = [
        Program(json, 1.02, "ms a round", 1e3, usual, short_load=short_json),
        Program(loads.Redis(requests), 1.01, "µs a request", 1e6, for_redis, for_redis[-1]),
        Program(loads.Nginx(requests), 1.01, "µs a request", 1e6, usual),
        Program(loads.Compile(bench.quick), 1.01, "s", 1, usual, rounds=9),
    ]
    return [program for program in programs if bench.only in program.load.name]


def compare(bench: Bench, program: Program) -> None:
    judged = program.judged
    work = dict.fromkeys(program.compared, program.load)
    if program.short_load:
        work[variants.HEAPTRACK] = program.short_load
    rounds = dict.fromkeys(work, bench.rounds(3, 1))
    rounds[judged] = rounds[judged.baseline] = bench.rounds(program.rounds, 2)

    report.heading(program.load.name, 3)
    runs = bench.interleave(rounds, lambda variant: bench.measure(work[variant], variant))
    what = f"{program.load.name} ({judged})"
    target = report.judge(bench, what, report.ratio(runs, judged), program.target, "×")
    report.comparison(runs, program.unit, program.per_second, {judged: target})


def run(bench: Bench) -> None:
    report.heading("Real programs")
    report.paragraph(
        """The servers answer a fixed number of requests from 20 connections on loopback, and the
        client's CPU is left out. redis, which is linked to jemalloc, gets SET and GET of 256 B with
        no pipelining; one nginx worker serves a file of 1 KiB. A compile is short by nature, so its
        fixed costs, even the launcher's start, count in full. heaptrack gets 1/10 of the rounds."""
    )
    for program in choose(bench):
        compare(bench, program)
