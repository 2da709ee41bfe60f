# SPDX-License-Identifier: GPL-2.0-only
"""Find what a healthy kernel never logs."""

import re

from .host import tail

TROUBLE = re.compile("|".join([
    r"\bWARNING:", r"\bBUG\b", r"\b(KASAN|KCSAN|UBSAN):", r"\bOops\b", r"Kernel panic",
    r"general protection fault", r"Call Trace:", r"blocked for more than \d+ seconds",
    r"rcu.*detected.* stall", r"INFO: trying to register non-static key",
    r"turning off the locking correctness validator", r"list_(add|del) (corruption|double)",
    r"unregister_netdevice: waiting for", r"Kernel memory leak detector disabled",
]))


def trouble(log: str) -> str:
    """The log from just before its first sign of trouble, or "" if it has none."""
    match = TROUBLE.search(log)
    if not match:
        return ""
    return "\n".join([tail(log[:match.end()], 5) + log[match.end():].partition("\n")[0],
                      *log[match.end():].splitlines()[1:150]])
