# SPDX-License-Identifier: GPL-2.0-only
"""Run the program inflight, which keeps a number of operations on offer."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ..rig import Job, Pair, Timeout

PATIENCE = 120


@dataclass(frozen=True)
class Load:
    """The arguments of tests/programs/inflight."""

    kind: str
    size: int
    depth: int
    burst: int = 1


@dataclass(frozen=True)
class Offer:
    server: Job
    client: Job
    seconds: float  # from start() to the rate

    def _await(self, text: str, seconds: float) -> str:
        """A client whose server has failed would wait for ever."""
        deadline = time.monotonic() + seconds
        while self.server.running():
            try:
                return self.client.wait_for(text, 1)
            except Timeout:
                if time.monotonic() > deadline:
                    raise Timeout(f"inflight did not print {text!r} in {seconds:.0f} s") from None
        return self.server.wait_for(text)

    def start(self) -> None:
        self.client.signal(signal.SIGUSR1)

    def rate(self) -> float:
        """Operations a second. The load goes on."""
        return float(self._await("a second", 2 * self.seconds + 20).split()[2])

    def stop(self) -> None:
        """Returns when every operation has finished."""
        self.client.signal(signal.SIGUSR1)
        self._await("complete", PATIENCE)


@contextmanager
def offering(pair: Pair, carrier: str, load: Load, port: int, warm_up: float,
             seconds: float) -> Iterator[Offer]:
    """A client on guest a that has reached its server on guest b."""
    a, b = pair
    words = f"{carrier} {load.kind} {load.size} {load.depth} {load.burst} {port}"
    with ExitStack() as stack:
        server = b.spawn(f"exec inflight server {words} {b.ipv4} {a.ipv4}")
        stack.callback(server.kill)
        server.wait_for("ready", PATIENCE)
        client = a.spawn(f"exec inflight client {words} {a.ipv4} {b.ipv4} "
                         f"{warm_up * 1000:.0f} {seconds * 1000:.0f}")
        stack.callback(client.kill)
        client.wait_for("connected", PATIENCE)
        yield Offer(server, client, warm_up + seconds)
