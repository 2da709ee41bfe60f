# SPDX-License-Identifier: GPL-2.0-only
"""QEMU guests on soft RDMA fabrics. See Documentation/testing.md."""

from .adapter import FABRICS, Adapter
from .cluster import Cluster, Pair, boot_cluster, boot_guest, boot_pair
from .errors import BuildError, CommandError, GuestError, RigError, Timeout
from .guest import Guest
from .job import Job, Result
from .node import Node
from .wait import wait_until

__all__ = [
    "FABRICS", "Adapter", "BuildError", "Cluster", "CommandError", "Guest", "GuestError", "Job",
    "Node", "Pair", "Result", "RigError", "Timeout", "boot_cluster", "boot_guest", "boot_pair",
    "wait_until",
]
