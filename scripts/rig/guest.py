# SPDX-License-Identifier: GPL-2.0-only
"""One guest: its commands, its RDS module and its health."""

import dataclasses
import itertools
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from . import host, kernel_log, leaks
from .adapter import Adapter
from .agent import Agent
from .errors import CommandError, GuestError, RigError, Timeout
from .job import Job, Result
from .node import Node
from .qemu import Qemu
from .switch import Port
from .wait import wait_until

DEBUGFS = "/sys/kernel/debug/rdsx"
BOOT_SECONDS = 600
MODULE_SECONDS = 120
ANSWER_SECONDS = 60
DRIVERS = {"rxe": "rdma_rxe", "siw": "siw", "ib": "rdma_rxe"}

# An emulated guest can stand still for longer than the module's defaults allow.
SYSCTLS = "/proc/sys/net/rds"
PATIENT = {"heartbeat_interval_ms": "0", "heartbeat_timeout_ms": "3600000",
           "handshake_timeout_ms": "5000"}

# The state and stack of each thread of a program, and of each blocked one of the kernel.
SHOW_SURVIVORS = """for task in /proc/[0-9]*/task/*; do
    read -r id name state _ _ _ _ _ flags _ <$task/stat
    if [ $state = D ] || ! ((flags & 0x200000)); then echo $id $name $state; cat $task/stack; fi
done"""


class Guest:
    def __init__(self, node: Node, folder: Path, name: str, adapters: Sequence[Adapter]) -> None:
        """Start a guest. It is usable after set_up()."""
        self.node = node
        self.name = name
        self.adapters = adapters
        if adapters:
            self.use(adapters[0])
            self.ipv4, self.ipv6 = self.adapter.ipv4, self.adapter.ipv6
            self.link_local = self.adapter.link_local
        self.patient = True  # load_module() lengthens rdsx's time-outs
        self.profile = os.environ.get("RDSX_PROFILE", "")  # what a test build is to imitate
        self.strict = os.environ.get("RDSX_STRICT") != "0"  # a test build checks its verbs
        self._folder = folder
        self._judged = 0  # how much of the console check_log() has seen
        self._marks = itertools.count(1)
        self._start()

    def use(self, adapter: Adapter) -> None:
        """Say which adapter has the guest's addresses."""
        self.adapter, self.netdev, self.rdma_device = adapter, adapter.netdev, adapter.device

    @property
    def port(self) -> Port:
        """The switch port that the cable of its adapter ends in."""
        return self.adapter.port

    @property
    def spare(self) -> Adapter:
        return next(adapter for adapter in self.adapters if adapter.spare)

    def _start(self) -> None:
        for adapter in self.adapters:
            adapter.port.switch.connect(adapter.port, True)
        self.qemu = Qemu(self.node, self._folder, self.name, self.adapters)
        self._agent = Agent(self.name, self.qemu.line, lambda: host.tail(self.console(), 80))

    def power_off(self) -> None:
        self.stop()
        for adapter in self.adapters:
            adapter.port.switch.connect(adapter.port, False)

    def power_on(self, node: Node | None = None) -> None:
        """Boot again, perhaps as another `node`. Call it from the thread that made the guest."""
        self.node = node or self.node
        self._start()
        self.set_up(True)

    def pull_cable(self, adapter: Adapter | None = None) -> None:
        """Both the guest and the switch see the link go down."""
        adapter = adapter or self.adapter
        adapter.port.switch.connect(adapter.port, False)
        self.qemu.set_link(adapter.nic, False)

    def plug_cable(self, adapter: Adapter | None = None) -> None:
        adapter = adapter or self.adapter
        adapter.port.switch.connect(adapter.port, True)
        self.qemu.set_link(adapter.nic, True)

    def _addresses(self, ipv4: str, ipv6: str) -> list[str]:
        return [f"{ipv4}/24", *([f"{ipv6}/64"] if self.node.ipv6 else [])]

    def set_up(self, load: bool, ipoib: bool = True) -> None:
        """Wait for the boot, then bring up the adapters and the module."""
        self._agent.boot.wait(BOOT_SECONDS)
        self.qemu.initrd.unlink()
        adapters = [adapter for adapter in self.adapters if not adapter.spare]
        fabrics = {adapter.fabric for adapter in adapters}
        script = f"""set -e
            echo {self.name} >/proc/sys/kernel/hostname
            for scope in {'/proc/sys/net/ipv6/conf/*' if self.node.ipv6 else ''}; do
                echo 0 >$scope/accept_dad
            done
            ip link set lo up
            """
        if fabrics:
            core = "rdma_ucm ib_uverbs" + " ib_umad" * ("ib" in fabrics)
            drivers = " ".join(DRIVERS[fabric] for fabric in sorted(fabrics))
            script += f"""
                [ -e /dev/infiniband/rdma_cm ] && core= || core='{core}'
                modprobe -a $core {drivers} {'ib_ipoib' * (ipoib and 'ib' in fabrics)}
                """
        for adapter in adapters:
            script += adapter.create(self._addresses(adapter.ipv4, adapter.ipv6) if ipoib else None,
                                     first=True)
        self.run(script, BOOT_SECONDS)
        if load and self.node.module != "none":
            self.load_module()

    def adapter_renewal(self) -> str:
        """A script that deletes the RDMA device and makes it again."""
        return (f"set -e; rdma link delete {self.rdma_device}\n"
                + self.adapter.create(self._addresses(self.ipv4, self.ipv6)))

    def renew_adapter(self) -> None:
        self.run(self.adapter_renewal(), MODULE_SECONDS)

    def softib_counters(self) -> dict[str, int]:
        lines = self.read(f"{self.adapter.softib_files}/counters").splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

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

    def _records(self, name: str) -> list[dict[str, str]]:
        lines = self.read(f"{DEBUGFS}/{name}").splitlines()
        return [dict(word.split("=", 1) for word in line.split()) for line in lines]

    def conns(self) -> list[dict[str, str]]:
        return self._records("conns")

    def flows(self) -> list[dict[str, str]]:
        return self._records("flows")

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

    def switch_module(self, module: str) -> None:
        """Between rdsx and the in-tree module, on a stock kernel that was booted with rdsx."""
        self.unload_module()
        self.node = dataclasses.replace(self.node, module=module)
        self.load_module()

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
        scan = debug and leaks.KMEMLEAK
        symbols = ""
        if scan:
            symbols = self.run(f"grep -F '[{module}]' /proc/kallsyms", check=False).stdout
        try:
            self._remove(module)
        except CommandError as error:
            raise GuestError(f"{module} does not unload: {error}") from None
        self.check_log()
        if debug and (count := int(self.run(leaks.CM_IDS).stdout.split()[1])):
            raise GuestError(f"guest {self.name} leaked {count} rdma_cm ids")
        found = self.run(leaks.SCAN, BOOT_SECONDS).stdout if scan else ""
        if found := leaks.without_the_cores_own(found):
            report = leaks.name_addresses(found, symbols).splitlines()
            raise GuestError("\n".join([f"guest {self.name} leaked memory:", *report[:120]]))

    def stop(self) -> None:
        self.qemu.stop()
        self._agent.close()
