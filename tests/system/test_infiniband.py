# SPDX-License-Identifier: GPL-2.0-only
"""What only InfiniBand has: a subnet manager that dies, paths, LIDs, partitions and QoS."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from command import passed_stress
from fabrics import extra, on
from regions import pool, rise, watched
from settings import DEFAULT_TIMES, settings
from test_delivery import PORT, received, restart
from test_operator import report
from test_rdma import run_cases, second_partition, second_partition_address
from test_watching import records

from scripts.rig import Cluster, Guest, Pair, wait_until
from scripts.rig.guest import DEBUGFS
from scripts.rig.subnet_manager import PARTITIONS

on_ib = on("ib", also=())

# No port carries the levels above 7.
EIGHT_LEVELS = "qos_sl2vl 0,1,2,3,4,5,6,7,15,15,15,15,15,15,15,15"


def policy(default: int, levels: dict[int, int]) -> str:
    """An OpenSM QoS policy that gives each TOS of `levels` its service level."""
    def level(name: object, number: int) -> str:
        return f"qos-level\nname: {name}\nsl: {number}\nend-qos-level\n"

    rules = "".join(f"qos-match-rule\nqos-class: {tos}\nqos-level-name: tos{tos}\n"
                    "end-qos-match-rule\n" for tos in levels)
    return (f"qos-levels\n{level('DEFAULT', default)}"
            + "".join(level(f"tos{tos}", number) for tos, number in levels.items())
            + f"end-qos-levels\nqos-match-rules\n{rules}end-qos-match-rules\n")


def queries(*guests: Guest) -> int:
    """The path queries with a service ID that the adapters have sent. IPoIB's have none."""
    return sum(guest.softib_counters()["path_queries_cm"] for guest in guests)


def ping(*ends: tuple[Guest, Guest], options: str = "", family: str = "ipv4") -> None:
    """From each first guest to its second, all at once."""
    for job in [guest.spawn(f"exec rdsx ping -c 1 -W 20 {options} {getattr(peer, family)}")
                for guest, peer in ends]:
        job.wait()


def reset(cluster: Cluster) -> None:
    """Leaves no link, and nothing that would have a node make one."""
    wait_until(lambda: all(conn["unacked"] == "0" for guest in cluster for conn in guest.conns()),
               "all is acknowledged")
    cluster.each(Guest.break_links)
    wait_until(lambda: all(conn["state"] == "idle" for guest in cluster for conn in guest.conns()),
               "the links are gone")


@contextmanager
def without_manager(cluster: Cluster) -> Iterator[None]:
    """No node may ask it for a path meanwhile."""
    cluster.manager.pause()
    before = queries(*cluster)
    yield
    assert queries(*cluster) == before


@on_ib
@pytest.mark.parametrize("family", ["ipv4", extra("ipv6")])
def test_nodes_that_have_talked_need_no_manager(pair: Pair, family: str) -> None:
    a, b = pair
    restart(pair)
    ping((a, b), family=family)
    ping((b, a), options="-Q 4", family=family)
    with without_manager(pair):
        senders = [(b, a)], [(a, b)], [(a, b), (b, a)]
        for options, ends in itertools.product(("", "-Q 4"), senders):
            reset(pair)
            ping(*ends, options=options, family=family)

        # A peer without a listener answers too, and is taught the path again when it has one.
        b.unload_module()
        attempts = a.counters()["conn_attempt_failed"]
        job = a.spawn(f"exec rdsx ping -c 1 -W 60 {getattr(b, family)}")
        wait_until(lambda: a.counters()["conn_attempt_failed"] > attempts + 8, "a is rejected")
        b.load_module()
        job.wait()
        reset(pair)
        ping((b, a), family=family)


def test_three_nodes_outlast_an_outage_with_no_manager(ib_cluster: Cluster) -> None:
    """Each sends to the next. One node's switch port is silent until its links have failed."""
    a, b, c = ib_cluster
    ring = [(a, b), (b, c), (c, a)]

    def send(first: int) -> None:
        for job in [guest.spawn(f"exec numbered_stream send {guest.ipv4} {peer.ipv4} {PORT} "
                                f"{first} 50") for guest, peer in ring]:
            job.wait_for("sent")

    restart(ib_cluster)
    receivers = [guest.spawn(f"exec numbered_stream receive {guest.ipv4} {PORT} 150")
                 for guest in ib_cluster]
    for job in receivers:
        job.wait_for("bound")
    # Each batch has a socket of its own, and only one flow keeps those in order.
    with settings(ib_cluster, flows=1):
        ping(*ring)
        with settings(ib_cluster, **DEFAULT_TIMES), without_manager(ib_cluster):
            send(0)
            ib_cluster.each(Guest.break_links)
            send(50)
            ping(*ring)
            before = [guest.counters() for guest in ib_cluster]
            b.port.silent = True
            send(100)
            wait_until(lambda: all(rise(guest, start)["conn_attempt_failed"] >= 4
                                   for guest, start in zip((a, b), before)), "attempts have failed")
            b.port.silent = False
            assert [received(job) for job in receivers] == [(0, 149)] * 3


@on_ib
def test_node_that_waits_for_a_path_takes_a_request(pair: Pair) -> None:
    """Between two requests that cross, the lower address wins. This one has sent none."""
    a, b = pair
    restart(pair)
    ping((b, a))
    reset(pair)
    pair.manager.pause()
    a.write(f"{DEBUGFS}/flush_paths", "1")
    with settings([a], connect_timeout_ms=60_000):
        before = queries(a)
        job = a.spawn(f"exec rdsx ping -c 1 -W 20 {b.ipv4}")
        wait_until(lambda: queries(a) > before, "a asks for a path")
        ping((b, a))
        job.wait()
    # Unloading does not wait for the answer.
    a.run("rmmod rdsx", timeout=20)


@on_ib
def test_rdma_needs_no_manager(pair: Pair) -> None:
    a = pair.a
    restart(pair)
    # The control connection is TCP, for which IPoIB must have its paths.
    passed_stress(pair, "-v")
    with without_manager(pair):
        reset(pair)
        assert pool(a)["private_qp"] == "down"
        with watched(pair):
            before = a.counters()
            passed_stress(pair, "-v -d 2 -D 64K --rdma-use-get-mr 1")
            assert rise(a, before)["mr_registered_on_private"] > 0
        a.reload_module()
        run_cases(a, a, "ib", ["first_call_is_get_mr"])


@pytest.mark.extra
@on_ib
def test_limited_member(pair: Pair) -> None:
    """It may talk to a full member, but not to itself or to another limited one."""
    a, b = pair
    full = f"{a.adapter.guid:#x}=full,SELF=full"
    pair.manager.restart(PARTITIONS.replace("ALL=full", f"ALL=limited,{full}", 1))
    wait_until(lambda: b.read(f"/sys/class/infiniband/{b.rdma_device}/ports/1/pkeys/0")
               == "0x7fff\n", "b is a limited member")
    restart(pair)
    before = queries(b)
    run_cases(b, b, "ib", ["first_call_is_get_mr"])
    assert queries(b) == before
    with watched(pair):
        passed_stress(pair, "-v -d 2 -D 8K --rdma-use-get-mr 1")
    assert b.counters()["mr_registered_on_private"] > 1 and queries(b) <= before + 1

    # The administrator refuses a path between two addresses of b, and is asked ever less often.
    second = "192.0.2.102"
    b.run(f"ip address add {second}/24 dev {b.netdev}")
    try:
        before = queries(b)
        b.run(f"rdsx ping -c 1 -W 4 -I {b.ipv4} {second}", check=False)
        assert "no-path" in [conn["last_failure"] for conn in b.conns()]
        assert 1 < queries(b) - before <= 5
    finally:
        b.run(f"ip address del {second}/24 dev {b.netdev}")
    restart(pair)


def levels_on_the_wire(sender: Guest, peer: Guest, tos: int, family: str = "ipv4") -> set[int]:
    """Of a ping and its answer, on a new link."""
    before = [guest.softib_counters() for guest in (sender, peer)]
    ping((sender, peer), options=f"-Q {tos}", family=family)
    after = [guest.softib_counters() for guest in (sender, peer)]
    return {level for start, end in zip(before, after) for level in range(16)
            if end[f"rc_sl{level}"] > start[f"rc_sl{level}"]}


@contextmanager
def under_policy(pair: Pair, default: int, levels: dict[int, int]) -> Iterator[None]:
    pair.manager.restart(qos_policy=policy(default, levels), options=EIGHT_LEVELS)
    try:
        yield
    finally:
        # Without QoS it would leave the ports' tables as they are.
        pair.manager.restart(qos_policy=policy(0, {1: 0}))


@pytest.mark.extra
@on_ib
def test_service_level(pair: Pair) -> None:
    a, b = pair

    def level(tos: int, family: str = "ipv4") -> set[int]:
        reset(pair)
        return levels_on_the_wire(a, b, tos, family)

    def shown() -> dict[int, int]:
        return {int(path["tos"]): int(path["sl"]) for path in records(a, "paths")}

    restart(pair)
    assert [level(0), level(2), level(41), level(2, "ipv6")] == [{0}, {2}, {9}, {2}]

    with under_policy(pair, 1, {2: 5, 32: 5, 4: 0, 41: 6}):
        # The new manager is asked again for what is cached.
        wait_until(lambda: {(path["tos"], path["sl"]) for path in records(a, "paths")}
                   == {("0", "1"), ("2", "5"), ("41", "6")}, "the records follow the policy")
        wanted = {0: 1, 2: 5, 32: 5, 4: 0, 41: 6, 9: 1}
        assert {tos: level(tos) for tos in wanted} == {tos: {sl} for tos, sl in wanted.items()}
        assert level(32, "ipv6") == {5} and shown() == wanted
        reset(pair)
        assert levels_on_the_wire(b, a, 2) == {5}
    restart(pair)


@on(also=("ib_mixed",))
def test_level_of_an_intree_peer_is_not_adopted(pair: Pair) -> None:
    a, b = pair
    with under_policy(pair, 1, {2: 5}):
        restart(pair)
        assert levels_on_the_wire(b, a, 2) == {2}
        wait_until(lambda: [path["sl"] for path in records(a, "paths")] == ["5"],
                   "the administrator has been asked")
    restart(pair)


def give_new_lid(cluster: Cluster, guest: Guest) -> None:
    """No other node gets an event. So none of them joins IPoIB's broadcast group again."""
    cluster.manager.restart(options="no_clients_rereg TRUE", new_lid_for=guest.adapter)


def has_record_for(guest: Guest, peer: Guest) -> bool:
    lid = int(peer.read(f"/sys/class/infiniband/{peer.rdma_device}/ports/1/lid"), 16)
    return [int(path["peer_lid"]) for path in records(guest, "paths")] == [lid]


@on_ib
def test_new_lid_ends_the_link_and_is_announced(pair: Pair) -> None:
    """Without heartbeats and with nothing to send, only the event can do either."""
    a, b = pair
    restart(pair)
    ping((a, b))
    address = a.read(f"/sys/class/net/{a.netdev}/address").strip()
    b.run(f"ip neighbour replace {a.ipv4} lladdr {address} dev {b.netdev} nud permanent")
    try:
        with settings(pair, handshake_timeout_ms=1000):
            before = queries(*pair)
            give_new_lid(pair, b)
            wait_until(lambda: b.conns()[0]["links"] == "2", "b has made a new link", 20)
            ping((a, b))
        assert has_record_for(a, b) and queries(*pair) == before
    finally:
        b.run(f"ip neighbour del {a.ipv4} dev {b.netdev}")


@pytest.mark.parametrize("family", ["ipv4", extra("ipv6")])
def test_stale_record_gives_way(ib_cluster: Cluster, family: str) -> None:
    """b has no link, and so tells nobody of its new LID. But it answers a broadcast."""
    a, b, c = ib_cluster
    restart(ib_cluster)
    ping((a, b), family=family)
    reset(ib_cluster)
    give_new_lid(ib_cluster, b)
    # OpenSM routes a group only if it has two members. So c joins both of those that reach b.
    c.run(f"ip link set {c.netdev} down; ip link set {c.netdev} up; "
          f"ip address add {c.ipv6}/64 dev {c.netdev}; ip address add fd00:5::2/64 dev {c.netdev}")
    try:
        with settings([a], **DEFAULT_TIMES):
            before = queries(a)
            ping((a, b), family=family)
        assert has_record_for(a, b) and queries(a) == before + 1
    finally:
        c.run(f"ip address del fd00:5::2/64 dev {c.netdev}")


@pytest.mark.parametrize("family, old_port", [
    ("ipv4", "listening"), extra("ipv4", "deaf"), extra("ipv4", "gone"),
    extra("ipv6", "listening"), extra("ipv6", "deaf"), extra("ipv6", "gone")])
def test_address_has_left_a_port_unannounced(ib_cluster: Cluster, family: str,
                                             old_port: str) -> None:
    """a has another port's address for b. Its attempts fail, but not by going unanswered."""
    a, b, c = ib_cluster
    restart(ib_cluster)
    peer = getattr(b, family)
    address = c.read(f"/sys/class/net/{c.netdev}/address").strip()
    if old_port == "gone":
        address = address[:-2] + "77"
    elif old_port == "deaf":
        c.unload_module()
    # The kernel checks such an entry only when IP traffic uses it.
    a.run(f"ip neighbour replace {peer} lladdr {address} dev {a.netdev} nud stale")
    # OpenSM routes a group only if it has two members. So c joins the one that reaches b.
    c.run(f"ip address add fd00:5::2/64 dev {c.netdev}")
    try:
        a.run(f"rdsx ping -c 1 -W 20 {peer}")
        assert ("no-path" if old_port == "gone" else "rejected") in [
            failure["reason"] for failure in report(a, "info failures")["failures"]]
    finally:
        a.run(f"ip neighbour flush to {peer}")
        c.run(f"ip address del fd00:5::2/64 dev {c.netdev}")
        restart(ib_cluster)


@on_ib
def test_new_manager_breaks_no_link(pair: Pair) -> None:
    a, b = pair
    restart(pair)
    ping((a, b))
    before = queries(a)
    pair.manager.restart()
    wait_until(lambda: queries(a) > before, "the record has been asked for again")
    ping((a, b))
    assert [guest.counters()["conn_reset"] for guest in pair] == [0, 0]


@on(also=("ib",))
def test_lost_partition_ends_its_links(pair: Pair) -> None:
    a, b = pair
    second = second_partition_address(b, "ipv4")

    def ended() -> list[tuple[str, str]]:
        """From the history: a failed attempt to connect again overwrites `last_failure`."""
        return [(failure["peer"], failure["reason"])
                for failure in report(a, "info failures")["failures"] if failure["was_up"]]

    with second_partition(pair):
        restart(pair)
        ping((a, b))
        a.run(f"rdsx ping -c 1 -W 20 {second}")
        pair.manager.restart(PARTITIONS.splitlines()[0])
        wait_until(ended, "that link has ended", 10)
        assert ended() in ([(second, "path-changed")], [(second, "disconnected")])
        assert a.conns()[0]["state"] == "up"
    restart(pair)
