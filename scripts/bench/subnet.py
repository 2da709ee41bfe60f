# SPDX-License-Identifier: GPL-2.0-only
"""Path queries and recovery times among three InfiniBand nodes whose subnet manager is stopped."""

import itertools
from collections.abc import Callable

from ..rig import Cluster, Guest, Node, Timeout, boot_cluster
from . import recovery

OUTAGE_SECONDS = 8
RESETS = 5

# By fault: `seconds`, or why there are none, and the `queries` that the RDS modules sent.
Outcomes = dict[str, dict[str, float | str]]


def _ring(cluster: Cluster) -> list[tuple[Guest, Guest]]:
    return list(itertools.pairwise([*cluster, cluster.guests[0]]))


def _queries(cluster: Cluster) -> int:
    return sum(guest.softib_counters()["path_queries_cm"] for guest in cluster)


def _resets(cluster: Cluster) -> float:
    """By turns from the node that first connected, and from the one that accepted."""
    ring = _ring(cluster)
    return max(recovery.broken_qps([(b, a) for a, b in ring] if turn % 2 else ring)
               for turn in range(RESETS))


def _outage(cluster: Cluster) -> float:
    port = cluster.guests[1].port

    def cut(silent: bool) -> None:
        port.silent = silent

    return recovery.outage(_ring(cluster), cut, OUTAGE_SECONDS)


FAULTS: dict[str, tuple[str, Callable[[Cluster], float]]] = {
    "reset": (f"All three QPs break, worst of {RESETS}", _resets),
    "outage": (f"One node's switch port is silent for {OUTAGE_SECONDS} s", _outage),
}


def _measure(module: str, fault: Callable[[Cluster], float]) -> dict[str, float | str]:
    with boot_cluster([Node("6.12", module, mitigations=True)] * 3, ["ib"], load=False) as cluster:
        cluster.each(recovery.load_with_defaults)
        for guest, peer in _ring(cluster):
            guest.run(f"rdsx ping -c 1 -W {recovery.PATIENCE} {peer.ipv4}")
        cluster.manager.pause()
        before = _queries(cluster)
        seconds: float | str
        try:
            seconds = fault(cluster)
        except Timeout:
            seconds = f"over {recovery.PATIENCE}"
        return {"seconds": seconds, "queries": _queries(cluster) - before}


def measure(module: str) -> Outcomes:
    """Each fault gets fresh guests, since a module may not survive the one before."""
    return {name: _measure(module, fault) for name, (_, fault) in FAULTS.items()}
