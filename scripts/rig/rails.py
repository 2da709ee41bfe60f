# SPDX-License-Identifier: GPL-2.0-only
"""Guests with two rails: their faults, and traffic that must not notice those."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .adapter import Adapter, ip
from .cluster import SUBNETS, Cluster, boot_cluster
from .errors import CommandError
from .guest import DEBUGFS, MODULE_SECONDS, SYSCTLS, Guest
from .ib_switch import InfinibandSwitch
from .job import Job
from .node import Node
from .wait import wait_until

NETWORKS = " ".join(f"{subnet}.0/24" for subnet in SUBNETS[:2])
LOADS = ("echo", "once", "lasting", "atomic", "ring")


def table(guest: Guest, name: str) -> list[dict[str, str]]:
    return [dict(word.split("=", 1) for word in line.split())
            for line in guest.read(f"{DEBUGFS}/{name}").splitlines()]


def flows_on(guest: Guest, adapter: Adapter) -> int:
    return sum(int(route["flows"]) for route in table(guest, "routes")
               if route["route_local"] == adapter.ipv4)


def routes_work(guest: Guest, lost: str = "") -> bool:
    """Whether it has routes, and each answers. Those of an address that it has `lost` cannot."""
    states = {route["state"] for route in table(guest, "routes") if route["local"] != lost}
    return bool(states) and states <= {"up", "recovering"}


def is_balanced(guest: Guest) -> bool:
    return routes_work(guest) and all(flows_on(guest, adapter) for adapter in guest.adapters)


def separate_ports(guest: Guest) -> None:
    """Makes each of two ports in one subnet answer for its own address, and send from it."""
    guest.write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1")
    guest.write("/proc/sys/net/ipv4/conf/all/arp_announce", "2")
    guest.run(ip(*(command for adapter in guest.adapters for command in (
        f"route replace {SUBNETS[0]}.0/24 dev {adapter.netdev} table {100 + adapter.index}",
        f"rule add from {adapter.ipv4} table {100 + adapter.index}")), "neigh flush all"))


@contextmanager
def boot_rails(nodes: Sequence[Node], fabrics: Sequence[str]) -> Iterator[Cluster]:
    """Each guest has two adapters, on two switches or both on one. The times are the defaults."""
    def set_up(guest: Guest) -> None:
        guest.patient = False
        guest.load_module()
        if len(fabrics) == 1:
            separate_ports(guest)
        elif guest.node.module == "rdsx":
            guest.write(f"{SYSCTLS}/rails", NETWORKS)

    wiring = [[0, len(fabrics) - 1]] * len(nodes)
    with boot_cluster(nodes, fabrics, wiring, load=False) as cluster:
        cluster.each(set_up)
        yield cluster


@dataclass(frozen=True)
class Fault:
    title: str
    begin: Callable[[Guest, Adapter], object]
    end: Callable[[Guest, Adapter], object]


def _silence(silent: bool) -> Callable[[Guest, Adapter], None]:
    def set_ports(_: Guest, adapter: Adapter) -> None:
        adapter.port.silent = silent

    return set_ports


def _delete(guest: Guest, adapter: Adapter) -> None:
    guest.run(f"rdma link delete {adapter.device}", MODULE_SECONDS)


def _create(guest: Guest, adapter: Adapter) -> None:
    guest.run("set -e\n" + adapter.create([f"{adapter.ipv4}/24"]), MODULE_SECONDS)


def _plug(guest: Guest, adapter: Adapter) -> None:
    """rxe's management QP may have died, by sending as the carrier went. So rxe is made anew."""
    guest.plug_cable(adapter)
    if isinstance(adapter.port.switch, InfinibandSwitch):
        adapter.port.switch.retrain(adapter.port)
    if adapter.fabric == "rxe":
        _delete(guest, adapter)
        _create(guest, adapter)


FAULTS = {
    "cable": Fault("A pulled cable", Guest.pull_cable, _plug),
    "silence": Fault("A silent switch", _silence(True), _silence(False)),
    "adapter": Fault("A deleted adapter", _delete, _create),
}


def serve(guest: Guest, address: str = "", sockets: int = len(LOADS)) -> Job:
    job = guest.spawn(f"exec failover serve {address or guest.ipv4} {sockets}")
    job.wait_for("serving")
    return job


class Client:
    """A run of tests/programs/failover, and the server that it talks to."""

    def __init__(self, guest: Guest, peer: str, server: Job, loads: Sequence[str] = LOADS,
                 pace_ms: int = 20, local: str = "") -> None:
        self.guest, self.server = guest, server
        self.job = guest.spawn(f"exec failover ask {local or guest.ipv4} {peer} "
                               f"{','.join(loads)} {pace_ms}")
        self.job.wait_for_line(0)

    def _read(self) -> list[int]:
        for job in self.job, self.server:
            if not job.running():
                raise CommandError(f"failover has ended: {job.stderr}")
        return [int(word) for word in self.job.stdout.rsplit("\n", 2)[-2].split()]

    def rounds(self) -> int:
        """How often each socket has had replies to new requests. Raises if an end has failed."""
        return self._read()[0]

    def wait_for_progress(self, timeout: float = 60) -> None:
        await_progress([self], timeout)

    def take_pause(self) -> float:
        """The longest that a socket has had no reply since the last call, in seconds."""
        pause = self._read()[1] / 1000
        self.job.signal(signal.SIGUSR1)
        return pause

    def finish(self) -> None:
        """Waits for the replies to all requests."""
        self.job.signal(signal.SIGTERM)
        self.job.wait()
        if not self.server.running():
            raise CommandError(f"the server has ended: {self.server.stderr}")


def await_progress(clients: Sequence[Client], timeout: float = 60) -> None:
    """Until each socket has had a reply to a request that it made after the call."""
    for client, goal in [(client, client.rounds() + 2) for client in clients]:
        wait_until(lambda: client.rounds() >= goal, f"{client.guest.name} has replies", timeout)
