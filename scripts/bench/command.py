# SPDX-License-Identifier: GPL-2.0-only
"""How long the command takes on a crowded node, today's beside the last release's."""

import time
from collections.abc import Callable

from ..rig import Guest, Node, boot_guest, release
from ..rig.guest import SYSCTLS
from .measure import KERNEL, RUN_SECONDS

CONNECTIONS, SOCKETS = 16384, 100_000
NODE = Node(KERNEL, memory=2048, mitigations=True, parallel=True)
# By title: the programs that make the crowd, what each says when it has, and the commands to time.
# One socket's send buffer does not hold a datagram for each connection.
CROWDS = {
    f"{CONNECTIONS:,} connections": (
        [f"scatter {{}} 198.18.{half}.1 {CONNECTIONS // 2}" for half in (0, 128)], "sent",
        ("info connections", "metrics")),
    f"{SOCKETS:,} sockets": ([f"netlink hold {SOCKETS}"], "holding", ("info sockets", "metrics")),
}

# By command and crowd, and by contender.
Seconds = dict[str, dict[str, float]]


def _time(guest: Guest, command: str) -> float:
    start = time.monotonic()
    guest.run(f"{command} >/dev/null", RUN_SECONDS)
    return round(time.monotonic() - start, 2)


def measure(say: Callable[[str], None]) -> Seconds:
    """Each command runs on its own module. The peers of the connections are absent."""
    seconds: Seconds = {}
    tree = release.build()
    for crowd, (programs, ready, commands) in CROWDS.items():
        for contender, tool in (("rdsx", "rdsx"), ("release", f"{tree}/tools/rdsx/rdsx")):
            say(f"{contender}: timing the command among {crowd}")
            with boot_guest(NODE, "rxe") as guest:
                if contender == "release":
                    release.load(guest, tree)
                guest.write(f"{SYSCTLS}/max_connections", str(2 * CONNECTIONS))
                guest.run(f"ip route add 198.18.0.0/16 dev {guest.netdev}; {tool} --help")
                for program in programs:
                    guest.spawn(f"exec {program.format(guest.ipv4)}").wait_for(ready, RUN_SECONDS)
                for words in commands:
                    row = seconds.setdefault(f"rdsx {words}, {crowd}", {})
                    row[contender] = _time(guest, f"{tool} {words}")
    return seconds
