"""The ways to run a load: an allocator, and a tool on top of it."""

import re
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from .processes import Failure


class Allocator(Enum):
    GLIBC = ""
    JEMALLOC = "libjemalloc.so.2"
    TCMALLOC = "libtcmalloc.so.4"


class Tool(Enum):
    NONE = "bare"
    HOOK = "empty hook"
    OWN = "its own profiler"
    HEAPTRACK = "heaptrack"
    IDLE = "smolder, no destination"
    INSIDE = "smolder, agent inside"
    OUTSIDE = "smolder, agent outside"


@dataclass
class Setup:
    """What a variant adds to a command."""

    prefix: list[str] = field(default_factory=list)
    preload: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    allocator: Allocator
    tool: Tool

    def __str__(self) -> str:
        return f"{self.allocator.name.lower()}: {self.tool.value}"

    @property
    def baseline(self) -> "Variant":
        return Variant(self.allocator, Tool.NONE)

    @property
    def uploads(self) -> bool:
        return self.tool in (Tool.INSIDE, Tool.OUTSIDE)

    @property
    def profiles(self) -> bool:
        return self.uploads or self.tool in (Tool.OWN, Tool.HEAPTRACK)

    def setup(self, build: Path, folder: Path) -> Setup:
        setup = Setup()
        if self.tool is Tool.HOOK:
            setup.preload = [str(build / "tests/lib/libload_empty_hook.so")]
        elif self.tool in (Tool.IDLE, Tool.INSIDE):
            setup.preload = [str(build / "lib/libsmolder.so")]
        elif self.tool is Tool.OUTSIDE:
            setup.prefix = [str(build / "bin/smolder"), "run", "--"]
        elif self.tool is Tool.HEAPTRACK:
            setup.prefix = ["heaptrack", "-o", str(folder / "heaptrack")]
        elif self == JEMALLOC_PROFILER:
            # prof_unbias changes only what the dump prints: off, its counts are of samples.
            setup.environment["MALLOC_CONF"] = (
                "prof:true,prof_accum:true,prof_final:true,prof_unbias:false,"
                f"prof_prefix:{folder}/jemalloc"
            )
        elif self == TCMALLOC_PROFILER:
            setup.environment["TCMALLOC_SAMPLE_PARAMETER"] = "524288"
        if self.allocator.value:
            setup.preload.append(self.allocator.value)
        return setup

    def count_samples(self, folder: Path, log: str) -> int:
        """The heap samples of a finished run, by the profiler's own account."""
        if self == JEMALLOC_PROFILER:
            dumps = "".join(path.read_text() for path in folder.glob("jemalloc.*.heap"))
            counts = re.findall(r"^heap_v2/\d+\n\s*t\*: \d+: \d+ \[(\d+):", dumps, re.MULTILINE)
        elif self.tool is Tool.HEAPTRACK:
            counts = re.findall(r"^\s*allocations:\s*(\d+)", log, re.MULTILINE)
        else:
            counts = (folder / "witness").read_text().split()
        samples = sum(map(int, counts))
        if self.profiles != (samples > 0):
            raise Failure(f"took {samples} samples")
        return samples


BARE = Variant(Allocator.GLIBC, Tool.NONE)
HOOK = Variant(Allocator.GLIBC, Tool.HOOK)
IDLE = Variant(Allocator.GLIBC, Tool.IDLE)
INSIDE = Variant(Allocator.GLIBC, Tool.INSIDE)
OUTSIDE = Variant(Allocator.GLIBC, Tool.OUTSIDE)
HEAPTRACK = Variant(Allocator.GLIBC, Tool.HEAPTRACK)
JEMALLOC = Variant(Allocator.JEMALLOC, Tool.NONE)
JEMALLOC_HOOK = Variant(Allocator.JEMALLOC, Tool.HOOK)
JEMALLOC_PROFILER = Variant(Allocator.JEMALLOC, Tool.OWN)
JEMALLOC_INSIDE = Variant(Allocator.JEMALLOC, Tool.INSIDE)
JEMALLOC_OUTSIDE = Variant(Allocator.JEMALLOC, Tool.OUTSIDE)
TCMALLOC = Variant(Allocator.TCMALLOC, Tool.NONE)
TCMALLOC_PROFILER = Variant(Allocator.TCMALLOC, Tool.OWN)

OVER_JEMALLOC = [JEMALLOC, JEMALLOC_PROFILER, JEMALLOC_INSIDE, JEMALLOC_OUTSIDE]
# All but heaptrack, which is too slow for most loads.
USUAL = [BARE, HOOK, INSIDE, OUTSIDE, *OVER_JEMALLOC, TCMALLOC, TCMALLOC_PROFILER]
