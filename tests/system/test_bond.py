# SPDX-License-Identifier: GPL-2.0-only
"""An active-backup bond over two adapters, whose addresses' GIDs move with the active one."""

import pytest
from command import passed_stress
from fabrics import extra
from faults import Churn

from scripts.rig import Guest, Node, boot_cluster, wait_until
from scripts.rig.adapter import MTU, ip

VLAN = 7


def move_to_vlan(guest: Guest, bond: bool) -> None:
    """The guest's address goes to a VLAN: on its NIC, or on a bond of both."""
    nics = [adapter.nic for adapter in guest.adapters]
    commands = [f"address flush dev {nic}" for nic in nics]
    if bond:
        commands += [f"link add bond0 mtu {MTU} type bond mode active-backup miimon 100",
                     *(f"link set {nic} down" for nic in nics),
                     *(f"link set {nic} master bond0" for nic in nics), "link set bond0 up"]
    commands += [f"link add link {'bond0' if bond else nics[0]} name vlan up type vlan id {VLAN}",
                 f"address add {guest.ipv4}/24 dev vlan"]
    # rxe does not survive its interface being set down.
    guest.run("set -e; modprobe bonding max_bonds=0; modprobe 8021q\n"
              + "".join(f"rdma link delete {adapter.device}\n" for adapter in guest.adapters)
              + ip(*commands) + "".join(adapter.create(None) for adapter in guest.adapters))


def listener(guest: Guest) -> str:
    return next(line for line in guest.read("/sys/kernel/debug/rdsx/addresses").splitlines()
                if f"address={guest.ipv4} " in line)


@pytest.mark.parametrize("kernel", [extra("6.12"), extra("debug")])
def test_failover_and_back(kernel: str) -> None:
    """By a pulled cable, and by the administrator with both links up."""
    node = Node(kernel, bonds=True, ipv6=False)
    with boot_cluster([node, node], wiring=[[0, 0], [0]]) as cluster:
        pair = cluster.pair()
        a, b = pair
        first, second = a.adapters
        pair.each(lambda guest: move_to_vlan(guest, bond=guest is a))
        churn = Churn(pair, 1)
        churn.wait_for_progress()

        def fail_back() -> None:
            a.plug_cable(first)
            a.run(f"until ip link set bond0 type bond active_slave {first.nic}; do sleep 0.1; done")

        for change, active in (lambda: a.pull_cable(first), second), (fail_back, first):
            change()
            wait_until(lambda: f"device={active.device} " in listener(a), "the listener has moved",
                       20)
            churn.wait_for_progress()
            assert a.conns()[0]["device"] == active.device
            # A new connection that only the peer asks for, with regions at both ends.
            passed_stress(cluster.pair(1, 0), f"-v -D 8k -Q {8 + active.index}")
        churn.drain()
        pair.check()
        pair.retire()
