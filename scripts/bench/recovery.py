# SPDX-License-Identifier: GPL-2.0-only
"""How long recovery from a fault takes, by the clock, with default settings."""

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..rig import Guest, Node, Pair, RigError, boot_cluster
from ..rig.errors import Timeout

PATIENCE = 30  # seconds, as in tests/programs/recovery.c
CUT_SECONDS = (0.3, 1.7, 3.1, 5.4)  # across the retry and heartbeat timers

# A column's title, and what its guests run.
COLUMNS = {
    "rdsx": ("rdsx", Node("6.12", mitigations=True), "rxe"),
    "intree": ("in-tree", Node("6.12", "intree", mitigations=True), "rxe"),
    "rdsx-siw": ("rdsx, siw", Node("6.12", mitigations=True), "siw"),
    "rdsx-ib": ("rdsx, InfiniBand", Node("6.12", mitigations=True), "ib"),
    "intree-ib": ("in-tree, InfiniBand", Node("6.12", "intree", mitigations=True), "ib"),
    "debug-rxe": ("rdsx, KASAN, rxe", Node(), "rxe"),
    "debug-siw": ("rdsx, KASAN, siw", Node(), "siw"),
    "debug-ib": ("rdsx, KASAN, InfiniBand", Node(), "ib"),
}

Outcome = float | str | None  # seconds, why there are none, or None if the module cannot do it
Ends = Sequence[tuple[Guest, Guest]]  # each sender, and its peer


def load_with_defaults(guest: Guest) -> None:
    guest.patient = False
    guest.load_module()


def broken_qps(ends: Ends) -> float:
    """Each sender breaks its QP. Returns the longest time until a ping was answered."""
    jobs = [guest.spawn(f"exec recovery broken_qp {guest.ipv4} {peer.ipv4}")
            for guest, peer in ends]
    results = [job.wait(3 * PATIENCE, check=False) for job in jobs]
    for result in results:
        if "DEADLINE_MS" in result.stderr:
            raise Timeout(result.stderr)
        if result.code:
            raise RigError(result.stderr)
    return max(int(result.stdout) for result in results) / 1000


def outage(ends: Ends, cut: Callable[[bool], None], seconds: float) -> float:
    """Each sender pings into it. Returns the time from its end to the last answer."""
    jobs = [guest.spawn(f"exec recovery ping_later {guest.ipv4} {peer.ipv4}")
            for guest, peer in ends]
    for job in jobs:
        job.wait_for("connected", PATIENCE)
    cut(True)
    for job in jobs:
        job.signal(signal.SIGUSR1)
    time.sleep(seconds)
    if not any(job.running() for job in jobs):
        raise RigError("the outage held up no ping")
    cut(False)
    start = time.monotonic()
    for job in jobs:
        job.wait(start + PATIENCE - time.monotonic())
    return time.monotonic() - start


def _timed(guest: Guest, command: str) -> float:
    start = time.monotonic()
    guest.run(command, PATIENCE)
    return time.monotonic() - start


def _broken_qp(pair: Pair) -> float:
    return max(broken_qps([(pair.a, pair.b)]) for _ in range(5))


def _cut_path(pair: Pair) -> float:
    return max(outage([(pair.a, pair.b)], lambda cut: pair.a.port.shape(loss=cut), seconds)
               for seconds in CUT_SECONDS)


def _silent_peer(pair: Pair) -> float | None:
    if pair.a.node.module != "rdsx":
        return None
    watcher = pair.a.spawn(f"exec recovery silent_peer {pair.a.ipv4} {pair.b.ipv4}")
    watcher.wait_for("watching")
    start = time.monotonic()
    pair.b.qemu.process.send_signal(signal.SIGSTOP)
    try:
        watcher.wait(PATIENCE)
    finally:
        pair.b.qemu.process.send_signal(signal.SIGCONT)
    return time.monotonic() - start


def _unload(pair: Pair) -> float:
    pinging = pair.b.spawn(f"exec rdsx ping -i 0.01 -I {pair.b.ipv4} {pair.a.ipv4}")
    pinging.wait_for("reply")
    seconds = _timed(pair.a, "rmmod rdsx" if pair.a.node.module == "rdsx" else "rmmod rds_rdma rds")
    pinging.kill()
    pair.a.load_module()
    return seconds


def _delete_adapter(pair: Pair) -> float:
    pair.a.spawn(f"exec recovery hold_region {pair.a.ipv4} {pair.b.ipv4}").wait_for("holding")
    return _timed(pair.a, f"rdma link delete {pair.a.rdma_device}")


@dataclass(frozen=True)
class Fault:
    title: str
    measure: Callable[[Pair], float | None]


FAULTS = {
    "broken-qp": Fault("Traffic resumes after a broken QP, worst of 5", _broken_qp),
    "cut-path": Fault(f"Traffic resumes after a path returns, worst of {len(CUT_SECONDS)}",
                      _cut_path),
    "silent-peer": Fault("A silent peer is reported", _silent_peer),
    "unload": Fault("Unloading while the peer sends", _unload),
    "delete-adapter": Fault("Deleting the adapter under a stopped process's region",
                            _delete_adapter),
}


def measure(column: str) -> dict[str, Outcome]:
    """After a fault that is not survived, the rest get fresh guests."""
    _, node, fabric = COLUMNS[column]
    outcomes: dict[str, Outcome] = {}
    while todo := [name for name in FAULTS if name not in outcomes]:
        with boot_cluster([node, node], [fabric], load=False) as cluster:
            pair = cluster.pair()
            pair.each(load_with_defaults)
            for name in todo:
                try:
                    outcomes[name] = FAULTS[name].measure(pair)
                except Timeout:
                    outcomes[name] = f"over {PATIENCE}"
                    break
    return outcomes
