# SPDX-License-Identifier: GPL-2.0-only
"""Boot guests on switches, and judge them."""

import string
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import gcov
from .adapter import FABRICS, Adapter
from .errors import GuestError, RigError
from .guest import Guest
from .ib_switch import InfinibandSwitch
from .node import Node
from .subnet_manager import SubnetManager, opensm
from .switch import EthernetSwitch, Switch

MANAGER = Node("6.12", "none", cpus=1, memory=384, programs=False)
SUBNETS = ("192.0.2", "198.51.100", "203.0.113")  # of the first switches

# For each guest, the switch that each of its adapters is cabled to, by its index.
Wiring = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Cluster:
    guests: tuple[Guest, ...]
    fabric: str  # of the first switch
    switches: tuple[Switch, ...] = ()
    managers: tuple[SubnetManager, ...] = ()  # one for each InfiniBand switch

    def __iter__(self) -> Iterator[Guest]:
        return iter(self.guests)

    @property
    def manager(self) -> SubnetManager:
        return self.managers[0]

    def pair(self, a: int = 0, b: int = 1) -> "Pair":
        return Pair((self.guests[a], self.guests[b]), self.fabric, self.switches, self.managers)

    def each(self, action: Callable[[Guest], None]) -> None:
        """Act on all guests at once. Raises GuestError."""
        _each(self.guests, action)

    def mend(self) -> None:
        """Undo what a test did to the switches and the subnet managers."""
        for switch in self.switches:
            switch.tap = None
            for port in switch.ports:
                port.mend()
        for manager in self.managers:
            if not manager.as_booted:
                manager.restart()

    def check(self) -> list[str]:
        """Kill leftover jobs and judge the guests. Raises GuestError for trouble on ours.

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


class Pair(Cluster):
    """Two guests, which may be part of a larger cluster."""

    @property
    def a(self) -> Guest:
        return self.guests[0]

    @property
    def b(self) -> Guest:
        return self.guests[1]


@contextmanager
def boot_cluster(nodes: Sequence[Node], fabrics: Sequence[str] = ("rxe",),
                 wiring: Wiring | None = None, spares: bool = False,
                 load: bool = True) -> Iterator[Cluster]:
    """Guests a, b, c and so on, with a switch for each of `fabrics`. Leaving stops them, unjudged.

    By default each guest has one adapter on each switch. With `spares` it has one more cable to
    the first, for an adapter that a test makes. `load` is about the guests' RDS modules.
    """
    if unknown := set(fabrics) - set(FABRICS):
        raise RigError(f"no fabric '{unknown.pop()}': choose from {', '.join(FABRICS)}")
    cables = [[(switch, False) for switch in switches] + [(0, True)] * spares
              for switches in wiring or [range(len(fabrics))] * len(nodes)]
    members = [(node, _name(index)) for index, node in enumerate(nodes)]
    if subnets := [(switch, False) for switch, fabric in enumerate(fabrics) if fabric == "ib"]:
        opensm()
        cables.append(subnets)
        members.append((MANAGER, "sm"))

    with ExitStack() as stack:
        # Not $TMPDIR: the path of a Unix socket has to be short.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rdsx-rig-", dir="/tmp"))
        switches, adapters = _wire(fabrics, cables)
        for switch in switches:
            switch.start()
            stack.callback(switch.stop)
        guests = []
        for (node, name), its_adapters in zip(members, adapters):
            guests.append(Guest(node, Path(folder), name, its_adapters))
            stack.callback(guests[-1].stop)
        managers = [SubnetManager(guest, adapter)
                    for guest in guests[len(nodes):] for adapter in guest.adapters]

        def set_up(guest: Guest) -> None:
            guest.set_up(load, ipoib=guest.node is not MANAGER)
            for manager in managers:
                if manager.guest is guest:
                    manager.restart()

        _each(guests, set_up)
        yield Cluster(tuple(guests[:len(nodes)]), fabrics[0] if fabrics else "", tuple(switches),
                      tuple(managers))


@contextmanager
def boot_pair(a: Node = Node(), b: Node = Node(), fabric: str = "rxe") -> Iterator[Pair]:
    with boot_cluster([a, b], [fabric]) as cluster:
        yield cluster.pair()


@contextmanager
def boot_guest(node: Node = Node(), fabric: str | None = None,
               load: bool = True) -> Iterator[Guest]:
    """One guest, with no adapter unless a fabric is named."""
    with boot_cluster([node], [fabric] if fabric else [], load=load) as cluster:
        yield cluster.guests[0]


def _name(index: int) -> str:
    """As a spreadsheet names its columns."""
    more, letter = divmod(index, 26)
    return (_name(more - 1) if more else "") + string.ascii_lowercase[letter]


def _wire(fabrics: Sequence[str],
          cables: list[list[tuple[int, bool]]]) -> tuple[list[Switch], list[list[Adapter]]]:
    """Each switch is an IP subnet, in which an adapter's address ends in its port's number.

    The guests' first adapters take the first ports.
    """
    sizes = [sum(at == index for its in cables for at, _ in its) for index in range(len(fabrics))]
    switches = [InfinibandSwitch(size, guid=0x5054 << 48 | index + 1) if fabric == "ib"
                else EthernetSwitch(size)
                for index, (fabric, size) in enumerate(zip(fabrics, sizes))]
    free = [iter(switch.ports) for switch in switches]
    adapters: list[list[Adapter]] = [[] for _ in cables]
    for index, guest, at, spare in sorted((index, guest, *cable) for guest, its in enumerate(cables)
                                          for index, cable in enumerate(its)):
        port, fabric = next(free[at]), fabrics[at]
        ipoib = sum(earlier.fabric == "ib" for earlier in adapters[guest])
        subnet = SUBNETS[at] if at < len(SUBNETS) else f"198.19.{at}"
        adapters[guest].append(Adapter(
            fabric, port, guest + 1, index, f"ib{ipoib}" if fabric == "ib" else f"eth{index}",
            f"{subnet}.{port.number}", f"fd00{f':{at}' if at else ''}::{port.number}", spare))
    return switches, adapters


def _each(guests: Sequence[Guest], action: Callable[[Guest], None]) -> None:
    """Act on all guests at once, and report every failure with its console."""
    pool = ThreadPoolExecutor(len(guests))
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
