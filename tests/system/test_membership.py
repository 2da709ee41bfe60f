# SPDX-License-Identifier: GPL-2.0-only
"""Events, watching and fencing. The cases are in tests/programs/member."""

import re

import pytest
from command import LOCAL, PEER, USAGE
from fabrics import extra, on
from profiles import switched_on
from regions import watched
from settings import settings
from test_delivery import fresh
from test_operator import NOBODY, report

from scripts.rig import Guest, Pair, programs, wait_until

CASES = [name for part in ("watch", "events", "ring", "fence") for name in re.findall(
    r"^CASE\((?!stuck_|dead_)(\w+)\)$", (programs.PROGRAMS / f"member/{part}.c").read_text(), re.M)]
ABSENT = {"ipv4": "192.0.2.77", "ipv6": "fd00::77"}


def run_member(a: Guest, b: Guest, family: str, names: list[str]) -> None:
    server = b.spawn(f"exec member serve {getattr(b, family)}")
    server.wait_for("ready")
    ends = f"{getattr(a, family)} {getattr(b, family)} {ABSENT[family]}"
    passed = a.run(f"member {ends} {' '.join(names)}", 200, check=False)
    assert passed.stdout.splitlines() == [f"passed {name}" for name in names], passed.stderr
    assert server.running(), server.stderr
    server.kill()


@pytest.mark.parametrize("pair, family", [
    ("fast", "ipv4"), extra("fast", "ipv6"), extra("rxe", "ipv4"), extra("siw", "ipv4"),
    extra("ib", "ipv4")], indirect=["pair"])
def test_membership(pair: Pair, family: str) -> None:
    with fresh(pair), watched(pair):
        run_member(pair.a, pair.b, family, CASES)


@on("fast", also=())
def test_fence_command(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        assert a.run(f"rdsx fence {b.ipv6} {b.ipv4}").stdout == (
            f"blocked {b.ipv6}\nblocked {b.ipv4}\n")
        assert [conn["last_failure"] for conn in a.conns()] == ["fenced"]
        assert a.run(f"{NOBODY} rdsx fence").stdout.split() == [b.ipv4, b.ipv6]
        assert "CAP_NET_ADMIN" in report(a, f"fence -u {b.ipv4}", LOCAL, NOBODY)["error"]
        assert "this node" in report(a, f"fence {a.ipv4}", USAGE)["error"]
        assert "not blocked" in report(a, f"fence -u {ABSENT['ipv4']}", PEER)["error"]

        # A peer that is refused gets no connection.
        ping = b.spawn(f"exec rdsx ping -c 1 -W 60 {a.ipv6}")
        wait_until(lambda: a.counters()["conn_refused_fenced"], "a request is refused")
        assert ping.running() and len(a.conns()) == 1
        # The other fence is left for the unloading to free.
        assert report(a, f"fence --unblock {b.ipv6}")["fenced"] == [b.ipv4]
        ping.wait()


@on("fast", also=())
def test_fence_holds_for_every_local_address(pair: Pair) -> None:
    a, b = pair
    second = f"192.0.2.201/24 dev {a.netdev}"
    with fresh(pair):
        a.run(f"ip address add {second}")
        try:
            pings = [f"rdsx ping -c 1 -W 60 {address}"
                     for address in (a.ipv4, "192.0.2.201", f"{a.link_local}%{b.netdev}")]
            b.run(" && ".join(pings))
            peers = f"{b.ipv4} {b.link_local}%{a.netdev}"
            a.run(f"rdsx fence {peers}")
            assert [conn["last_failure"] for conn in a.conns()] == ["fenced"] * 3
            jobs = [b.spawn(f"exec {ping}") for ping in pings]
            wait_until(lambda: a.counters()["conn_refused_fenced"] > 8, "requests are refused")
            assert all(job.running() for job in jobs)
            a.run(f"rdsx fence -u {peers}")
            for job in jobs:
                job.wait()
        finally:
            a.run(f"ip address delete {second}")
            a.renew_adapter()  # rxe's management QP may have died


@on("fast", also=())
def test_peer_that_died_unwatched(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings([a], heartbeat_interval_ms=200):
        a.run(f"rdsx ping -c 1 -W 30 {b.ipv4}")
        b.port.silent = True
        with settings([a], heartbeat_timeout_ms=1000):
            wait_until(lambda: a.conns()[0]["state"] != "up", "the link has ended")
            a.run(f"member {a.ipv4} {b.ipv4} {b.ipv4} dead_peer_is_down_for_a_late_watcher")


@on("strict", also=())
def test_fence_waits_for_a_qp_that_cannot_be_destroyed(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        with switched_on(a, "keep_qps"), settings([a], connect_timeout_ms=500):
            assert a.run(f"rdsx fence {b.ipv4}", check=False).code
            with settings([a], connect_timeout_ms=30000):
                a.run(f"member {a.ipv4} {b.ipv4} {b.ipv4} stuck_fence_is_interrupted")
            a.run(f"rdsx fence {ABSENT['ipv4']}")
        a.run(f"rdsx fence {b.ipv4}")
        wait_until(lambda: a.read("/sys/module/rdsx/refcnt") == "0\n", "the module is unused")


@on(also=("stock_mixed",))
def test_fenced_intree_peer(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        a.run(f"rdsx fence {b.ipv4}")
        ping = b.spawn(f"exec rdsx ping -c 1 -W 60 {a.ipv4}")
        wait_until(lambda: a.counters()["conn_refused_fenced"] > 1, "requests are refused")
        assert ping.running()
        a.run(f"rdsx fence -u {b.ipv4}")
        ping.wait()
