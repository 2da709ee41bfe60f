# SPDX-License-Identifier: GPL-2.0-only
"""Two QEMU guests on a soft RDMA fabric. See Documentation/testing.md."""

from .errors import BuildError, CommandError, GuestError, RigError, Timeout
from .guest import Guest
from .job import Job, Result
from .node import Node
from .pair import Pair, boot_guest, boot_pair
from .wait import wait_until

__all__ = [
    "BuildError", "CommandError", "Guest", "GuestError", "Job", "Node", "Pair",
    "Result", "RigError", "Timeout", "boot_guest", "boot_pair", "wait_until",
]
