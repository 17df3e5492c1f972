"""Programs that time one part of smolder, and explain their own output."""

from pathlib import Path

from .. import report
from ..bench import Bench
from ..loads import SOURCES
from ..processes import output_of

CEPH = Path("/usr/bin/ceph-osd")
SLOW = {"tick_bench"}


def show(bench: Bench, name: str, *arguments: str) -> None:
    report.heading(f"`{' '.join((name, *arguments))}`", 3)
    report.verbatim(output_of(str(bench.build / "tests/bin" / name), *arguments))


def run_symbols(bench: Bench) -> None:
    report.heading("Symbols")
    report.paragraph("Random addresses from all of a file's code, with a cache of 16 MiB.")
    libraries = output_of("ldd", "/bin/true").split()
    libc = next(word for word in libraries if word.endswith("/libc.so.6"))
    show(bench, "symbols_bench", libc, "1000", "16")
    if bench.large_binary:
        show(bench, "symbols_bench", str(bench.large_binary), str(bench.length(200)), "16")
    else:
        report.paragraph(
            f"""**Skipped: a large C++ program.** Install ceph-osd and ceph-osd-dbg, a download of
            over 500 MB, and add `--large-binary {CEPH}`."""
        )


def run(bench: Bench) -> None:
    report.heading("Parts")
    show(bench, "unwind_benchmark")
    for source in sorted(SOURCES.parent.glob("*_bench.c")):
        if bench.quick and source.stem in SLOW:
            report.paragraph(f"**Skipped in a quick run: `{source.stem}`.**")
        else:
            show(bench, source.stem)
