"""smolder's share of a real program's CPU, within one run, so that the machine's speed cancels."""

import re
from collections import Counter
from math import sqrt

from .. import report
from ..bench import Bench, Run
from ..estimate import Estimate
from ..processes import Failure, output_of
from . import programs

PERF = "perf record -q -N -e cpu-clock -F 9973 -g -k CLOCK_MONOTONIC -o perf.data --".split()
SAMPLE = re.compile(r"^(\S.*?) +(\d+\.\d+): *\n((?:\t.*\n)*)", re.MULTILINE)
OUR_LIBRARY = re.compile(r"/lib(smolder|unwind[^/]*)\.so")


def classify(run: Run) -> Counter[str]:
    data = str(run.folder / "perf.data")
    script = output_of("perf", "script", "-i", data, "-F", "comm,time,ip,dso", "--no-inline")
    counts: Counter[str] = Counter()
    for thread, time, frames in SAMPLE.findall(script):
        user_frame = next((frame for frame in frames.splitlines() if "(/" in frame), "")
        if thread.startswith("smolder"):
            owner = "agent"
        else:
            owner = "library" if OUR_LIBRARY.search(user_frame) else "program"
        if not run.marks or run.marks[1].time <= float(time) <= run.marks[2].time:
            counts[owner] += 1
        elif owner != "program" and not run.marks[0].time <= float(time) <= run.marks[2].time:
            counts["fixed"] += 1
    if not counts["program"] or not counts["agent"] + counts["fixed"]:
        raise Failure(f"perf did not see both the program and the agent: {dict(counts)}")
    return counts


def measure(bench: Bench, program: programs.Program) -> list[str]:
    with bench.start(program.load, program.judged, around=PERF) as run:
        run.marks = program.load.drive(run.tree)
    bench.server.verify()
    counts = classify(run)
    parts = [counts["library"], counts["agent"], counts["fixed"] * run.intervals]
    ratio = 1 + sum(parts) / counts["program"]
    error = 1.96 * sqrt(sum(parts) + 1) / counts["program"]  # the counts are Poisson
    figure = Estimate(ratio, ratio - error, ratio + error)
    what = f"{program.load.name} ({program.judged}), by share of samples"
    return [
        program.load.name,
        str(counts["program"]),
        *(f"{part / counts['program']:.2%}" for part in parts),
        figure.show(4, "×"),
        *report.judge(bench, what, figure, program.target, "×", 4),
    ]


def run(bench: Bench) -> None:
    report.heading("Real programs, by share of CPU samples")
    report.paragraph(
        """One run of each under `perf record -e cpu-clock`, with the agent outside. "Library" is
        time in libsmolder.so and libunwind, with their system calls and page faults. This is
        steadier than the times, but it misses the kernel's timers and signal
        delivery, calls into libc, and what the program loses in its caches."""
    )
    report.table(
        ["Program", "Its samples", "Library", "Agent", "Fixed", "Ratio", "Target", "Holds"],
        [measure(bench, program) for program in programs.choose(bench, stretch=4)],
    )
