# SPDX-License-Identifier: GPL-2.0-only
"""Regions that end while a peer may use them. On siw a READ can outlast its key."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from fabrics import on
from profiles import switched_on
from regions import pool, wait_idle, watched
from settings import settings
from test_delivery import PORT, figures, fresh
from test_liveness import ping

from scripts.rig import Guest, Job, Pair, wait_until

SEND_BUFFERS = "/proc/sys/net/ipv4/tcp_wmem"
SECOND = "192.0.2.101"
PAGES = 64

pytestmark = on("siw", also=())


def sent_bytes(guest: Guest) -> int:
    return int(guest.read(f"/sys/class/net/{guest.netdev}/statistics/tx_bytes"))


def pinned(guest: Guest) -> int:
    counters = guest.counters()
    return counters["pages_pinned"] - counters["pages_unpinned"]


@contextmanager
def second_address(guest: Guest) -> Iterator[None]:
    guest.run(f"ip address add {SECOND}/24 dev {guest.netdev}")
    try:
        yield
    finally:
        guest.run(f"ip address del {SECOND}/24 dev {guest.netdev}")
        if guest.adapter.fabric == "rxe":  # its management QP may have died
            guest.renew_adapter()


@contextmanager
def unbounced(guest: Guest) -> Iterator[None]:
    """Under the strict adapter a peer would read a copy of the memory."""
    strict, guest.strict = guest.strict, False
    guest.reload_module()
    try:
        yield
    finally:
        guest.strict = strict
        guest.kill_jobs()
        guest.reload_module()


@contextmanager
def slow_read(pair: Pair, tcp_bytes: int = 16384) -> Iterator[Job]:
    """Yields the owner of a region that b is reading, and which it has not told the module of."""
    a, b = pair
    buffers = a.read(SEND_BUFFERS)
    with unbounced(a), fresh(pair), watched(pair), \
            settings([a], connect_timeout_ms=600_000, **{"ib/mr_register_timeout_ms": 60_000}):
        # The answer takes a minute.
        a.write(SEND_BUFFERS, f"{tcp_bytes} {tcp_bytes} {tcp_bytes}")
        try:
            owner = a.spawn(f"exec one_region lend {a.ipv4} {PAGES} 0")
            cookie = figures(owner.wait_for("lent"))["cookie"]
            b.run(f"rdsx ping -c 1 -W 60 {a.ipv4}")
            a.port.shape(rate=32_000)
            before = sent_bytes(a)
            reader = b.spawn(f"exec one_region read {b.ipv4} {a.ipv4} {PORT} {cookie} {PAGES}")
            wait_until(lambda: sent_bytes(a) > before + 8192, "a is answering the READ")
            yield owner
            a.port.shape()
            assert "status=0" in reader.wait().stdout
            wait_until(lambda: not owner.running(), "the owner has its buffer back")
            wait_idle(a)
        finally:
            a.write(SEND_BUFFERS, buffers)


@pytest.mark.parametrize("end, tcp_bytes", [(signal.SIGUSR1, 1 << 20), (signal.SIGUSR2, 16384)],
                         ids=["invalidated", "closed"])
def test_buffer_comes_back_after_the_read(pair: Pair, end: int, tcp_bytes: int) -> None:
    """The owner then overwrites it, which the reader would see. TCP holds all or little."""
    a = pair.a
    with slow_read(pair, tcp_bytes) as owner:
        owner.signal(end)
        wait_until(lambda: pool(a)["pinned_pages"] == "0", "the key is dead")
        before = sent_bytes(a)
        wait_until(lambda: sent_bytes(a) > before + 4096, "the READ goes on")
        assert owner.running()
    owner.wait()


def test_killed_owner_leaves_its_pages_pinned_and_delays_no_other(pair: Pair) -> None:
    a = pair.a
    with second_address(a), slow_read(pair) as owner:
        a.run(f"rdsx ping -c 1 -W 60 -I {a.ipv4} {SECOND}")
        owner.signal(signal.SIGKILL)
        owner.wait(20, check=False)
        assert (pool(a)["pinned_pages"], pinned(a)) == ("0", PAGES)
        a.run(f"one_region map {a.ipv4} {SECOND}", 20)


def test_key_dies_while_a_link_is_being_accepted(pair: Pair) -> None:
    """That link may send nothing yet, not even a fence."""
    a, b = pair
    with fresh(pair), watched(pair):
        owner = b.spawn(f"exec one_region lend {b.ipv4} 1 0")
        owner.wait_for("lent")
        with switched_on(b, "hold_completions"):
            job = a.spawn(f"exec rdsx ping -c 1 -W 60 {b.ipv4}")
            wait_until(lambda: [c["state"] for c in b.conns()] == ["greeting"], "b has accepted")
            owner.signal(signal.SIGUSR1)
            wait_until(lambda: pool(b)["pinned_pages"] == "0", "the key is dead")
        job.wait()
        owner.wait()


def test_every_peer_that_has_a_key_hears_of_its_end(pair: Pair) -> None:
    a, b = pair
    with second_address(b), fresh(pair), watched(pair):
        ping(pair)
        a.run(f"rdsx ping -c 1 -W 60 {SECOND}; crowds ping {a.ipv4} {b.ipv4} 2")
        owner = a.spawn(f"exec one_region lend {a.ipv4} 1 2 {b.ipv4} {SECOND}")
        cookie = figures(owner.wait_for("lent"))["cookie"]
        owner.signal(signal.SIGKILL)
        owner.wait(check=False)
        for address, tos in (b.ipv4, 0), (SECOND, 0), (b.ipv4, 1):
            assert "status=1" in b.run(
                f"one_region read {address} {a.ipv4} {PORT} {cookie} 1 {tos}").stdout
        assert a.counters()["conn_reset"] == 0


def test_revocation_waits_for_a_write_on_another_flow(pair: Pair) -> None:
    """The switch loses the WRITE, but not the short frames of the revocation and its ack."""
    a, b = pair
    with fresh(pair), watched(pair), settings(pair, handshake_timeout_ms=60_000):
        owner = a.spawn(f"exec one_region lend {a.ipv4} 1 1 {b.ipv4}")
        cookie = figures(owner.wait_for("lent"))["cookie"]
        b.spawn(f"exec numbered_stream send {b.ipv4} {a.ipv4} {PORT} 0 1").wait_for("sent")
        wait_until(lambda: b.conns()[0]["state"] == "up", "the first flow is up")
        lost = []
        a.port.switch.tap = lambda port, frame: len(frame) < 1000 or bool(lost.append(frame))
        # Should the two ports share a slot, there is one flow, and no race.
        writer = b.spawn(f"exec one_region write {b.ipv4} {a.ipv4} {PORT} {cookie}")
        wait_until(lambda: lost, "the WRITE is on its way")
        received = b.conns()[0]["rx_messages"]
        owner.signal(signal.SIGKILL)
        wait_until(lambda: b.conns()[0]["rx_messages"] != received, "b has the revocation")
        time.sleep(1)
        a.port.switch.tap = None
        assert "status=0" in writer.wait().stdout
        owner.wait(check=False)
        assert a.counters()["conn_reset"] == 0


def test_close_ends_no_link_of_a_stranger(pair: Pair) -> None:
    """It has used a key that it sent to nobody, and has no time to linger."""
    a = pair.a
    with fresh(pair), watched(pair), settings([a], close_linger_ms=0):
        ping(pair)
        a.port.shape(delay=0.05)
        owner = a.spawn(f"exec one_region lend {a.ipv4} 1 0")
        owner.wait_for("lent")
        owner.signal(signal.SIGUSR2)
        owner.wait()
        ping(pair)
        assert a.counters()["conn_reset"] == 0
