# SPDX-License-Identifier: GPL-2.0-only
"""Connect the user's terminal to a shell in each guest, one at a time."""

import os
import select
import shlex
import shutil
import socket
import sys
import termios
import tty
from contextlib import ExitStack

from .cluster import Cluster
from .guest import Guest

SWITCH = b"\x1d"  # Ctrl-]


def attach(cluster: Cluster, exports: str) -> None:
    """Return when any shell exits."""
    for guest in cluster:
        print(f"Guest {guest.name} is {guest.ipv4} (${guest.name.upper()}), on {cluster.fabric}.")
    print("Ctrl-] goes on to the next; 'exit' stops them all.", flush=True)
    keyboard = sys.stdin.fileno()
    with ExitStack() as stack:
        lines = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in cluster]
        for guest, line in zip(cluster, lines):
            line.connect(str(guest.qemu.terminal))
        shells = [guest.spawn(f"{exports}; {_shell(guest)}") for guest in cluster]
        stack.callback(termios.tcsetattr, keyboard, termios.TCSADRAIN, termios.tcgetattr(keyboard))
        tty.setraw(keyboard)

        # What the hidden guest prints waits here, so that its programs never block.
        unseen = {line: b"" for line in lines}
        shown = 0
        while all(shell.running() for shell in shells):
            ready = select.select([keyboard, *(line.fileno() for line in lines)], [], [], 0.2)[0]
            for line in lines:
                if line.fileno() in ready:
                    unseen[line] += line.recv(65536)
            if keyboard in ready:
                keys = os.read(keyboard, 4096)
                if not keys:
                    break
                for index, part in enumerate(keys.split(SWITCH)):
                    if index:
                        shown = (shown + 1) % len(lines)
                        _show(f"\r\n--- guest {cluster.guests[shown].name} ---\r\n".encode())
                        part = part if unseen[lines[shown]] else b"\n" + part  # for a prompt
                    lines[shown].sendall(part)
            _show(unseen[lines[shown]])
            unseen[lines[shown]] = b""


def _shell(guest: Guest) -> str:
    columns, rows = shutil.get_terminal_size()
    term = shlex.quote(os.environ.get("TERM", "vt100"))
    return (f"exec <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; "
            f"TERM={term} PS1='{guest.name}:\\w# ' exec setsid --wait --ctty bash --norc -i")


def _show(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
