# SPDX-License-Identifier: GPL-2.0-only
"""Two real nodes over ssh, behind the interface of two guests. $RDSX_SSH replaces `ssh`."""

import io
import json
import os
import shlex
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from . import programs
from .agent import Agent
from .cluster import Pair
from .errors import RigError
from .guest import BOOT_SECONDS, DEBUGFS, Guest
from .node import Node

FIRST_MARK = "rdsx: tests begin"

# In namespaces of their own, our files and processes go when the connection does, and the
# agent's sweep can kill no others.
START = """set -e
    mount -t tmpfs -o exec tmpfs /tmp
    mkdir /tmp/bin
    head -c {size} | tar -xz -C /tmp/bin
    export PATH=/tmp/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp
    exec rig-agent"""


def _programs() -> bytes:
    files = {"rig-agent": programs.agent()} | programs.tools() | programs.test_programs()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
    return archive.getvalue()


class Remote(Guest):
    """A node that has rdsx installed. It cannot be rebooted, and has no `qemu`."""

    def __init__(self, name: str, destination: str, archive: bytes) -> None:
        self.node = Node("installed")
        self.name = name
        self.patient = False
        self.profile = ""
        self._judged = 0
        self._errors = tempfile.TemporaryFile()
        self._log = ""

        start = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
                 "sh", "-c", START.format(size=len(archive))]
        line, theirs = socket.socketpair()
        with theirs:
            self._ssh = subprocess.Popen(
                [*shlex.split(os.environ.get("RDSX_SSH", "ssh")), "-T", "--", destination,
                 f'exec $([ "$(id -u)" = 0 ] || echo sudo -n) {shlex.join(start)}'],
                stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._errors)
        self._agent = Agent(destination, line, self._complaints)
        try:
            line.sendall(archive)
        except OSError:
            pass  # prepare() says why

    def _complaints(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def prepare(self) -> str:
        """Load rdsx, and pick the first interface that it serves. Returns the fabric's kind."""
        self._agent.boot.wait(BOOT_SECONDS)
        self.write("/dev/kmsg", f"{FIRST_MARK}\n")
        self.load_module()
        served = [dict(word.split("=", 1) for word in line.split())
                  for line in self.read(f"{DEBUGFS}/addresses").splitlines()
                  if line.endswith("status=listening")]
        if not served:
            raise RigError(f"node {self.name} has no address on an RDMA adapter: see rdsx doctor")
        self.netdev, self.rdma_device = served[0]["interface"], served[0]["device"]

        interface, = json.loads(self.run(f"ip -json address show dev {self.netdev}").stdout)
        found = {(entry["family"], entry["scope"]): entry["local"]
                 for entry in reversed(interface["addr_info"])}
        try:
            self.ipv4, self.ipv6 = found["inet", "global"], found["inet6", "global"]
            self.link_local = found["inet6", "link"]
        except KeyError:
            raise RigError(f"{self.netdev} of node {self.name} needs an IPv4 address, and a "
                           "global and a link-local IPv6 one") from None
        return "siw" if "fabric=iwarp" in self.read(f"{DEBUGFS}/devices") else "rxe"

    def console(self) -> str:
        return self._log

    def flush_console(self) -> None:
        """Fetch what the kernel has logged since prepare()."""
        self._log = self.run("dmesg").stdout.rpartition(FIRST_MARK)[2]

    def stop(self) -> None:
        self._agent.close()
        self._ssh.terminate()
        self._ssh.wait()
        self._errors.close()


@contextmanager
def connect_pair(destinations: Sequence[str]) -> Iterator[Pair]:
    """Its fabric is "siw" for any iWARP, and "rxe" for InfiniBand and RoCE."""
    archive = _programs()
    with ExitStack() as stack:
        a, b = (Remote(name, destination, archive) for name, destination in zip("ab", destinations))
        stack.callback(a.stop)
        stack.callback(b.stop)
        fabric = a.prepare()
        if b.prepare() != fabric:
            raise RigError("one node has iWARP and the other has not")
        try:
            yield Pair((a, b), fabric)
        finally:
            for node in (a, b):
                node.run("modprobe rdsx", check=False)
