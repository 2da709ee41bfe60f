# SPDX-License-Identifier: GPL-2.0-only
"""Which locks rdsx waits for, with many sockets busy between one pair of addresses.

The kernel's statistics name the classes that were contended, but not the locks. A trace of those
classes then shows how many locks each has, and how many of the programs take the same one.
"""

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack

from ..rig import Guest, Node, Pair, RigError, boot_pair
from ..rig.guest import SYSCTLS
from .offer import Load, offering
from .rows import KIB

SOCKETS = 16  # on each node, each in a program of its own, and talking to one of the other node
LOADS = {"datagrams": Load("request", 256, 4), "8 KiB datagrams": Load("request", 8 * KIB, 4),
         "RDMA": Load("cycle", 8 * KIB, 4)}
SECONDS = 15
TRACE_SECONDS = 8
TRACING = "/sys/kernel/debug/tracing"

# A program may take the locks of the flow that it sends on, and of the one that it receives on.
PROGRAMS_OF_A_FLOW = 2

# By load and class: `acquisitions` by anyone and `contentions` in rdsx; how many `locks` it has,
# the most `programs` that took one of them, and whether that makes it `shared`.
Contended = dict[str, dict[str, dict[str, int | bool]]]

_ports = itertools.count(20000)


def _classes(text: str) -> Iterator[tuple[str, int, int]]:
    """A class has its totals, the places that waited, and the places that they waited for."""
    for block in re.split(r"^\.{9,}$", text, flags=re.M):
        totals = re.search(r"^ *(\S+?)(?:-[RW])?: +(?:[\d.]+ +){7}(\d+)", block, re.M)
        places = re.split(r"^ +-+$", block, flags=re.M)[1:2]
        waits = sum(map(int, re.findall(r"(\d+) +\[<\S+>\] \S+ \[rdsx\]", "".join(places))))
        if totals and waits:
            yield totals[1], int(totals[2]), waits


def _lock_name(lock_class: str) -> str:
    """Without the numbers that tell classes of one name apart."""
    return re.split("[#/]", lock_class)[0]


def _takers(guest: Guest, names: Collection[str]) -> dict[str, dict[str, set[str]]]:
    """By name and address, the programs that take each lock. An interrupt is nobody's."""
    event = f"{TRACING}/events/lock/lock_acquire"
    guest.write(f"{TRACING}/options/hash-ptr", "0")
    guest.write(f"{TRACING}/trace", "\n")
    guest.write(f"{event}/filter", " || ".join(f'name == "{name}"' for name in names))
    guest.write(f"{event}/enable", "1")
    time.sleep(TRACE_SECONDS)
    guest.write(f"{event}/enable", "0")
    takers: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for task, interrupt, address, name in re.findall(
            r"^ *(.+?) +\[\d+\] ..(.).* lock_acquire: (\w+) (?:try )?(?:read )?(\S+)$",
            guest.read(f"{TRACING}/trace", 600), re.M):
        takers[name][address].update(
            [task] if task.startswith("inflight-") and interrupt == "." else [])
    return takers


def _contended(pair: Pair, load: Load) -> dict[str, dict[str, int | bool]]:
    with ExitStack() as stack:
        offers = [stack.enter_context(offering(pair, "classic", load, next(_ports), 0, SECONDS))
                  for _ in range(SOCKETS)]
        for offer in offers:
            offer.start()
        time.sleep(3)
        pair.a.write("/proc/lock_stat", "0")
        pair.a.write("/proc/sys/kernel/lock_stat", "1")
        time.sleep(SECONDS)
        pair.a.write("/proc/sys/kernel/lock_stat", "0")
        classes = list(_classes(pair.a.read("/proc/lock_stat", 600)))
        takers = _takers(pair.a, {_lock_name(name) for name, _, _ in classes}) if classes else {}
        for offer in offers:
            offer.stop()

    found: dict[str, dict[str, int | bool]] = {}
    for name, acquisitions, contentions in classes:
        locks = takers.get(_lock_name(name), {})
        programs = max(map(len, locks.values()), default=0)
        found[name] = {"acquisitions": acquisitions, "contentions": contentions,
                       "locks": len(locks), "programs": programs,
                       "shared": programs > PROGRAMS_OF_A_FLOW or len(locks) < SOCKETS}
    return found


def measure(say: Callable[[str], None]) -> Contended:
    """With one flow, which shows that sharing is seen, and with one for each socket."""
    contended: Contended = {}
    with boot_pair(Node(parallel=True), Node()) as pair:
        for flows in (1, SOCKETS):
            pair.each(lambda guest: guest.reload_module("strict=0"))  # it has one lock for all
            pair.each(lambda guest: guest.write(f"{SYSCTLS}/flows", str(flows)))
            # Under KASAN the default runs out, and each region is then destroyed after one use.
            pair.each(lambda guest: guest.write(f"{SYSCTLS}/ib/mr_invalidate_timeout_ms", "5000"))
            for name, load in LOADS.items():
                title = f"{name}, {flows} flow{'s' * (flows > 1)}"
                say(f"rdsx: taking lock statistics of {title}")
                contended[title] = _contended(pair, load)
            if flows == 1 and not any(lock["programs"] > PROGRAMS_OF_A_FLOW
                                      for locks in contended.values() for lock in locks.values()):
                raise RigError("no lock of rdsx is seen to be shared, even with one flow for all")
    return contended
