# SPDX-License-Identifier: GPL-2.0-only
"""The RDS module's own share of a row's instructions, counted exactly."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from ..rig import Pair, RigError
from .measure import COUNTED, boot, prepare, sharing_a_cpu, warm_up
from .owners import MODULE, WAKE, Meter, Place, plugin
from .rows import Row

ROWS = ("echo", "stream", "batch", "ring", "8k", "256k", "rdma-8k", "rdma-1m")
TOLERANCE = 0.001  # QEMU and the plugin differ over an instruction that faults


@dataclass(frozen=True)
class Share:
    """Instructions per operation, both nodes added up."""

    places: dict[Place, float]
    icount: float

    @property
    def total(self) -> float:
        return sum(self.places.values())

    def of(self, owner: str) -> dict[Place, float]:
        return {place: count for place, count in self.places.items() if place.owner == owner}

    def summary(self) -> dict[str, int]:
        own = self.of(MODULE)
        return {"own": round(sum(own.values())),
                "text": round(sum(count for place, count in own.items()
                                  if place.function == place.caller)),
                "waking": round(sum(self.of(WAKE).values())),
                "total": round(self.total)}

    def __str__(self) -> str:
        return f"{self.summary()['own']:,} of its own"


class MeteredPair:
    def __init__(self, pair: Pair, contender: str) -> None:
        self._pair, self._contender = pair, contender
        self._meters: list[Meter] = []
        pair.each(lambda guest: self._meters.append(Meter(guest)))

    def _cost(self, row: Row, count: int) -> tuple[Counter[Place], int]:
        with prepare(self._pair, self._contender, row, count) as run:
            before = [meter.read() for meter in self._meters]
            run.drive()
            after = [meter.read() for meter in self._meters]
        counts: Counter[Place] = Counter()
        icount = 0
        for start, end in zip(before, after):
            if lost := end.strays - start.strays:
                raise RigError(f"the plugin lost track of the RDS module {lost} times")
            counts += end.counts - start.counts
            icount += end.icount - start.icount
        if abs(counts.total() - icount) > TOLERANCE * icount:
            raise RigError(f"the plugin counts {counts.total():,} instructions, QEMU {icount:,}")
        return counts, icount

    def measure(self, row: Row, scale: int) -> Share:
        """At two counts, as measure.measure() does."""
        few, many = (count * scale for count in row.counts)
        warm_up(self._pair, self._contender, row)
        with sharing_a_cpu(self._pair, row.one_host_cpu):
            (short, less), (long, more) = self._cost(row, few), self._cost(row, many)
        for guest in self._pair:
            guest.check_log()
        long.subtract(short)
        return Share({place: count / (many - few) for place, count in long.items()},
                     (more - less) / (many - few))


@contextmanager
def counting(contender: str, scale: int) -> Iterator[Callable[[Row], Share]]:
    """Guests, and a function that measures a row on them."""
    with boot(contender, replace(COUNTED, plugin=plugin())) as pair:
        yield partial(MeteredPair(pair, contender).measure, scale=scale)
