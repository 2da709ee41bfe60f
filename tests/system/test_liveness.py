# SPDX-License-Identifier: GPL-2.0-only
"""Heartbeats, peer events, handshake deadlines, the path cache, and peers that change."""

import signal
import time

import pytest
from fabrics import debug_in_soak, rxe_in_soak, soak
from regions import rise
from settings import SYSCTLS, settings
from test_delivery import PORT, netem, received, receiver, restart, sender, shape
from wiretap import wiretap

from scripts.rig import Guest, Node, Pair, boot_pair, wait_until

DEBUGFS = "/sys/kernel/debug/rdsx"


def ping(pair: Pair) -> None:
    pair.a.run(f"rdsx ping -c 1 -W 60 {pair.b.ipv4}", 90)


@debug_in_soak
def test_events_of_a_silent_and_restarted_peer(pair: Pair) -> None:
    a, b = pair
    with netem(pair), settings([a], heartbeat_interval_ms=1000):
        watcher = a.spawn(f"exec watcher {a.ipv4} {b.ipv4} {PORT}")
        watcher.wait_for("up")
        # An idle peer answers heartbeats, and a break that heals is no news.
        wait_until(lambda: a.counters()["conn_heartbeats"] > 1, "heartbeats are answered")
        a.break_links()
        wait_until(lambda: a.counters()["conn_established"] == 2, "the watcher has it reconnect")

        shape(b, "loss 100%")
        with settings([a], heartbeat_timeout_ms=3000):
            watcher.wait_for("down")
            assert a.counters()["conn_peer_silent"] == 1
        shape(b, "loss 0%")
        watcher.wait_for("down\nup")

        # Three datagrams are begun, and the peer restarts before it has acknowledged them.
        shape(b, "loss 100%")
        watcher.signal(signal.SIGUSR1)
        watcher.wait_for("up\nsent")
        a.break_links()
        b.reload_module()
        shape(b, "loss 0%")
        wait_until(lambda: a.conns()[0]["state"] == "up", "the link is up")
        begun = a.counters()["send_failed_peer_restart"]
        assert begun > 0
        watcher.wait_for(f"restarted\nfailed:1+{begun}\n")
        watcher.kill()
        assert watcher.wait(check=False).stdout.split() == [
            "sent", "up", "down", "up", "sent", "restarted", f"failed:1+{begun}"]


@rxe_in_soak
def test_lost_and_slow_handshakes(pair: Pair) -> None:
    a, b = pair
    with netem(pair), settings(pair, connect_timeout_ms=600_000, handshake_timeout_ms=200):
        ping(pair)
        shape(a, "loss 100%")
        a.break_links()
        job = a.spawn(f"exec rdsx ping -c 1 -W 120 {b.ipv4}")
        wait_until(lambda: a.counters()["conn_attempt_failed"] >= 3, "attempts are given up", 30)
        assert a.conns()[0]["last_failure"] in ("timeout", "unreachable")

        # Every handshake now takes longer than its short deadline, and one must still succeed.
        shape(a, "loss 0% delay 400ms")
        job.wait(120)


@pytest.mark.parametrize("pair", ["siw"], indirect=True)
def test_two_abandoned_attempts_do_not_wait_for_each_other(pair: Pair) -> None:
    """iw_cm lets neither end before it is answered, and siw gives up only after 10 s."""
    a, b = pair

    def cross() -> bool:
        a.break_links()
        wait_until(lambda: all(g.conns()[0]["state"] == "idle" for g in pair), "both are idle")
        for job in [g.spawn(f"exec rdsx ping -c 1 -W 60 {h.ipv4}") for g, h in ((a, b), (b, a))]:
            job.wait(90)
        return any(g.counters()["conn_refused_while_closing"] for g in pair)

    with netem(pair):
        ping(pair)
        with settings(pair, handshake_timeout_ms=100):
            pair.each(lambda guest: shape(guest, "delay 300ms"))
            wait_until(cross, "the requests have crossed", 120)


@pytest.mark.soak
def test_each_handshake_packet_is_lost_in_turn(pair: Pair) -> None:
    a = pair.a
    restart(pair)
    with wiretap(pair) as tap, settings(pair, handshake_timeout_ms=1000):
        for nth in range(1, 8):
            ping(pair)
            wait_until(lambda: all(g.conns()[0]["unacked"] == "0" for g in pair), "all is acked")
            a.break_links()
            wait_until(lambda: all(g.conns()[0]["state"] == "idle" for g in pair), "both are idle")
            job = receiver(pair, 50)
            tap.countdown, start = nth, time.monotonic()
            stream = sender(pair, 0, 50)
            assert received(job) == (0, 49)
            assert not tap.countdown
            print(f"packet {nth}: {time.monotonic() - start:.1f} s")
            stream.kill()


def test_path_cache(rxe_pair: Pair) -> None:
    a, b = rxe_pair

    def reconnect() -> tuple[int, int]:
        before = a.counters()
        a.break_links()
        ping(rxe_pair)
        return rise(a, before)["path_cache_hit"], rise(a, before)["path_cache_miss"]

    def settle() -> None:
        """With no pong to send again, only a connects."""
        wait_until(lambda: all(g.conns()[0]["unacked"] == "0" for g in rxe_pair), "all is acked")

    with netem(rxe_pair):
        a.write(f"{DEBUGFS}/test/cache_all_paths", "1")
        assert reconnect() == (0, 1)
        assert f"peer=::ffff:{b.ipv4} " in a.read(f"{DEBUGFS}/paths")
        assert " mtu=4096 " in a.read(f"{DEBUGFS}/paths")
        settle()
        assert reconnect() == (1, 0)

        # An attempt from the cache fails, and the next asks.
        settle()
        before = a.counters()
        with settings([a], handshake_timeout_ms=500):
            shape(a, "loss 100%")
            a.break_links()
            job = a.spawn(f"exec rdsx ping -c 1 -W 120 {b.ipv4}")
            wait_until(lambda: rise(a, before)["path_cache_miss"], "the path is asked for")
        assert rise(a, before)["path_cache_hit"] == 1
        shape(a, "loss 0%")
        job.wait(120)

        settle()
        assert a.read(f"{DEBUGFS}/paths")
        a.write(f"{DEBUGFS}/flush_paths", "1")
        assert reconnect() == (0, 1)

        # A new address is a port event.
        settle()
        reconnect()
        assert a.read(f"{DEBUGFS}/paths")
        a.run(f"ip address add 192.0.2.102/24 dev {a.netdev}")
        wait_until(lambda: not a.read(f"{DEBUGFS}/paths"), "the cache is empty")
        a.run(f"ip address del 192.0.2.102/24 dev {a.netdev}")


def test_defaults(rxe_pair: Pair) -> None:
    a = rxe_pair.a
    a.run("rmmod rdsx && modprobe rdsx")
    defaults = {"heartbeat_interval_ms": "1000", "heartbeat_timeout_ms": "3000",
                "handshake_timeout_ms": "1000", "user_share_percent": "50"}
    assert {name: a.read(f"{SYSCTLS}/{name}").strip() for name in defaults} == defaults
    restart(rxe_pair)


def switch_module(guest: Guest, module: str) -> None:
    guest.kill_jobs()
    guest.unload_module()
    guest.node = Node(guest.node.kernel, module)
    guest.load_module()


@pytest.mark.parametrize("kernel, fabric", [
    ("6.12", "rxe"), soak("debug", "rxe"), soak("debug", "siw")], ids=lambda name: f"on_{name}")
def test_peer_reboots_and_changes_its_module(kernel: str, fabric: str) -> None:
    """One sender goes on throughout. The peer comes back from its reboot without IPv6."""
    with boot_pair(Node(kernel), Node(kernel), fabric) as pair:
        a, b = pair
        changes = [lambda: b.reboot(Node(kernel, ipv6=False), fabric)]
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
