# SPDX-License-Identifier: GPL-2.0-only
"""siw lets a READ outlast its key, so the pages must outlast the READ."""

import pytest
from command import start_stress
from profiles import adapter
from regions import pool, wait_idle
from test_delivery import fresh

from scripts.rig import Guest, Pair, wait_until

SEND_BUFFERS = "/proc/sys/net/ipv4/tcp_wmem"


def sent_bytes(guest: Guest) -> int:
    return int(guest.read(f"/sys/class/net/{guest.netdev}/statistics/tx_bytes"))


@pytest.mark.parametrize("pair", ["siw"], indirect=True)
def test_owner_killed_under_a_read(pair: Pair) -> None:
    a, b = pair
    buffers = a.read(SEND_BUFFERS)
    with fresh(pair):
        # The answer to b's first READ then takes a minute, and little of it fits in TCP.
        a.write(SEND_BUFFERS, "4096 16384 16384")
        a.port.shape(rate=128_000)
        try:
            before = sent_bytes(a)
            active, passive = start_stress(pair, "-T 600 -D 1020k -M read -o")
            wait_until(lambda: b.counters()["send_rdma"] and sent_bytes(a) > before + 32768,
                       "a is answering the READ")
            active.kill()
            wait_until(lambda: pool(a)["drop"] == "1", "the invalidation is late")
            assert int(pool(a)["pinned_pages"]) >= adapter(a.profile, "siw").pages - 1

            a.port.shape()
            passive.kill()
            wait_idle(a)
        finally:
            a.write(SEND_BUFFERS, buffers)
