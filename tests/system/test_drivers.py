# SPDX-License-Identifier: GPL-2.0-only
"""What drivers and firmware do when a link ends, or when they are slow or sick."""

import ipaddress
import re
import signal
from contextlib import nullcontext

import pytest
from command import passed_stress, start_stress
from fabrics import extra, on
from profiles import imitating, switched_on
from regions import pool, watched
from settings import settings
from test_delivery import PORT, figures, fresh, received, receiver
from test_liveness import ping
from test_network import rc_opcode

from scripts.rig import Guest, Pair, wait_until
from scripts.rig.adapter import ip
from scripts.rig.switch import Port

ACKNOWLEDGE = 0x11
TCP_PORTS = slice(34, 38)
# Fills the module's workqueue, which runs 256 items at once on Linux 6.12.
VANISHING_PEERS = 300
# One for each CPU of a guest. They keep their private QPs.
SHARDS_BY_PORT = 2


def adder(pair: Pair) -> str:
    """A command for a that sends a datagram, and adds 1 to a new region of b."""
    a, b = pair
    owner = b.spawn(f"exec one_region lend {b.ipv4} 1 0")
    return f"one_region add {a.ipv4} {b.ipv4} {PORT} {figures(owner.wait_for('lent'))['cookie']}"


@pytest.mark.parametrize("profile, habit", [
    ("bnxt_re", ""), ("mlx4", "fatal"), ("mlx4", "fail_poll")])
@on("strict", also=())
def test_atomic_is_not_repeated_when_completions_are_lost(pair: Pair, profile: str,
                                                          habit: str) -> None:
    """The adapter has taken a datagram and the frame of an atomic, and reports neither."""
    a, b = pair
    with imitating(pair, profile):
        add = adder(pair)
        assert figures(a.run(add).stdout) == {"status": 0, "before": 0}
        answers = []

        def tap(port: Port, frame: bytes) -> bool:
            if port is b.port:
                answers.append(rc_opcode(frame))
            return port is not b.port

        with switched_on(b, "hold_completions"):
            b.port.switch.tap = tap
            job = a.spawn(f"exec {add}")
            wait_until(lambda: ACKNOWLEDGE in answers, "b's adapter has taken a frame")
            with switched_on(b, habit) if habit else nullcontext():
                b.break_links()
                wait_until(lambda: b.counters()["conn_reset"], "b's link has ended")
        a.break_links()
        b.port.switch.tap = None
        status = figures(job.wait().stdout)["status"]
        assert (status, figures(a.run(add).stdout)["before"]) in {(0, 2), (3, 1)}


@on("strict", also=())
def test_mlx5_serves_atomics_where_its_firmware_can(pair: Pair) -> None:
    with imitating(pair, "mlx4", on_b="mlx5"):
        assert figures(pair.a.run(adder(pair)).stdout) == {"status": 0, "before": 0}
        pair.b.kill_jobs()
        pair.b.reload_module()
        with switched_on(pair.b, "refuse_remote_atomic"), watched(pair):
            passed_stress(pair, "-v -D 8k")
            assert pair.b.counters()["conn_reset"] == 0


@on("siw", also=())
def test_cxgb4_does_not_wait_for_a_dead_peer(pair: Pair) -> None:
    a, b = pair
    with imitating(pair, "cxgb4"), switched_on(a, "hold_attempts"):
        ping(pair)
        b.port.shape(loss=1)
        a.break_links()
        wait_until(lambda: a.counters()["conn_reset"], "the link has ended", 20)
        b.port.shape()


@on("siw", also=())
def test_late_request_does_not_replace_a_live_link(pair: Pair) -> None:
    """It comes from an attempt that its sender has given up, and could not cancel."""
    a, b = pair
    held: list[bytes] = []

    def tap(port: Port, frame: bytes) -> bool:
        if port is a.port and not held and b"MPA ID Req" in frame:
            held.append(frame)
        return not (held and port is a.port and frame[TCP_PORTS] == held[0][TCP_PORTS])

    with fresh(pair), settings([a], handshake_timeout_ms=500):
        a.port.switch.tap = tap
        ping(pair)
        assert held and a.counters()["conn_attempt_failed"]
        # A slow guest may also have given up an attempt that b had taken for a link.
        resets = [guest.counters()["conn_reset"] for guest in pair]
        a.port.switch.tap = None
        b.port.switch.send(b.port, held[0])
        wait_until(lambda: b.counters()["conn_refused_while_closing"], "b has refused it", 20)
        ping(pair)
        assert [guest.counters()["conn_reset"] for guest in pair] == resets


@on("siw", also=())
def test_attempt_that_cannot_be_cancelled_holds_up_nothing(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings([a], handshake_timeout_ms=300):
        ping(pair)
        with switched_on(a, "hold_attempts"):
            b.port.shape(loss=1)
            pair.each(lambda guest: guest.break_links())
            job = a.spawn(f"exec rdsx ping -c 1 -W 60 {b.ipv4}")
            wait_until(lambda: a.counters()["conn_attempt_failed"] >= 2, "a has given up twice", 20)
            b.port.shape()
            b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
            job.wait()


@on("siw", also=())
def test_adapter_that_is_slow_to_go_holds_up_no_command(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings([a], handshake_timeout_ms=300):
        ping(pair)
        with switched_on(a, "hold_attempts"):
            b.port.shape(loss=1)
            a.break_links()
            pinger = a.spawn(f"exec rdsx ping {b.ipv4}")
            wait_until(lambda: a.counters()["conn_attempt_failed"] >= 2, "a has given up twice", 20)
            renewal = a.spawn(a.adapter_renewal())
            wait_until(lambda: a.run("grep -ls 'rdsx_devices_remove' /proc/[0-9]*/stack",
                                     check=False).stdout, "the removal waits")
            a.run("rdsx info adapters paths && rdsx reset --flush-paths", 20)
            assert renewal.running()
        renewal.wait()
        pinger.kill()
        b.port.shape()


@pytest.mark.parametrize("pair", [extra("siw")], indirect=True)
def test_many_attempts_that_cannot_be_cancelled_hold_up_nothing(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), watched(pair):
        first = ipaddress.ip_address("198.18.0.1")
        scatter = f"exec scatter {a.ipv4} {first} {VANISHING_PEERS}"
        b.run(ip(*(f"address add {first + n}/32 dev {b.netdev}" for n in range(VANISHING_PEERS))),
              300)
        a.run(f"ip route add 198.18.0.0/16 via {b.ipv4}")
        try:
            a.spawn(scatter)
            wait_until(lambda: sum(conn["state"] == "up" for conn in a.conns()) == VANISHING_PEERS,
                       "all peers are known", 600)
            with switched_on(a, "hold_attempts"):
                b.run(f"ip address flush dev {b.netdev} to 198.18.0.0/16", 300)
                a.break_links()
                a.spawn(scatter)
                before = a.counters()["conn_attempt_failed"]
                wait_until(lambda: a.counters()["conn_attempt_failed"] >= before + VANISHING_PEERS,
                           "an attempt to each has been given up", 300)
                passed_stress(pair, "-v -D 8k")
                a.kill_jobs()
        finally:
            b.run(f"ip address flush dev {b.netdev} to 198.18.0.0/16", 300)
            a.run("ip route del 198.18.0.0/16")


@on("strict", also=("siw",))
def test_links_serve_regions_while_the_private_qp_cannot_be_built(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings([a], connect_timeout_ms=600_000), switched_on(a, "drop_loopback"), \
            watched(pair, mr_invalidate_timeout_ms="1000"):
        ping(pair)
        owner = a.spawn(f"exec one_region lend {a.ipv4} 1 0")
        cookie = figures(owner.wait_for("lent", 20))["cookie"]
        assert a.counters()["mr_registered_on_conn"] == 1
        assert "status=0" in b.run(f"one_region read {b.ipv4} {a.ipv4} {PORT} {cookie} 1").stdout
        owner.signal(signal.SIGUSR1)
        owner.wait(20)


def private_qps(guest: Guest) -> int:
    """On Ethernet each is a connection from an address to itself, with two ids."""
    ids = guest.run("rdma resource show cm_id").stdout
    ends = re.findall(r"src-addr (\S+):\d+ dst-addr (\S+):", ids)
    return ends.count((guest.ipv4, guest.ipv4)) // 2


@on("strict", also=())
def test_busy_flows_get_private_qps_and_give_them_back(pair: Pair) -> None:
    """The first one is built on an address that then goes."""
    a, gone = pair.a, "192.0.2.200"
    with fresh(pair), settings(pair, flows=8, idle_timeout_ms=1000), watched(pair):
        a.run(f"ip address add {gone}/24 dev {a.netdev}")
        wait_until(lambda: f"{gone} " in a.run("rdsx info addresses | grep listening").stdout,
                   "a listens on the new address")
        a.spawn(f"exec one_region lend {gone} 1 0").wait_for("lent")
        a.kill_jobs()
        a.run(f"ip address del {gone}/24 dev {a.netdev}")
        assert pool(a)["private_qp"] == "up" and private_qps(a) == 0
        jobs = start_stress(pair, "-t 8 -d 2 -D 8k")
        wait_until(lambda: private_qps(a) > SHARDS_BY_PORT, "the shards have private QPs", 30)
        for job in jobs:
            job.kill()
        wait_until(lambda: private_qps(a) < SHARDS_BY_PORT, "those of closed links are gone", 30)


@on("rxe", also=("siw",))
def test_qp_that_cannot_be_destroyed_keeps_its_memory(pair: Pair) -> None:
    """Both a link's and the private one. All comes back when the firmware does."""
    a = pair.a

    def buffers() -> int:
        counters = a.counters()
        return counters["buffer_allocated"] - counters["buffer_freed"]

    with fresh(pair), watched(pair):
        passed_stress(pair, "-v -D 8k")
        with switched_on(a, "keep_qps"):
            a.break_links()
            wait_until(lambda: a.counters()["conn_reset"], "the link has ended")
            assert "in use" in a.run("rmmod rdsx", check=False).stderr
            passed_stress(pair, "-v -D 8k")
        wait_until(lambda: all(guest.conns()[0]["unacked"] == "0" for guest in pair),
                   "no datagram would bring the link back")
        a.break_links()
        wait_until(lambda: not buffers(), "every buffer is freed")
        wait_until(lambda: a.read("/sys/module/rdsx/refcnt") == "0\n", "the module is unused")


@on("mixed", also=())
def test_ring_for_an_intree_sender_grows_to_its_queue(pair: Pair) -> None:
    a, b = pair
    swapped = Pair((b, a), pair.fabric)

    def refusals() -> int:
        return int(a.run("cat /sys/class/infiniband/*/ports/1/hw_counters/send_rnr_err").stdout)

    with fresh(pair):
        ping(swapped)
        for count in 100, 300, 600:
            job, before = receiver(swapped, count), refusals()
            with switched_on(a, "hold_completions"):
                b.spawn(f"exec numbered_stream backlog {b.ipv4} {a.ipv4} {PORT} {count} 32")
                wait_until(lambda: refusals() > before or int(a.conns()[0]["window"]) >= count,
                           "the ring has run dry")
            assert received(job) == (0, count - 1)
        assert a.conns()[0]["window"] == "1024", a.run("rdsx info failures").stdout
