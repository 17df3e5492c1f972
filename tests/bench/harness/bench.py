"""Makes single runs, checks that they profiled, and interleaves them."""

import random
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .loads import Load, Mark
from .processes import Failure, Tree, time_limit
from .server import Server
from .variants import Tool, Variant

INTERVAL_SECONDS = 15  # smolder's default
NO_RATE_CAP = {"SMOLDER_MAX_SAMPLES_PER_SECOND": "0"}

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass
class Run:
    tree: Tree
    folder: Path
    service: str
    units: int
    marks: list[Mark] = field(default_factory=list)
    total_cpu: float = 0
    output: str = ""
    samples: int = 0

    @property
    def work_cpu(self) -> float:
        return self.marks[2].cpu - self.marks[1].cpu if self.marks else self.total_cpu

    @property
    def fixed_cpu(self) -> float:
        """Before the warm-up and after the work: loading, first symbols, an upload, exit."""
        return self.total_cpu - (self.marks[2].cpu - self.marks[0].cpu) if self.marks else 0

    @property
    def intervals(self) -> float:
        """The length of the work, in upload intervals, leaving out waits for a core."""
        if not self.marks:
            return 0
        return min(self.marks[2].time - self.marks[1].time, self.work_cpu) / INTERVAL_SECONDS

    def cost(self, baseline: "Run") -> float:
        """CPU seconds for a unit of work, if the added fixed cost came again in every interval."""
        return (self.work_cpu + (self.fixed_cpu - baseline.fixed_cpu) * self.intervals) / self.units

    def ratio(self, baseline: "Run") -> float:
        return self.cost(baseline) / baseline.cost(baseline)

    def added(self, baseline: "Run") -> float:
        return self.cost(baseline) - baseline.cost(baseline)


@dataclass
class Bench:
    build: Path
    scratch: Path
    server: Server
    order: random.Random
    quick: bool
    fixed_rounds: int | None
    only: str
    large_binary: Path | None
    verdicts: list[list[str]] = field(default_factory=list)
    runs_made: int = 0

    def rounds(self, full: int, quick: int) -> int:
        return self.fixed_rounds or (quick if self.quick else full)

    def length(self, full: int) -> int:
        return full // 4 if self.quick else full

    @contextmanager
    def start(
        self,
        load: Load,
        variant: Variant,
        settings: Mapping[str, str] | None = None,
        *,
        around: Sequence[str] = (),
        within: Sequence[str] = (),
        witness: bool = True,
    ) -> Iterator[Run]:
        """Waits for the run when the block ends. Its folder lasts until the next run starts.

        `around` is a command that wraps the launcher too; `within` wraps only the load.
        """
        self.runs_made += 1
        service, folder = f"run-{self.runs_made}", self.scratch / "run"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "witness").touch()

        setup = variant.setup(self.build, folder)
        environment = {**load.environment, **setup.environment, **(settings or {})}
        if witness and variant.tool is not Tool.HEAPTRACK:
            setup.preload.insert(0, str(self.build / "tests/lib/libload_witness.so"))
            environment["BENCH_WITNESS"] = str(folder / "witness")
        if setup.preload:
            environment["LD_PRELOAD"] = ":".join(setup.preload)
        if variant.uploads:
            environment["PYROSCOPE_SERVER_ADDRESS"] = self.server.url
            environment["PYROSCOPE_APPLICATION_NAME"] = service

        description = f"{load.name} ({variant})"
        command = [*around, *setup.prefix, *within, *load.prepare(folder)]
        with closing(Tree(command, environment, folder)) as tree, time_limit(180):
            try:
                run = Run(tree, folder, service, load.units)
                yield run
                run.total_cpu, run.output = tree.finish()
                if "cannot be preloaded" in tree.log():
                    raise Failure("a library is missing")
                if witness:
                    run.samples = variant.count_samples(folder, tree.log())
            except (Failure, OSError) as error:
                raise Failure(f"{description}: {error}\n{tree.log()[-2000:]}") from error
            for line in tree.log().splitlines():
                if line.startswith("smolder:"):
                    print(f"{description}: {line}", file=sys.stderr)
        if variant.uploads:
            self.server.expect(service, description)

    def measure(
        self, load: Load, variant: Variant, settings: Mapping[str, str] | None = None
    ) -> Run:
        with self.start(load, variant, settings) as run:
            run.marks = load.drive(run.tree)
        return run

    def interleave(
        self, rounds: Mapping[Key, int], measure: Callable[[Key], Result]
    ) -> dict[Key, list[Result]]:
        """Each round takes the keys that have rounds left, shuffled. Results pair up by index."""
        results: dict[Key, list[Result]] = {key: [] for key in rounds}
        for index in range(max(rounds.values())):
            keys = [key for key, count in rounds.items() if count > index]
            self.order.shuffle(keys)
            for key in keys:
                results[key].append(measure(key))
        self.server.verify()
        return results
