# SPDX-License-Identifier: GPL-2.0-only
"""What a module left behind.

The debug kernel counts allocations by call site, and warns of a module's own when it is unloaded.
kmemleak also finds what the kernel allocated on the module's behalf, and slows a guest badly.
"""

import bisect
import os
import re

KMEMLEAK = os.environ.get("RDSX_KMEMLEAK") == "1"

# Prints bytes, calls and the place. Only rdsx and programs make these ids.
CM_IDS = "grep -F func:__rdma_create_id /proc/allocinfo"

FILE = "/sys/kernel/debug/kmemleak"

# An object is reported once it is 5 s old and two scans have found it unchanged.
SCAN = f"set -e; sleep 5; echo scan >{FILE}; sleep 1; echo scan >{FILE}; cat {FILE}"


def without_the_cores_own(report: str) -> str:
    """iw_cm leaks a request that comes just as its listener is destroyed, before any user sees it.

    Only then is its copy of the private data lost, and with that what siw made for the request.
    """
    leaks = re.split(r"(?m)^(?=unreferenced object)", report)
    if any(re.search(r"(?s)cm_event_handler.*siw_proc_mpareq", leak) for leak in leaks):
        leaks = [leak for leak in leaks if "siw_cm_work_handler" not in leak]
    return "".join(leaks)


def name_addresses(report: str, kallsyms: str) -> str:
    """Name the frames of an unloaded module, from its former lines of /proc/kallsyms."""
    symbols = sorted((int(words[0], 16), words[2])
                     for words in map(str.split, kallsyms.splitlines()))

    def name(match: re.Match[str]) -> str:
        address = int(match[0], 16)
        index = bisect.bisect_right(symbols, address, key=lambda symbol: symbol[0])
        if not index or address - symbols[index - 1][0] > 0x10000:
            return match[0]
        start, symbol = symbols[index - 1]
        return f"{symbol}+{address - start:#x}"

    return re.sub(r"0xffffffff[0-9a-f]{8}\b", name, report)
