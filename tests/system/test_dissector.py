# SPDX-License-Identifier: GPL-2.0-only
"""The Wireshark dissector: tshark must find in a capture what the programs sent."""

import json
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from command import passed_stress
from fabrics import on
from test_delivery import PORT, restart

from scripts.rig import Node, Pair, boot_pair, host, wait_until
from scripts.rig.switch import Port

pytestmark = pytest.mark.soak
DISSECTOR = host.CHECKOUT / "tools/wireshark/rdsx.lua"
ETHERNET = 1


@contextmanager
def captured(pair: Pair, path: Path) -> Iterator[None]:
    frames: list[bytes] = []

    def tap(port: Port, frame: bytes) -> bool:
        # siw overlooks a frame that comes before its accept has returned. The attempt would
        # time out, and the capture hold a second one.
        if b"MPA ID Rep Frame" in frame:
            time.sleep(0.15)
        frames.append(frame)
        return True

    pair.a.port.switch.tap = tap
    yield
    pair.a.port.switch.tap = None
    path.write_bytes(struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, 65535, ETHERNET) + b"".join(
        struct.pack("<4I", 0, nth, len(frame), len(frame)) + frame
        for nth, frame in enumerate(frames)))


class Capture:
    """The values of each field, by packet. Reading them fails if any packet is called malformed."""

    FIELDS = ["ip.src", "_ws.malformed", "_ws.lua.error", *(f"rdsx.{name}" for name in """
        short connect.from connect.to connect.from6 connect.tos connect.revision type seq srcport
        dstport len payload cookie.key key rdma congested no_socket.count hello.features
        legacy.flags.map""".split())]

    def __init__(self, path: Path, *options: str) -> None:
        result = subprocess.run(
            ["tshark", "-n", "-X", f"lua_script:{DISSECTOR}", "-r", path, "-T", "json", *options,
             *(word for field in self.FIELDS for word in ("-e", field))],
            capture_output=True, text=True, timeout=300)
        assert result.returncode == 0 and "Lua" not in result.stderr, result.stderr
        self.packets = [packet["_source"]["layers"] for packet in json.loads(result.stdout)]
        assert [(nth, packet.keys()) for nth, packet in enumerate(self.packets, 1)
                if packet.keys() & {"_ws.malformed", "_ws.lua.error", "rdsx.short"}] == []

    def values(self, field: str, source: str = "") -> list[str]:
        return [value for packet in self.packets for value in packet.get(f"rdsx.{field}", [])
                if not source or packet.get("ip.src") == [source]]


def check_tuned(pair: Pair, path: Path) -> None:
    a, b = pair
    # With the neighbours known, the RDMA core cannot miss an answer and so cost a second attempt.
    a.run(f"rdsx ping -c 1 -W 40 {b.ipv4} && rdsx ping -c 1 -W 40 {b.ipv6}")
    restart(pair)
    with captured(pair, path):
        a.run(f"rdsx ping -c 1 -W 40 -Q 8 {b.ipv6}")
        b.spawn(f"exec numbered_stream receive_later {b.ipv4} {PORT} 30").wait_for("bound")
        # Their payloads straddle frames, and the frames packets.
        a.spawn(f"exec numbered_stream backlog {a.ipv4} {b.ipv4} {PORT} 30 20001").wait_for("sent")
        wait_until(lambda: any(conn["peer_congested"] == "1" for conn in a.conns()),
                   "the port is congested")
    capture = Capture(path)
    assert capture.packets == Capture(path, "-2").packets
    assert capture.values("connect.from6") == [a.ipv6, b.ipv6]
    assert capture.values("connect.from") == [a.ipv4, b.ipv4] == capture.values("connect.to")[::-1]
    assert capture.values("connect.tos") == ["8", "8", "0", "0"]
    assert len(capture.values("connect.revision")) == len(capture.values("hello.features")) == 4
    lengths = capture.values("len", a.ipv4)
    assert len(lengths) > 4 and set(lengths) == {"20001"}
    assert set(capture.values("dstport", a.ipv4)) == set(capture.values("congested")) == {str(PORT)}

    restart(pair)
    with captured(pair, path):
        active, passive = passed_stress(pair, "-o -q 5001 -a 101 -D 16k -M write")
        a.spawn(f"exec numbered_stream send {a.ipv4} {b.ipv4} {PORT} 0 3").wait_for("sent")
        wait_until(lambda: b.counters()["recv_drop_no_sock"] == 3, "they have found no socket")
        a.run(f"rdsx ping -c 1 -W 40 {b.ipv4}")
    capture = Capture(path)
    requests = active["totals"]["requests_sent"]
    assert capture.values("len", a.ipv4).count("5001") == requests
    assert len(capture.values("cookie.key", a.ipv4)) == requests
    assert capture.values("key", b.ipv4) == capture.values("cookie.key", a.ipv4)
    for guest in pair:
        assert sum(map(int, capture.values("len", guest.ipv4))) == len(
            "".join(capture.values("payload", guest.ipv4))) // 2
    assert len("".join(capture.values("rdma"))) // 2 == passive["totals"]["rdma_bytes_out"]
    assert sum(map(int, capture.values("no_socket.count", b.ipv4))) == 3
    restart(pair)


@on("stock", also=())
def test_tuned_on_roce(pair: Pair, tmp_path: Path) -> None:
    check_tuned(pair, tmp_path / "roce.pcap")


def test_tuned_on_iwarp(tmp_path: Path) -> None:
    with boot_pair(Node("6.12"), Node("6.12"), "siw") as pair:
        check_tuned(pair, tmp_path / "iwarp.pcap")


@on("stock_mixed", also=())
def test_legacy(pair: Pair, tmp_path: Path) -> None:
    a, b = pair
    restart(pair)
    with captured(pair, tmp_path / "legacy.pcap"):
        active, _ = passed_stress(pair, "-o -q 5001 -a 101 -D 16k -M write")
    capture = Capture(tmp_path / "legacy.pcap")
    assert set(capture.values("connect.from")) == {a.ipv4, b.ipv4}
    assert not capture.values("connect.revision", b.ipv4) and not capture.values("type")
    assert "1" in capture.values("legacy.flags.map", b.ipv4)
    # Each request has two fragments.
    assert capture.values("len", a.ipv4).count("5001") == 2 * active["totals"]["requests_sent"]
    assert capture.values("len", b.ipv4).count("101") == active["totals"]["requests_sent"]
    assert set(capture.values("key", b.ipv4)) == set(capture.values("cookie.key", a.ipv4))
