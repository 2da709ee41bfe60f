# SPDX-License-Identifier: GPL-2.0-only
"""A peer that vanishes without a word leaves nothing waiting for it."""

import pytest
from test_delivery import PORT, fresh, sender

from scripts.rig import Guest, Pair, wait_until


def state(guest: Guest) -> str:
    return guest.conns()[0]["state"]


def test_dead_peer_releases_a_congested_sender(rxe_pair: Pair) -> None:
    a, b = rxe_pair
    with fresh(rxe_pair):
        b.spawn(f"exec numbered_stream receive_later {b.ipv4} {PORT} 1").wait_for("bound")
        sender(rxe_pair, 0, 0)
        wait_until(lambda: a.counters()["cong_send_blocked"] > 0, "the sender is blocked")
        wait_until(lambda: a.conns()[0]["unacked"] == "0", "nothing is in flight")
        accepted = a.counters()["send_queued"]

        b.port.shape(loss=1)
        wait_until(lambda: a.counters()["send_queued"] > accepted, "the sender goes on")
        assert state(a) != "up"


@pytest.mark.parametrize("pair", ["rxe", "mixed"], indirect=True)
def test_unload_does_not_wait_for_a_congested_port(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        b.spawn(f"exec numbered_stream receive_later {b.ipv4} {PORT} 1").wait_for("bound")
        stream = sender(pair, 0, 0)
        wait_until(lambda: a.counters()["cong_send_blocked"] > 0, "the sender is blocked")
        stream.kill()
        assert a.conns()[0]["peer_congested"] == "1"
        a.run("rmmod rdsx", timeout=20)
        a.load_module()


@pytest.mark.parametrize("pair", ["siw"], indirect=True)
def test_unanswered_connect_and_pong_are_given_up(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        # With the neighbour known, an attempt gets as far as TCP's connect and hangs there.
        mac = b.read(f"/sys/class/net/{b.netdev}/address").strip()
        a.run(f"ip neighbour replace {b.ipv4} lladdr {mac} dev {a.netdev} nud permanent")
        try:
            a.port.shape(loss=1)
            b.spawn(f"exec rdsx ping -c 1 {a.ipv4}")
            wait_until(lambda: a.counters()["send_pong"] == 2, "the second pong is sent")
            a.break_links()
            wait_until(lambda: state(a) == "idle", "the pong is given up")
            assert a.counters()["conn_attempt_failed"] > 0
            # TCP would take two minutes over it.
            a.run("rmmod rdsx", timeout=45)
            a.load_module()
        finally:
            a.run(f"ip neighbour del {b.ipv4} dev {a.netdev}")
