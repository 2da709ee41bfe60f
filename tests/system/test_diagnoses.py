# SPDX-License-Identifier: GPL-2.0-only
"""A cluster is broken in each of these ways, and the first finding of rdsx doctor names it."""

import re
from collections.abc import Iterator
from typing import Any

import pytest
from command import LOCAL, PEER
from fabrics import on
from test_delivery import PORT, fresh, restart
from test_infiniband import EIGHT_LEVELS, policy
from test_operator import NOBODY, SOURCE, changed, connect, report
from test_rdma import second_partition, second_partition_address

from scripts.rig import Guest, Node, Pair, boot_cluster, boot_pair, wait_until
from scripts.rig.adapter import MTU
from scripts.rig.subnet_manager import PARTITIONS

pytestmark = pytest.mark.soak
stock = on("stock", also=())
PINGS = 600


def findings(guest: Guest, words: str, code: int, prefix: str = "") -> list[Any]:
    return [finding for finding in report(guest, f"doctor {words}", code, prefix)["findings"]
            if finding["cause"]]


def diagnosis(guest: Guest, words: str, cause: str, code: int, prefix: str = "") -> str:
    """The first finding, with its fix. No later one may blame the peer."""
    found = findings(guest, words, code, prefix)
    assert found and found[0]["cause"] == cause, found
    assert not [finding for finding in found if finding["cause"].startswith("peer-")], found
    assert f".It Li {cause}\n" in (SOURCE / "rdsx.8").read_text()
    return f"{found[0]['message']}; {found[0]['fix']}"


@stock
@pytest.mark.parametrize("ways", ["out", "in"])
def test_packet_loss(pair: Pair, ways: str) -> None:
    a, b = pair
    with fresh(pair):
        connect(a, (b.ipv4, 0))
        (a if ways == "out" else b).port.shape(loss=0.03)
        # rxe counts a NAK only if it acknowledges something, but counts each retry.
        counter = "(rcvd_seq_err|completer_retry_err)" if ways == "out" else "out_of_seq_request"
        text = diagnosis(a, f"-W 20 {b.ipv4}", "packet-loss", PEER, NOBODY)
        assert re.search(rf"{counter} \+", text)
        # Pings that shared packets would be too small a sample.
        assert int(re.search(r"in (\d+) packets", text)[1]) >= 2 * PINGS
        pair.each(lambda guest: guest.port.shape())
        connect(a, (b.ipv4, 0))
        assert findings(a, f"-W 20 {b.ipv4}", 0) == []


@stock
@pytest.mark.parametrize("folder, counter, cause", [
    ("hw_counters", "rp_cnp_handled", "fabric-congested"),
    ("counters", "port_xmit_wait", "port-paused")])
def test_counters_of_other_adapters(pair: Pair, folder: str, counter: str, cause: str) -> None:
    """rxe has none of these, so a file stands in. An old count is no finding."""
    a, b = pair
    port = f"/sys/class/infiniband/{a.rdma_device}/ports/1"
    mocked = f"unshare -m sh -c 'mount -B /tmp/port {port} && exec \"$@\"' sh"
    connect(a, (b.ipv4, 0))
    a.run(f"rm -rf port; mkdir -p port/{folder}; cp {port}/{{state,link_layer}} port; "
          f"echo 7 >port/{folder}/{counter}")
    assert findings(a, "", 0, mocked) == []
    a.spawn(f"for ((n = 8; ; n++)); do echo $n 1<>port/{folder}/{counter}; sleep 0.05; done")
    assert f"{counter} +" in diagnosis(a, "", cause, 0, mocked)


@pytest.mark.parametrize("fabric", ["rxe", "siw"])
def test_own_cable_is_pulled(fabric: str) -> None:
    """Another port stays active, as a spare would."""
    with boot_cluster([Node("6.12")] * 2, [fabric, fabric], wiring=[[0, 1], [0]]) as cluster:
        a, b = cluster
        connect(a, (b.ipv4, 0))
        a.pull_cable()
        wait_until(lambda: a.read(f"/sys/class/net/{a.netdev}/operstate") == "down\n",
                   "the guest has noticed")
        text = diagnosis(a, f"-W 1 {b.ipv4}", "port-down", LOCAL)
        assert a.netdev in text and "cable" in text
        cluster.check()


@stock
def test_dead_management_qp(pair: Pair) -> None:
    a, b = pair
    errors = f"/sys/class/infiniband/{a.rdma_device}/ports/1/hw_counters/send_err"
    neighbour = f"{b.ipv4} dev {a.netdev}"
    with fresh(pair):
        try:
            before = a.read(errors)
            with changed(a, f"ip neighbour replace {neighbour} lladdr {b.adapter.mac}; "
                         f"tc qdisc add dev {a.netdev} root pfifo limit 0",
                         f"tc qdisc del dev {a.netdev} root; ip neighbour del {neighbour}"):
                a.run(f"rdsx ping -c 1 -W 1 {b.ipv4}", check=False)
                assert a.read(errors) != before
            assert f"rdma link delete {a.rdma_device}" in diagnosis(
                a, f"-W 1 {b.ipv4}", "management-qp-dead", LOCAL)
        finally:
            a.renew_adapter()
        assert findings(a, f"-W 40 {b.ipv4}", 0) == []


@stock
def test_mtu_is_lowered_under_a_connection(pair: Pair) -> None:
    """A large datagram then blocks it, and pings wait behind that."""
    a, b = pair
    with fresh(pair):
        connect(a, (b.ipv4, 0))
        with changed(b, f"ip link set {b.netdev} mtu 1500", f"ip link set {b.netdev} mtu {MTU}"):
            a.port.switch.tap = lambda port, frame: len(frame) <= 1514
            sender = a.spawn(f"exec numbered_stream backlog {a.ipv4} {b.ipv4} {PORT} 1 8000")
            sender.wait_for("sent")
            diagnosis(a, f"-W 1 {b.ipv4}", "mtu-mismatch", PEER)
            assert [finding["cause"] for finding in findings(b, f"-W 1 {a.ipv4}", LOCAL)][:2] == [
                "small-mtu", "mtu-mismatch"]
            a.port.switch.tap = None


@stock
def test_bad_key(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        culprit = a.spawn(f"exec bad_key {a.ipv4} {b.ipv4}")
        culprit.wait_for("refused")
        text = diagnosis(a, "", "bad-key", 0)
        assert "bad_key (pid " in text and b.ipv4 in text and "port 7400" in text
        [conn] = report(a, "info connections")["connections"]
        assert (conn["rdma_failures"], conn["bad_keys"]) == (1, 1)
        culprit.kill()
        assert "has since closed" in diagnosis(a, "", "bad-key", 0)


@pytest.fixture(scope="module")
def subnet() -> Iterator[Pair]:
    with boot_pair(Node("6.12"), Node("6.12"), "ib") as pair:
        yield pair
        pair.check()


def test_dead_subnet_manager(subnet: Pair) -> None:
    a, b = subnet
    assert findings(a, f"-W 20 {b.ipv4}", 0) == []
    subnet.manager.pause()
    try:
        # With a path that is known, with none, and with no peer that IPoIB can reach.
        for words in (b.ipv4, f"-Q 4 {b.ipv4}", "192.0.2.77"):
            diagnosis(a, f"-W 1 {words}", "no-subnet-manager", PEER)
    finally:
        subnet.manager.resume()


def test_lost_partition(subnet: Pair) -> None:
    a, b = subnet
    restart(subnet)
    with second_partition(subnet):
        peer = second_partition_address(b, "ipv4")
        connect(a, (peer, 0))
        try:
            subnet.manager.restart(PARTITIONS.splitlines()[0])
            text = diagnosis(a, f"-W 1 {peer}", "partition-lost", LOCAL)
            assert "partition 0x0001, which second uses" in text
        finally:
            subnet.manager.restart()


def test_dropped_service_level(subnet: Pair) -> None:
    """A manager without QoS leaves the ports' tables as they are, and grants any level."""
    a, b = subnet
    restart(subnet)
    try:
        subnet.manager.restart(qos_policy=policy(0, {9: 9}), options=EIGHT_LEVELS)
        connect(a, (b.ipv4, 0))
        diagnosis(a, f"-W 3 -Q 9 {b.ipv4}", "no-path", PEER)
        subnet.manager.restart()
        restart(subnet)
        connect(a, (b.ipv4, 0))
        assert "service level 9" in diagnosis(a, f"-W 3 -Q 9 {b.ipv4}", "service-level-dropped",
                                              PEER)
    finally:
        subnet.manager.restart(qos_policy=policy(0, {1: 0}))
