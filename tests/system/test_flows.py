# SPDX-License-Identifier: GPL-2.0-only
"""Several flows to one peer, windows that grow and shrink, and the work of the adapter."""

import re
import time

import pytest
from fabrics import extra, on, soak
from profiles import imitating
from regions import rise
from settings import settings
from test_delivery import CUTS, FULL, PORT, Exchange, fresh
from test_scale import TRACING

from scripts.rig import FABRICS, Guest, Pair, wait_until
from scripts.rig.switch import Port

LARGE = 256 * 1024
FRAME_HEADERS = 32  # before a lone datagram
RELAXED_WINDOW = 32  # what a window grows to though nobody waits for credits
IDLE_BUFFERS = 7  # the most that an idle link keeps


def messages(guest: Guest) -> dict[int, int]:
    """What each flow has sent."""
    return {int(flow["flow"]): int(flow["tx_messages"]) for flow in guest.flows()}


def buffers(guest: Guest) -> int:
    counters = guest.counters()
    return counters["buffer_allocated"] - counters["buffer_freed"]


def workload(pair: Pair, name: str, size: int, count: int) -> list[dict[str, int]]:
    """How far each side's counters rose while a was its client."""
    a, b = pair
    command = f"SOCKET_BUFFER={8 << 20} exec workload {name}"
    server = b.spawn(f"{command}_server {b.ipv4} {a.ipv4} {size} {count}")
    server.wait_for("ready")
    before = [guest.counters() for guest in pair]
    a.run(f"{command}_client {a.ipv4} {b.ipv4} {size} {count}", 300)
    server.wait_for("complete")
    server.kill()
    return [rise(guest, start) for guest, start in zip(pair, before)]


@pytest.mark.parametrize("pair, flows, total, cuts", [
    ("fast", 4, 8000, 8), *(soak(fabric, 16, FULL, CUTS) for fabric in FABRICS),
], indirect=["pair"])
def test_sockets_share_the_flows_and_keep_their_orders(pair: Pair, flows: int, total: int,
                                                       cuts: int) -> None:
    with fresh(pair), settings(pair, flows=flows):
        Exchange(pair, total, f"-p 16 -c {cuts} -s 10", a="-w lfb -m").finish()
        for guest in pair:
            assert messages(guest) == dict.fromkeys(range(flows), total // 2 // flows)
            assert all(int(flow["links"]) > 1 for flow in guest.flows())
            assert guest.counters()["send_resent"] > 0
            assert [conn["protocol"] for conn in guest.conns()] == ["tuned"]


@on("fast", also=("siw",))
def test_the_end_that_wants_fewer_flows_wins(pair: Pair) -> None:
    """A change applies from the next link on."""
    a, b = pair
    with fresh(pair):
        for ours, theirs in (1, 4), (4, 2), (4, 4), (3, 1):
            with settings([a], flows=ours), settings([b], flows=theirs):
                # A flow that still waits for an ack would come back for it, whatever the limit.
                wait_until(lambda: all(conn["unacked"] == "0" for guest in pair
                                       for conn in guest.conns()), "all is acknowledged")
                a.break_links()
                wait_until(lambda: not any(flow["state"] == "up" for guest in pair
                                           for flow in guest.flows()), "the links have ended")
                before = [messages(guest) for guest in pair]
                Exchange(pair, 320, "-p 8").finish()
                for guest, start in zip(pair, before):
                    used = [n for n, sent in messages(guest).items() if sent > start.get(n, 0)]
                    assert used == list(range(min(ours, theirs)))
                    vectors = {flow["vector"] for flow in guest.flows()
                               if flow["state"] == "up" and int(flow["flow"]) in used}
                    assert len(vectors) == min(ours, theirs, 2)  # a guest has two


@on("fast")
def test_window_grows_with_a_stream_and_goes_back(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        workload(pair, "echo", 64, 4)
        assert int(b.conns()[0]["window"]) <= RELAXED_WINDOW
        b.port.shape(delay=0.02)
        for size, count in (1024, 4000), (LARGE, 40):
            workload(pair, "stream", size, count)
        assert int(b.conns()[0]["window"]) > 64 and min(map(buffers, pair)) > 64
        wait_until(lambda: b.conns()[0]["window"] == "1", "the window has shrunk", 30)
        wait_until(lambda: max(map(buffers, pair)) <= IDLE_BUFFERS, "the buffers are freed", 30)
        assert a.counters()["conn_reset"] == 0


@pytest.mark.parametrize("pair, profile, granted", [
    ("strict", "mlx5", 96), ("strict", "mlx4", 0), extra("strict", "bnxt_re", 96),
    extra("siw", "", 80), extra("siw", "irdma", 48), extra("ib", "", 96)], indirect=["pair"])
def test_small_frames_go_inline_where_the_adapter_allows(pair: Pair, profile: str,
                                                         granted: int) -> None:
    rounds = 50
    with imitating(pair, profile):
        for counted in workload(pair, "echo", max(granted - FRAME_HEADERS, 16), rounds):
            assert counted["ib_tx_inline"] >= rounds if granted else not counted["ib_tx_inline"]
        # Only the frames that carry no datagram are short enough now.
        for counted in workload(pair, "echo", 1024, rounds):
            assert counted["ib_tx_inline"] <= counted["ib_tx_frames"] - rounds


@on("fast", also=())
def test_stream_takes_few_interrupts_and_a_lone_datagram_does_not_wait(pair: Pair) -> None:
    a = pair.a
    count = 100
    with fresh(pair):
        receiver = workload(pair, "stream", LARGE, count)[1]
        print({name: receiver[name] for name in ("ib_interrupts", "ib_rx_frames")})
        assert receiver["ib_interrupts"] <= receiver["ib_rx_frames"] / 2

        # This stream teaches the link to pack small datagrams, and to wait long for more.
        sender = workload(pair, "stream", 64, 5000)[0]
        assert sender["ib_tx_frames"] < 5000 / 4
        a.run(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}; echo >{TRACING}/trace")
        event = f"{TRACING}/events/rdsx/rdsx_message_transmit/enable"
        a.write(event, "1")
        try:
            workload(pair, "echo", 64, count)
        finally:
            a.write(event, "0")
        # The third flag is "s" in a softirq: for a completion or a timer, and not in sendmsg.
        senders = re.findall(r"^ *(\S+)-\d+ +\[\d+\] ..(.).* rdsx_message_transmit:",
                             a.read(f"{TRACING}/trace"), re.M)
        assert senders == [("workload", ".")] * count


@on("fast", also=())
def test_registration_does_not_wait_for_the_rest_of_a_datagram(pair: Pair) -> None:
    """In the middle of one, the CQ is armed only for the frame that ends the peer's burst."""
    a, b = pair
    passed: list[bytes] = []

    def tap(port: Port, frame: bytes) -> bool:
        if port is not b.port or len(frame) < 4096:
            return True
        passed.append(frame)
        return len(passed) <= 6  # a frame and a half

    with fresh(pair), settings([a], flows=1):
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        a.run(f"one_region map {a.ipv4} {b.ipv4}")
        wait_until(lambda: all(g.conns()[0]["unacked"] == "0" for g in pair), "all is acked")
        before = a.counters()
        a.port.switch.tap = tap
        b.spawn(f"exec numbered_stream backlog {b.ipv4} {a.ipv4} {PORT} 1 40000").wait_for("sent")
        wait_until(lambda: len(passed) > 6, "the datagram has stalled")
        time.sleep(0.3)
        job = a.spawn(f"exec one_region map {a.ipv4} {b.ipv4}")
        wait_until(lambda: rise(a, before)["mr_registered"], "the region is registered")
        a.port.switch.tap = None
        job.wait()
        counted = rise(a, before)
        assert (counted["mr_registered_on_conn"], counted["mr_register_timeout"]) == (1, 0)
