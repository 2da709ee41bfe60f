# SPDX-License-Identifier: GPL-2.0-only
"""The settings of one guest."""

from dataclasses import dataclass
from pathlib import Path

from .errors import RigError
from .kernels import BUILT

MODULES = ("rdsx", "intree", "none")


@dataclass(frozen=True)
class Node:
    kernel: str = "debug"  # one of kernels.NAMES
    module: str = "rdsx"  # what is loaded at boot: one of MODULES
    cpus: int = 2
    icount: bool = False  # one instruction per guest nanosecond
    parallel: bool = False  # a host thread for each CPU, whatever $RDSX_PARALLEL says
    mitigations: bool = False  # of CPU faults, which an emulator lacks and pays dearly for
    poison: bool = False  # of freed memory, which shows some late uses on a stock kernel
    memory: int = 1024  # MiB
    ipv6: bool = True
    programs: bool = True  # build tests/programs and put them on PATH
    hooks: bool = False  # a test build of rdsx even on a stock kernel
    bonds: bool = False  # its rxe can serve under a bond
    root: Path | None = None  # in place of the host's. It brings its own modules and programs
    systemd: bool = False  # that of `root` is process 1, and boots it
    plugin: Path | None = None  # of QEMU. Its argument "fd" is the far end of Qemu.plugin_line

    @property
    def build_flags(self) -> tuple[str, ...]:
        """What make is told when it builds rdsx for this node."""
        if self.kernel == "debug":
            return ("RDSX_TEST=1", "RDSX_UNIT=1")
        return ("RDSX_TEST=1",) if self.hooks or self.kernel in BUILT else ()

    def __post_init__(self) -> None:
        if self.module not in MODULES:
            raise RigError(f"no module '{self.module}': choose from {', '.join(MODULES)}")
        if self.module == "intree" and self.kernel in BUILT:
            raise RigError(f"the {self.kernel} kernel has no in-tree RDS: use a stock kernel")
