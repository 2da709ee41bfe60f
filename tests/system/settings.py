# SPDX-License-Identifier: GPL-2.0-only
"""Changing rdsx's sysctls for a while."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scripts.rig import Guest

SYSCTLS = "/proc/sys/net/rds"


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
