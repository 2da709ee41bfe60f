# SPDX-License-Identifier: GPL-2.0-only
"""The socket interface. The cases, and the routes of each, are in tests/programs/abi."""

import re
from pathlib import Path

import pytest
from fabrics import on

from scripts.rig import Pair

SOURCES = Path(__file__).parents[1] / "programs/abi"
ROUTES = {
    name: set(routes.split(" | "))
    for source in sorted(SOURCES.glob("*.c"))
    for name, routes in re.findall(r"^ABI_CASE\((\w+), (.+)\)$", source.read_text(), re.M)
}
REMOTE_ROUTES = {"REMOTE", "FABRICS", "LINK_LOCAL"}

# Longer than the program's own deadlines, which say what it was waiting for.
CASE_SECONDS = 600


def unused(address: str) -> str:
    """One of the same kind that no node has. In a guest it is on the same subnet."""
    if address.startswith("fe80"):
        return "fe80::77"
    return "fd00::77" if ":" in address else "192.0.2.77"


def addresses(pair: Pair, routes: set[str]) -> list[str]:
    """For each route and family: this end, the peer's end, and an absent peer."""
    assert routes <= REMOTE_ROUTES | {"LOOPBACK", "OWN", "IPV4", "IPV6", "RELOAD"}
    a, b = pair.a, pair.b
    families = []
    if "IPV6" not in routes:
        families.append(("127.0.0.1", a.ipv4, b.ipv4))
    if "IPV4" not in routes:
        families.append(("::1", a.ipv6, b.ipv6))

    words = []
    for loopback, own, remote in families:
        if "LOOPBACK" in routes:
            words += [loopback, loopback, unused(own)]
        if "OWN" in routes:
            words += [own, own, unused(own)]
        if routes & {"REMOTE", "FABRICS"}:
            words += [own, remote, unused(own)]
    if "LINK_LOCAL" in routes:
        words += [f"{host}%{a.netdev}"
                  for host in (a.link_local, b.link_local, unused(a.link_local))]
    return words


def run_case(pair: Pair, name: str, routes: set[str], prefix: str = "",
             program: str = "abi") -> None:
    if routes & REMOTE_ROUTES:
        server = pair.b.spawn(f"{program} --serve")
        server.wait_for("listening")
    pair.a.run(" ".join([prefix, program, name, *addresses(pair, routes)]), CASE_SECONDS)
    if routes & REMOTE_ROUTES:
        server.kill()
    if "RELOAD" in routes:
        pair.a.reload_module()


def test_every_case_is_collected(rxe_pair: Pair) -> None:
    assert sorted(rxe_pair.a.run("abi --list").stdout.split()) == sorted(ROUTES)


@pytest.mark.check
@pytest.mark.parametrize("name", [name for name in ROUTES if "FABRICS" not in ROUTES[name]])
@on("rxe", also=("ib",))
def test_case(pair: Pair, name: str) -> None:
    run_case(pair, name, ROUTES[name])


@pytest.mark.parametrize("name", [name for name in ROUTES if "FABRICS" in ROUTES[name]])
@on("rxe")
def test_case_on_fabric(pair: Pair, name: str) -> None:
    # Local delivery does not depend on the fabric: once is enough.
    local = set() if pair.fabric == "rxe" else {"LOOPBACK", "OWN"}
    run_case(pair, name, ROUTES[name] - local)


@pytest.mark.soak
@pytest.mark.parametrize("name", [name for name in ROUTES if name.startswith("fill_and_drain")])
def test_many_wake_ups(pair: Pair, name: str) -> None:
    run_case(pair, name, ROUTES[name], "env ABI_SCALE=10")


@on("rxe")
def test_restarted_sender_is_heard(pair: Pair) -> None:
    """The receiver remembers numbers from before, and must not drop new messages as old."""
    run_case(pair, "order_per_destination", {"REMOTE"})
    pair.a.reload_module()
    run_case(pair, "order_per_destination", {"REMOTE"})
