# SPDX-License-Identifier: GPL-2.0-only
"""Many connections, sockets and absent peers. Memory is measured without KASAN."""

import ipaddress
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from fabrics import extra, soak
from settings import DEFAULT_TIMES, settings
from test_delivery import figures, fresh, restart

from scripts.rig import Guest, Pair, host, wait_until
from scripts.rig.adapter import ip

CONNS = 256
ABSENT = 2000
FIRST = ipaddress.ip_address("192.0.2.128")
TRACING = "/sys/kernel/tracing"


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


@pytest.mark.parametrize("pair", [soak(name) for name in ("stock", "rxe", "siw", "ib")],
                         indirect=True)
def test_many_connections_and_sockets(pair: Pair) -> None:
    restart(pair)
    crowd(pair, 10_000, 64)
    restart(pair)


@pytest.mark.soak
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
    wait_until(lambda: (before - free_kib(a)) / CONNS <= 256, "the caches have been trimmed", 20)
    host.say(f"an idle connection holds {(before - free_kib(a)) / CONNS:.0f} KiB")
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


@pytest.mark.parametrize("pair, peers, seconds", [("stock", 60, 3), soak("stock", ABSENT, 30)],
                         indirect=["pair"])
def test_attempts_to_absent_peers_are_spaced(pair: Pair, peers: int, seconds: int) -> None:
    """Without the budget each would get one a second, after its first."""
    a = pair.a
    restart(pair)
    with absent_peers(a, peers):
        wait_until(lambda: a.counters()["conn_attempt_failed"] >= peers, "each has failed", 300)
        attempts = []
        for _ in range(2):
            time.sleep(seconds)
            attempts.append(a.counters()["conn_attempt_failed"])
        rate = (attempts[1] - attempts[0]) / seconds
        host.say(f"{peers} absent peers: {rate:.0f} attempts a second")
        assert 0 < rate <= 12


@contextmanager
def addresses(guest: Guest, peers: int) -> Iterator[None]:
    """Enough of them from FIRST on, for a peer at each TOS of each."""
    names = [f"{FIRST + n}/24 dev {guest.netdev}" for n in range(-(-peers // 256))]
    guest.run(ip(*(f"address add {name}" for name in names)), 300)
    try:
        yield
    finally:
        guest.run(ip(*(f"address delete {name}" for name in names)), 300)


def slab_bytes(guest: Guest) -> int:
    guest.run("for file in /sys/kernel/slab/{kmalloc,radix_tree,rdsx}*/shrink; "
              "do echo 1 >$file; done")
    caches = [line.split() for line in guest.read("/proc/slabinfo").splitlines()[2:]]
    assert "rdsx_conn" in (cache[0] for cache in caches)
    return sum(int(cache[1]) * int(cache[3]) for cache in caches
               if cache[0].startswith(("kmalloc", "radix_tree", "rdsx")))


def work_items_run(guest: Guest, seconds: float) -> set[str]:
    trace = guest.run(f"""mountpoint -q {TRACING} || mount -t tracefs none {TRACING}; cd {TRACING}
        echo >trace; event=events/workqueue/workqueue_execute_start/enable
        echo 1 >$event; sleep {seconds}; echo 0 >$event; cat trace""").stdout
    return set(re.findall(r"function (rdsx_\w+)", trace))


@pytest.mark.parametrize("pair", ["stock", extra("siw"), extra("ib")], indirect=True)
def test_idle_peer_costs_no_qp_no_timer_and_little_memory(pair: Pair) -> None:
    a, b = pair
    if pair.fabric == "siw" and b.node.kernel != "debug":
        pytest.skip("an unmended siw overlooks some first frames, and b counts each as a reset")
    ping = f"crowds ping {a.ipv4} {b.ipv4} {CONNS}"
    with fresh(pair):
        before = slab_bytes(b)
        a.run(ping, 600)
        assert "rdsx_dialer_work" in work_items_run(b, 1.5)
        # Under kmemleak the last CLOSE waits up to 10 s for its turn. If a gave up on the
        # answer before that, b would count a broken link.
        with settings([a], idle_timeout_ms=1000, connect_timeout_ms=60_000):
            wait_until(lambda: all(g.counters()["conn_idle_closed"] == CONNS for g in pair),
                       "every link has closed", 300)
        wait_until(lambda: "rdsx" not in b.run("rdma resource show qp").stdout, "no QP is left")
        wait_until(lambda: not work_items_run(b, 1.5), "no timer is left")
        assert {(conn["state"], conn["last_failure"]) for conn in b.conns()} == {("idle", "idle")}
        assert b.counters()["buffer_allocated"] == b.counters()["buffer_freed"]
        if b.node.kernel != "debug":  # whose objects are padded
            wait_until(lambda: slab_bytes(b) - before < 4096 * CONNS, "each holds under 4 KiB")
            host.say(f"an idle peer holds {(slab_bytes(b) - before) / CONNS:.0f} bytes")

        a.run(ping, 600)
        for guest in pair:
            assert guest.counters()["conn_reset"] + guest.counters()["conn_peer_restarted"] == 0


@pytest.mark.parametrize("pair, peers, limit", [("stock", 768, 600), soak("stock", 20_224, 16384)],
                         indirect=["pair"])
def test_last_peer_is_served_like_the_first(pair: Pair, peers: int, limit: int) -> None:
    a, b = pair
    with fresh(pair), addresses(a, peers), settings(pair, max_connections=limit, **DEFAULT_TIMES):
        took = figures(a.run(f"crowds visit {FIRST} {b.ipv4} {peers}", 3600).stdout)
        host.say(f"256 peers took {took['first_ms']} ms at first, and {took['last_ms']} at last")
        assert (len(a.conns()), len(b.conns())) == (limit, limit // 2)
        assert b.counters()["conn_evicted"] == peers - limit // 2
        assert [guest.counters()["conn_limit_reached"] for guest in pair] == [0, 0]


@pytest.mark.parametrize("pair", ["stock"], indirect=True)
def test_idle_links_make_room_for_a_new_peer(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), addresses(a, 1), settings([b], max_connections=16):
        a.run(f"crowds ping {a.ipv4} {b.ipv4} 8")
        a.run(f"crowds ping {FIRST} {b.ipv4} 8")
        assert b.counters()["conn_limit_reached"] and b.counters()["conn_evicted"] == 8


@pytest.mark.parametrize("pair, conns", [("stock", 256), soak("stock", 1024), soak("rxe", 256),
                                         soak("siw", 256), soak("ib", 256)], indirect=["pair"])
def test_links_that_break_at_once_all_come_back(pair: Pair, conns: int) -> None:
    a, b = pair

    def failed() -> int:
        return sum(guest.counters()["conn_attempt_failed"] for guest in pair)

    times = dict(DEFAULT_TIMES)
    if a.node.kernel == "debug":  # so many heartbeats would take all of its CPU time
        del times["heartbeat_interval_ms"]
    with fresh(pair), addresses(a, conns), settings(pair, **times):
        job = a.spawn(f"exec crowds storm {FIRST} {b.ipv4} {conns}")
        job.wait_for("made\n", 600)
        before = failed()
        job.signal(signal.SIGUSR1)
        took = figures(job.wait(600).stdout)
        host.say(f"{conns} connections: {took}, and {failed() - before} failed attempts")
        assert failed() - before < conns


@pytest.mark.parametrize("pair", [soak("stock")], indirect=True)
def test_departed_peers_cost_little_and_delay_no_live_one(pair: Pair) -> None:
    a, b = pair

    def attempts() -> int:
        return a.counters()["conn_attempt_failed"]

    with fresh(pair), settings(pair, **DEFAULT_TIMES):
        with addresses(b, 1):
            a.spawn(f"exec crowds watch {a.ipv4} {FIRST} {CONNS}").wait_for("watching", 300)
            a.run(f"rdsx ping -c 1 -W 30 {b.ipv4}")
        a.break_links()
        wait_until(lambda: attempts() >= CONNS, "each has failed", 120)

        # It goes ahead of the hundreds that wait, however many attempts they have had.
        for _ in range(3):
            before = attempts()
            a.write("/sys/kernel/debug/rdsx/reset", f"peer={b.ipv4}")
            a.run(f"rdsx ping -c 1 -W 30 {b.ipv4}")
            assert attempts() - before < CONNS / 4
        wait_until(lambda: sum(conn["state"] == "connecting" for conn in a.conns()) < 16,
                   "the first attempts are over")
        start, before = time.monotonic(), attempts()
        time.sleep(4)
        rate = (attempts() - before) / (time.monotonic() - start)
        host.say(f"{CONNS} departed peers: {rate:.1f} attempts a second")
        assert 0 < rate <= 12

        with addresses(b, 1):
            wait_until(lambda: {conn["state"] for conn in a.conns()} == {"up"}, "all are back")
