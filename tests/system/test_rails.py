# SPDX-License-Identifier: GPL-2.0-only
"""Two rails: programs that know one address of each node go on through the loss of either."""

import os
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pytest
from fabrics import extra, soak
from settings import SYSCTLS

from scripts.rig import Cluster, Guest, Node, Pair, RigError, release, wait_until
from scripts.rig.rails import (FAULTS, NETWORKS, Client, await_progress, boot_rails, flows_on,
                               is_balanced, routes_work, serve, table)

KERNEL = os.environ.get("RDSX_KERNEL", "debug")
CHECKED = Node(KERNEL, hooks=True, ipv6=False)
FAST = Node("6.12" if KERNEL == "debug" else KERNEL, hooks=True, ipv6=False)
SERVICE = "192.0.2.200"
FLAPS = 24  # how often a fault begins or ends, in one round of the soak


def describe(cluster: Cluster) -> None:
    for guest in cluster:
        print(guest.name, *table(guest, "routes"), *table(guest, "flows"),
              guest.run("rdsx info failures addresses; rdsx doctor; ip link", check=False).stdout,
              guest.console()[-3000:], sep="\n")


@contextmanager
def rails(nodes: Sequence[Node], fabrics: str) -> Iterator[Cluster]:
    """An emulated guest can stand still for longer than a peer may by default."""
    with boot_rails(nodes, fabrics.split("+")) as cluster:
        for guest in cluster:
            if guest.node.module == "rdsx":
                guest.write(f"{SYSCTLS}/rail_failback_ms", "0")
                guest.write(f"{SYSCTLS}/heartbeat_timeout_ms", "10000")
        try:
            yield cluster
        except (AssertionError, RigError):
            describe(cluster)
            raise
        cluster.check()
        cluster.retire()


def await_balance(cluster: Cluster, clients: Sequence[Client]) -> None:
    wait_until(lambda: [client.rounds() for client in clients] and all(map(is_balanced, cluster)),
               "both rails carry flows", 60)


def both_ways(cluster: Cluster) -> list[Client]:
    a, b = cluster
    clients = [Client(a, b.ipv4, serve(b)), Client(b, a.ipv4, serve(a))]
    await_balance(cluster, clients)
    return clients


def finish(clients: Sequence[Client]) -> None:
    for client in clients:
        client.finish()


def frames(guest: Guest) -> list[int]:
    return [int(guest.read(f"/sys/class/net/{adapter.nic}/statistics/rx_packets"))
            for adapter in guest.adapters]


@pytest.mark.parametrize("node, fabrics", [
    pytest.param(FAST, "rxe+siw", id="rxe+siw", marks=pytest.mark.follows_kernel),
    *(pytest.param(CHECKED, fabrics, id=f"checked-{fabrics}", marks=pytest.mark.extra)
      for fabrics in ("rxe+rxe", "siw+siw", "ib+ib")),
    # The debug kernel cannot route by source.
    *(pytest.param(FAST, fabric, id=f"one-subnet-{fabric}", marks=pytest.mark.extra)
      for fabric in ("rxe", "siw", "ib"))])
def test_each_fault_on_each_rail(node: Node, fabrics: str) -> None:
    with rails([node, node], fabrics) as cluster:
        a, b = cluster
        clients = both_ways(cluster)
        for name, fault in FAULTS.items():
            for guest, adapter in zip(cluster, (a.adapters[0], b.adapters[1])):
                fault.begin(guest, adapter)
                await_progress(clients)
                wait_until(lambda: not flows_on(guest, adapter), "the rail has been left")
                if adapter.index == 0:
                    guest.run(f"rdsx ping -c 1 -W 30 -I {a.ipv4} {b.ipv4}")  # a new socket
                fault.end(guest, adapter)
                await_balance(cluster, clients)
                await_progress(clients)
        finish(clients)
        for guest in cluster:
            assert guest.counters()["mr_outlived_adapter"] or guest is b
            assert "lost" in guest.console() and "regained" in guest.console()


@pytest.mark.soak
def test_failover_does_not_wait_for_arp() -> None:
    """rxe's packets keep their QP while they wait for a neighbour, here for ten minutes."""
    with rails([FAST, FAST], "rxe+rxe") as cluster:
        a, b = cluster
        clients = both_ways(cluster)
        for guest in cluster:
            guest.write(f"/proc/sys/net/ipv4/neigh/{guest.netdev}/retrans_time_ms", "200000")
            guest.write(f"{SYSCTLS}/rail_timeout_ms", "2000")
        FAULTS["silence"].begin(b, b.adapters[0])
        for guest in cluster:
            guest.run(f"ip neigh flush dev {guest.netdev}")
        await_progress(clients)
        finish(clients)
        FAULTS["silence"].end(b, b.adapters[0])
        for guest in cluster:
            guest.run(f"ip neigh flush dev {guest.netdev}")


@pytest.mark.soak
def test_rail_returns_with_another_hardware_address() -> None:
    """Only probes use a route that is down, and the kernel would trust a's entry for hours."""
    with rails([FAST, FAST], "rxe+rxe") as cluster:
        a, b = cluster
        clients = both_ways(cluster)
        FAULTS["silence"].begin(b, b.adapters[1])
        wait_until(lambda: not any(flows_on(guest, guest.adapters[1]) for guest in cluster),
                   "the rail has been left")
        await_progress(clients)
        for guest, peer, mac in (a, b, "52:54:00:00:77:77"), (b, a, a.adapters[1].mac):
            netdev = guest.adapters[1].netdev
            guest.write(f"/proc/sys/net/ipv4/neigh/{netdev}/base_reachable_time_ms", "36000000")
            guest.run(f"ip neighbour replace {peer.adapters[1].ipv4} dev {netdev} lladdr {mac} "
                      "nud reachable")
        FAULTS["silence"].end(b, b.adapters[1])
        await_balance(cluster, clients)
        finish(clients)


@pytest.mark.soak
def test_setting_load_and_draining() -> None:
    with rails([FAST, FAST], "rxe+rxe") as cluster:
        a, b = cluster
        for bad in ("192.0.2.1/24", "192.0.2.0", "192.0.2.0/33", "fd00::/129", "rail",
                    "203.0.113.0/24 198.51.100/24", "10.0.0.0/8 " * 17):
            assert a.run(f"echo {bad} >{SYSCTLS}/rails", check=False).code, bad
            assert a.read(f"{SYSCTLS}/rails").strip() == NETWORKS

        # Both ends must allow a network, and until then it carries nothing.
        a.write(f"{SYSCTLS}/rails", "\n")
        seen: list[bytes] = []
        cluster.switches[1].tap = lambda _, frame: not seen.append(frame)
        client = Client(a, b.ipv4, serve(b), ["once"] * 4)
        client.wait_for_progress()
        time.sleep(1)
        assert not seen
        assert [route["route_peer"] for route in table(b, "routes")] == [a.ipv4]

        # The adapters do the RDMA on both rails.
        a.write(f"{SYSCTLS}/rails", NETWORKS)
        await_balance(cluster, [client])
        client.wait_for_progress()
        client.wait_for_progress()
        before, pools = b.counters(), table(a, "pools")
        client.wait_for_progress()
        assert b.counters()["rdma_framed"] == before["rdma_framed"]
        assert b.counters()["send_rdma"] > before["send_rdma"]
        assert [pool["device"] for pool in pools if int(pool["pinned_pages"])] == ["r0", "r1"]
        client.finish()

        # Even an atomic is not in doubt when a rail is drained.
        clients = [Client(b, a.ipv4, serve(a), ["atomic", "lasting", "atomic", "once"], pace_ms=0)]
        for guest, rail in (a, 0), (b, 1), (b, 0):
            adapter = guest.adapters[rail]
            guest.write(f"{SYSCTLS}/drained_rails", f"{adapter.ipv4}/32")
            wait_until(lambda: not flows_on(guest, adapter), "the rail is drained")
            await_progress(clients)
            guest.write(f"{SYSCTLS}/drained_rails", "\n")
            await_balance(cluster, clients)
        finish(clients)
        for guest in cluster:
            counters = guest.counters()
            assert counters["conn_moved"]
            assert not counters["rdma_failed"] + counters["rdma_reissued"]


@pytest.mark.parametrize("old", ["intree", extra("release")])
def test_older_peer_has_one_path(old: str) -> None:
    if old == "release" and not release.in_history():
        pytest.skip("the history of this checkout does not reach the last release")
    with rails([FAST, Node("6.12", "intree" if old == "intree" else "rdsx", ipv6=False)],
               "rxe+rxe") as cluster:
        a, b = cluster
        if old == "release":
            release.load(b, release.build())
        before = frames(b)[1]
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")  # the in-tree module registers only on a QP
        clients = [Client(a, b.ipv4, serve(b), ["echo", "echo"]),
                   Client(b, a.ipv4, serve(a), ["echo", "once"])]
        await_progress(clients)
        finish(clients)
        assert frames(b)[1] == before
        assert [flow["route_local"] for flow in table(a, "flows")] == [a.ipv4]


def test_regions_outlive_the_only_adapter(fast_pair: Pair) -> None:
    a, b = fast_pair
    client = Client(a, b.ipv4, serve(b))
    client.wait_for_progress()
    before = a.counters()["mr_outlived_adapter"]
    a.renew_adapter()
    client.wait_for_progress()
    client.finish()
    assert a.counters()["mr_outlived_adapter"] >= before + 5


def test_rdma_needs_no_adapter_on_loopback(rxe_pair: Pair) -> None:
    a = rxe_pair.a
    before = a.counters()["mr_registered"]
    client = Client(a, "127.0.0.1", serve(a, "127.0.0.1"), local="127.0.0.1")
    client.wait_for_progress()
    client.finish()
    assert a.counters()["mr_registered"] == before


class Service:
    """An address that moves between two guests, each of which has a server bound to it."""

    def __init__(self, guests: Sequence[Guest]) -> None:
        self.guests = list(guests)
        for guest in reversed(guests):
            self._change(guest, "add")
            self.server = serve(guest, SERVICE, 0)
            if guest is not guests[0]:
                self._change(guest, "delete")

    @staticmethod
    def _change(guest: Guest, how: str) -> None:
        guest.run(f"ip address {how} {SERVICE}/24 dev {guest.netdev}")

    def restore(self) -> None:
        """An IPoIB interface takes its addresses along when its adapter is deleted."""
        if self.guests[0].adapter.fabric == "ib":
            self._change(self.guests[0], "replace")

    def move(self, client: Guest) -> None:
        """rxe's management QP dies when it sends from the address that went, so rxe is renewed."""
        old, new = self.guests
        self._change(old, "delete")
        self._change(new, "add")
        client.run(f"ip neigh flush to {SERVICE}")  # as a gratuitous ARP would
        self.guests.reverse()
        if old.adapter.fabric == "rxe":
            old.renew_adapter()


@pytest.mark.parametrize("fabrics, fault", [extra("rxe+siw", "cable"), extra("ib+ib", "adapter")])
def test_address_is_taken_over_from_a_node_that_lives(fabrics: str, fault: str) -> None:
    """The second rail keeps the old owner within reach, but must not hide the new one."""
    with rails([FAST] * 3, fabrics) as cluster:
        a, b, c = cluster
        b.run(f"ip address add {SERVICE}/24 dev {b.netdev}")
        client = Client(a, SERVICE, serve(b, SERVICE, 0), ["service"])
        wait_until(lambda: routes_work(a), "the routes are known")
        FAULTS[fault].begin(b, b.adapters[0])
        client.wait_for_progress()

        c.run(f"ip address add {SERVICE}/24 dev {c.netdev}")
        serve(c, SERVICE, 0)
        a.run(f"ip neigh flush to {SERVICE}")  # as a gratuitous ARP would
        wait_until(lambda: c.counters()["recv_delivered"], "the new owner gets the requests")
        client.wait_for_progress()
        client.finish()


def break_rail(cluster: Cluster, rail: int, chance: random.Random, clients: list[Client]) -> int:
    """Faults come and go at all nodes. Those that stay must hold up no client. Counts them all."""
    # rxe would not recover from a pulled cable.
    kinds = ["silence"] + ["cable"] * (cluster.guests[0].adapters[rail].fabric != "rxe")
    steps = [(chance.choice(cluster.guests), chance.choice(kinds)) for _ in range(FLAPS)]
    if chance.random() < 0.25:
        steps.insert(chance.randrange(FLAPS), (chance.choice(cluster.guests), "adapter"))
    present: list[tuple[Guest, str]] = []
    count = 0
    while steps or not present:
        guest, kind = steps.pop() if steps else (chance.choice(cluster.guests), "silence")
        if (guest, kind) in present:
            present.remove((guest, kind))
            FAULTS[kind].end(guest, guest.adapters[rail])
        else:
            present.append((guest, kind))
            FAULTS[kind].begin(guest, guest.adapters[rail])
            count += 1
        time.sleep(chance.random() / 5)
    await_progress(clients)
    for guest, kind in sorted(present, key=lambda its: its[1] == "adapter"):
        if kind == "adapter" and cluster.managers:
            cluster.managers[rail].sweep()
        FAULTS[kind].end(guest, guest.adapters[rail])
    if cluster.managers:
        cluster.managers[rail].sweep()
    return count


def await_routes(cluster: Cluster, service: Service, clients: list[Client]) -> None:
    for guest in cluster:
        lost = SERVICE * (guest is not service.guests[0])
        wait_until(lambda: [client.rounds() for client in clients] and routes_work(guest, lost),
                   f"all routes of {guest.name} work", 60, period=0.5)


@pytest.mark.follows_kernel
@pytest.mark.parametrize("fabrics, faults", [soak("rxe+siw", 1600), soak("ib+ib", 400)])
def test_rail_faults_among_three_nodes(fabrics: str, faults: int) -> None:
    """Each round breaks one rail, and the next begins as soon as that answers again."""
    faults = int(os.environ.get("SOAK_FAULTS", faults))
    chance = random.Random(int(os.environ.get("SOAK_SEED", 0)))
    with rails([CHECKED] * 3, fabrics) as cluster:
        a, b, c = cluster
        for guest in cluster:  # three debug kernels share the host's cores
            for name, ms in ("handshake", 2000), ("connect", 20_000), ("heartbeat", 30_000):
                guest.write(f"{SYSCTLS}/{name}_timeout_ms", str(ms))
        service = Service([b, c])
        clients = [Client(guest, peer.ipv4, serve(peer), pace_ms=400)
                   for guest, peer in ((a, b), (b, c), (c, a))]
        clients.append(Client(a, SERVICE, service.server, ["service"], pace_ms=400))
        await_routes(cluster, service, clients)
        done = rounds = 0
        while done < faults:
            done += break_rail(cluster, chance.randrange(2), chance, clients)
            service.restore()
            await_routes(cluster, service, clients)
            if chance.random() < 0.15:
                service.move(a)
                await_progress(clients[-1:])
                await_routes(cluster, service, clients)
                done += 1
            rounds += 1
            print(f"{done} faults in {rounds} rounds", flush=True)
        finish(clients)
        for name in "route_lost", "conn_reset", "conn_moved", "rdma_reissued", "send_rdma":
            total = sum(guest.counters()[name] for guest in cluster)
            print(name, total)
            assert total, name
