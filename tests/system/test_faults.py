# SPDX-License-Identifier: GPL-2.0-only
"""Every kind of fault under verified traffic, and the failure of each call in turn."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from command import start_stress
from fabrics import extra, on
from faults import QUICK_FAULTS, Churn, aim_at_the_module
from regions import rise, wait_idle, watched
from test_delivery import figures, restart

from scripts.rig import FABRICS, CommandError, Guest, Pair, host, wait_until

SOAK_FAULTS = 520
SOAK_MESSAGES = 1_000_000
SEED = int(os.environ.get("SOAK_SEED", "1"))


@contextmanager
def churning(pair: Pair) -> Iterator[Churn]:
    churn = Churn(pair, SEED)
    try:
        churn.wait_for_progress()
        yield churn
        churn.drain()
        print(*churn.status(), sep="\n")
        pair.each(Guest.kill_jobs)
        pair.each(wait_idle)
    finally:
        churn.close()


@contextmanager
def explained(guest: Guest) -> Iterator[None]:
    """Shows the state of the connections and regions if a command fails, before it is undone."""
    try:
        yield
    except CommandError:
        print(Counter((conn["state"], conn["last_failure"]) for conn in guest.conns()))
        print(guest.read("/sys/kernel/debug/rdsx/pools"))
        raise


@pytest.mark.parametrize("pair, which", [
    ("rxe", "quick"), *(extra(fabric, "all") for fabric in FABRICS)], indirect=["pair"])
def test_each_fault(pair: Pair, which: str) -> None:
    with churning(pair) as churn:
        for fault in QUICK_FAULTS if which == "quick" else churn.faults:
            churn.inflict(fault)
            churn.wait_for_progress()


@pytest.mark.soak
def test_random_faults(pair: Pair) -> None:
    """SOAK_SEED chooses them. Most come before the last has healed."""
    with churning(pair) as churn:
        while len(churn.done) < SOAK_FAULTS or churn.messages() < SOAK_MESSAGES:
            churn.inflict(*churn.random.choices(list(churn.faults), list(churn.faults.values())))
            time.sleep(churn.random.uniform(0, 0.4))
            if churn.random.random() < 0.3:
                churn.wait_for_progress()
            if len(churn.done) % 50 == 0:
                host.say(f"{len(churn.done)} faults, {churn.messages()} messages")
                pair.each(Guest.check_log)
        host.say(f"seed {SEED}: {churn.messages()} messages, {Counter(churn.done)}")


@pytest.mark.soak
def test_adapter_and_module_go_while_connecting(pair: Pair) -> None:
    """On several TOS values, to a peer that is sending and to one that is absent."""
    a, b = pair
    restart(pair)  # so that only these connections are counted
    for tos in (0, 8):
        b.spawn(f"exec rdsx ping -q -i 0.05 -Q {tos} {a.ipv4}")
    for _ in range(2):
        # One ping each: another would bind a new socket, perhaps while there is no adapter.
        blocked = [a.spawn(f"exec rdsx ping -q -c 1 -W 600 -Q {tos} -I {a.ipv4} 192.0.2.77")
                   for tos in (0, 8)]
        wait_until(lambda: len(a.conns()) == 4, "all connections exist")
        assert "in use" in a.run("rmmod rdsx", check=False).stderr
        a.renew_adapter()
        for job in blocked:
            assert job.running(), job.wait(check=False).stderr
            job.kill()
        a.reload_module()
    restart(pair)


@pytest.mark.soak
@on("siw", also=())
def test_tcp_connections_that_bring_no_request(pair: Pair) -> None:
    """One is closed and one stays silent, as when a path is cut in the midst of an attempt."""
    a, b = pair
    restart(pair)
    b.run(f"rdsx ping -c 1 -W 20 {a.ipv4}")
    connect = f"exec 3<>/dev/tcp/{a.ipv4}/18634"
    b.run(f"{connect} && sleep 1")
    b.run(f"{connect} && cat <&3", 60)
    b.run(f"rdsx ping -c 1 -W 20 -Q 8 {a.ipv4}")
    # What the adapter still lists is no leak to kmemleak.
    a.renew_adapter()
    a.check_unload()
    restart(pair)


@pytest.mark.soak
def test_large_rdma_with_a_very_small_pool(pair: Pair) -> None:
    with watched(pair, mr_max="3"):
        before = pair.a.counters()
        for job in start_stress(pair, "-v -T 20 -d 2 -D 512K --rdma-use-once 1"):
            job.wait(300)
        assert rise(pair.a, before)["mr_registered"] > 3


@pytest.mark.soak
@pytest.mark.parametrize("kind, least", [("verbs", 40), ("failslab", 40), ("fail_page_alloc", 10)])
def test_each_call_fails_in_turn(pair: Pair, kind: str, least: int) -> None:
    """Two addresses of one node, so both ends of the connection fail."""
    guest, second = pair.a, "192.0.2.101"
    guest.run(f"ip address add {second}/24 dev {guest.netdev}")
    try:
        guest.reload_module()
        if kind != "verbs":
            aim_at_the_module(guest, kind)
        with watched([guest]):
            with explained(guest):
                result = figures(guest.run(f"exhaust {kind} {guest.ipv4} {second}", 900).stdout)
        host.say(f"{kind}: {result}")
        assert result["failed"] >= least
        assert kind == "fail_page_alloc" or result["revoking"] > 0
        assert kind == "fail_page_alloc" or 0 < result["errors"] < result["failed"]
    finally:
        guest.kill_jobs()
        guest.run(f"ip address del {second}/24 dev {guest.netdev}")
        guest.renew_adapter()
        guest.reload_module()
