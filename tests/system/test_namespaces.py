# SPDX-License-Identifier: GPL-2.0-only
"""RDMA from inside a network namespace, on the guests' spare cables.

The addresses are the same as outside, so that any mix-up shows. So is the switch: the namespaces
therefore neither send nor answer ARP, or each address would have two owners.
"""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from fabrics import on
from regions import wait_idle
from settings import settings

from scripts.rig import Guest, Pair, wait_until
from scripts.rig.guest import DEBUGFS

INSIDE = "nsenter --net=/run/netns/n"


def serves_namespaces(pair: Pair) -> bool:
    return pair.fabric == "rxe" and pair.a.node.kernel == "7.3"


def make_namespace(pair: Pair, guest: Guest) -> None:
    link = guest.spare.nic
    peer = pair.b if guest is pair.a else pair.a
    guest.run(f"set -e; ip netns add n; ip link set {link} netns n; {INSIDE} sh -ec '"
              f"echo 8 >/proc/sys/net/ipv4/conf/{link}/arp_ignore; "
              "echo 1 >/proc/sys/net/ipv4/tcp_orphan_retries; "  # or TCP keeps it for 100 s
              f"ip link set lo up; ip link set {link} mtu 4200 up; "
              f"ip address add {guest.ipv4}/24 dev {link}; "
              f"ip neighbour add {peer.ipv4} lladdr {peer.spare.mac} dev {link}; "
              f"rdma link add r1 type {pair.fabric} netdev {link}'", 120)


def delete_namespace(guest: Guest) -> None:
    """The link comes back only when the namespace has died, which rdsx must not prevent."""
    guest.kill_jobs()
    guest.run("ip netns delete n")
    wait_until(lambda: f"{guest.spare.nic}:" in guest.read("/proc/net/dev"),
               "the namespace is gone")
    guest.run("rdma link delete r1", check=False)


@contextmanager
def namespaces(pair: Pair, *guests: Guest) -> Iterator[None]:
    for guest in guests:
        make_namespace(pair, guest)
    try:
        yield
    finally:
        for guest in guests:
            delete_namespace(guest)


@pytest.fixture
def inside(rxe_pair: Pair) -> Iterator[Pair]:
    if not serves_namespaces(rxe_pair):
        pytest.skip("rxe serves namespaces only on KERNEL=7.3")
    with namespaces(rxe_pair, *rxe_pair):
        yield rxe_pair


@on("rxe", "siw", also=())
def test_bind_says_that_the_adapter_cannot(pair: Pair) -> None:
    if serves_namespaces(pair):
        pytest.skip("this adapter can")
    with namespaces(pair, pair.a):
        result = pair.a.run(f"{INSIDE} rdsx ping -c 1 -I {pair.a.ipv4} {pair.b.ipv4}",
                            check=False)
        assert result.code and "not supported" in result.stderr


def test_datagrams_and_rdma_stay_inside(inside: Pair) -> None:
    a, b = inside
    a.run(f"rdsx ping -c 1 {b.ipv4}")
    outside = a.conns()
    for options in ("-q 8K", "-D 64K", "--ring -D 8K"):
        passive = b.spawn(f"{INSIDE} rdsx stress -r {b.ipv4}")
        a.run(f"{INSIDE} rdsx stress -s {b.ipv4} -t 2 -d 4 -T 1 -v {options}")
        passive.wait()
    assert "tx_messages=0" not in a.run(f"{INSIDE} grep -m 1 tuned {DEBUGFS}/conns").stdout
    assert [conn["tx_messages"] for conn in a.conns()] == [c["tx_messages"] for c in outside]


def test_a_namespace_listens_while_it_has_sockets(inside: Pair) -> None:
    def listening() -> bool:
        return "status=listening" in b.run(f"{INSIDE} cat {DEBUGFS}/addresses").stdout

    a, b = inside
    for _ in range(2):
        assert not listening()
        holder = b.spawn(f"exec {INSIDE} rdsx ping -q -i 60 -I {b.ipv4} {b.ipv4}")
        wait_until(listening, "b listens")
        a.run(f"{INSIDE} rdsx ping -c 1 -W 30 {b.ipv4}")
        holder.kill()
        wait_until(lambda: not listening(), "b has left the adapter")
        assert not b.run(f"{INSIDE} cat {DEBUGFS}/devices {DEBUGFS}/pools").stdout


def test_a_stalled_peer_does_not_keep_a_namespace(inside: Pair) -> None:
    a, b = inside
    with settings([a], close_linger_ms=500):
        passive = b.spawn(f"exec {INSIDE} rdsx stress -r {b.ipv4}")
        active = a.spawn(f"exec {INSIDE} rdsx stress -s {b.ipv4} -d 4 -q 1M")
        wait_until(lambda: re.search(r"tx_bytes=\d{7}",
                                     a.run(f"{INSIDE} cat {DEBUGFS}/conns").stdout), "data flows")
        passive.signal(signal.SIGSTOP)
        b.spare.port.shape(loss=1)
        active.kill()
        wait_until(lambda: not a.run(f"{INSIDE} cat {DEBUGFS}/addresses").stdout, "a has left", 5)


def test_adapter_and_module_go_under_a_namespace(inside: Pair) -> None:
    a, b = inside
    passive = b.spawn(f"exec {INSIDE} rdsx stress -r {b.ipv4}")
    active = a.spawn(f"exec {INSIDE} rdsx stress -s {b.ipv4} -d 4 -D 8K")
    wait_until(lambda: a.run(f"{INSIDE} cat {DEBUGFS}/pools").stdout.count("private_qp=up"),
               "regions are in use")
    a.run(f"{INSIDE} rdma link delete r1", 5)
    assert "device=r1" not in a.run(f"{INSIDE} cat {DEBUGFS}/devices {DEBUGFS}/pools").stdout
    active.kill()
    passive.kill()
    wait_idle(a)
    b.reload_module()
    assert not b.run(f"{INSIDE} cat {DEBUGFS}/conns {DEBUGFS}/addresses").stdout
    a.run(f"rdsx ping -c 1 -W 30 {b.ipv4}")


@pytest.mark.parametrize("pair", ["stock"], indirect=True)
def test_a_namespace_full_of_addresses_is_bounded(pair: Pair) -> None:
    """A failed bind leaves the addresses on show for a second."""
    listed = pair.a.run(f"""unshare -n sh -ec '
        ip link add d0 type dummy
        seq -f "address add fd01::%g/128 dev d0" 2000 | ip -batch -
        ip address add 198.51.100.1/24 dev d0; ip link set d0 up
        until rdsx ping -c 1 -I 198.51.100.1 198.51.100.2 2>/dev/null ||
            grep . {DEBUGFS}/addresses; do :; done'""").stdout
    assert len(listed.splitlines()) == 256
