# SPDX-License-Identifier: GPL-2.0-only
"""The module builds cleanly for Debian's stock kernels, and works on them."""

import pytest
from fabrics import extra
from profiles import switched_on

from scripts.rig import Node, boot_pair, kbuild, kernels, wait_until

RESETS = 60


@pytest.mark.parametrize("kernel", kernels.STOCK)
def test_builds_without_warnings(kernel: str) -> None:
    built = kbuild.build_rdsx(kernels.get(kernel))
    assert built.module.startswith(b"\x7fELF") and not built.warnings


@pytest.mark.parametrize("old", ["6.1", extra("5.10")])
def test_load_traffic_and_unload_on_stock_kernels(old: str) -> None:
    with boot_pair(Node(old), Node("6.12")) as pair:
        a, b = pair
        for guest in pair:
            assert guest.run("uname -r").stdout.startswith(f"{guest.node.kernel}.")
        # The second round meets whatever the first unload left behind.
        for here, there in ((a.ipv4, b.ipv4), (a.ipv6, b.ipv6)):
            for guest in pair:
                guest.load_module()
            passive = b.spawn(f"rdsx stress -r {there}")
            wait_until(b.tcp_listeners, "the passive side listens")
            a.run(f"rdsx stress -r {here} -s {there} -t 2 -d 4 -q 8K -T 2 -v")
            passive.wait()
            a.run(f"rdsx ping -c 1 {there}")
            b.run(f"rdsx ping -c 1 {here}")
            pair.retire()
            assert not a.loaded("rdsx") and not b.loaded("rdsx")


@pytest.mark.soak
@pytest.mark.parametrize("old", ["5.10", "6.1"])
def test_no_cq_is_freed_under_the_tasklet_of_an_older_rxe(old: str) -> None:
    node = Node(old, hooks=True, poison=True, parallel=True)
    with boot_pair(node, Node("6.12")) as pair:
        a, b = pair
        with switched_on(a, "slow_interrupts"):
            pinger = b.spawn(f"exec rdsx ping -q -i 0.005 {a.ipv4}")
            for _ in range(RESETS):
                answered = a.counters()["recv_ping"]
                wait_until(lambda: a.counters()["recv_ping"] > answered + 2, "pings arrive")
                a.break_links()
            pinger.kill()
        pair.retire()
