# SPDX-License-Identifier: GPL-2.0-only
"""The longest pause that a reader sees when one of two rails fails, with default settings."""

from collections.abc import Callable
from dataclasses import dataclass

from ..rig import Guest, Node, boot_cluster, wait_until
from ..rig.adapter import MTU, ip
from ..rig.errors import Timeout
from ..rig.rails import FAULTS, Client, boot_rails, is_balanced, serve
from .recovery import PATIENCE

LOADS = ("echo", "echo")
PACE_MS = 2
OURS = Node("6.12", mitigations=True, ipv6=False)
THEIRS = Node("6.12", "intree", mitigations=True, ipv6=False, bonds=True)


def _pause(client: Client, begin: Callable[[], object]) -> float:
    client.wait_for_progress()
    client.take_pause()
    client.wait_for_progress()
    begin()
    client.wait_for_progress(PATIENCE)
    return client.take_pause()


def _two_rails(fabric: str, fault: str) -> float:
    """The worse of the server's first rail and the client's second."""
    pauses = []
    with boot_rails([OURS, OURS], [fabric, fabric]) as cluster:
        a, b = cluster
        client = Client(a, b.ipv4, serve(b), LOADS, PACE_MS)
        for guest, adapter in (b, b.adapters[0]), (a, a.adapters[1]):
            wait_until(lambda: is_balanced(a) and is_balanced(b), "both rails carry flows")
            pauses.append(_pause(client, lambda: FAULTS[fault].begin(guest, adapter)))
            FAULTS[fault].end(guest, adapter)
    return max(pauses)


def _make_bond(guest: Guest) -> None:
    nics = [adapter.nic for adapter in guest.adapters]
    guest.run("set -e; modprobe bonding max_bonds=0\n"
              + "".join(f"rdma link delete {adapter.device}\n" for adapter in guest.adapters)
              + ip(f"link add bond0 mtu {MTU} type bond mode active-backup miimon 100",
                   *(f"{command} {nic}{rest}" for nic in nics for command, rest in (
                       ("address flush dev", ""), ("link set", " down"),
                       ("link set", " master bond0"))),
                   "link set bond0 up", f"address add {guest.ipv4}/24 dev bond0")
              + "".join(adapter.create(None) for adapter in guest.adapters))


def _in_tree(how: str, fault: str) -> float:
    """The server has two ports on one switch. Its address moves the moment that the first fails."""
    with boot_cluster([THEIRS, THEIRS], wiring=[[0], [0, 0]]) as cluster:
        a, b = cluster
        first, second = b.adapters
        if how == "bond":
            _make_bond(b)
        else:
            b.run(f"ip address flush dev {second.netdev}")
            b.write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1")

        def begin() -> None:
            FAULTS[fault].begin(b, first)
            if how != "bond":
                b.run(ip(f"address flush dev {first.netdev}",
                         f"address add {b.ipv4}/24 dev {second.netdev}"))
                a.run(f"ip neigh flush to {b.ipv4}")

        return _pause(Client(a, b.ipv4, serve(b), LOADS, PACE_MS), begin)


@dataclass(frozen=True)
class Column:
    title: str
    contender: str
    measure: Callable[[str], float]


COLUMNS = {
    "rdsx": Column("rdsx", "rdsx", lambda fault: _two_rails("rxe", fault)),
    "rdsx-siw": Column("rdsx, siw", "rdsx-siw", lambda fault: _two_rails("siw", fault)),
    "rdsx-ib": Column("rdsx, InfiniBand", "rdsx-ib", lambda fault: _two_rails("ib", fault)),
    "intree-bond": Column("in-tree, bond", "intree", lambda fault: _in_tree("bond", fault)),
    "intree-moved": Column("in-tree, moved address", "intree",
                           lambda fault: _in_tree("moved", fault)),
}


def measure(column: str) -> dict[str, float | str]:
    """Each fault has guests of its own."""
    outcomes: dict[str, float | str] = {}
    for fault in FAULTS:
        try:
            outcomes[fault] = COLUMNS[column].measure(fault)
        except Timeout:
            outcomes[fault] = f"over {PATIENCE}"
    return outcomes
