# SPDX-License-Identifier: GPL-2.0-only
"""RDMA and the pool. The cases, and the routes of each, are in tests/programs/rdma_cases.

Starting a program is slow, so a test runs all the cases of one file. To run only some, set
RDMA_CASES to a regular expression.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from fabrics import extra, on, on_intree_peer
from profiles import adapter
from regions import SYSCTLS, pool, watched

from scripts.rig import FABRICS, Guest, Node, Pair, boot_guest
from scripts.rig.adapter import await_carrier, ip
from scripts.rig.subnet_manager import SECOND_PKEY

SOURCES = Path(__file__).parents[1] / "programs/rdma_cases"
CASES = [
    (source.stem, name, set(routes.replace("FABRICS", "RXE | SIW").split(" | ")))
    for source in sorted(SOURCES.glob("*.c"))
    for name, routes in re.findall(r"^RDMA_CASE\((\w+), (.+)\)$", source.read_text(), re.M)
]
ABSENT = {"ipv4": "192.0.2.77", "ipv6": "fd00::77"}

NEED_EXACT_ACKS = {"read_and_use_once_write_are_repeated"}
# On iWARP only the peer's ack tells which WRITEs beside a refused operation have run.
NEED_THEM_ON_IWARP = {"bad_cookie_costs_others_nothing"}
# `make test` runs these on the stock kernel, and the soak on the debug kernel.
SLOW_FILES = ("pipeline", "pool")

# Longer than the program's own deadlines, which say what it was waiting for.
RUN_SECONDS = 900


def cases(route: str, file: str = "") -> list[str]:
    route = "RXE" if route == "IB" else route  # softib has rxe's transport
    return [name for stem, name, routes in CASES if route in routes and file in ("", stem)]


def second_partition_address(guest: Guest, family: str) -> str:
    return {"ipv4": "198.51.100.", "ipv6": "fd00:1::"}[family] + str(guest.port.number)


def join_second_partition(guest: Guest) -> str:
    """A script that makes its IPoIB interface."""
    return ip(f"link add link {guest.netdev} name second up type ipoib pkey {SECOND_PKEY:#x}",
              f"address add {second_partition_address(guest, 'ipv4')}/24 dev second",
              f"address add {second_partition_address(guest, 'ipv6')}/64 dev second"
              ) + await_carrier("second")


@contextmanager
def second_partition(pair: Pair) -> Iterator[None]:
    pair.each(lambda guest: guest.run(f"set -e; {join_second_partition(guest)}"))
    try:
        yield
    finally:
        pair.each(lambda guest: guest.run("ip link delete second"))


def run_cases(here: Guest, there: Guest, fabric: str, names: list[str],
              family: str = "ipv4", program: str = "rdma_cases") -> None:
    assert names
    limits = adapter(here.profile or there.profile, fabric)
    need_exact_acks = NEED_EXACT_ACKS | (NEED_THEM_ON_IWARP if fabric == "siw" else set())
    names = [name for name in names if limits.exact_acks or name not in need_exact_acks]
    names = [name for name in names if re.search(os.environ.get("RDMA_CASES", ""), name)]
    if not names:
        pytest.skip("RDMA_CASES matches none of this test's cases")
    other = "ipv6" if family == "ipv4" else "ipv4"
    addresses = [getattr(guest, kind) for kind in (family, other) for guest in (here, there)]
    environment: dict[str, object] = {"RDMA_MAX_PAGES": limits.pages}
    # softib can cut only a whole partition, so there the other addresses are in a second one.
    apart = fabric == "ib" and here is not there
    if apart:
        addresses[2:] = [second_partition_address(guest, other) for guest in (here, there)]
    if "regions_outlive_their_adapter" in names:
        environment["RDMA_RENEW_ADAPTER"] = here.adapter_renewal() + (
            join_second_partition(here) if apart else "")
    with second_partition(Pair((here, there), fabric)) if apart else nullcontext(), \
            watched([here] if here is there else [here, there]):
        if here is not there:
            there.spawn(f"exec {program} --serve").wait_for("listening")
        command = shlex.join(["env", *(f"{name}={value}" for name, value in environment.items()),
                              program, fabric, *addresses, ABSENT[family], *names])
        print(here.run(command, RUN_SECONDS).stdout)
    if "memlock_limit_does_not_wait_for_a_dead_peer" in names:  # absent peers stay judged down
        here.reload_module()


def test_every_case_is_collected(rxe_pair: Pair) -> None:
    listed = rxe_pair.a.run("rdma_cases --list").stdout.split()
    assert sorted(listed) == sorted(name for _, name, _ in CASES)
    for _, name, routes in CASES:
        assert routes <= {"RXE", "SIW", "IPV6", "OWN", "INTREE", "TO_INTREE", "TO_RELEASE",
                          "TIMED"}, name


@pytest.mark.parametrize("pair, file", [
    *(("strict", file) for file in SLOW_FILES),
    *(pytest.param(fabric, file, marks=pytest.mark.check) if file == "transfers" else
      (fabric, file) if fabric == "rxe" and file not in SLOW_FILES else extra(fabric, file)
      for fabric in FABRICS for file in sorted({stem for stem, _, _ in CASES}))], indirect=["pair"])
def test_cases(pair: Pair, file: str) -> None:
    run_cases(pair.a, pair.b, pair.fabric, cases(pair.fabric.upper(), file))


@pytest.mark.parametrize("pair", [extra("rxe")], indirect=True)
def test_refusal_is_not_lost_to_the_disconnect(pair: Pair) -> None:
    """The rxe of 7.3 tells the region's owner of a bad key before it sends the NAK."""
    run_cases(pair.a, pair.b, pair.fabric, ["failures_are_reported_on_request"] * 150)


def test_over_ipv6(pair: Pair) -> None:
    run_cases(pair.a, pair.b, pair.fabric, cases("IPV6"), "ipv6")


def test_to_own_address(rxe_pair: Pair) -> None:
    """The CPU moves this data, whatever the fabric."""
    run_cases(rxe_pair.a, rxe_pair.a, "rxe", cases("OWN"))


@pytest.mark.parametrize("leader", ["ours", "theirs"])
@on_intree_peer
def test_with_the_intree_module(pair: Pair, leader: str) -> None:
    here, there = (pair.a, pair.b) if leader == "ours" else (pair.b, pair.a)
    run_cases(here, there, pair.fabric,
              cases("INTREE") + (cases("TO_INTREE") if leader == "ours" else []))


def test_cases_that_need_true_time() -> None:
    """With a clock that counts instructions, a guest can tell 5 ms from 10."""
    with boot_guest(Node(cpus=1, icount=True), "rxe") as guest:
        run_cases(guest, guest, "rxe", cases("TIMED"))
        guest.check_unload()


def test_fresh_module_registers_with_no_connection(pair: Pair) -> None:
    a = pair.a
    a.reload_module()
    defaults = {"mr_mode": "frmr", "mr_invalidate_timeout_ms": "10", "mr_max": "16384",
                "mr_register_timeout_ms": "1000", "mr_grace_ms": "100"}
    assert {name: a.read(f"{SYSCTLS}/{name}").strip() for name in defaults} == defaults
    run_cases(a, a, pair.fabric, ["first_call_is_get_mr"])
    assert pool(a)["device"] == a.rdma_device


@on("rxe", also=("ib",))
def test_example_ships_a_block(pair: Pair) -> None:
    a, b = pair
    blocks = [f"{number:07}\n" * 1024 for number in range(3)]
    b.run("for n in 0 1 2; do printf \"000000$n\\n%.0s\" {1..1024}; done >/tmp/blocks")
    with watched(pair):
        for serving, fetching in ("rdma_block", "rdma_block_raw"), ("rdma_block_raw", "rdma_block"):
            server = b.spawn(f"exec {serving} serve {b.ipv4} </tmp/blocks")
            server.wait_for("ready")
            assert a.run(f"{fetching} fetch {a.ipv4} {b.ipv4} 1").stdout == blocks[1]
            assert "shipped block 1" in server.wait().stdout
