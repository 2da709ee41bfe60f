# SPDX-License-Identifier: GPL-2.0-only
"""The listeners follow the node's addresses."""

import re

from scripts.rig import Guest, Pair, wait_until
from scripts.rig.adapter import ip
from scripts.rig.guest import DEBUGFS


def listeners(guest: Guest) -> set[tuple[str, str]]:
    return set(re.findall(r"address=(\S+) interface=(v\d) .*status=listening",
                          guest.read(f"{DEBUGFS}/addresses")))


def test_listeners_follow_each_kind_of_change(rxe_pair: Pair) -> None:
    a = rxe_pair.a
    before = a.read(f"{DEBUGFS}/addresses")
    first, second, six = "198.18.0.1", "198.18.0.2", "fd18::1"
    many = [f"198.18.1.{n}" for n in range(1, 41)]

    def change(commands: list[str], v1: list[str], v2: list[str]) -> None:
        a.run(ip(*commands))
        wanted = {(address, "v1") for address in v1} | {(address, "v2") for address in v2}
        wait_until(lambda: listeners(a) == wanted, f"it listens on {wanted}", 30)

    try:
        for n in 1, 2:
            a.run(ip(f"link add v{n} link {a.netdev} type vlan id {n}",
                     f"link set v{n} addrgenmode none", f"link set v{n} up"))
        change([f"address add {first}/32 dev v1"], [first], [])
        change([f"address add {second}/32 dev v1", f"address add {second}/31 dev v1",
                f"address add {six}/64 dev v1 nodad"], [first, second, six], [])
        change([f"address delete {second}/31 dev v1", f"address delete {first}/32 dev v1"],
               [second, six], [])
        change([f"address add {second}/32 dev v2", f"address delete {second}/32 dev v1"],
               [six], [second])
        change([f"address add {address}/24 dev v2" for address in many], [six], [second, *many])
        change([f"address delete {many[-1]}/24 dev v2"], [six], [second, *many[:-1]])
        change(["link set v1 down", "address flush dev v2 to 198.18.1.0/24"], [], [second])
    finally:
        a.run("ip link delete v1; ip link delete v2")
    wait_until(lambda: a.read(f"{DEBUGFS}/addresses") == before, "nothing is left of them", 30)
