"""Runs a page's commands in one shell, as a reader would, and checks what they print.

Each command must succeed, unless the next one is `echo $?`. Where the reader waits, the block is
repeated until it prints what the page shows. The page's Pyroscope is the tests' stand-in.

Usage: run_page.py BUILD PAGE
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from pages import Block, blocks_of, missing_lines

ROOT = Path(__file__).resolve().parents[2]
PYROSCOPE = "http://localhost:4040"
SHOW_STATUS = "echo $?"
PATIENCE_SECONDS = 200
NOT_RUN = {
    "./dev": "it installs packages and builds the tree under test; see ./dev test-packages",
    "docker": "it needs an engine and images; see ./dev test-containers",
    "kubectl": "it needs a cluster; see ./dev test-containers",
}


class Shell:
    def __init__(self, folder: Path, environment: dict[str, str], server: str = PYROSCOPE) -> None:
        self.folder = folder
        self.server = server
        self.status = 0
        self.logs: list[tuple[str, Path]] = []
        self.bash = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.run("trap 'kill -KILL 0' EXIT")  # for what a failed page leaves in the background

    def run(self, command: str) -> str:
        assert self.bash.stdin and self.bash.stdout
        log = self.folder / f".output{len(self.logs)}"
        self.logs.append((command, log))
        self.bash.stdin.write(
            f"(exit {self.status}); {{ {command.replace(PYROSCOPE, self.server)}\n"
            f"}} </dev/null >'{log}' 2>&1; echo $?\n"
        )
        self.bash.stdin.flush()
        self.status = int(self.bash.stdout.readline())
        return log.read_text().replace(self.server, PYROSCOPE)

    def background_output(self) -> str:
        return "".join(f"$ {text}\n{log.read_text()}" for text, log in self.logs if text[-1] == "&")

    def close(self) -> None:
        self.bash.communicate()


def problem_in(block: Block, shell: Shell) -> str | None:
    following = [command.text for command in block.commands[1:]] + [""]
    for command, next_text in zip(block.commands, following):
        if reason := NOT_RUN.get(command.text.split()[0]):
            print(f"not run: {command.text}\n    {reason}")
            continue
        output = shell.run(command.text)
        if shell.status != 0 and next_text != SHOW_STATUS:
            return f"$ {command.text}\n{output}It exited with status {shell.status}."
        if command.text == SHOW_STATUS and output.split() != command.shown:
            return f"The exit status was {output.strip()}, and the page shows {command.shown}."
        if missing := missing_lines(command.shown, output):
            return f"$ {command.text}\n{output}It did not print:\n" + "\n".join(missing)
    return None


def first_problem(page: str, shell: Shell) -> str | None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    for block in blocks_of(page):
        while problem := problem_in(block, shell):
            if not block.waits or time.monotonic() > deadline:
                return shell.background_output() + problem
            time.sleep(0.5)
    return None


def attaching_is_possible() -> bool:
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    scope = int(yama.read_text()) if yama.exists() else 0
    return (
        [int(part) for part in platform.libc_ver()[1].split(".")] >= [2, 34]
        and not re.search(r"Seccomp:\s[12]", Path("/proc/self/status").read_text())
        and scope < (3 if os.geteuid() == 0 else 1)
    )


def readers_environment(build: Path, folder: Path) -> dict[str, str]:
    return {
        "PATH": f"{build}/bin:{build}/examples:{os.environ['PATH']}",
        "HOME": str(folder),
        "SMOLDER_CONTROL_SCOPE": folder.name,
        # A loaded machine must not cost a profile.
        "SMOLDER_EXIT_TIMEOUT": "5m",
        "SMOLDER_UPLOAD_TIMEOUT": "5m",
    }


def run_page(build: Path, page: str) -> str | None:
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="manual", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        (folder / "build").symlink_to(build)
        (folder / "examples").symlink_to(ROOT / "examples")
        standin = subprocess.Popen([build / "tests/bin/standin"], stdout=subprocess.PIPE, text=True)
        stack.callback(standin.kill)
        assert standin.stdout
        shell = Shell(folder, readers_environment(build, folder), standin.stdout.readline().strip())
        stack.callback(shell.close)
        if problem := first_problem(page, shell):
            return problem
        standin.terminate()
        pushes = standin.stdout.read()
        if standin.wait() != 0:
            return "Pyroscope would have lost data."
        for service in re.findall(r'service_name="([^"]+)"', page):
            if f"service_name={service}," not in pushes:
                return f"The page selects the service {service}, but the server got:\n{pushes}"
    return None


def main() -> int:
    build, page = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).read_text()
    commands = [command.text for block in blocks_of(page) for command in block.commands]
    if any(text.startswith("smolder attach") for text in commands) and not attaching_is_possible():
        print("skipped: glibc, seccomp or Yama is in the way of attaching")
        return 77
    if any(text.startswith("cc ") for text in commands) and not shutil.which("cc"):
        print("skipped: needs cc")
        return 77
    problem = run_page(build, page) if commands else "The page has no commands."
    print(problem or "The commands print what the page shows.")
    return 1 if problem else 0


if __name__ == "__main__":
    sys.exit(main())
