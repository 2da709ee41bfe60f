# SPDX-License-Identifier: GPL-2.0-only
"""The host's side of a build: the cache, locks, and commands that show progress."""

import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import BuildError

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("RDSX_CACHE") or "~/.cache/rdsx").expanduser().resolve()
BUILDS = CACHE / "build"
CPUS = len(os.sched_getaffinity(0))
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PROGRESS_SECONDS = 20

# Whoever captures stderr may point this back at the terminal.
progress = sys.stderr


def say(text: str) -> None:
    print(f"rig: {text}", file=progress, flush=True)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])


def build_root() -> Path:
    """Where the programs that are built from this checkout go."""
    return BUILDS / f"{CHECKOUT.name}-{digest(str(CHECKOUT))}"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Exclude other rigs from `folder`, which need not exist yet."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run to finish with {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def environment() -> dict[str, str]:
    """Ours, less what a calling make would leak into a nested one."""
    leaks = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "KDIR", "RDSX_TEST", "T",
             "PYTEST_ARGS", "FABRIC", "RDSX_FABRIC"}
    env = {name: value for name, value in os.environ.items() if name not in leaks}
    return env | {"LC_ALL": "C", "PATH": f"{SYSTEM_PATH}:{env.get('PATH', '')}"}


def run(*argv: str | Path, cwd: Path | None = None, doing: str = "") -> str:
    """Run a command and return its output. A slow one reports what it is `doing`."""
    words = [str(word) for word in argv]
    start = time.monotonic()
    with tempfile.NamedTemporaryFile() as log:
        def output() -> str:
            return Path(log.name).read_text(errors="replace")

        try:
            process = subprocess.Popen(words, cwd=cwd, env=environment(), stdout=log,
                                       stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
        except FileNotFoundError as error:
            raise BuildError(f"{words[0]} is not installed") from error
        with process:
            while doing and process.poll() is None:
                try:
                    process.wait(PROGRESS_SECONDS)
                except subprocess.TimeoutExpired:
                    say(f"{doing}, {time.monotonic() - start:.0f} s: {tail(output(), 1).strip()}")
        if process.returncode:
            raise BuildError(f"{shlex.join(words)} failed:\n{tail(output(), 80)}")
        return output()
