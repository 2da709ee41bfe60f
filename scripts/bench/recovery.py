# SPDX-License-Identifier: GPL-2.0-only
"""How long recovery from a fault takes, by the clock, with default settings."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..rig import Guest, Node, Pair, RigError, boot_pair
from ..rig.errors import Timeout

PATIENCE = 30  # seconds, as in tests/programs/recovery.c
CUTS_MS = (300, 1700, 3100, 5400)  # across the retry and heartbeat timers

# A column's title, and what its guests run.
COLUMNS = {
    "rdsx": ("rdsx", Node("6.12"), "rxe"),
    "intree": ("in-tree", Node("6.12", "intree"), "rxe"),
    "debug-rxe": ("rdsx, KASAN, rxe", Node(), "rxe"),
    "debug-siw": ("rdsx, KASAN, siw", Node(), "siw"),
}

Outcome = float | str | None  # seconds, why there are none, or None if the module cannot do it


def _loss(pair: Pair, percent: int) -> str:
    return f"tc qdisc change dev {pair.a.netdev} root netem limit 100000 loss {percent}%"


def _case(pair: Pair, name: str, arguments: str = "") -> float:
    command = f"recovery {name} {pair.a.ipv4} {pair.b.ipv4} {arguments}"
    result = pair.a.run(command, 3 * PATIENCE, check=False)
    if "DEADLINE_MS" in result.stderr:
        raise Timeout(command)
    if result.code:
        raise RigError(result.stderr)
    return int(result.stdout) / 1000


def _timed(guest: Guest, command: str) -> float:
    start = time.monotonic()
    guest.run(command, PATIENCE)
    return time.monotonic() - start


def _broken_qp(pair: Pair) -> float:
    return max(_case(pair, "broken_qp") for _ in range(5))


def _cut_path(pair: Pair) -> float:
    return max(_case(pair, "cut_path", f"'{_loss(pair, 100)}' {ms} '{_loss(pair, 0)}'")
               for ms in CUTS_MS)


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
    "cut-path": Fault(f"Traffic resumes after a path returns, worst of {len(CUTS_MS)}", _cut_path),
    "silent-peer": Fault("A silent peer is reported", _silent_peer),
    "unload": Fault("Unloading while the peer sends", _unload),
    "delete-adapter": Fault("Deleting the adapter under a stopped process's region",
                            _delete_adapter),
}


def _prepare(guest: Guest, fabric: str) -> None:
    """A new qdisc can kill rxe's management QP, so the adapter comes after it."""
    guest.patient = False
    guest.unload_module()
    guest.run(f"rdma link delete {guest.rdma_device} && "
              f"tc qdisc add dev {guest.netdev} root netem limit 100000 && "
              f"rdma link add {guest.rdma_device} type {fabric} netdev {guest.netdev}")
    guest.load_module()


def measure(column: str) -> dict[str, Outcome]:
    """After a fault that is not survived, the rest get fresh guests."""
    _, node, fabric = COLUMNS[column]
    outcomes: dict[str, Outcome] = {}
    while todo := [name for name in FAULTS if name not in outcomes]:
        with boot_pair(node, node, fabric) as pair:
            pair.each(lambda guest: _prepare(guest, fabric))
            for name in todo:
                try:
                    outcomes[name] = FAULTS[name].measure(pair)
                except Timeout:
                    outcomes[name] = f"over {PATIENCE}"
                    break
    return outcomes
