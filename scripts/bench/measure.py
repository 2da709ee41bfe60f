# SPDX-License-Identifier: GPL-2.0-only
"""Count instructions. With icount and one CPU, a guest's busy nanosecond is one of them."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from ..rig import (CommandError, Guest, Job, Node, Pair, RigError, Timeout, boot_pair, release,
                   wait_until)
from .rows import CONTENDERS, Commands, Row, commands

KERNEL = "6.12"
COUNTED = Node(KERNEL, cpus=1, icount=True, mitigations=True)
RUN_SECONDS = 180
WARM_UP_COUNT = 8

# siw overlooks a frame that comes before its accept has returned, and perftest then waits for ever.
# So the reply, which starts with "MPA " behind the IP and TCP headers, leaves a little later.
DELAY_MPA_REPLY = """set -e
    tc qdisc add dev {0} root handle 1: prio bands 2 priomap 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0
    tc qdisc add dev {0} parent 1:2 netem delay 20ms
    tc filter add dev {0} parent 1: protocol ip u32 match u32 0x4d504120 0xffffffff at 52 flowid 1:2
"""

# What a real adapter would feel, and the counters of rdsx that add up to each.
ADAPTER_WORK = {
    "doorbells": ("ib_tx_doorbells", "mr_chains"),
    "completions": ("ib_tx_completions", "ib_rx_frames", "mr_chains"),
    "interrupts": ("ib_interrupts",),
    "mappings": ("dma_mapped",),
    "inline": ("ib_tx_inline",),
    "buffers": ("buffer_allocated",),
    "user_bytes": ("copy_from_user", "copy_to_user"),
    "kernel_bytes": ("copy_in_kernel",),
}


@dataclass(frozen=True)
class Figure:
    """Instructions per operation on each guest."""

    client: float
    server: float
    adapter: dict[str, float]  # per operation: the programs' sleeps, and what rdsx has counted

    @property
    def total(self) -> float:
        return self.client + self.server

    def __str__(self) -> str:
        return f"{self.total:,.0f}"


@contextmanager
def boot(contender: str, node: Node = COUNTED) -> Iterator[Pair]:
    who = CONTENDERS[contender]
    a, b = (replace(node, module=module) for module in (who.client, who.server))
    tree = release.build() if who.released else None
    with boot_pair(a, b, who.fabric) as pair:
        if tree:
            for guest in pair:
                release.load(guest, tree)
        if who.fabric == "siw":
            pair.b.run(DELAY_MPA_REPLY.format(pair.b.netdev))
        yield pair


@contextmanager
def sharing_a_cpu(pair: Pair, share: bool) -> Iterator[None]:
    """Make the guests take turns on the host.

    Side by side, chance decides how many packets of a long transfer each interrupt serves,
    which moves the total by more than the RDS module's whole share of it.
    """
    def allow(cpus: set[int]) -> None:
        for guest in pair:
            for thread in os.listdir(f"/proc/{guest.qemu.process.pid}/task"):
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), cpus)

    every = os.sched_getaffinity(0)
    allow({min(every)} if share else every)
    yield
    allow(every)


def busy(guest: Guest) -> int:
    text = guest.run("cat /proc/timer_list").stdout

    def field(label: str) -> int:
        if not (match := re.search(rf"{label}[ :]+(\d+) nsecs", text)):
            raise RigError(f"/proc/timer_list of guest {guest.name} has no '{label}'")
        return int(match[1])

    return field("now at") - field("idle_sleeptime") - field("iowait_sleeptime")


@dataclass(frozen=True)
class Run:
    """A server on guest b that is ready for its client on guest a."""

    pair: Pair
    commands: Commands
    server: Job

    def drive(self) -> str:
        """Run the client until both ends have confirmed every operation. Returns their output."""
        client = self.pair.a.spawn(self.commands.client)
        deadline = time.monotonic() + RUN_SECONDS
        try:
            while client.running():
                if not self.server.running():
                    self.server.wait()  # raises if it failed; its client would wait for ever
                if time.monotonic() > deadline:
                    raise Timeout(f"`{self.commands.client}` did not finish in {RUN_SECONDS} s")
                time.sleep(0.02)
            client.wait()
        finally:
            client.signal(9)
        if self.commands.server_exits:
            self.server.wait()
        else:
            self.server.wait_for("complete")
        return client.stdout + self.server.stdout


@contextmanager
def prepare(pair: Pair, contender: str, row: Row, count: int) -> Iterator[Run]:
    both = commands(contender, row, count, pair.a.ipv4, pair.b.ipv4)
    server = pair.b.spawn(both.server)
    try:
        server.wait_for("ready", RUN_SECONDS)
        yield Run(pair, both, server)
    finally:
        server.signal(9)
    server.wait(check=False)


def warm_up(pair: Pair, contender: str, row: Row) -> None:
    """Bring the connection up and the programs into the page cache."""
    if row.workload == "crowd":
        # Heartbeats, and the shrinking of idle rings, are paid by the second.
        pair.each(lambda guest: guest.write("/proc/sys/net/rds/heartbeat_interval_ms", "0"))
        with prepare(pair, contender, row, 0) as run:
            run.drive()
        wait_until(lambda: all(conn["window"] == "1" for guest in pair for conn in guest.conns()),
                   "the connections are idle")
    count = row.counts[0] if contender == "raw-siw" else WARM_UP_COUNT  # see rows.commands()
    with prepare(pair, contender, row, count) as run:
        run.drive()
    for guest in pair:
        busy(guest)


def adapter_work(pair: Pair) -> dict[str, int]:
    """Without what needs a counter that the module lacks."""
    counters = [guest.counters() for guest in pair if guest.node.module == "rdsx"]
    return {work: sum(side[name] for side in counters for name in names)
            for work, names in ADAPTER_WORK.items()
            if counters and all(name in side for side in counters for name in names)}


def cost(pair: Pair, contender: str, row: Row, count: int) -> dict[str, int]:
    """Each guest's instructions, the adapters' work and the programs' sleeps."""
    def instructions() -> dict[str, int]:
        return {"client": busy(pair.a), "server": busy(pair.b)}

    with prepare(pair, contender, row, count) as run:
        before = adapter_work(pair) | instructions()
        sleeps = re.findall(r"^sleeps (\d+)$", run.drive(), re.M)
        after = instructions() | adapter_work(pair)
    return ({name: after[name] - start for name, start in before.items()}
            | ({"sleeps": sum(map(int, sleeps))} if sleeps else {}))


def measure(pair: Pair, contender: str, row: Row, scale: int) -> Figure:
    """After warm_up(), run at two counts. The difference leaves out what is paid per run."""
    few, many = (count * scale for count in row.counts)
    with sharing_a_cpu(pair, row.one_host_cpu):
        short, long = cost(pair, contender, row, few), cost(pair, contender, row, many)
    each = {name: (long[name] - less) / (many - few) for name, less in short.items()}
    figure = Figure(each.pop("client"), each.pop("server"),
                    {name: max(count, 0) for name, count in each.items()})
    if min(figure.client, figure.server) <= 0:
        raise CommandError("the longer run cost no more than the shorter: try a larger --scale")
    for guest in pair:
        guest.check_log()
    return figure


@contextmanager
def counting(contender: str, scale: int) -> Iterator[Callable[[Row], Figure]]:
    """Guests, and a function that measures a row on them."""
    warm: tuple[str, str] | None = None

    def measure_row(row: Row) -> Figure:
        nonlocal warm
        if (row.workload, row.environment) != warm:
            warm_up(pair, contender, row)
            warm = row.workload, row.environment
        return measure(pair, contender, row, scale)

    with boot(contender) as pair:
        yield measure_row
