# SPDX-License-Identifier: GPL-2.0-only
"""Stand between two guests, and lose one chosen packet."""

import os
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scripts.rig import Pair

IPV4 = b"\x08\x00"


class Wiretap:
    def __init__(self) -> None:
        self.countdown = 0  # the IPv4 packet, either way, that takes this to 0 is lost
        self.stopping = False

    def relay(self, routes: dict[socket.socket, str]) -> None:
        while not self.stopping:
            for tap in select.select(list(routes), [], [], 0.05)[0]:
                frame = tap.recv(65536)
                if self.countdown and frame[12:14] == IPV4:
                    self.countdown -= 1
                    if not self.countdown:
                        continue
                with suppress(TimeoutError):
                    tap.sendto(frame, routes[tap])


@contextmanager
def wiretap(pair: Pair) -> Iterator[Wiretap]:
    """QEMU names its peer's socket in each send, so another can take that name."""
    tapper, routes = Wiretap(), {}
    for guest in pair:
        tap = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        tap.settimeout(5)
        routes[tap] = str(guest.qemu.wire.rename(f"{guest.qemu.wire}.tapped"))
        tap.bind(str(guest.qemu.wire))
    thread = threading.Thread(target=tapper.relay, args=[routes])
    thread.start()
    try:
        yield tapper
    finally:
        tapper.stopping = True
        thread.join()
        for guest, (tap, real) in zip(pair, routes.items()):
            os.replace(real, guest.qemu.wire)
            tap.close()
