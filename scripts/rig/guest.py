# SPDX-License-Identifier: GPL-2.0-only
"""One guest: its commands, its RDS module and its health."""

import itertools
import os
import re
import time
from pathlib import Path

from . import host, kernel_log, kmemleak
from .agent import Agent
from .errors import CommandError, GuestError, RigError, Timeout
from .job import Job, Result
from .node import Node
from .qemu import Qemu
from .wait import wait_until

DEBUGFS = "/sys/kernel/debug/rdsx"
MTU = 4200  # room for rxe's largest path MTU, 4096
BOOT_SECONDS = 600
MODULE_SECONDS = 120
ANSWER_SECONDS = 60

# An emulated guest can stand still for longer than the module's defaults allow.
SYSCTLS = "/proc/sys/net/rds"
PATIENT = {"heartbeat_interval_ms": "0", "heartbeat_timeout_ms": "120000",
           "handshake_timeout_ms": "5000"}

# The state and stack of each thread of a program, and of each blocked one of the kernel.
SHOW_SURVIVORS = """for task in /proc/[0-9]*/task/*; do
    read -r id name state _ _ _ _ _ flags _ <$task/stat
    if [ $state = D ] || ! ((flags & 0x200000)); then echo $id $name $state; cat $task/stack; fi
done"""


class Guest:
    netdev = "eth0"
    spare_netdev = "eth1"  # a second link to the peer, which is left down
    rdma_device = "r0"

    def __init__(self, node: Node, folder: Path, name: str) -> None:
        """Start guest "a" or "b". It is usable after set_up()."""
        number, peer = {"a": (1, "b"), "b": (2, "a")}[name]
        self.node = node
        self.name = name
        self.ipv4 = f"192.0.2.{number}"
        self.ipv6 = f"fd00::{number}"
        self.link_local = f"fe80::5054:ff:fe00:{number}"  # from the MAC address
        self.patient = True  # load_module() lengthens rdsx's time-outs
        self.profile = os.environ.get("RDSX_PROFILE", "")  # what a test build is to imitate
        self.strict = os.environ.get("RDSX_STRICT") != "0"  # a test build checks its verbs
        self._place = (folder, name, peer, number)
        self._judged = 0  # how much of the console check_log() has seen
        self._marks = itertools.count(1)
        self._start()

    def _start(self) -> None:
        self.qemu = Qemu(self.node, *self._place)
        self._agent = Agent(self.name, self.qemu.line, lambda: host.tail(self.console(), 80))

    def reboot(self, node: Node, fabric: str) -> None:
        """Cut the power, and come back as `node`. Call it from the thread that made the guest."""
        self.stop()
        self.node = node
        self._start()
        self.set_up(fabric, True)

    def set_up(self, fabric: str | None, load: bool) -> None:
        """Wait for the boot, then bring up the network, the adapter and the module."""
        self._agent.boot.wait(BOOT_SECONDS)
        self.qemu.initrd.unlink()
        add_ipv6 = f"address add {self.ipv6}/64 dev {self.netdev} nodad" if self.node.ipv6 else ""
        script = f"""set -e
            echo {self.name} >/proc/sys/kernel/hostname
            for scope in {'/proc/sys/net/ipv6/conf/*' if self.node.ipv6 else ''}; do
                echo 0 >$scope/accept_dad
            done
            printf '%s\\n' 'link set lo up' 'link set {self.netdev} mtu {MTU} up' \\
                'address add {self.ipv4}/24 dev {self.netdev}' \\
                '{add_ipv6}' | ip -batch -
            """
        if fabric:
            script += f"""
                [ -e /dev/infiniband/rdma_cm ] || modprobe -a rdma_ucm ib_uverbs
                modprobe {'rdma_rxe' if fabric == 'rxe' else fabric}
                rdma link add {self.rdma_device} type {fabric} netdev {self.netdev}
                """
        self.run(script, BOOT_SECONDS)
        if load and self.node.module != "none":
            self.load_module()

    def spawn(self, cmd: str) -> Job:
        """Start a bash command, as root, in /tmp, in a process group of its own."""
        return self._agent.spawn(cmd)

    def run(self, cmd: str, timeout: float = 60, check: bool = True) -> Result:
        """Run a command to its end. One that times out is killed."""
        __tracebackhide__ = True
        job = self.spawn(cmd)
        try:
            return job.wait(timeout, check)
        finally:
            job.signal(9)

    def read(self, path: str, timeout: float = 60) -> str:
        """A file's text. Much quicker than running cat."""
        return self._agent.read(path).wait(timeout).stdout

    def write(self, path: str, text: str, timeout: float = 60) -> None:
        self._agent.write(path, text).wait(timeout)

    def loaded(self, module: str) -> bool:
        return module in (line.split()[0] for line in self.read("/proc/modules").splitlines())

    def tcp_table(self) -> str:
        return self.read("/proc/net/tcp") + self.read("/proc/net/tcp6")

    def tcp_listeners(self) -> set[int]:
        return {int(port, 16) for port in re.findall(r":(\w+) 0+:0000 0A ", self.tcp_table())}

    def wait_for_listener(self, port: int) -> None:
        wait_until(lambda: port in self.tcp_listeners(), f"{self.name} listens on TCP port {port}")

    def counters(self) -> dict[str, int]:
        lines = self.read(f"{DEBUGFS}/counters").splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    def conns(self) -> list[dict[str, str]]:
        lines = self.read(f"{DEBUGFS}/conns").splitlines()
        return [dict(word.split("=", 1) for word in line.split()) for line in lines]

    def break_links(self) -> None:
        self.write(f"{DEBUGFS}/reset", "1\n")

    def load_module(self, parameters: str = "") -> None:
        """Load the node's RDS module, unless it is loaded."""
        module = self._modules()[0]
        if self.loaded(module):
            return
        if self.node.kernel == "debug" and not self.loaded("kunit"):
            self.run("modprobe kunit enable=0", MODULE_SECONDS)  # a test build links its suites
        if module == "rdsx" and self.node.build_flags:
            profile = f"profile={self.profile}" if self.profile else ""
            parameters = f"strict={self.strict:d} {profile} {parameters}"
        self.run(f"modprobe {module} {parameters}", MODULE_SECONDS)
        if module == "rdsx" and self.patient:
            for name, value in PATIENT.items():
                self.write(f"{SYSCTLS}/{name}", value)

    def unload_module(self) -> None:
        """Unload the node's RDS module, if it is loaded."""
        for module in self._modules():
            self._remove(module)

    def reload_module(self, parameters: str = "") -> None:
        self.unload_module()
        self.load_module(parameters)

    def _remove(self, module: str) -> None:
        if self.loaded(module):
            self.run(f"rmmod {module}", MODULE_SECONDS)

    def _modules(self) -> tuple[str, ...]:
        if self.node.module == "none":
            raise RigError(f"guest {self.name} was booted without an RDS module")
        return ("rdsx",) if self.node.module == "rdsx" else ("rds_rdma", "rds")

    def console(self) -> str:
        return self.qemu.console()

    def explain(self, error: RigError) -> str:
        """The error's message, with the end of the console unless it quotes that already."""
        if "--- console" in str(error):
            return str(error)
        return f"{error}\n--- console\n{host.tail(self.console(), 20)}"

    def kill_jobs(self, timeout: float = ANSWER_SECONDS) -> None:
        """Kill every process. Raises GuestError if the guest is silent or one will not die."""
        try:
            self._agent.ping().wait(timeout)
        except Timeout:
            raise GuestError(f"guest {self.name} says nothing for {timeout:g} s") from None
        try:
            self._agent.sweep().wait(timeout)
        except Timeout:
            stacks = self.run(SHOW_SURVIVORS, timeout, check=False).stdout
            raise GuestError(f"guest {self.name}: a process survives SIGKILL\n{stacks}") from None

    def flush_console(self) -> None:
        """Wait until console() has all that the kernel has logged so far."""
        mark = f"rig: mark {next(self._marks)}."
        self.write("/dev/kmsg", f"<2>{mark}\n", ANSWER_SECONDS)
        deadline = time.monotonic() + ANSWER_SECONDS
        while mark not in self.console():
            if time.monotonic() > deadline:
                raise GuestError(f"the console of guest {self.name} says nothing")
            time.sleep(0.02)

    def new_log(self) -> str:
        """All that the kernel has logged since the last call. check_log() will not see it."""
        self.flush_console()
        log = self.console()
        start, self._judged = self._judged, log.rfind("\n") + 1
        return log[start:self._judged]

    def check_log(self) -> None:
        """Raise GuestError if the kernel has logged trouble since the last check."""
        if trouble := kernel_log.trouble(self.new_log()):
            raise GuestError(f"guest {self.name} logged trouble\n--- console\n{trouble}")

    def check_unload(self, module: str = "rdsx") -> None:
        """Unload `module`. Raises GuestError if that fails, logs trouble or leaks."""
        debug = self.node.kernel == "debug"
        symbols = ""
        if debug:
            symbols = self.run(f"grep -F '[{module}]' /proc/kallsyms", check=False).stdout
        try:
            self._remove(module)
        except CommandError as error:
            raise GuestError(f"{module} does not unload: {error}") from None
        leaks = self.run(kmemleak.SCAN, BOOT_SECONDS).stdout if debug else ""
        if leaks := kmemleak.without_the_cores_own(leaks):
            report = kmemleak.name_addresses(leaks, symbols).splitlines()
            raise GuestError("\n".join([f"guest {self.name} leaked memory:", *report[:120]]))
        self.check_log()

    def stop(self) -> None:
        self.qemu.stop()
        self._agent.close()
