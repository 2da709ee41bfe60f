# SPDX-License-Identifier: GPL-2.0-only
"""Where a row's instructions go, by sampling with perf in both guests."""

import re
import signal
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..rig import Guest, Job, Pair, RigError
from .measure import RUN_SECONDS, prepare, warm_up
from .rows import CONTENDERS, ROWS, Row

PERIOD = 100_003  # instructions; a prime, so that it falls into step with no loop
SHARE_ECHOES = 12_000  # about a thousand samples of the module
TOP = 30
DATA = "/tmp/perf.data"

RDS_MODULES = ("rdsx", "rds", "rds_rdma")
SCHEDULER = ("__schedule", "try_to_wake_up", "do_idle")
HALT = re.compile(r"safe_halt$|^default_idle$")


class Symbol(NamedTuple):
    address: int
    name: str
    module: str


USER = Symbol(0, "(user space)", "")


class Symbols:
    """A guest's kallsyms. Debian 12's perf cannot name the symbols of newer kernels."""

    def __init__(self, guest: Guest) -> None:
        lines = guest.run("grep -i '^[0-9a-f]* [tw] ' /proc/kallsyms | grep -v ' __pfx_'",
                          RUN_SECONDS).stdout.splitlines()
        self._table = sorted([USER, *(Symbol(int(address, 16), name, "".join(rest).strip("[]"))
                                      for address, _, name, *rest in map(str.split, lines))])

    def find(self, address: int) -> Symbol:
        return self._table[bisect_right(self._table, address, key=lambda s: s.address) - 1]


def owner(stack: list[Symbol]) -> str:
    """A sample belongs to the innermost frame that is RDS, the soft adapter or the scheduler."""
    for frame in stack:
        if frame.module in RDS_MODULES:
            return "RDS module"
        if frame.module in ("rdma_rxe", "siw"):
            return "soft adapter"
        if frame.name in SCHEDULER:
            return "scheduler"
        if frame.name in ("handle_softirqs", "__do_softirq") or frame.name.startswith("asm_"):
            break  # the outer frames are only what was interrupted
    return "user space" if stack[0] is USER else "rest of the kernel"


def stacks(guest: Guest) -> Iterator[list[Symbol]]:
    """The samples taken while the guest was busy, innermost frame first."""
    symbols = Symbols(guest)
    text = guest.run(f"perf script -i {DATA} -F ip", RUN_SECONDS).stdout
    for sample in text.split("\n\n"):
        stack = [symbols.find(int(word, 16)) for word in sample.split()]
        if stack and not HALT.search(stack[0].name):
            yield stack


def start_perf(guest: Guest) -> Job:
    job = guest.spawn(f"exec perf record -q -a -g -B -N -e cpu-clock -c {PERIOD} -o {DATA} "
                      "-- sh -c 'echo recording; exec sleep infinity'")
    job.wait_for("recording", RUN_SECONDS)
    return job


def sample(pair: Pair, contender: str, row: Row, count: int) -> list[list[Symbol]]:
    warm_up(pair, contender, row)
    with prepare(pair, contender, row, count) as run:
        recorders = [start_perf(guest) for guest in pair]
        run.drive()
        for job in recorders:
            job.signal(signal.SIGINT)
        for job in recorders:
            job.wait(RUN_SECONDS, check=False)

    samples = [stack for guest in pair for stack in stacks(guest)]
    if not samples:
        raise RigError("perf took no samples")
    return samples


def own_share(pair: Pair, contender: str, scale: int) -> int:
    """The instructions of one echo that are the RDS module's, on both nodes."""
    count = SHARE_ECHOES * scale
    samples = sample(pair, contender, ROWS["echo"], count)
    return sum(owner(stack) == "RDS module" for stack in samples) * PERIOD // count


def profile(pair: Pair, contender: str, row: Row, scale: int) -> str:
    count = row.counts[1] * scale
    samples = sample(pair, contender, row, count)
    owners = Counter(map(owner, samples))
    functions = Counter(f"{top.name} [{top.module}]" if top.module else top.name
                        for top, *_ in samples)
    ours = Counter(stack[0].name for stack in samples if owner(stack) == "RDS module")

    lines = [f"{CONTENDERS[contender].title}, {row.title}: "
             f"{len(samples):,} samples of {count:,} operations"]
    for title, counter in (("owner", owners), ("function", functions),
                           ("function, within the RDS module's share", ours)):
        if counter:
            lines += ["", f" share  per operation  {title}"]
        lines += [f"{hits / len(samples):6.1%}  {hits * PERIOD / count:13,.0f}  {name}"
                  for name, hits in counter.most_common(TOP)]
    return "\n".join(lines)
