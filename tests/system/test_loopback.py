# SPDX-License-Identifier: GPL-2.0-only
"""A program's own tests need no adapter: RDMA, atomics and the ring on a guest that has none."""

from collections.abc import Iterator

import pytest
from block_store import Client, Store
from test_library import CASES, run_typed
from test_tutorial import MISSED, crash_a_server

from scripts.rig import Guest, Node
from scripts.rig.cluster import boot_cluster

# These need a TOS, and a registration that sleeps.
NEED_AN_ADAPTER = ("rdsx_event", "rdsx_ring_signal_fails_no_offer")


@pytest.fixture(scope="module", params=["6.12", pytest.param("debug", marks=pytest.mark.extra)])
def guest(request: pytest.FixtureRequest) -> Iterator[Guest]:
    with boot_cluster([Node(request.param)], wiring=[[]]) as cluster:
        assert not cluster.guests[0].run("ls /sys/class/infiniband").stdout
        yield cluster.guests[0]
        cluster.check()
        cluster.retire()


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_typed_calls_with_no_adapter(guest: Guest, address: str) -> None:
    names = [name for name in CASES
             if not name.startswith(("intree_", "cut_")) and name not in NEED_AN_ADAPTER]
    run_typed(guest, address, guest, address, names)


def test_block_store_with_no_adapter(guest: Guest) -> None:
    store = Store([guest] * 3, ["127.0.0.1", "127.0.0.2", "127.0.0.3"])
    missed = crash_a_server(store)
    store.servers[2].kill()
    assert Client(store, 0).ask(MISSED) == missed
