# SPDX-License-Identifier: GPL-2.0-only
"""A command that runs in a guest, and its result."""

import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .errors import BuildError, CommandError, GuestError, Timeout
from .host import tail
from .programs import NOT_BUILT


@dataclass(frozen=True)
class Result:
    stdout: str
    stderr: str
    code: int  # the exit code, or minus the signal that ended it


class Job:
    def __init__(self, label: str, send_signal: Callable[[int], None]) -> None:
        self._label = label
        self._send_signal = send_signal
        self._changed = threading.Condition()
        self._streams = (bytearray(), bytearray())
        self._code: int | None = None
        self._lost = ""

    @property
    def stdout(self) -> str:
        """What it has written so far."""
        return self._streams[0].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._streams[1].decode(errors="replace")

    def running(self) -> bool:
        return self._code is None and not self._lost

    def wait(self, timeout: float = 60, check: bool = True) -> Result:
        """Wait for the end. After a Timeout the job is still running."""
        __tracebackhide__ = True
        self._until(lambda: False, timeout, "did not finish")
        assert self._code is not None
        if check and self._code:
            raise CommandError(self._describe(f"exited with {self._code}"))
        return Result(self.stdout, self.stderr, self._code)

    def wait_for(self, text: str, timeout: float = 60) -> str:
        """Wait until stdout holds `text`, and return stdout so far."""
        __tracebackhide__ = True
        self._until(lambda: text.encode() in self._streams[0], timeout, f"did not print {text!r}")
        if text not in self.stdout:
            raise CommandError(self._describe(f"exited with {self._code} before {text!r}"))
        return self.stdout

    def wait_for_line(self, index: int, timeout: float = 60) -> str:
        """Wait for a whole line of stdout. The first is 0."""
        __tracebackhide__ = True
        output = self._streams[0]
        self._until(lambda: output.count(b"\n") > index, timeout, f"did not print line {index}")
        if output.count(b"\n") <= index:
            raise CommandError(self._describe(f"exited with {self._code} before line {index}"))
        return output.split(b"\n")[index].decode(errors="replace")

    def signal(self, number: int) -> None:
        """Signal the job's process group, if it still runs."""
        if self.running():
            self._send_signal(number)

    def kill(self, timeout: float = 60) -> Result:
        """Send SIGKILL and wait until it is gone."""
        self.signal(signal.SIGKILL)
        return self.wait(timeout, check=False)

    def on_output(self, stream: int, data: bytes) -> None:
        with self._changed:
            self._streams[stream].extend(data)
            self._changed.notify_all()

    def on_exit(self, code: int) -> None:
        with self._changed:
            self._code = code
            self._changed.notify_all()

    def on_lost(self, why: str) -> None:
        with self._changed:
            self._lost = why
            self._changed.notify_all()

    def _until(self, ready: Callable[[], bool], timeout: float, failure: str) -> None:
        __tracebackhide__ = True
        with self._changed:
            if not self._changed.wait_for(lambda: ready() or not self.running(), timeout):
                raise Timeout(self._describe(f"{failure} in {timeout:g} s"))
        # Even for a caller who expects a failure: this is not the one it expects.
        if NOT_BUILT in self.stderr or NOT_BUILT in self.stdout:
            raise BuildError(f"{self._label}\n{self.stdout}{self.stderr}")
        if self._lost and not ready():
            raise GuestError(self._describe(f"was lost: {self._lost}"))

    def _describe(self, what: str) -> str:
        streams = (("stdout", self.stdout), ("stderr", self.stderr))
        return "\n".join([f"{self._label} {what}",
                          *(f"--- {name}\n{tail(text)}" for name, text in streams if text)])
