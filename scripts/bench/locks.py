# SPDX-License-Identifier: GPL-2.0-only
"""Which locks rdsx waits for, by the kernel's lock statistics, with four connections busy."""

import re
from collections.abc import Iterator

from ..rig import Node, Pair, RigError, boot_pair

CONNECTIONS = 4
LOADS = {"datagrams": "-d 4 -q 256", "8 KiB datagrams": "-d 4 -q 8K", "RDMA": "-d 4 -D 8K"}

# Statistics are kept by class. These classes have a lock for each connection or socket.
UNSHARED = ("&conn->lock", "&cache->lock", "&inbox->lock", "&rs->mutex", "&rs->read_mutex",
            "&shard->lock")

# By load and class: `acquisitions` by anyone, `contentions` in rdsx, and whether it is `shared`.
Contended = dict[str, dict[str, dict[str, int | bool]]]


def _classes(text: str) -> Iterator[tuple[str, dict[str, int | bool]]]:
    """A class has its totals, the places that waited, and the places that they waited for."""
    for block in re.split(r"^\.{9,}$", text, flags=re.M):
        totals = re.search(r"^ *(\S+?)(?:-[RW])?: +(?:[\d.]+ +){7}(\d+)", block, re.M)
        places = re.split(r"^ +-+$", block, flags=re.M)[1:2]
        waits = sum(map(int, re.findall(r"(\d+) +\[<\S+>\] \S+ \[rdsx\]", "".join(places))))
        if totals and waits:
            yield totals[1], {"acquisitions": int(totals[2]), "contentions": waits,
                              "shared": totals[1].split("#")[0] not in UNSHARED}


def _traffic(pair: Pair, load: str, seconds: int, first_port: int) -> None:
    a, b = pair
    ports = {tos: first_port + 10 * tos for tos in range(CONNECTIONS)}
    jobs = [b.spawn(f"exec rdsx stress -r {b.ipv4} -p {port}") for port in ports.values()]
    jobs += [a.spawn(f"exec rdsx stress -r {a.ipv4} -s {b.ipv4} -p {port} -Q {tos} -T {seconds} "
                     f"{load}") for tos, port in ports.items()]
    for job in jobs:
        job.wait(300)


def measure() -> Contended:
    contended: Contended = {}
    with boot_pair(Node(parallel=True), Node()) as pair:
        pair.each(lambda guest: guest.reload_module("strict=0"))  # it has one lock for all
        _traffic(pair, LOADS["RDMA"], 1, 20000)
        pair.a.write("/proc/sys/kernel/lock_stat", "1")
        for index, (name, load) in enumerate(LOADS.items()):
            pair.a.write("/proc/lock_stat", "0")
            _traffic(pair, load, 15, 20100 + 100 * index)
            contended[name] = dict(_classes(pair.a.read("/proc/lock_stat")))
    if not any(contended.values()):
        raise RigError("no wait by rdsx in /proc/lock_stat, even for a connection's own lock")
    return contended
