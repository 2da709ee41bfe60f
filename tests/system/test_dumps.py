# SPDX-License-Identifier: GPL-2.0-only
"""Netlink dumps whose lists change between two buffers, and one that races with a failing load."""

import errno
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from fabrics import on
from test_delivery import fresh
from test_operator import changed, report
from test_rails import FAST, rails
from test_scale import absent_peers

from scripts.rig import Guest, Job, Node, Pair, boot_guest, wait_until
from scripts.rig.rails import table

ADDRESSES = "/sys/kernel/debug/rdsx/addresses"


def begin(guest: Guest, name: str) -> Job:
    job = guest.spawn(f"exec netlink dump {name}")
    job.wait_for("begun")
    return job


def finish(job: Job, result: int = 0) -> list[list[str]]:
    """The keys of the entries, buffer by buffer."""
    job.signal(signal.SIGUSR1)
    _, *buffers, end = job.wait().stdout.splitlines()
    assert int(end) == result
    return [buffer.split() for buffer in buffers]


def keys(guest: Guest, name: str) -> set[str]:
    return {key for buffer in finish(begin(guest, name)) for key in buffer}


@contextmanager
def dumped_meanwhile(guest: Guest, name: str, renewed: int = 0) -> Iterator[None]:
    """The body runs after the first buffer. So many entries are `renewed`: they go and return."""
    before, job = keys(guest, name), begin(guest, name)
    yield
    buffers = finish(job)
    listed = Counter(key for buffer in buffers for key in buffer)
    assert 0 < len(buffers[0]) < len(before)
    assert [key for key, count in listed.items() if count > 1] == []
    assert len((before & keys(guest, name)) - set(listed)) <= renewed


def each(count: int, command: str, first: int = 0) -> str:
    return f"set -e; for i in $(seq {first} {first + count - 1}); do {command}; done"


@on("stock", also=("rxe",))
def test_addresses(pair: Pair) -> None:
    a = pair.a

    def change(verb: str, count: int, left: int) -> None:
        a.run(each(count, f"echo address {verb} 198.18.0.$i/32 dev {a.netdev}", 1) +
              " | ip -batch -")
        wait_until(lambda: a.read(ADDRESSES).count("=198.18.") == left, "they are scanned")

    change("add", 100, 100)
    try:
        with dumped_meanwhile(a, "address"):
            change("del", 5, 95)
        change("add", 5, 100)
        with dumped_meanwhile(a, "address", renewed=10):
            change("del", 10, 90)
            change("add", 10, 100)
    finally:
        a.run(f"ip address flush dev {a.netdev} to 198.18.0.0/24")


@on("stock", also=("rxe",))
def test_connections_that_are_forgotten_and_made_again(pair: Pair) -> None:
    a = pair.a
    with fresh(pair):
        with absent_peers(a, 30):
            jobs = [begin(a, "conn"), begin(a, "flow")]
        with absent_peers(a, 30):
            for job in jobs:
                listed = sum(finish(job), [])
                assert 0 < len(listed) == len(set(listed))


@on("stock", also=("rxe",))
def test_failures(pair: Pair) -> None:
    a, b = pair

    def fail(times: int) -> None:
        a.run(f"crowds ping {a.ipv4} {b.ipv4} 12 && rdsx reset {b.ipv4}")
        wait_until(lambda: sum(failure["was_up"] for failure in
                               report(a, "info failures")["failures"]) >= 12 * times, "QPs end")

    with fresh(pair):
        for times in range(1, 5):
            fail(times)
        with dumped_meanwhile(a, "failure"):
            fail(5)


@on(also=("ib",))
def test_paths(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        a.run(f"crowds ping {a.ipv4} {b.ipv4} 30", 300)
        with dumped_meanwhile(a, "path"):
            a.run(f"crowds ping {a.ipv4} {b.ipv4} 50", 300)


@pytest.mark.soak
def test_ports_and_pools() -> None:
    with boot_guest(Node("6.12")) as guest:
        guest.load_module()
        guest.run("modprobe dummy numdummies=0; modprobe rdma_rxe; " + each(50, """
            ip link add d$i up type dummy; ip address add 198.18.$i.1/24 dev d$i
            rdma link add s$i type rxe netdev d$i"""), 300)
        wait_until(lambda: guest.read(ADDRESSES).count(" device=s") >= 50, "all are served")
        for i in range(50):
            lender = guest.spawn(f"exec one_region lend 198.18.{i}.1 1 0")
            lender.wait_for("lent")
            lender.kill()
        for gone, name in enumerate(("port", "pool")):
            with dumped_meanwhile(guest, name):
                guest.run(f"rdma link del s{gone}")


@pytest.mark.soak
def test_routes() -> None:
    """Connections that differ only in TOS share their routes."""
    with rails([FAST, FAST], "rxe+rxe") as (a, b):
        def ping(tos: int) -> None:
            a.run(each(20, f"rdsx ping -c 1 -W 40 -Q {tos} -I 192.0.2.$i {b.ipv4}", 100), 300)

        with changed(a, each(20, f"ip address add 192.0.2.$i/24 dev {a.netdev}", 100),
                     each(20, f"ip address del 192.0.2.$i/24 dev {a.netdev}", 100)):
            wait_until(lambda: a.read(ADDRESSES).count("=192.0.2.1") > 20, "they are scanned")
            ping(0)
            wait_until(lambda: len(table(a, "routes")) == 40, "each address has two routes")
            with dumped_meanwhile(a, "route"):
                ping(4)


@on("rxe", also=())
def test_nothing_outlives_a_load_that_fails(pair: Pair) -> None:
    a = pair.a
    a.unload_module()
    dump = a.spawn("exec netlink dump counter")
    files = a.run("""modprobe rdsx fail_load_ms=3000 &
        while kill -0 $!; do ls -d /sys/kernel/debug/rdsx; sleep 0.1; done; ! wait $!""").stdout
    dump.wait_for("begun")
    assert finish(dump, -errno.ENODEV) == [[]]
    assert not files and not a.loaded("rdsx")
