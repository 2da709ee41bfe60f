# SPDX-License-Identifier: GPL-2.0-only
"""What the command and the dissector show of two rails, and whether the doctor's fixes work."""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from fabrics import soak
from settings import SYSCTLS
from test_dissector import ETHERNET, Capture
from test_monitoring import ROUTES, assumed, shapes
from test_operator import NOBODY, SOURCE, changed, metrics, report
from test_rails import FAST, await_balance, describe, rails

from scripts.rig import Cluster, Guest, RigError, boot_cluster, wait_until
from scripts.rig.rails import FAULTS, NETWORKS, Client, flows_on, routes_work, serve, table

CHECKS = ("rails", "subnet", "routes")
ADDRESSES, MOVE, REQUEST, RESPONSE, CONTROL_RESPONSE = range(8, 13)


def be_patient(guest: Guest) -> None:
    """An emulated guest can stand still for longer than a rail or a peer may by default."""
    guest.run("sysctl -w net.rds.rail_timeout_ms=2000 net.rds.heartbeat_timeout_ms=10000 "
              "net.rds.rail_failback_ms=0")


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    with rails([FAST, FAST], "rxe+rxe") as booted:
        booted.each(be_patient)
        yield booted


@contextmanager
def traffic(cluster: Cluster, *loads: str) -> Iterator[Client]:
    """From a to b, on both rails."""
    a, b = cluster
    try:
        client = Client(a, b.ipv4, serve(b), loads or ["echo"] * 4, pace_ms=300)
        await_balance(cluster, [client])
        yield client
        client.finish()
    except (AssertionError, RigError):
        describe(cluster)
        raise
    finally:
        cluster.each(Guest.kill_jobs)


def setting(guest: Guest, name: str, value: str, normal: str = "") -> Any:
    return changed(guest, f"echo {value} >{SYSCTLS}/{name}", f"echo {normal} >{SYSCTLS}/{name}")


@contextmanager
def renewed_afterwards(guest: Guest) -> Iterator[None]:
    """For a change of eth1's addresses: rxe's management QP dies if it sends from one that went."""
    try:
        yield
    finally:
        FAULTS["adapter"].begin(guest, guest.adapters[1])
        FAULTS["adapter"].end(guest, guest.adapters[1])


def findings(guest: Guest, words: str = "") -> list[Any]:
    """What any user is told about rails, but for what is in order. Other checks may fail."""
    result = guest.run(f"{NOBODY} rdsx doctor --json {words}", check=False)
    found = [finding for finding in json.loads(result.stdout)["findings"]
             if finding["check"] in CHECKS and finding["level"] != "ok"]
    for finding in found:
        assert finding["fix"] and f".It Li {finding['cause']}\n" in (SOURCE / "rdsx.8").read_text()
    return found


def causes(found: list[Any]) -> list[tuple[str, str]]:
    return [(finding["level"], finding["cause"]) for finding in found]


def follow(guest: Guest, finding: Any) -> None:
    [command] = re.findall(r'"(.*?)"', finding["fix"])
    guest.run(f"set -e; {command}")


def await_second_route(guest: Guest, state: str, cause: str) -> None:
    wait_until(lambda: [(route["state"], route["cause"]) for route in table(guest, "routes")
                        if route["route_local"] == guest.adapters[1].ipv4] == [(state, cause)] and
               not flows_on(guest, guest.adapters[1]), f"{guest.name}'s second route is {state}")


def labels(a: Guest, b: Guest, rail: int) -> str:
    return (f'local="{a.ipv4}",peer="{b.ipv4}",route_local="{a.adapters[rail].ipv4}",'
            f'route_peer="{b.adapters[rail].ipv4}"')


@pytest.mark.follows_kernel
def test_info_top_and_metrics(cluster: Cluster) -> None:
    a, b = cluster
    ends = [(ours.ipv4, theirs.ipv4) for ours, theirs in zip(a.adapters, b.adapters)]
    with traffic(cluster) as client:
        client.wait_for_progress()
        info = report(a, "info routes flows connections", prefix=NOBODY)
        [conn], flows = info["connections"], [flow for flow in info["flows"] if flow["route_local"]]
        assert {"routes", "framed"} <= set(conn["features"])
        assert [route | {"state_ms": 0} for route in info["routes"]] == [
            {"local": a.ipv4, "peer": b.ipv4, "route_local": ours, "route_peer": theirs,
             "interface": adapter.netdev, "state": "up", "cause": "none", "flaps": 0, "state_ms": 0,
             "flows": sum(flow["route_local"] == ours for flow in flows)}
            for adapter, (ours, theirs) in zip(a.adapters, ends)]
        assert {(flow["route_local"], flow["route_peer"], flow["device"]) for flow in flows} == {
            (*pair, adapter.device) for pair, adapter in zip(ends, a.adapters)}
        assert re.search(rf"^Routes:\nLOCAL .*\n.*\n.* {ends[1][0]} +{ends[1][1]} +eth1 +up ",
                         a.run("rdsx info").stdout, re.MULTILINE)
        assert "Routes:" not in a.run("rdsx info --peer 192.0.2.99").stdout

        [peer] = report(a, "top -c 1 -i 10ms")["peers"]
        assert (peer["routes_up"], peer["routes_down"]) == (2, 0)
        assert {(flow["route_local"], flow["route_peer"]) for flow in report(
            a, "top --flows -c 1 -i 10ms")["flows"] if flow["state"] == "up"} == set(ends)
        wait_until(lambda: {(route["route_local"], route["route_peer"]) for route in report(
            a, "top --routes -c 1")["routes"] if route["tx_per_s"] and route["rx_kib_per_s"]
        } == set(ends), "top shows traffic on both routes")

        text = a.run("rdsx metrics").stdout
        samples = metrics(text)
        for rail, route in enumerate(info["routes"]):
            assert [samples[f"rdsx_route_{name}{{{labels(a, b, rail)}}}"]
                    for name in ("up", "flows", "flaps")] == [1, route["flows"], 0]
        for flow in flows:
            keys = "local", "peer", "tos", "flow", "route_local", "route_peer", "device"
            assert samples["rdsx_flow_info{%s}" % ",".join(f'{key}="{flow[key]}"' for key in keys)]
        # So the cases of the alert rules are about real series.
        given = shapes(text.splitlines())
        assert {shape[0] for shape in assumed() & given} >= ROUTES
        assert not {shape[0] for shape in assumed() - given} & ROUTES
        assert findings(a, f"-W 1 {b.ipv4}") == []


@pytest.mark.follows_kernel
@pytest.mark.parametrize("fault, here, there", [
    ("cable", "local-port", "peer-port"), soak("silence", "no-answer", "no-answer"),
    soak("adapter", "local-port", "peer-port")])
def test_dead_rail(cluster: Cluster, fault: str, here: str, there: str) -> None:
    a, b = cluster
    ours, theirs = a.adapters[1], b.adapters[1]
    with traffic(cluster):
        FAULTS[fault].begin(a, ours)
        try:
            await_second_route(a, "down", here)
            await_second_route(b, "down", there)
            [local], [remote] = findings(a), findings(b)
            assert causes([local, remote]) == [("warning", "rail-down")] * 2
            assert f"{ours.ipv4} ({ours.netdev})" in local["message"]
            assert ours.ipv4 in remote["message"] and f"peer {a.ipv4}" in remote["message"]
            if here == "no-answer":
                assert f"to {theirs.ipv4} of peer {b.ipv4} gets no answer" in local["message"]
            else:
                assert "no link, or no adapter" in local["message"]
                assert "lost that port" in remote["message"]
            if fault == "adapter":
                text = a.run("rdsx doctor", check=False).stdout
                assert f"{ours.ipv4} (eth1) works only through another rail" in text
                assert f"listens on {ours.ipv4}" not in text

            samples = metrics(a.run("rdsx metrics").stdout)
            assert [samples[f"rdsx_route_up{{{labels(a, b, rail)}}}"] for rail in (0, 1)] == [1, 0]
            assert samples[f'rdsx_route_info{{{labels(a, b, 1)},interface="{ours.netdev}",'
                           f'state="down",cause="{here}"}}']
            [peer] = report(a, "top -c 1 -i 10ms")["peers"]
            assert (peer["routes_up"], peer["routes_down"]) == (1, 1)
        finally:
            FAULTS[fault].end(a, ours)
        wait_until(lambda: all(map(routes_work, cluster)), "the rail is back")
        assert report(a, "info routes")["routes"][1]["flaps"] > 0


@pytest.mark.soak
def test_drained_rail(cluster: Cluster) -> None:
    a, b = cluster
    address = a.adapters[1].ipv4
    with traffic(cluster), setting(a, "drained_rails", f"{address}/32"):
        await_second_route(a, "drained", "local-setting")
        await_second_route(b, "drained", "peer-setting")
        [local], [remote] = findings(a), findings(b)
        assert causes([local, remote]) == [("note", "rail-drained")] * 2
        assert f"{address} (eth1)" in local["message"]
        assert f"peer {a.ipv4} has drained {address}" in remote["message"]


@pytest.mark.soak
def test_unused_adapter(cluster: Cluster) -> None:
    a, b = cluster
    with traffic(cluster) as client, setting(a, "rails", "fd00:9::/48 10.8.0.0/13", NETWORKS):
        wait_until(lambda: all(len(table(guest, "routes")) == 1 for guest in cluster),
                   "only the first route is left")
        found = findings(a)
        assert causes(found) == [("note", "rail-unused"), ("note", "one-route")]
        assert f"r1 (eth1, {a.adapters[1].ipv4}) is not used for {a.ipv4}" in found[0]["message"]
        assert causes(findings(b)) == [("note", "one-route")]
        follow(a, found[0])
        assert a.read(f"{SYSCTLS}/rails") == f"fd00:9::/48 10.8.0.0/13 {NETWORKS}\n"
        await_balance(cluster, [client])

    address = f"{a.adapters[1].ipv4}/24 dev eth1"
    with renewed_afterwards(a), changed(a, f"ip address delete {address}",
                                        f"ip address add {address}"):
        [bare] = [finding for finding in findings(a) if finding["cause"] == "rail-unused"]
        assert "no IPv4 address" in bare["message"] and "dev eth1" in bare["fix"]


@pytest.mark.soak
def test_settings_for_one_subnet(cluster: Cluster) -> None:
    a, _ = cluster
    second, conf = "192.0.2.77", "net.ipv4.conf.all"

    def told() -> list[Any]:
        return [finding for finding in findings(a) if finding["check"] == "subnet"]

    with renewed_afterwards(a), changed(
            a, f"ip address add {second}/24 dev eth1; sysctl -w {conf}.rp_filter=1",
            f"ip address delete {second}/24 dev eth1; ip rule delete from {second}; "
            f"sysctl -w {conf}.{{rp_filter,arp_ignore,arp_announce}}=0"):
        arp, routing = found = told()
        assert causes(found) == [("warning", "shared-subnet-arp"),
                                 ("warning", "shared-subnet-routing")]
        assert f"{conf}.arp_ignore=1 {conf}.arp_announce=2" in arp["fix"]
        assert f"from {second} leave by eth0, and not by eth1" in routing["message"]
        assert "rp_filter 1" in routing["message"]
        for finding in found:
            follow(a, finding)
        assert " dev eth1 " in a.run(f"ip route get 192.0.2.99 from {second}").stdout
        assert told() == []


@pytest.mark.soak
@pytest.mark.parametrize("fabric", ["rxe", "siw"])
def test_the_fixes_for_one_subnet_suffice(fabric: str) -> None:
    """With only what the doctor says, and a strict rp_filter, either cable can be pulled."""
    with boot_cluster([FAST, FAST], [fabric], [[0, 0]] * 2) as cluster:
        for guest in cluster:
            guest.run("sysctl -w net.ipv4.conf.all.rp_filter=1")
            be_patient(guest)
            for finding in findings(guest):
                follow(guest, finding)
            assert findings(guest) == []
        a, _ = cluster
        with traffic(cluster) as client:
            for adapter in a.adapters:
                a.pull_cable(adapter)
                wait_until(lambda: not flows_on(a, adapter), "the rail has been left")
                client.wait_for_progress()
                FAULTS["cable"].end(a, adapter)
                await_balance(cluster, [client])
        cluster.check()


class RailCapture(Capture):
    FIELDS = Capture.FIELDS + [f"rdsx.{name}" for name in """
        connect.token connect.flags.probe hello.tag hello.features.routes hello.features.framed tag
        addresses.token rail rail6 rail.flags.drained request.kind request.len request.offset
        request.compare_add request.swap request.data response.status response.data""".split()]

    def __init__(self, path: Path, frames: list[bytes]) -> None:
        path.write_bytes(struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, 65535, ETHERNET) + b"".join(
            struct.pack("<4I", 0, nth, len(frame), len(frame)) + frame
            for nth, frame in enumerate(frames)))
        super().__init__(path)


@pytest.mark.soak
def test_dissector_on_two_rails(cluster: Cluster, tmp_path: Path) -> None:
    a, b = cluster
    frames: list[bytes] = []

    def tap(_: object, frame: bytes) -> bool:
        frames.append(frame)
        return True

    cluster.each(Guest.unload_module)
    for switch in cluster.switches:
        switch.tap = tap
    for guest in cluster:
        guest.load_module()
        guest.write(f"{SYSCTLS}/rails", NETWORKS)
        be_patient(guest)
    with traffic(cluster, "atomic", "lasting", "once", "lasting") as client:
        for adapter in a.adapters:
            with setting(a, "drained_rails", f"{adapter.ipv4}/32"):
                wait_until(lambda: not flows_on(a, adapter), "the rail is drained")
                client.wait_for_progress()
    cluster.mend()

    capture = RailCapture(tmp_path / "rails.pcap", frames)
    assert {ADDRESSES, MOVE, REQUEST, RESPONSE} <= set(map(int, capture.values("type")))
    assert set(capture.values("hello.features.routes")) == {"1"}
    assert set(capture.values("hello.features.framed")) == {"1"}
    for guest, peer in (a, b), (b, a):
        assert set(capture.values("rail", guest.ipv4)) == {each.ipv4 for each in guest.adapters}
        assert ("1" in capture.values("rail.flags.drained", guest.ipv4)) == (guest is a)
        assert set(capture.values("connect.token", peer.adapters[1].ipv4)) - {f"{0:#018x}"} <= set(
            capture.values("addresses.token", guest.ipv4))
    assert "1" in capture.values("connect.flags.probe")
    assert capture.values("tag") and set(capture.values("tag")) <= set(capture.values("hello.tag"))
    assert "2" in capture.values("request.kind") and "0" in capture.values("response.status")


def roce(kind: int, body: bytes) -> bytes:
    """A tuned frame, as the only packet of a SEND."""
    frame = struct.pack(">BxH20x", kind, 0xffff - (kind << 8)) + body
    pad = -len(frame) % 4
    send = struct.pack(">BBHII", 4, pad << 4, 0xffff, 17, 0) + frame + bytes(pad + 4)
    udp = struct.pack(">4H", 50000, 4791, 8 + len(send), 0) + send
    return (bytes(12) + b"\x08\x00" + struct.pack(">BxH4xBB2x", 0x45, 20 + len(udp), 64, 17) +
            bytes([192, 0, 2, 1, 192, 0, 2, 2]) + udp)


@pytest.mark.soak
def test_dissector_on_rare_and_short_frames(tmp_path: Path) -> None:
    def request(kind: int, length: int, offset: int = 0) -> bytes:
        return struct.pack(">BBBxIQII", kind, 0, 3, 0x1234, 64, length, offset)

    whole = [(ADDRESSES, struct.pack(">QIB", 5, 1, 1) + b"\xfd" + bytes(14) + b"\x07\x02"),
             (REQUEST, request(3, 8) + struct.pack(">4Q", 6, 0, 9, 0)),
             (CONTROL_RESPONSE, b"\x01\0\0\0"), (2, struct.pack(">HHIIB", 1, 2, 0x11 << 24, 7, 3))]
    capture = RailCapture(tmp_path / "rare.pcap", [roce(*frame) for frame in whole + [
        (REQUEST, request(1, 10, 7) + b"abc"), (RESPONSE, bytes(4) + b"de")]])
    assert {field: capture.values(field) for field in (
        "rail6", "rail.flags.drained", "request.kind", "request.offset", "request.data", "tag",
        "response.status", "response.data")} == {
        "rail6": ["fd00::7"], "rail.flags.drained": ["1"], "request.kind": ["3", "1"],
        "request.offset": ["0", "7"], "request.data": [b"abc".hex()], "tag": ["3"],
        "response.status": ["1", "0"], "response.data": [b"de".hex()]}
    assert [int(capture.values(f"request.{name}")[0], 16)
            for name in ("compare_add", "swap")] == [6, 9]

    for kind, body in whole:
        with pytest.raises(AssertionError, match="rdsx.short") as caught:
            RailCapture(tmp_path / "short.pcap", [roce(kind, body[:-1])])
        assert "lua.error" not in str(caught.value)
