"""Starts process trees and accounts for all their CPU, that of orphans included."""

import ctypes
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# Nothing of the caller's environment reaches a run: no settings, preloads or proxies.
ENVIRONMENT = {"PATH": "/usr/bin:/usr/sbin:/bin:/sbin", "LC_ALL": "C"}
PR_SET_CHILD_SUBREAPER = 36


class Failure(Exception):
    """A run that cannot be trusted, or could not be made."""


def adopt_orphans() -> None:
    """The launcher's agent may outlive it, and must still be waited for."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise Failure("cannot become a subreaper")


def program(name: str) -> str:
    path = shutil.which(name, path=ENVIRONMENT["PATH"])
    if not path:
        raise Failure(f"{name} is missing; ./dev bench builds or installs it")
    return path


def output_of(*command: str) -> str:
    done = subprocess.run(
        [program(command[0]), *command[1:]],
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise Failure(f"{' '.join(command)} exited with {done.returncode}: {done.stderr[-1000:]}")
    return done.stdout


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds:.0f} s for {what}")
        time.sleep(0.005)


@contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise Failure(f"no end after {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return found


def family(pid: int) -> list[int]:
    return [pid] + [member for child in children(pid) for member in family(child)]


def cpu_seconds(pid: int) -> float:
    """Of all its threads, living or not. The clock is the one that clock_getcpuclockid gives."""
    return time.clock_gettime(~pid << 3 | 2)


def memory_bytes(pid: int, field: str) -> int:
    """`field` is one of smaps_rollup, such as Rss or Pss."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


class Tree:
    """A command and its descendants. Only one may exist at a time, as it claims every orphan."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], folder: Path):
        self._strangers = set(children(os.getpid()))
        self._log = folder / "stderr"
        with self._log.open("w") as log:
            self._root = subprocess.Popen(
                [program(command[0]), *command[1:]],
                env={**ENVIRONMENT, "TMPDIR": str(folder), **environment},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        assert self._root.stdin and self._root.stdout
        self.stdin, self.stdout = self._root.stdin, self._root.stdout

    def _heads(self) -> list[int]:
        return [pid for pid in children(os.getpid()) if pid not in self._strangers]

    def members(self) -> list[int]:
        return [member for head in self._heads() for member in family(head)]

    def find(self, name: str) -> int:
        for pid in self.members():
            if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                return pid
        raise Failure(f"{name} is not running")

    def cpu(self) -> float:
        """So far, leaving out processes that have been waited for."""
        return sum(map(cpu_seconds, self.members()))

    def is_running(self) -> bool:
        return not os.waitid(os.P_PID, self._root.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def _reap(self) -> float:
        total = 0.0
        while heads := self._heads():
            _, status, usage = os.wait4(heads[0], 0)
            total += usage.ru_utime + usage.ru_stime
            if heads[0] == self._root.pid:
                self._root.returncode = os.waitstatus_to_exitcode(status)
        return total

    def finish(self) -> tuple[float, str]:
        """Waits for every member. Returns their CPU seconds and the rest of the output."""
        self.stdin.close()
        output = self.stdout.read().decode(errors="replace")
        total = self._reap()
        if self._root.returncode:
            raise Failure(f"exited with {self._root.returncode}")
        return total, output

    def close(self) -> None:
        for pid in self.members():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._reap()
        self.stdin.close()
        self.stdout.close()
