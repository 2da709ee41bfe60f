# SPDX-License-Identifier: GPL-2.0-only
"""Networks as they are really set up, and paths that are slow or lose packets."""

import signal
import zlib

from command import passed_stress
import pytest
from fabrics import on
from regions import watched
from settings import DEFAULT_TIMES, settings
from test_delivery import PORT, Exchange, fresh, received
from test_liveness import ping

from scripts.rig import Pair
from scripts.rig.adapter import MTU
from scripts.rig.switch import Port

IP, UDP, BTH = 14, 34, 42  # where the headers of RoCE v2 over IPv4 begin
READ_RESPONSE_FIRST, READ_RESPONSE_MIDDLE, FIRST_UD_OPCODE = 0x0d, 0x0e, 0x60


def rc_opcode(frame: bytes) -> int | None:
    roce = frame[12:14] == b"\x08\x00" and frame[UDP + 2:UDP + 4] == (4791).to_bytes(2, "big")
    return frame[BTH] if roce and frame[BTH] < FIRST_UD_OPCODE else None


@on("fast", also=())
def test_no_tos_means_the_ports_default(pair: Pair) -> None:
    a, b = pair
    seen: set[int] = set()

    def tap(port: Port, frame: bytes) -> bool:
        if rc_opcode(frame) is not None:
            seen.add(frame[IP + 1])
        return True

    folder = f"/tmp/config/rdma_cm/{a.rdma_device}"
    with fresh(pair):
        a.run(f"mkdir -p /tmp/config && mount -t configfs none /tmp/config && mkdir {folder}")
        try:
            a.write(f"{folder}/ports/1/default_roce_tos", "104")
            a.port.switch.tap = tap
            ping(pair)
            assert seen == {104}
            a.run(f"rdsx ping -c 1 -W 60 -Q 40 {b.ipv4}")
            assert seen == {104, 40}
        finally:
            a.write(f"{folder}/ports/1/default_roce_tos", "0")
            a.run(f"rmdir {folder} && umount /tmp/config")


@on("fast", also=("rxe",))
def test_smaller_mtu_is_used(pair: Pair) -> None:
    """The end with the larger one dials, first from the lower address and then the higher."""
    for small, options in ((pair.b, ("", "-2")), (pair.a, ("-2", ""))):
        try:
            small.run(f"ip link set {small.netdev} mtu 1500")
            small.renew_adapter()
            with fresh(pair):
                Exchange(pair, 200, "-s 9", *options).jobs[0].wait(60)
                assert [guest.conns()[0]["mtu"] for guest in pair] == ["1024", "1024"]
                assert pair.a.counters()["conn_reset"] == 0, [
                    guest.run("rdsx info failures").stdout for guest in pair]
        finally:
            small.run(f"ip link set {small.netdev} mtu {MTU}")
            small.renew_adapter()


@pytest.mark.parametrize("pair, ack_ms", [("fast", 1000), ("fast", 16), ("stock_mixed", 1000)],
                         indirect=["pair"])
def test_path_that_loses_large_packets(pair: Pair, ack_ms: int) -> None:
    """As with a switch, or a peer that does not object, whose MTU is 1500."""
    with fresh(pair), settings([pair.a], handshake_timeout_ms=1000, connect_timeout_ms=2000,
                               **{"ib/ack_timeout_ms": ack_ms}):
        pair.a.port.switch.tap = lambda port, frame: len(frame) <= 1514
        exchange = Exchange(pair, 200, "-s 9", "", "-2")
        exchange.jobs[0].wait(60)
        exchange.finish()
        assert pair.a.conns()[0]["mtu"] == "1024"


@on("stock_mixed", also=("ib_mixed",))
def test_intree_backlog_for_an_unread_port_stalls_nothing(pair: Pair) -> None:
    """That module sends all that it has accepted, whatever it hears of congestion."""
    a, b = pair
    with fresh(pair):
        ping(pair)
        sink = a.spawn(f"exec numbered_stream receive_later {a.ipv4} {PORT} 100")
        sink.wait_for("bound")
        a.port.shape(delay=2)
        backlog = b.spawn(f"exec numbered_stream backlog {b.ipv4} {a.ipv4} {PORT} 100 100000")
        backlog.wait_for("sent")
        a.port.shape()
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        sink.signal(signal.SIGUSR1)
        assert received(sink) == (0, 99)


@on("rxe", also=("siw",))
def test_peer_changes_its_hardware_address_unannounced(pair: Pair) -> None:
    """The kernel by itself would trust the neighbour entry for an hour here."""
    a, b = pair
    reachable = f"/proc/sys/net/ipv4/neigh/{a.netdev}/base_reachable_time_ms"
    usual = a.read(reachable)
    with fresh(pair), settings(pair, handshake_timeout_ms=1000):
        try:
            a.write(reachable, "3600000")
            ping(pair)
            a.break_links()
            b.run(f"ip link set {b.netdev} address 52:54:00:00:77:77")
            b.renew_adapter()
            a.run(f"ip neighbour replace {b.ipv4} dev {a.netdev} lladdr {b.adapter.mac} "
                  "nud reachable")
            ping(pair)
        finally:
            a.write(reachable, usual)
            b.run(f"ip link set {b.netdev} address {b.adapter.mac}")
            b.renew_adapter()
            a.run(f"ip neighbour flush dev {a.netdev}")


def check_nobody_was_given_up(pair: Pair) -> None:
    for guest in pair:
        counters = guest.counters()
        assert (counters["conn_peer_silent"], counters["rdma_failed"]) == (0, 0)


@on("strict")
def test_large_write_on_a_slow_path(pair: Pair) -> None:
    """It takes five seconds, during which its target sees nothing."""
    # The rxe of 5.10 would send it four times over, and so block the path long after its end.
    no_repeats = {"ib/ack_timeout_ms": 4000} if pair.b.node.kernel == "5.10" else {}
    with fresh(pair), settings(pair, **DEFAULT_TIMES, **no_repeats), watched(pair):
        pair.b.port.shape(rate=1_700_000)
        passed_stress(pair, "-v -d 1 -D 1020k -M write -o")
        check_nobody_was_given_up(pair)


@on()
def test_writes_on_a_lossy_path(pair: Pair) -> None:
    with fresh(pair), settings(pair, **DEFAULT_TIMES), watched(pair):
        pair.each(lambda guest: guest.port.shape(loss=0.02))
        passed_stress(pair, "-v -T 20 -d 4 -D 256k -M write -o")
        check_nobody_was_given_up(pair)


def with_opcode(frame: bytes, opcode: int) -> bytes:
    """The ICRC covers the packet with its variable fields set to ones."""
    packet = bytearray(frame[:-4])
    packet[BTH] = opcode
    masked = bytearray(packet)
    for at in (IP + 1, IP + 8, IP + 10, IP + 11, UDP + 6, UDP + 7, BTH + 4):
        masked[at] = 0xff
    return bytes(packet) + zlib.crc32(b"\xff" * 8 + masked[IP:]).to_bytes(4, "little")


@on("rxe", also=())
def test_read_that_rxe_falsely_completes_is_repeated(pair: Pair) -> None:
    """A response that begins in the middle is what rxe makes of some lost and repeated packets."""
    a, b = pair
    spoilt: list[Port] = []

    def tap(port: Port, frame: bytes) -> bool:
        if spoilt or port is not a.port or rc_opcode(frame) != READ_RESPONSE_FIRST:
            return True
        spoilt.append(port)
        port.switch.send(b.port, with_opcode(frame, READ_RESPONSE_MIDDLE))
        return False

    with fresh(pair), watched(pair):
        b.check_log()
        b.write("/sys/kernel/debug/clear_warn_once", "1")
        a.port.switch.tap = tap
        try:
            passed_stress(pair, "-v -d 1 -D 16k -M read -o")
        finally:
            log = b.new_log()
        assert log.count("WARNING") == 1 and "rxe_comp.c" in log
        assert b.counters()["rdma_reissued"] == 1
