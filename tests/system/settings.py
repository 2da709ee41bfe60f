# SPDX-License-Identifier: GPL-2.0-only
"""Changing rdsx's sysctls for a while."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scripts.rig import Guest

SYSCTLS = "/proc/sys/net/rds"
# What the rig lengthens or turns off when it loads the module.
DEFAULT_TIMES = {"heartbeat_interval_ms": 1000, "heartbeat_timeout_ms": 3000,
                 "handshake_timeout_ms": 1000}


@contextmanager
def settings(guests: Iterable[Guest], **values: int) -> Iterator[None]:
    saved = [(guest, f"{SYSCTLS}/{name}", guest.read(f"{SYSCTLS}/{name}"), value)
             for guest in guests for name, value in values.items()]
    try:
        for guest, path, _, value in saved:
            guest.write(path, str(value))
        yield
    finally:
        for guest, path, old, _ in saved:
            guest.write(path, old)
