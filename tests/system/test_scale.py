# SPDX-License-Identifier: GPL-2.0-only
"""Many connections, sockets and absent peers. Memory is measured without KASAN."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from fabrics import soak
from settings import settings
from test_delivery import restart

from scripts.rig import Guest, Pair, host, wait_until

CONNS = 256
ABSENT = 2000


def free_kib(guest: Guest) -> int:
    """With the pages that each CPU keeps to itself, and the page cache."""
    info = guest.read("/proc/meminfo")
    kept = re.findall(r"count: +(\d+)", guest.read("/proc/zoneinfo"))
    return 4 * sum(map(int, kept)) + sum(
        int(re.search(rf"^{name}: +(\d+)", info, re.M)[1])
        for name in ("MemFree", "Cached", "AnonPages"))


def crowd(pair: Pair, sockets: int, size: int) -> None:
    a, b = pair
    command = f"CROWD_SOCKETS={sockets} exec workload"
    server = b.spawn(f"{command} crowd_server {b.ipv4} {a.ipv4} {size} 0")
    server.wait_for("ready", 600)
    a.run(f"{command} crowd_client {a.ipv4} {b.ipv4} {size} 0", 900)
    server.wait_for("complete")
    server.kill()
    assert [conn["state"] for conn in a.conns()] == ["up"] * CONNS


@pytest.mark.parametrize("pair", ["stock", soak("rxe"), soak("siw"), soak("ib")], indirect=True)
def test_many_connections_and_sockets(pair: Pair) -> None:
    restart(pair)
    crowd(pair, 10_000, 64)
    restart(pair)


@pytest.mark.parametrize("pair", ["stock"], indirect=True)
def test_idle_connection_is_small(pair: Pair) -> None:
    """All of it counts, the adapter's queues too, after traffic has made the rings grow."""
    a = pair.a
    restart(pair)
    before = free_kib(a)
    crowd(pair, CONNS, 100_000)
    assert max(int(conn["window"]) for conn in a.conns()) > 4
    wait_until(lambda: {conn["window"] for conn in a.conns()} == {"1"}, "the rings have shrunk")
    wait_until(lambda: a.counters()["buffer_allocated"] - a.counters()["buffer_freed"] <= 7 * CONNS,
               "the buffers are freed")
    each = (before - free_kib(a)) / CONNS
    host.say(f"an idle connection holds {each:.0f} KiB")
    assert each <= 256
    crowd(pair, CONNS, 20_000)
    restart(pair)


@contextmanager
def absent_peers(guest: Guest, count: int) -> Iterator[None]:
    """A socket has a datagram for each. When it closes, their state must go."""
    guest.run(f"ip route add 198.18.0.0/16 dev {guest.netdev}")
    try:
        with settings([guest], handshake_timeout_ms=1000, close_linger_ms=1000):
            job = guest.spawn(f"exec scatter {guest.ipv4} 198.18.0.1 {count}")
            job.wait_for("sent")
            yield
            job.kill()
            wait_until(lambda: not guest.conns(), "their state is gone")
    finally:
        guest.run(f"ip route del 198.18.0.0/16 dev {guest.netdev}; "
                  f"ip neighbour flush dev {guest.netdev}")


@pytest.mark.parametrize("pair", ["stock"], indirect=True)
def test_absent_peers_are_small_and_go(pair: Pair) -> None:
    a = pair.a
    restart(pair)
    before = free_kib(a)
    with absent_peers(a, ABSENT):
        wait_until(lambda: a.counters()["conn_attempt_failed"] > 64, "attempts have failed")
        each = (before - free_kib(a)) / ABSENT
        host.say(f"an absent peer holds {each:.1f} KiB")
        assert each < 16


@pytest.mark.parametrize("pair, peers, seconds", [("stock", 60, 5), soak("stock", ABSENT, 240)],
                         indirect=["pair"])
def test_attempts_to_absent_peers_are_spaced(pair: Pair, peers: int, seconds: int) -> None:
    """Without the spacing each would get one a second, up to the 64 that may run at once."""
    a = pair.a
    restart(pair)
    with absent_peers(a, peers):
        attempts = []
        for _ in range(2):
            time.sleep(seconds)
            attempts.append(a.counters()["conn_attempt_failed"])
        rate = (attempts[1] - attempts[0]) / seconds
        host.say(f"{peers} absent peers: {rate:.0f} attempts a second")
        assert 0 < rate < 20
