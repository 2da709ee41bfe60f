# SPDX-License-Identifier: GPL-2.0-only
"""The tutorial's block store through its faults, and membership on the same two rails."""

import re
import signal
import time
from collections.abc import Iterator

import pytest
from block_store import BUSY_BLOCKS, Call, Client, Store, check_history
from settings import settings
from test_membership import run_member
from test_rails import rails

from scripts.rig import Cluster, Node, host, programs, wait_until
from scripts.rig.rails import FAULTS, flows_on, is_balanced, routes_work, table

ORPHAN, MISSED = BUSY_BLOCKS, BUSY_BLOCKS + 1


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    with rails([Node("6.12", ipv6=False)] * 3, "siw+siw") as guests:
        yield guests


def test_tutorial_quotes_its_program() -> None:
    def lines(text: str) -> str:
        return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"

    program = lines((programs.EXAMPLES / "blocks.c").read_text())
    page = (host.CHECKOUT / "Documentation/tutorial.md").read_text()
    quotes = re.findall(r"^```c\n(.*?)^```", page, re.M | re.S)
    assert quotes and not [quote for quote in quotes if lines(quote) not in program]
    assert not [name for name in re.findall(r"`(\w+\()\)`", page) if name not in program]


@pytest.mark.parametrize("gets", [
    [("new", 6, 7), ("old", 8, 9)], [("", 3, 4)], [("torn", 6, 7)], [("new", 3, 4)]],
    ids=["undone", "lost", "torn", "early"])
def test_checker_finds_wrong_data(gets: list[tuple[str, int, int]]) -> None:
    right = [Call(True, 0, "old", 1, 2), Call(True, 0, "new", 5), Call(False, 0, "old", 5, 6),
             Call(False, 0, "new", 10, 11)]
    check_history(right)
    with pytest.raises(AssertionError):
        check_history(right + [Call(False, 0, *get) for get in gets])


def kill_a_client(store: Store) -> None:
    """Two servers have its block, and the third is about to READ it."""
    with store.load(0, 1):
        client = Client(store, 1)
        store.servers[2].signal(signal.SIGSTOP)
        put = client.begin(ORPHAN, put=True)
        wait_until(lambda: all(store.has(node, ORPHAN, put.text) for node in (0, 1)), "two have it")
        client.job.kill()
        store.servers[2].signal(signal.SIGCONT)
    reader = Client(store, 2)
    assert reader.ask(ORPHAN) == put.text
    wait_until(lambda: reader.ask(ORPHAN) and store.has(2, ORPHAN, put.text), "a get has spread it")


def crash_a_server(store: Store) -> str:
    """Returns the text of a put that server 0 has missed."""
    with store.load(0, 2):
        store.servers[0].kill()
        text = Client(store, 1).ask(MISSED, put=True)
        store.servers[0] = store.serve(0)
    assert not store.has(0, MISSED, text)
    return text


@pytest.mark.soak
def test_rail_events(cluster: Cluster) -> None:
    a, b, _ = cluster
    server = b.spawn(f"exec member serve {b.ipv4}")
    server.wait_for("ready")
    case = a.spawn(f"exec member {a.ipv4} {b.ipv4} {b.ipv4} rail_events")
    expected = "watching\n"
    for ours, theirs in zip(a.adapters, b.adapters):
        case.wait_for(expected)
        wait_until(lambda: routes_work(a) and len(table(a, "routes")) > 1, "both rails work")
        a.pull_cable(ours)
        expected += f"rail down {ours.ipv4} {theirs.ipv4}\n"
        case.wait_for(expected, 20)
        FAULTS["cable"].end(a, ours)
        expected += f"rail up {ours.ipv4} {theirs.ipv4}\n"
    assert case.wait(20).stdout == expected + "passed rail_events\n"
    server.kill()


def test_fence_holds_on_both_rails(cluster: Cluster) -> None:
    a, b, _ = cluster
    pinger = b.spawn(f"exec rdsx ping -q -i 0.05 -W 600 {a.ipv4}")  # its sockets use every flow
    for adapter, other in a.adapters, a.adapters[::-1]:
        with settings([a], drained_rails=f"{adapter.ipv4}/32"):
            wait_until(lambda: flows_on(a, other) and not flows_on(a, adapter), "it is drained")
            run_member(a, b, "ipv4", ["fence_stops_datagrams_and_rdma"])

    # The peer has only the rail of the address that was not named.
    wait_until(lambda: is_balanced(a), "both rails carry flows")
    a.run(f"rdsx fence {b.ipv4}")
    before = a.counters()
    b.pull_cable()
    time.sleep(2)
    after = a.counters()
    assert [after[name] - before[name] for name in ("conn_established", "recv_ping")] == [0, 0]
    a.run(f"rdsx fence -u {b.ipv4}")
    wait_until(lambda: a.counters()["recv_ping"] > after["recv_ping"], "the other rail is used")
    FAULTS["cable"].end(b, b.adapter)
    pinger.kill()


def test_store_through_its_faults(cluster: Cluster) -> None:
    a, b, c = cluster
    store = Store(list(cluster), [guest.ipv4 for guest in cluster])
    kill_a_client(store)
    missed = crash_a_server(store)

    with store.load(0, 1, 2):
        wait_until(lambda: all(map(routes_work, cluster)), "all rails work")
        b.pull_cable()
    assert [server.stdout for server in store.servers] == ["ready\n"] * 3

    # Every call now needs node 1, which still has one cable.
    with store.load(0, 1):
        Client(store, 2).begin(0, put=True)
        c.power_off()
        for guest, server in zip((a, b), store.servers):
            server.wait_for("evicted node 2")
            assert guest.run("rdsx fence").stdout.split() == [c.ipv4]
    assert Client(store, 0).ask(MISSED) == missed

    # It comes back with no blocks, and is kept out.
    c.power_on()
    refused = a.counters()["conn_refused_fenced"]
    outcast = Client(store, 2)
    outcast.begin(MISSED, put=True)
    wait_until(lambda: a.counters()["conn_refused_fenced"] > refused + 1, "node 2 is refused")
    assert Client(store, 1).ask(MISSED) == missed
    assert outcast.job.stdout == "\n"
    print(f"{len(store.calls)} calls")
