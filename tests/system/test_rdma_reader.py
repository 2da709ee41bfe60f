# SPDX-License-Identifier: GPL-2.0-only
"""siw lets a READ outlast its key, so the pages must outlast the READ."""

import pytest
from fabrics import on
from regions import pool, wait_idle, watched
from test_delivery import PORT, figures, fresh

from scripts.rig import Guest, Pair, wait_until

SEND_BUFFERS = "/proc/sys/net/ipv4/tcp_wmem"
PAGES = 64


def sent_bytes(guest: Guest) -> int:
    return int(guest.read(f"/sys/class/net/{guest.netdev}/statistics/tx_bytes"))


def pinned(guest: Guest) -> int:
    counters = guest.counters()
    return counters["pages_pinned"] - counters["pages_unpinned"]


@pytest.mark.parametrize("end", ["SIGUSR1", "SIGKILL"], ids=["invalidated", "killed"])
@on("siw", also=())
def test_region_ends_under_a_read(pair: Pair, end: str) -> None:
    """The reader learns the cookie out of band, so the module cannot know who it is."""
    a, b = pair
    buffers = a.read(SEND_BUFFERS)
    with fresh(pair), watched(pair):
        # The answer then takes a minute, and little of it fits in TCP.
        a.write(SEND_BUFFERS, "4096 16384 16384")
        try:
            owner = a.spawn(f"exec one_region lend {a.ipv4} {PAGES}")
            cookie = figures(owner.wait_for("lent"))["cookie"]
            b.run(f"rdsx ping -c 1 -W 60 {a.ipv4}")
            a.port.shape(rate=32_000)
            before = sent_bytes(a)
            reader = b.spawn(f"exec one_region read {b.ipv4} {a.ipv4} {PORT} {cookie} {PAGES}")
            wait_until(lambda: sent_bytes(a) > before + 8192, "a is answering the READ")

            a.run(f"kill -{end} $(busybox pidof one_region)")
            wait_until(lambda: pool(a)["pinned_pages"] == "0", "the key is dead")
            owner.wait(check=end == "SIGUSR1")
            assert pinned(a) == PAGES

            a.port.shape()
            assert "status=0" in reader.wait().stdout
            wait_idle(a)
        finally:
            a.write(SEND_BUFFERS, buffers)
