# SPDX-License-Identifier: GPL-2.0-only
"""What one operation costs at two sizes ten times apart, in instructions on one node."""

import ipaddress
import signal
from collections.abc import Callable
from dataclasses import dataclass

from ..rig import Guest, Pair, wait_until
from ..rig.adapter import ip
from .measure import RUN_SECONDS, boot, busy

ABSENT = "192.0.2.77"
REPEATS = 200  # as in crowds.c
ADDRESS_CHANGES = 20

# By operation and size.
Costs = dict[str, dict[str, int]]


def _between_holds(pair: Pair, case: str, size: int) -> int:
    a = pair.a
    job = a.spawn(f"exec crowds {case} {a.ipv4} {ABSENT} {size}")
    job.wait_for("ready", RUN_SECONDS)
    before = busy(a)
    start = busy(a)  # which itself costs the difference
    job.signal(signal.SIGUSR1)
    job.wait_for("done", RUN_SECONDS)
    cost = busy(a) - start - (start - before)
    job.signal(signal.SIGUSR1)
    job.wait(RUN_SECONDS)
    return cost


def _congestion(pair: Pair, links: int, absent: int) -> float:
    a, b = pair
    a.run(f"crowds ping {a.ipv4} {b.ipv4} {links}", RUN_SECONDS)
    if absent:
        a.run(f"ip route replace 198.18.0.0/16 dev {a.netdev}")
        a.spawn(f"exec scatter {a.ipv4} 198.18.0.1 {absent}").wait_for("sent", RUN_SECONDS)
    return _between_holds(pair, "congestion", 0) / REPEATS / 2


def _address_changes(guest: Guest) -> int:
    change = f"198.19.0.1/32 dev {guest.netdev}"
    start = busy(guest)
    guest.run(f"for _ in $(seq {ADDRESS_CHANGES}); do ip address add {change}; sleep 0.05; "
              f"ip address delete {change}; sleep 0.05; done", RUN_SECONDS)
    return busy(guest) - start


def _addresses(pair: Pair, size: int) -> float:
    """The module's part alone, since the kernel's own grows with the addresses too."""
    a, first = pair.a, ipaddress.ip_address("198.18.0.1")
    a.run(ip(*(f"address add {first + n}/32 dev {a.netdev}" for n in range(size))), RUN_SECONDS)
    wait_until(lambda: a.read("/sys/kernel/debug/rdsx/addresses").count("listening") > size,
               "every address has its listener", RUN_SECONDS)
    with_module = _address_changes(a)
    a.unload_module()
    without = _address_changes(a)
    a.run(f"ip address flush dev {a.netdev} to 198.18.0.0/16", RUN_SECONDS)
    return (with_module - without) / ADDRESS_CHANGES / 2


@dataclass(frozen=True)
class Operation:
    title: str
    small: int
    measure: Callable[[Pair, int], float]


OPERATIONS = {
    "close": Operation("Close one of N sockets with a datagram for an absent peer", 1000,
                       lambda pair, size: _between_holds(pair, "close", size) / size),
    "cancel": Operation("Cancel on one of those N sockets", 1000,
                        lambda pair, size: _between_holds(pair, "cancel", size) / size),
    "regions": Operation("Close a socket with a region, beside N regions of another", 1000,
                         lambda pair, size: _between_holds(pair, "regions", size) / REPEATS),
    "congestion": Operation("A port congests or clears, beside N absent peers", 1000,
                            lambda pair, size: _congestion(pair, 1, size)),
    "announce": Operation("The same, for each of N connected peers", 25,
                          lambda pair, size: _congestion(pair, size, 0) / size),
    "address": Operation("An address comes or goes, beside N others", 50, _addresses),
}


def measure(contender: str) -> Costs:
    costs: Costs = {name: {} for name in OPERATIONS}
    with boot(contender) as pair:
        for name, operation in OPERATIONS.items():
            for size in operation.small, 10 * operation.small:
                for guest in pair:
                    guest.kill_jobs()
                    guest.reload_module()
                costs[name][str(size)] = round(operation.measure(pair, size))
    return costs
