# SPDX-License-Identifier: GPL-2.0-only
"""One QEMU process. Its cables are Unix sockets: no packet reaches a host interface."""

import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import arm64, host, initramfs, kernels, leaks
from .adapter import Adapter
from .errors import GuestError
from .node import Node

# loglevel 5 keeps the boot quiet but lets its warnings through. Without address randomization,
# QEMU does not translate the C library again for each program that starts.
COMMAND_LINE = ("loglevel=5 printk.devkmsg=on panic=-1 oops=panic nokaslr "
                "no_timer_check tsc=reliable cryptomgr.notests pty.legacy_count=0 "
                "norandmaps rcupdate.rcu_expedited=1 lockdep.lock_stat=0")
MONITOR_SECONDS = 60


def _accelerator(node: Node) -> list[str]:
    """A guest's CPUs take turns on one host thread, unless $RDSX_PARALLEL is 1.

    With a thread each they outnumber a small host's cores, and spin on locks whose holders are not
    running. That makes traffic on the debug kernel cost over twice as much.

    Without parallel CPUs QEMU 7.2 can miss a virtio kick, most likely as it then drops the guest's
    memory barriers. With event indexes no later kick follows, and the NIC never sends again.
    Counted guests keep them, so as not to count needless kicks.
    """
    parallel = (node.parallel or os.environ.get("RDSX_PARALLEL") == "1") and not node.icount
    event_idx = node.icount or (parallel and node.cpus > 1)
    return ["-accel", f"tcg,thread={'multi' if parallel else 'single'}",
            "-global", f"virtio-device.event_idx={'on' if event_idx else 'off'}"]


def _command_line(node: Node) -> str:
    """A guest that calibrates its TSC on a busy host can get a clock that is several times off.

    So it is told the frequency. Its TSC is the host's, whose BogoMIPS are twice its megahertz.
    """
    words = [COMMAND_LINE]
    if not node.ipv6:
        words.append("ipv6.disable=1")
    if not node.mitigations:
        words.append("mitigations=off")
    if node.poison:
        words.append("slub_debug=FP")
    if node.kernel == "debug":
        words += ["kasan_multi_shot", f"kasan_stacks={os.environ.get('RDSX_STACKS', '0')}",
                  f"kmemleak={'on' if leaks.KMEMLEAK else 'off'}"]
    bogomips = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.M)
    if bogomips and not node.icount and node.kernel != "arm64":
        words.append(f"tsc_early_khz={float(bogomips[1]) * 500:.0f}")
        # Under KASAN, ACPI doubles the boot time, and all it gives is a timer to calibrate against.
        if node.kernel == "debug":
            words.append("acpi=off")
    return " ".join(words)


def _machine(node: Node) -> list[str]:
    line = _command_line(node)
    if node.kernel == "arm64":
        return ["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a57",
                "-append", f"console=ttyAMA0 {line}"]
    # Just after an interrupt, QEMU 7.2's cmpxchg16b can copy an operand into EFLAGS, and the
    # kernel then dies of a double fault in kmalloc(). Counted guests keep it, as real CPUs do.
    cpu = "Nehalem" if node.icount else "Nehalem,-cx16"
    # The default machine's ACPI tables take minutes to interpret under KASAN.
    return ["qemu-system-x86_64", "-machine", "q35,sata=off,smbus=off", "-cpu", cpu,
            "-append", f"console=ttyS0 {line}"]


class Qemu:
    """The kernel kills it when the thread that started it ends."""

    def __init__(self, node: Node, folder: Path, name: str, adapters: Sequence[Adapter]) -> None:
        self._console = folder / f"{name}.console"
        self.terminal = folder / f"{name}.terminal"
        self.spare_line = folder / f"{name}.spare"  # the guest's serial port "spare"
        self._monitor = folder / f"{name}.monitor"
        self.initrd = folder / f"{name}.cpio"
        initramfs.write(node, {adapter.fabric for adapter in adapters}, self.initrd)
        self.line, theirs = socket.socketpair()
        self.plugin_line, plugins = socket.socketpair()
        root = arm64.root() if node.kernel == "arm64" else node.root or "/"
        argv = [
            "setpriv", "--pdeathsig", "KILL", *_machine(node),
            *_accelerator(node), "-m", str(node.memory),
            "-smp", f"{node.cpus},sockets={node.cpus}",
            "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
            "-kernel", str(kernels.get(node.kernel).image), "-initrd", str(self.initrd),
            "-chardev", f"file,id=console,path={self._console},append=on",
            "-serial", "chardev:console",
            "-fsdev", f"local,id=host,path={root},security_model=none,readonly=on,"
                      "multidevs=remap",
            "-device", "virtio-9p-pci,fsdev=host,mount_tag=host",
            "-device", "virtio-serial-pci,max_ports=3",
            "-chardev", f"socket,id=terminal,path={self.terminal},server=on,wait=off",
            "-device", "virtconsole,chardev=terminal",
            "-chardev", f"socket,id=agent,fd={theirs.fileno()}",
            "-device", "virtserialport,chardev=agent,name=agent",
            "-chardev", f"socket,id=spare,path={self.spare_line},server=on,wait=off",
            "-device", "virtserialport,chardev=spare,name=spare",
            "-qmp", f"unix:{self._monitor},server=on,wait=off",
            *(["-icount", "shift=0"] if node.icount else []),
            *(["-plugin", f"{node.plugin},fd={plugins.fileno()}"] if node.plugin else []),
        ]
        cables = [adapter.port.far_end.fileno() for adapter in adapters]
        for adapter, cable in zip(adapters, cables):
            nic, (slot, function) = adapter.nic, divmod(adapter.index, 8)
            argv += [
                "-netdev", f"dgram,id={nic}-cable,local.type=fd,local.str={cable}",
                "-device", f"virtio-net-pci,id={nic},netdev={nic}-cable,mac={adapter.mac},romfile=,"
                           f"rx_queue_size=1024,multifunction=on,addr={8 + slot:x}.{function}"]
        with theirs, plugins, self._console.open("ab") as log:
            self.process = subprocess.Popen(
                argv, env=host.environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                pass_fds=[theirs.fileno(), plugins.fileno(), *cables], start_new_session=True)

    def _execute(self, name: str, /, **arguments: object) -> Any:
        commands = [{"execute": "qmp_capabilities"}, {"execute": name, "arguments": arguments}]
        with socket.socket(socket.AF_UNIX) as monitor, monitor.makefile() as replies:
            monitor.settimeout(MONITOR_SECONDS)
            monitor.connect(str(self._monitor))
            for command in commands:
                monitor.sendall(json.dumps(command).encode())
                reply = next(reply for reply in map(json.loads, replies)
                             if reply.keys() & {"return", "error"})
                if "error" in reply:
                    raise GuestError(f"QEMU refuses {command}: {reply['error']}")
        return reply["return"]

    def set_link(self, nic: str, up: bool) -> None:
        """Give the guest's NIC its carrier, or take it away."""
        self._execute("set_link", name=nic, up=up)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._execute("stop")
        try:
            yield
        finally:
            self._execute("cont")

    def icount(self) -> int:
        """How many instructions a guest with `icount` has executed."""
        return int(self._execute("query-replay")["icount"])

    def console(self) -> str:
        """The kernel's log, with any complaints of QEMU's own."""
        return self._console.read_text(errors="replace")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.plugin_line.close()
