# SPDX-License-Identifier: GPL-2.0-only
"""What one socket keeps in flight: its rate over a long wire, times the round trip."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, TypedDict

from ..rig import Guest, Node, Pair, RigError
from . import memory
from .measure import KERNEL, boot
from .offer import Load, offering
from .rows import CONTENDERS, KIB

NODE = Node(KERNEL, cpus=1)
CALLS = ("classic", "ring")
REST_SECONDS = 10  # after a stream, until its memory is read again


class Row(NamedTuple):
    title: str
    load: Load
    stream: bool = False  # in bytes, with the memory, and only on siw: rxe has a window of its own


ROWS = {
    "request": Row("1 KiB requests", Load("request", KIB, 64)),
    "write": Row("8 KiB WRITEs", Load("write", 8 * KIB, 32)),
    "read": Row("8 KiB READs", Load("read", 8 * KIB, 32)),
    "mixed": Row("READs and WRITEs in turn", Load("mixed", 8 * KIB, 32)),
    "cycle": Row("map, request, WRITE, reply", Load("cycle", 8 * KIB, 32)),
    "stream-1k": Row("1 KiB stream", Load("request", KIB, 96, burst=64), stream=True),
    "stream-256k": Row("256 KiB stream", Load("request", 256 * KIB, 24), stream=True),
}


class Timing(NamedTuple):
    """In round trips, and for `stretch` as a factor of the round trip."""

    stretch: int
    warm_up: int
    counted: int


# An emulator needs seconds to move a stream's megabytes.
TIMING = {False: Timing(1, 8, 12), True: Timing(4, 7, 6)}

# Neither TCP's buffers, nor its slow start, nor a timeout at the sudden delay may be what binds.
OPEN_TCP = """set -e
    cd /proc/sys/net/ipv4
    echo 4096 33554432 33554432 | tee tcp_rmem >tcp_wmem
    echo 131072 131072 131072 >tcp_mem
    echo 0 | tee tcp_slow_start_after_idle tcp_early_retrans >tcp_recovery
    echo reno >tcp_congestion_control
    ip route change $(ip route show dev {0}) dev {0} initcwnd 8000 initrwnd 8000 rto_min 10s
"""


class Outcome(TypedDict, total=False):
    offered: int  # operations, or for a stream bytes
    in_flight: float
    round_trip_ms: int
    # Before, during and after a stream, both nodes added up.
    memory_kib: list[int]
    buffers: list[int]
    error: str


# By contender, row and carrier.
Outcomes = dict[str, dict[str, dict[str, Outcome]]]

_ports = itertools.count(6000)


def carriers(contender: str, calls: Sequence[str]) -> list[str]:
    module = CONTENDERS[contender].client
    if module == "none":
        return ["verbs"]
    return list(calls) if module == "rdsx" else ["classic"]


@contextmanager
def _delayed(pair: Pair, round_trip: float) -> Iterator[None]:
    for guest in pair:
        guest.port.shape(delay=round_trip / 2)
    try:
        yield
    finally:
        pair.a.port.switch.end_shaping()


def _measure(pair: Pair, carrier: str, row: Row, round_trip_ms: int, idle_kib: int) -> Outcome:
    load, timing = row.load, TIMING[row.stream]
    round_trip = round_trip_ms * timing.stretch / 1000
    unit = load.size * load.burst if row.stream else 1
    outcome = Outcome(offered=load.depth * unit, round_trip_ms=round_trip_ms * timing.stretch)

    def read_memory() -> None:
        if row.stream and carrier != "verbs":
            outcome.setdefault("memory_kib", []).append(
                sum(map(memory.unaccounted_kib, pair)) - idle_kib)
            outcome.setdefault("buffers", []).append(sum(map(memory.buffers, pair)))

    with offering(pair, carrier, load, next(_ports), timing.warm_up * round_trip,
                  timing.counted * round_trip) as offer:
        read_memory()
        with _delayed(pair, round_trip):
            offer.start()
            outcome["in_flight"] = round(offer.rate() * round_trip * unit, 1)
            read_memory()
        offer.stop()
        if "buffers" in outcome:
            time.sleep(REST_SECONDS)
            read_memory()
    for guest in pair:
        guest.check_log()
    return outcome


def _open_tcp(guest: Guest) -> None:
    guest.run(OPEN_TCP.format(guest.netdev))


def measure(contenders: Sequence[str], rows: Sequence[str], calls: Sequence[str],
            round_trip_ms: int, say: Callable[[str], None]) -> Outcomes:
    """The contenders of one fabric, side by side. None starts while another boots."""
    booted = threading.Barrier(len(contenders))
    busy = threading.Lock()  # for the loads of datagrams, which take much of the host

    def run(contender: str) -> dict[str, dict[str, Outcome]]:
        who = CONTENDERS[contender]
        todo = [(name, carrier) for name in rows for carrier in carriers(contender, calls)
                if who.fabric == "siw" or not ROWS[name].stream]
        outcomes: dict[str, dict[str, Outcome]] = {name: {} for name, _ in todo}
        while todo:
            up = False
            try:
                with boot(contender, NODE) as pair:
                    if who.fabric == "siw":
                        pair.each(_open_tcp)
                    idle_kib = sum(map(memory.unaccounted_kib, pair))
                    up = True
                    with suppress(threading.BrokenBarrierError):
                        booted.wait()
                    booted.abort()
                    while todo:
                        name, carrier = todo[0]
                        with ExitStack() as held:
                            if ROWS[name].load.kind == "request":
                                held.enter_context(busy)
                            outcome = _measure(pair, carrier, ROWS[name], round_trip_ms, idle_kib)
                        say(f"{who.title}, {carrier}, {ROWS[name].title}: "
                            f"{outcome['in_flight']:,} in flight")
                        outcomes[name][carrier] = outcome
                        del todo[0]
            except RigError as error:
                for name, carrier in todo[:1] if up else todo[:]:
                    say(f"{who.title}, {carrier}, {ROWS[name].title}: failed")
                    outcomes[name][carrier] = Outcome(error=str(error))
                    del todo[0]
            finally:
                booted.abort()
        return outcomes

    pool = ThreadPoolExecutor(len(contenders))
    futures = {contender: pool.submit(run, contender) for contender in contenders}
    pool.shutdown(wait=False)  # so that Ctrl-C gets through
    return {contender: future.result() for contender, future in futures.items()}
