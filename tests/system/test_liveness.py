# SPDX-License-Identifier: GPL-2.0-only
"""Heartbeats, peer events, handshake deadlines, ports that go down, and peers that change."""

import re
import signal
import time

import pytest
from command import passed_stress
from fabrics import extra, on
from regions import SYSCTLS as MR_SYSCTLS
from regions import wait_idle
from settings import DEFAULT_TIMES, SYSCTLS, settings
from test_delivery import PORT, figures, fresh, received, receiver, restart, sender

from scripts.rig import Guest, Node, Pair, boot_pair, wait_until
from scripts.rig.switch import Port

IPV4, INFINIBAND = b"\x08\x00", b"\x88\xb5"  # types of frame


def ping(pair: Pair) -> None:
    pair.a.run(f"rdsx ping -c 1 -W 60 {pair.b.ipv4}", 90)


@on("fast")
def test_events_of_a_silent_and_restarted_peer(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings([a], heartbeat_interval_ms=1000):
        watcher = a.spawn(f"exec watcher {a.ipv4} {b.ipv4} {PORT}")
        watcher.wait_for("up")
        # An idle peer answers heartbeats, and a break that heals is no news.
        wait_until(lambda: a.counters()["conn_heartbeats"] > 1, "heartbeats are answered")
        a.break_links()
        wait_until(lambda: a.counters()["conn_established"] == 2, "the watcher has it reconnect")

        b.port.shape(loss=1)
        with settings([a], heartbeat_timeout_ms=3000):
            watcher.wait_for("down")
            assert a.counters()["conn_peer_silent"] == 1
        b.port.shape()
        watcher.wait_for("down\nup")

        # Three datagrams are begun, and the peer restarts before it has acknowledged them.
        b.port.shape(loss=1)
        watcher.signal(signal.SIGUSR1)
        watcher.wait_for("up\nsent")
        a.break_links()
        b.reload_module()
        b.port.shape()
        wait_until(lambda: a.conns()[0]["state"] == "up", "the link is up")
        begun = a.counters()["send_failed_peer_restart"]
        assert begun > 0

        def events() -> list[str]:
            """Failed sends share an event only while that is unread, so each gets a word here."""
            def apart(run: re.Match[str]) -> str:
                return " ".join(f"failed:{int(run[1]) + nth}" for nth in range(int(run[2])))

            return re.sub(r"failed:(\d+)\+(\d+)", apart, watcher.stdout).split()

        wait_until(lambda: f"failed:{begun}" in events(), "the last failure is reported", 60)
        watcher.kill()
        assert events() == ["sent", "up", "down", "up", "sent", "restarted",
                            *(f"failed:{1 + nth}" for nth in range(begun))]


@on("siw")
def test_lost_and_slow_handshakes(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings(pair, connect_timeout_ms=600_000, handshake_timeout_ms=200):
        ping(pair)
        enough = a.counters()["conn_attempt_failed"] + 3
        a.port.shape(loss=1)
        a.break_links()
        job = a.spawn(f"exec rdsx ping -c 1 -W 120 {b.ipv4}")
        wait_until(lambda: a.counters()["conn_attempt_failed"] >= enough, "attempts fail", 30)
        assert a.conns()[0]["last_failure"] in ("timeout", "unreachable")

        # Every handshake now takes longer than its short deadline, and one must still succeed.
        a.port.shape(delay=0.4)
        job.wait(120)


@pytest.mark.parametrize("pair", ["siw"], indirect=True)
def test_two_abandoned_attempts_do_not_wait_for_each_other(pair: Pair) -> None:
    """iw_cm lets neither end before it is answered, and siw gives up only after 10 s."""
    a, b = pair

    def cross() -> bool:
        a.break_links()
        wait_until(lambda: all(g.conns()[0]["state"] == "idle" for g in pair), "both are idle")
        failed = {g.name: g.counters()["conn_attempt_failed"] for g in pair}
        for job in [g.spawn(f"exec rdsx ping -c 1 -W 9.5 {h.ipv4}") for g, h in ((a, b), (b, a))]:
            job.wait()
        return all(g.counters()["conn_attempt_failed"] > failed[g.name] for g in pair)

    with fresh(pair):
        ping(pair)
        with settings(pair, handshake_timeout_ms=100):
            pair.each(lambda guest: guest.port.shape(delay=0.3))
            wait_until(cross, "both have given up an attempt", 120)


@pytest.mark.soak
def test_each_handshake_packet_is_lost_in_turn(pair: Pair) -> None:
    a = pair.a
    countdown = 0

    def tap(port: Port, frame: bytes) -> bool:
        """Loses the guests' packet that takes the count to 0. The subnet manager's are on VL15."""
        nonlocal countdown
        kind = frame[12:14]
        if countdown and (kind == IPV4 or (kind == INFINIBAND and frame[14] >> 4 != 15)):
            countdown -= 1
            return countdown > 0
        return True

    restart(pair)
    a.port.switch.tap = tap
    with settings(pair, handshake_timeout_ms=1000):
        for nth in range(1, 8):
            ping(pair)
            wait_until(lambda: all(g.conns()[0]["unacked"] == "0" for g in pair), "all is acked")
            a.break_links()
            wait_until(lambda: all(g.conns()[0]["state"] == "idle" for g in pair), "both are idle")
            job = receiver(pair, 50)
            countdown, start = nth, time.monotonic()
            stream = sender(pair, 0, 50)
            assert received(job) == (0, 49)
            assert not countdown
            print(f"packet {nth}: {time.monotonic() - start:.1f} s")
            stream.kill()


@on("rxe", "ib", also=())
def test_pulled_cable_ends_the_link(pair: Pair) -> None:
    """Without heartbeats and with nothing to send, only the port's event can. siw raises none."""
    a = pair.a
    restart(pair)
    ping(pair)
    a.pull_cable()
    try:
        wait_until(lambda: a.conns()[0]["last_failure"] == "port-down", "the link has ended", 10)
    finally:
        a.plug_cable()
        if pair.fabric == "rxe":  # its management QP may have died
            a.renew_adapter()
    with settings(pair, **DEFAULT_TIMES):
        ping(pair)


@on("strict")
def test_traffic_with_default_settings(pair: Pair) -> None:
    """Heartbeats at rest and under load, and the 10 ms bound on an invalidation."""
    a, b = pair
    pair.each(lambda guest: guest.run("rmmod rdsx && modprobe rdsx"))
    assert a.read(f"{MR_SYSCTLS}/mr_invalidate_timeout_ms") == "10\n"
    passed_stress(pair, "-v -T 3 -t 2 -d 4 -q 9000 -D 8K")
    wait_until(lambda: a.counters()["conn_heartbeats"] + b.counters()["conn_heartbeats"] > 1,
               "heartbeats are answered")
    for guest in pair:
        wait_idle(guest)
        counters = guest.counters()
        assert counters["mr_invalidated"] > 0
        assert (counters["conn_reset"], counters["rdma_failed"]) == (0, 0)
    restart(pair)


@on("fast", also=())
def test_shorter_times_apply_at_once(pair: Pair) -> None:
    a, b = pair
    hour = 3_600_000
    with fresh(pair):
        with settings([a], heartbeat_interval_ms=hour):
            ping(pair)
        with settings([a], heartbeat_interval_ms=100):
            wait_until(lambda: a.counters()["conn_heartbeats"], "a heartbeat is sent", 20)

        b.unload_module()
        with settings([a], reconnect_min_delay_ms=hour, reconnect_max_delay_ms=hour):
            job = a.spawn(f"exec rdsx ping -c 1 -W 30 -Q 8 {b.ipv4}")
            wait_until(lambda: a.counters()["conn_attempt_failed"] >= 2, "attempts have failed")
            b.load_module()
        job.wait()


@on("rxe")
def test_queued_rdma_fails_when_the_peer_restarts(pair: Pair) -> None:
    """Its key could name another program's memory by now."""
    a, b = pair
    with fresh(pair):
        ping(pair)
        a.port.shape(loss=1)
        a.break_links()
        b.reload_module()
        owner = b.spawn(f"exec one_region lend {b.ipv4} 1 0")
        cookie = figures(owner.wait_for("lent"))["cookie"]
        reader = a.spawn(f"exec one_region read {a.ipv4} {b.ipv4} {PORT} {cookie} 1")
        reader.wait_for("queued")
        a.port.shape()
        assert "status=3" in reader.wait().stdout


@on("siw")
def test_first_write_to_a_restarted_peer_awaits_its_ack(pair: Pair) -> None:
    """An iWARP WRITE completes before the peer has seen it, and so before it is refused."""
    a, b = pair
    with fresh(pair), settings([a], flows=1):
        ping(pair)
        b.reload_module()
        b.spawn(f"exec numbered_stream send {b.ipv4} {a.ipv4} {PORT} 0 1").wait_for("sent")
        wait_until(lambda: a.counters()["recv_drop_no_sock"], "the new peer's datagram has come")
        a.spawn(f"exec bad_key {a.ipv4} {b.ipv4} iwarp").wait_for("refused")


@on("stock_mixed", also=("ib_mixed",))
def test_intree_peer_hears_a_node_whose_clock_went_back(pair: Pair) -> None:
    a = pair.a
    lost: list[bytes] = []

    def tap(port: Port, frame: bytes) -> bool:
        """Loses the datagrams, which are the only frames of their size."""
        if port is a.port and 370 < len(frame) < 430:
            lost.append(frame)
            return False
        return True

    with fresh(pair):
        ping(pair)
        a.run("date -s '1 hour ago'")
        try:
            a.reload_module()
            job = receiver(pair, 5)
            a.port.switch.tap = tap
            sender(pair, 0, 5).wait_for("sent")
            wait_until(lambda: lost, "the first datagram is lost")
            a.break_links()
            a.port.switch.tap = None
            assert received(job) == (0, 4)
        finally:
            a.run("date -s '1 hour'")


def test_defaults(rxe_pair: Pair) -> None:
    a = rxe_pair.a
    a.run("rmmod rdsx && modprobe rdsx")
    defaults = DEFAULT_TIMES | {"user_share_percent": 50}
    assert {name: int(a.read(f"{SYSCTLS}/{name}")) for name in defaults} == defaults
    a.unload_module()


def switch_module(guest: Guest, module: str) -> None:
    guest.kill_jobs()
    guest.switch_module(module)


def reboot(guest: Guest, node: Node) -> None:
    guest.power_off()
    guest.power_on(node)


@pytest.mark.parametrize("kernel, fabric", [
    extra("6.12", "rxe"), extra("debug", "rxe"), extra("debug", "siw"), extra("debug", "ib")])
def test_peer_reboots_and_changes_its_module(kernel: str, fabric: str) -> None:
    """One sender goes on throughout. The peer comes back from its reboot without IPv6."""
    with boot_pair(Node(kernel), Node(kernel), fabric) as pair:
        a, b = pair
        changes = [lambda: reboot(b, Node(kernel, ipv6=False))]
        if kernel == "6.12":
            changes[:0] = [lambda: switch_module(b, "intree"), lambda: switch_module(b, "rdsx")]

        a.write(f"{SYSCTLS}/heartbeat_timeout_ms", "5000")
        job = receiver(pair, 300)
        stream = sender(pair, 0, 0)
        last = received(job)[1]
        for change in changes:
            change()
            first, new_last = received(receiver(pair, 300))
            assert first > last
            last = new_last
        assert stream.running()
        assert a.counters()["conn_peer_restarted"] == len(changes)
        assert "No such" in b.run("cat /proc/net/if_inet6", check=False).stderr
        pair.check()
        pair.retire()
