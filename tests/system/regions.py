# SPDX-License-Identifier: GPL-2.0-only
"""Watching the pool of memory regions, for the tests of RDMA."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from scripts.rig import Guest, Pair

SYSCTLS = "/proc/sys/net/rds/ib"
BUSY = ("registering", "in_use", "dirty", "invalidating", "drop", "pinned_pages")
IDLE_SECONDS = 60

# An emulated guest can stand still for longer than the default limits.
PATIENT = {"mr_invalidate_timeout_ms": "20000", "mr_register_timeout_ms": "20000"}


def pool(guest: Guest) -> dict[str, str]:
    """The figures of the guest's one adapter. It has none before its first use."""
    return dict(word.split("=", 1) for word in guest.read("/sys/kernel/debug/rdsx/pools").split())


def wait_idle(guest: Guest, empty: bool = False) -> None:
    """Wait until nothing is registered or pinned and, for `empty`, no region exists."""
    deadline = time.monotonic() + IDLE_SECONDS
    while True:
        figures, counters = pool(guest), guest.counters()
        left = {key: int(figures.get(key, 0)) for key in BUSY}
        left["pins"] = counters["pages_pinned"] - counters["pages_unpinned"]
        if empty:
            left["clean"] = int(figures.get("clean", 0))
            left["regions"] = counters["mr_created"] - counters["mr_destroyed"]
        if not any(left.values()):
            return
        assert time.monotonic() < deadline, f"guest {guest.name} still has {left}"
        time.sleep(0.1)


def rise(guest: Guest, before: dict[str, int]) -> dict[str, int]:
    return {name: value - before[name] for name, value in guest.counters().items()}


@contextmanager
def watched(guests: Pair | list[Guest], **sysctls: str) -> Iterator[None]:
    """Patient limits and these sysctls for a while. Nothing may stay pinned afterwards."""
    ours = [guest for guest in guests if guest.node.module == "rdsx"]
    saved = []
    try:
        for guest in ours:
            for name, value in (PATIENT | sysctls).items():
                path = f"{SYSCTLS}/{name}"
                saved.append((guest, path, guest.read(path)))
                guest.write(path, value)
        yield
        for guest in ours:
            wait_idle(guest)
    finally:
        for guest, path, value in saved:
            guest.write(path, value)
