# SPDX-License-Identifier: GPL-2.0-only
"""Whose each instruction of a guest is. This is the host's end of plugin.c."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ..rig import Guest, RigError, programs

SYMBOL_SECONDS = 180
RDS_MODULES = ("rdsx", "rds", "rds_rdma")
ADAPTERS = ("rdma_rxe", "siw")

# The values of enum kind, for the kernel's own functions. Most are helpers.
KINDS = {"__schedule": "s", "do_idle": "s", "try_to_wake_up": "w",
         "handle_softirqs": "r", "__do_softirq": "r", "ret_from_fork_asm": "r"}
THUNK = re.compile(r"^__x86_indirect_|^__SCT__|_return_thunk$")

# In the order of enum owner.
OWNERS = REST, MODULE, ADAPTER, SCHEDULER, WAKE = (
    "rest of the kernel", "RDS module", "soft adapter", "scheduler",
    "scheduler, waking a task for the RDS module")
USER = "user space"


class Place(NamedTuple):
    owner: str
    caller: str  # the RDS module's innermost function, if the owner is MODULE or WAKE
    helper: str  # the function of the kernel that it called, if any
    function: str


class Reading(NamedTuple):
    counts: Counter[Place]
    icount: int  # QEMU's own count of all instructions
    strays: int  # times that the RDS module resumed while the plugin had another owner on record


def plugin() -> Path:
    return programs.host_library(Path(__file__).with_name("plugin.c"))


def _symbols(guest: Guest) -> list[tuple[int, str, str]]:
    """The address, kind and name of each function, in order."""
    lines = map(str.split, guest.read("/proc/kallsyms", SYMBOL_SECONDS).splitlines())
    text = [(int(address, 16), name, "".join(module).strip("[]"))
            for address, section, name, *module in lines if section in "tTwW"]
    marks = {name: address for address, name, _ in text}
    entry = range(marks["__entry_text_start"], marks["__entry_text_end"])
    found = {0: ("r", USER)}
    for address, name, module in text:
        if name.startswith("__pfx_"):
            continue
        name = name.split(".")[0]  # the compiler's parts and copies of a function
        kind = ("m" if module in RDS_MODULES else "a" if module in ADAPTERS else
                "e" if address in entry else "t" if THUNK.search(name) else
                KINDS.get(name, "h"))
        # Of several names for an address, one may be only the mark of a section.
        if address not in found or kind != "h":
            found[address] = kind, f"{name} [{module}]" if module and kind != "m" else name
    return [(address, *found[address]) for address in sorted(found)]


class Meter:
    """Of a guest that runs with plugin(). Make it once, when the modules are loaded."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        symbols = _symbols(guest)
        self._names = [name for _, _, name in symbols]
        guest.qemu.plugin_line.settimeout(SYMBOL_SECONDS)
        guest.qemu.plugin_line.sendall("".join([
            f"{len(symbols)}\n", *(f"{address:x} {kind}\n" for address, kind, _ in symbols)
        ]).encode())

    def read(self) -> Reading:
        qemu, names = self._guest.qemu, self._names
        counts: Counter[Place] = Counter()
        with qemu.paused(), qemu.plugin_line.makefile() as lines:
            qemu.plugin_line.sendall(b"\n")
            for line in lines:
                numbers = list(map(int, line.split()))
                if len(numbers) == 1:
                    return Reading(counts, qemu.icount(), numbers[0])
                owner, caller, helper, function, count = numbers
                counts[Place(OWNERS[owner] if function else USER, names[caller] if caller else "",
                             names[helper] if helper else "", names[function])] += count
        raise RigError(f"the plugin of guest {self._guest.name} does not answer")
