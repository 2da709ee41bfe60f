# SPDX-License-Identifier: GPL-2.0-only
"""rdsx on guest a against `wirepeer`, which speaks the wire from user space on guest b.

The peer checks every frame that it receives. The cases are in tests/programs/wirepeer;
here they are matched with what the module's counters say. To run one by hand, in `make shell`:

    a: numbered_stream echo 192.0.2.1 4000
    b: rmmod rdsx; wirepeer CASE tuned 192.0.2.2 192.0.2.1
"""

import signal
from collections import Counter

import pytest
from fabrics import extra

from scripts.rig import Job, Pair

ECHO_PORT = 4000
SINK_PORT = 4001
FLOOD_DATAGRAMS = 1024
OVERRUN = "/proc/sys/net/rds/recv_overrun_bytes"

# The cases that each fault counter answers: in either protocol, in legacy, in tuned.
BAD_FRAMES = {
    "recv_drop_short_frame": (
        "empty_frame short_header short_fragment", "short_payload",
        "short_record short_options short_hello"),
    "recv_drop_bad_checksum": ("bad_checksum", "", "zero_checksum"),
    "recv_drop_too_long": ("long_frame huge_frame long_message huge_message", "", ""),
    "recv_drop_bad_fragment": (
        "fragment_number", "fragment_length fragment_port",
        "missing_continuation stray_continuation"),
    "recv_drop_bad_ack": ("bad_ack", "", ""),
    "recv_drop_bad_frame": (
        "", "",
        "unknown_type unknown_record_flag number_zero no_credit congestion_range congestion_index "
        "congestion_length missing_hello second_hello hello_without_incarnation "
        "hello_small_frames no_socket_not_agreed no_socket_too_many"),
}

# The legacy protocol cannot run on iWARP.
each_protocol = pytest.mark.parametrize(
    "pair, protocol", [("rxe", "legacy"), ("fast", "tuned"), extra("rxe", "tuned"),
                       ("siw", "tuned")],
    indirect=["pair"])
each_protocol_fast = pytest.mark.parametrize(
    "pair, protocol", [("fast", "legacy"), ("fast", "tuned"),
                       extra("rxe", "legacy"), extra("rxe", "tuned"), extra("siw", "tuned")],
    indirect=["pair"])


class Peer:
    """Puts `wirepeer` in the place of b's module, and an echo server on a."""

    def __init__(self, pair: Pair, protocol: str, family: str = "ipv4") -> None:
        self.pair = pair
        node = getattr(pair.a, family)
        self.arguments = f"{protocol} {getattr(pair.b, family)} {node}"
        # What earlier tests left unsent on a must not reach the peer.
        pair.b.unload_module()
        pair.a.reload_module()
        self.echo = pair.a.spawn(f"exec numbered_stream echo {node} {ECHO_PORT}")
        self.echo.wait_for("bound")
        self.counters = Counter(pair.a.counters())
        self.output = ""

    def start(self, case: str) -> Job:
        return self.pair.b.spawn(f"exec wirepeer {case} {self.arguments}")

    def finish(self, job: Job, case: str, fault: str | None = None) -> Counter[str]:
        """How the counters rose. Of those for bad frames, only `fault` may, and it must."""
        self.output = job.wait(300).stdout
        assert self.echo.running(), self.echo.stderr
        before, self.counters = self.counters, Counter(self.pair.a.counters())
        rise = self.counters - before
        assert {name for name in BAD_FRAMES if rise[name]} == ({fault} if fault else set()), case
        return rise

    def run(self, case: str, fault: str | None = None) -> Counter[str]:
        return self.finish(self.start(case), case, fault)


@pytest.fixture
def peer_accepts(pair: Pair) -> None:
    """siw overlooks a HELLO that comes before its accept has returned, so b answers later."""
    if pair.fabric == "siw":
        pair.b.port.shape(delay=0.02)


def figures(output: str) -> dict[str, int]:
    words = (word.split("=") for word in output.split() if "=" in word)
    return {name: int(value) for name, value in words}


@each_protocol
def test_good_frames(pair: Pair, protocol: str) -> None:
    peer = Peer(pair, protocol)
    # Each case ends with a datagram to an unbound port.
    assert peer.run("exchange")["recv_drop_no_sock"] == 1
    for case in ("largest", "congestion", "abandoned_message"):
        peer.run(case)
    assert peer.run("duplicate")["recv_drop_old_seq"] == 2
    if protocol == "legacy":
        for case in ("asks_for_acks", "renumber", "tolerated", "extensions"):
            peer.run(case)
    else:
        peer.run("credits")
        peer.run("packing")
        if pair.fabric == "siw":
            peer.run("acks_outlast_control_credits")
        unreported = peer.run("no_socket")["recv_no_sock_unreported"]
        assert unreported and figures(peer.output)["reported"] + unreported == 2 * 400


@each_protocol
def test_connecting(pair: Pair, protocol: str, peer_accepts: None) -> None:
    peer = Peer(pair, protocol)
    assert peer.run("accept")["send_resent"] == 1
    assert peer.run("crossing")["ib_connect_raced"] >= 1
    assert peer.run("replace")["send_resent"] == 1
    if protocol == "legacy":
        peer.run("versions")
    else:
        assert peer.run("hello_ack")["send_resent"] == 0
        assert peer.run("restart")["send_failed_peer_restart"] == 1

    cases = ["forged_sender", "forged_receiver", "short_request"]
    for case in cases + ["unmarked_request"] * (pair.fabric == "siw"):
        assert peer.run(case)["conn_bad_request"] == 1, case
    assert [(conn["local"], conn["peer"]) for conn in pair.a.conns()] == [
        (pair.a.ipv4, pair.b.ipv4)]


@each_protocol_fast
def test_connecting_over_ipv6(pair: Pair, protocol: str, peer_accepts: None) -> None:
    peer = Peer(pair, protocol, "ipv6")
    assert peer.run("accept")["send_resent"] == 1
    assert peer.run("forged_sender")["conn_bad_request"] == 1


@each_protocol
def test_bad_frames(pair: Pair, protocol: str) -> None:
    peer = Peer(pair, protocol)
    for counter, (either, legacy, tuned) in BAD_FRAMES.items():
        for case in f"{either} {legacy if protocol == 'legacy' else tuned}".split():
            peer.run(case, counter)


@pytest.mark.parametrize("pair", [extra("siw")], indirect=True)
def test_first_frame_to_a_busy_node(pair: Pair) -> None:
    """A busy CPU makes it likely that the frame comes while siw is still accepting."""
    peer = Peer(pair, "tuned")
    pair.a.spawn("exec sh -c 'while :; do :; done'")
    for _ in range(30):
        peer.run("no_credit", "recv_drop_bad_frame")


@each_protocol_fast
def test_peer_that_ignores_congestion_is_stalled(pair: Pair, protocol: str) -> None:
    peer = Peer(pair, protocol)
    overrun = 1 << 20
    # The limit for an in-tree peer is on memory, and here eight times the payload of the other.
    setting = overrun // 8 if protocol == "legacy" else overrun
    usual = pair.a.run(f"cat {OVERRUN} && echo {setting} >{OVERRUN}").stdout.strip()
    try:
        sink = pair.a.spawn(
            f"exec numbered_stream receive_later {pair.a.ipv4} {SINK_PORT} {FLOOD_DATAGRAMS}")
        limit = figures(sink.wait_for("bound"))["limit"]
        flood = peer.start("flood")
        taken = figures(flood.wait_for("stalled", 300))["taken"]
        assert pair.a.counters()["recv_stalled"] > 0
        assert taken <= 4 * (2 * limit + overrun)

        sink.signal(signal.SIGUSR1)
        peer.finish(flood, "flood")
        got = figures(sink.wait(120).stdout)
        assert (got["first"], got["last"]) == (0, FLOOD_DATAGRAMS - 1)
    finally:
        pair.a.run(f"echo {usual} >{OVERRUN}")


@each_protocol_fast
def test_ping_flood_is_bounded(pair: Pair, protocol: str) -> None:
    peer = Peer(pair, protocol)
    dropped = peer.run("ping_flood")["recv_drop_ping"]
    got = figures(peer.output)
    assert 0 < got["pongs"] <= 1024
    assert got["pongs"] + dropped == got["pings"]
