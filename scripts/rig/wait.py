# SPDX-License-Identifier: GPL-2.0-only
"""Wait for what a guest does not announce."""

import time
from collections.abc import Callable

from .errors import Timeout


def wait_until(condition: Callable[[], object], what: str, timeout: float = 120,
               period: float = 0.1) -> None:
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise Timeout(f"timed out waiting until {what}")
        time.sleep(period)
