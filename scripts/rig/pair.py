# SPDX-License-Identifier: GPL-2.0-only
"""Boot guests, alone or as a pair on one fabric, and judge them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import gcov, kernels
from .errors import GuestError, RigError
from .guest import Guest
from .node import Node

FABRICS = ("rxe", "siw")


@dataclass(frozen=True)
class Pair:
    a: Guest
    b: Guest
    fabric: str

    def __iter__(self) -> Iterator[Guest]:
        return iter((self.a, self.b))

    def each(self, action: Callable[[Guest], None]) -> None:
        """Act on both guests at once. Raises GuestError."""
        _each(list(self), action)

    def check(self) -> list[str]:
        """Kill leftover jobs and judge both guests. Raises GuestError for trouble on ours.

        The in-tree module has bugs of its own: its guests' trouble is only returned.
        """
        theirs = []

        def check(guest: Guest) -> None:
            try:
                guest.kill_jobs()
                guest.check_log()
            except RigError as error:
                if guest.node.module != "intree":
                    raise
                theirs.append(str(error))

        self.each(check)
        return theirs

    def retire(self) -> None:
        """Unload rdsx and look for leaks. Raises GuestError."""
        def retire(guest: Guest) -> None:
            if guest.node.module == "rdsx":
                guest.kill_jobs()
                guest.check_unload()
                if gcov.wanted(guest.node.kernel):
                    gcov.save(guest)

        self.each(retire)


@contextmanager
def boot_pair(a: Node = Node(), b: Node = Node(), fabric: str = "rxe") -> Iterator[Pair]:
    """Two guests on one link. Leaving stops them, without judging them."""
    with _boot([a, b], fabric) as guests:
        yield Pair(guests[0], guests[1], fabric)


@contextmanager
def boot_guest(node: Node = Node(), fabric: str | None = None,
               load: bool = True) -> Iterator[Guest]:
    """One guest, with no adapter unless a fabric is named. `load` is about its RDS module."""
    with _boot([node], fabric, load) as guests:
        yield guests[0]


@contextmanager
def _boot(nodes: Sequence[Node], fabric: str | None, load: bool = True) -> Iterator[list[Guest]]:
    if fabric not in (None, *FABRICS):
        raise RigError(f"no fabric '{fabric}': choose from {', '.join(FABRICS)}")
    for node in nodes:
        if fabric == "siw" and node.kernel in kernels.STOCK:
            kernels.add_siw(kernels.get(node.kernel))
    with ExitStack() as stack:
        # Not $TMPDIR: the path of a Unix socket has to be short.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rdsx-rig-", dir="/tmp"))
        guests = []
        for name, node in zip("ab", nodes):
            guests.append(Guest(node, Path(folder), name))
            stack.callback(guests[-1].stop)
        _each(guests, lambda guest: guest.set_up(fabric, load))
        yield guests


def _each(guests: Sequence[Guest], action: Callable[[Guest], None]) -> None:
    """Act on all guests at once, and report every failure with its console."""
    pool = ThreadPoolExecutor()
    futures = [pool.submit(action, guest) for guest in guests]
    pool.shutdown(wait=False)  # so that Ctrl-C gets through
    failures = []
    for guest, future in zip(guests, futures):
        try:
            future.result()
        except RigError as error:
            failures.append(guest.explain(error))
    if failures:
        raise GuestError("\n\n".join(failures))
