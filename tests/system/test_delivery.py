# SPDX-License-Identifier: GPL-2.0-only
"""Datagrams arrive once and in order, whatever happens to links, adapters and peers."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from fabrics import extra, on, soak
from regions import wait_idle
from settings import settings

from scripts.rig import FABRICS, Cluster, Guest, Job, Pair, wait_until
from scripts.rig.guest import DEBUGFS

FULL = 100_000  # datagrams, both directions together
SHORT = 4_000
CUTS = 24
FEW_CUTS = 6
RUN_SECONDS = 900
PORT = 4200


def figures(output: str) -> dict[str, int]:
    words = (word.split("=") for word in output.split() if "=" in word)
    return {name: int(value) for name, value in words}


def restart(cluster: Cluster) -> None:
    """Forget all connections, and so start the counters from zero."""
    def unused(guest: Guest) -> bool:
        return guest.node.module == "rdsx" and guest.loaded("rdsx") and not (
            any(guest.counters().values()) or guest.read(f"{DEBUGFS}/conns"))

    def stop(guest: Guest) -> None:
        guest.kill_jobs()
        if not unused(guest):
            guest.unload_module()

    cluster.each(stop)
    cluster.each(Guest.load_module)


@contextmanager
def fresh(pair: Pair) -> Iterator[None]:
    """Fresh modules, and afterwards nothing left queued for the next test."""
    restart(pair)
    yield
    for guest in pair:
        guest.port.mend()
    restart(pair)


class Exchange:
    """A run of `numbered` on both guests, which a leads."""

    def __init__(self, pair: Pair, total: int, options: str = "", a: str = "", b: str = "",
                 family: str = "ipv4") -> None:
        here, there = getattr(pair.a, family), getattr(pair.b, family)
        self.each, self.pair = total // 2, pair
        command = f"exec numbered -n {self.each} {options}"
        self.jobs = (pair.a.spawn(f"{command} -l {a} {here} {there}"),
                     pair.b.spawn(f"{command} {b} {there} {here}"))

    def wait_for(self, text: str) -> None:
        for job in self.jobs:
            job.wait_for(text, 120)

    def release(self) -> None:
        for job in self.jobs:
            job.signal(signal.SIGUSR1)

    def finish(self) -> list[dict[str, int]]:
        """Each side's figures. When one side fails so does the other, and both are shown."""
        results = [job.wait(RUN_SECONDS, check=False) for job in self.jobs]
        assert not any(result.code for result in results), "\n".join(
            f"{guest.name}: status {result.code}: {result.stderr}"
            f"{guest.run(f'cat {DEBUGFS}/flows', check=False).stdout}"
            for guest, result in zip(self.pair, results))
        sides = [figures(result.stdout) for result in results]
        print(*sides, sep="\n")
        for side in sides:
            assert side["sent"] == side["received"] == self.each
        return sides


def cross(pair: Pair, run: Exchange, watched: list[Guest]) -> None:
    """Release a held run while packets are delayed, so that both requests are out at once."""
    run.wait_for("bound")
    pair.each(lambda guest: guest.port.shape(delay=1.5))
    run.release()
    wait_until(lambda: any(guest.counters()["ib_connect_raced"] for guest in watched),
               "the requests have crossed")
    pair.each(lambda guest: guest.port.shape())


def check_cuts(guest: Guest, protocol: str, least: int = 20) -> None:
    """The leader has checked that it made every cut, and that each met a new link."""
    counters = guest.counters()
    assert counters["conn_reset"] >= least
    assert counters["send_resent"] > 0
    assert counters["send_failed_peer_restart"] == 0
    assert [conn["protocol"] for conn in guest.conns()] == [protocol]
    # The rig's guests have two CPUs, and so two flows. An in-tree peer gets one.
    assert len(guest.flows()) == (2 if protocol == "tuned" else 1)


@pytest.mark.check
@pytest.mark.parametrize("pair, total", [
    ("rxe", 8000), ("siw", 8000), extra("ib", 8000), *(soak(fabric, FULL) for fabric in FABRICS),
], indirect=["pair"])
def test_broken_links(pair: Pair, total: int) -> None:
    """Cuts come from a, from b and from both at once. One side batches, the other does not."""
    restart(pair)
    Exchange(pair, total, f"-c {CUTS}", a="-w lfb -m").finish()
    for guest in pair:
        check_cuts(guest, "tuned")


@pytest.mark.parametrize("pair, total, b", [
    ("fast", 8000, "-Z"), *(extra(fabric, 8000, "-Z") for fabric in FABRICS),
    *(soak(fabric, FULL, "-R") for fabric in FABRICS), soak("stock_mixed", FULL, ""),
], indirect=["pair"])
def test_broken_links_with_lent_buffers(pair: Pair, total: int, b: str) -> None:
    """Through the ring and with MSG_ZEROCOPY. Each buffer is overwritten once it is back."""
    restart(pair)
    Exchange(pair, total, f"-c {CUTS} -s 9", a="-R -w lfb" if b else "-R", b=b).finish()
    for guest in pair:
        if guest.node.module == "rdsx":
            check_cuts(guest, "tuned" if b else "legacy")
            counters = guest.counters()
            assert counters["send_zerocopy_bytes"] > counters["copy_from_user"]
            wait_idle(guest)


@on()
def test_broken_links_ipv6(pair: Pair) -> None:
    restart(pair)
    Exchange(pair, SHORT, f"-c {CUTS} -s 2", a="-w bfl", b="-m", family="ipv6").finish()
    for guest in pair:
        check_cuts(guest, "tuned")


# With a frame for each datagram, a full run on the debug kernel takes minutes.
@pytest.mark.parametrize("pair, family, first, total", [
    ("mixed", "ipv6", "both", SHORT),
    extra("stock_mixed", "ipv4", "intree", SHORT),
    extra("ib_mixed", "ipv4", "rdsx", SHORT),
    extra("ib_mixed", "ipv4", "intree", SHORT),
    extra("ib_mixed", "ipv6", "both", SHORT),
    soak("stock_mixed", "ipv4", "rdsx", FULL),
    soak("stock_mixed", "ipv6", "intree", FULL),
    soak("stock_mixed", "ipv4", "both", FULL),
    *(soak("mixed", family, first, FULL)
      for family in ("ipv4", "ipv6") for first in ("rdsx", "intree", "both")),
], indirect=["pair"])
def test_broken_links_to_intree(pair: Pair, family: str, first: str, total: int) -> None:
    """A freshly loaded module connects only when it sends, so the first sender connects."""
    # With this peer, each cut costs about a second.
    cuts, least = (CUTS, 20) if total == FULL else (FEW_CUTS, FEW_CUTS)
    options = f"-c {cuts} -s 3"
    if first == "both":
        with fresh(pair):
            run = Exchange(pair, total, f"{options} -H 0", a="-m", family=family)
            cross(pair, run, [pair.a])
            run.finish()
            check_cuts(pair.a, "legacy", least)
    else:
        restart(pair)
        a, b = ("-m", "-2") if first == "rdsx" else ("-2", "")
        Exchange(pair, total, options, a, b, family).finish()
        check_cuts(pair.a, "legacy", least)


@pytest.mark.parametrize("pair", ["stock_mixed"], indirect=True)
def test_broken_links_to_intree_from_the_higher_address(pair: Pair) -> None:
    """The in-tree module reconnects by itself only from the lower one."""
    a, lower = pair.a, pair.a.ipv4
    a.ipv4 = "192.0.2.101"
    a.run(f"ip address add {a.ipv4}/24 dev {a.netdev}")
    try:
        restart(pair)
        Exchange(pair, SHORT, f"-c {FEW_CUTS} -s 3").finish()
        check_cuts(a, "legacy", FEW_CUTS)
    finally:
        a.run(f"ip address del {a.ipv4}/24 dev {a.netdev}")
        a.ipv4 = lower
        a.renew_adapter()


@on("siw")
def test_crossing_requests(pair: Pair) -> None:
    with fresh(pair):
        run = Exchange(pair, 2000, "-H 0 -s 4")
        cross(pair, run, list(pair))
        run.finish()
        for guest in pair:
            assert [conn["state"] for conn in guest.conns()] == ["up"]


@on("rxe")
def test_each_tos_has_a_connection(pair: Pair) -> None:
    restart(pair)
    Exchange(pair, 2000, "-t 40 -c 2 -s 5", a="-w lf").finish()
    for guest in pair:
        assert sorted(int(conn["tos"]) for conn in guest.conns()) == [0, 40, 80, 120]


@on("siw")
def test_stopped_reader_loses_nothing(pair: Pair) -> None:
    """The other port does half of its work, and finishes, while the first is congested."""
    for side in Exchange(pair, 12_000, "-P -p 2 -s 6", a="-m").finish():
        assert side["congested"] > 0


@on("stock_mixed", also=("mixed", "ib_mixed"))
def test_stopped_reader_with_intree(pair: Pair) -> None:
    for side in Exchange(pair, 12_000, "-P -p 2 -s 6").finish():
        assert side["congested"] > 0


@on("rxe")
def test_two_addresses_of_one_node(pair: Pair) -> None:
    guest, second = pair.a, "192.0.2.101"
    restart(pair)
    guest.run(f"ip address add {second}/24 dev {guest.netdev}")
    try:
        jobs = [guest.spawn(f"exec numbered -n 2000 -c 3 -s 8 {rest}")
                for rest in (f"-l -m {guest.ipv4} {second}", f"{second} {guest.ipv4}")]
        for job in jobs:
            assert figures(job.wait(RUN_SECONDS).stdout)["received"] == 2000
        ends = {(conn["local"], conn["peer"]) for conn in guest.conns() if conn["state"] == "up"}
        assert ends >= {(guest.ipv4, second), (second, guest.ipv4)}
    finally:
        guest.kill_jobs()
        guest.run(f"ip address del {second}/24 dev {guest.netdev}")
        guest.renew_adapter()


def receiver(pair: Pair, count: int) -> Job:
    job = pair.b.spawn(f"exec numbered_stream receive {pair.b.ipv4} {PORT} {count}")
    job.wait_for("bound")
    return job


def sender(pair: Pair, first: int, count: int) -> Job:
    return pair.a.spawn(
        f"exec numbered_stream send {pair.a.ipv4} {pair.b.ipv4} {PORT} {first} {count}")


def received(job: Job) -> tuple[int, int]:
    result = figures(job.wait(120).stdout)
    return result["first"], result["last"]


@on("siw")
def test_peer_restart_fails_only_begun_datagrams(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings(pair, flows=1):  # for all the senders
        old = receiver(pair, 2)
        sender(pair, 0, 1).wait_for("sent")
        wait_until(lambda: int(a.run("numbered_stream unacknowledged").stdout) == 0,
                   "the first datagram is acknowledged")

        # Number 1 is delivered, but a never hears of it.
        b.port.shape(loss=1)
        sender(pair, 1, 1)
        assert received(old) == (0, 1)
        a.break_links()
        wait_until(lambda: a.conns()[0]["state"] != "up", "the link is down")

        # These are queued but not begun.
        sender(pair, 2, 50).wait_for("sent")
        b.reload_module()
        new = receiver(pair, 50)
        b.port.shape()
        assert received(new) == (2, 51)
        assert a.counters()["send_failed_peer_restart"] == 1


def hand_over(address: str, old: Guest, new: Guest) -> None:
    old.run(f"ip address del {address}/24 dev {old.netdev}")
    new.run(f"ip address add {address}/24 dev {new.netdev}")
    for guest in (old, new):
        guest.break_links()


@on("siw")
def test_address_that_moves_and_returns_repeats_nothing(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings(pair, flows=1):  # for all the senders
        job = receiver(pair, 4)
        sender(pair, 0, 1).wait_for("sent")
        wait_until(lambda: b.counters()["recv_queued"] and a.conns()[0]["unacked"] == "0",
                   "the first datagram is acknowledged")
        b.port.shape(loss=1)
        sender(pair, 1, 1)
        wait_until(lambda: b.counters()["recv_queued"] == 2, "the second has arrived")

        hand_over(a.ipv4, a, b)
        try:
            b.port.shape()
            b.run(f"rdsx ping -c 1 -W 30 -I {b.ipv4} {a.ipv4}")
        finally:
            hand_over(a.ipv4, b, a)
            if pair.fabric == "rxe":  # its management QP may have died
                pair.each(Guest.renew_adapter)
        sender(pair, 2, 2)
        assert received(job) == (0, 3)
        assert a.counters()["send_failed_peer_restart"] == 1


@on("rxe")
def test_unload_while_peer_sends(pair: Pair) -> None:
    job = receiver(pair, 300)
    stream = sender(pair, 0, 0)
    last = received(job)[1]
    assert last == 299
    for _ in range(2):
        pair.b.reload_module()
        first, new_last = received(receiver(pair, 300))
        assert first > last
        last = new_last
    assert stream.running()
    # Closed sockets drain. Leave nothing for the next test.
    restart(pair)
