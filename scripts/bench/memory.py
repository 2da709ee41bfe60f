# SPDX-License-Identifier: GPL-2.0-only
"""The memory that an RDS module holds, on a kernel that does not count it by module."""

import re

from ..rig import Guest

PAGE_KIB = 4
ACCOUNTED = ("MemFree", "Buffers", "Cached", "AnonPages", "SReclaimable", "PageTables",
             "KernelStack")


def unaccounted_kib(guest: Guest) -> int:
    """All that is not free, a cache, a program's or TCP's. Only its changes mean anything."""
    text = guest.run("cat /proc/meminfo /proc/zoneinfo /proc/net/sockstat").stdout
    info = {name: int(kib) for name, kib in re.findall(r"^(\w+): +(\d+) kB", text, re.M)}
    # Each CPU has free pages that MemFree leaves out.
    pages = sum(map(int, re.findall(r"^(?: +count:|TCP:.* mem) +(\d+)", text, re.M)))
    return info["MemTotal"] - sum(info[name] for name in ACCOUNTED) - pages * PAGE_KIB


def buffers(guest: Guest) -> int:
    """The send and receive buffers of rdsx."""
    counters = guest.counters()
    return counters["buffer_allocated"] - counters["buffer_freed"]
