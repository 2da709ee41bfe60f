# SPDX-License-Identifier: GPL-2.0-only
"""One QEMU process. Its network is a Unix socket: no packet reaches a host interface."""

import os
import re
import socket
import subprocess
from pathlib import Path

from . import arm64, host, initramfs, kernels
from .node import Node

# loglevel 5 keeps the boot quiet but lets its warnings through. Without address randomization,
# QEMU does not translate the C library again for each program that starts.
COMMAND_LINE = ("loglevel=5 printk.devkmsg=on panic=-1 oops=panic nokaslr "
                "no_timer_check tsc=reliable cryptomgr.notests pty.legacy_count=0 "
                "norandmaps rcupdate.rcu_expedited=1 lockdep.lock_stat=0")


def _accelerator(node: Node) -> str:
    """A guest's CPUs take turns on one host thread, unless $RDSX_PARALLEL is 1.

    With a thread each they outnumber a small host's cores, and spin on locks whose holders are not
    running. That makes traffic on the debug kernel cost over twice as much.
    """
    parallel = (node.parallel or os.environ.get("RDSX_PARALLEL") == "1") and not node.icount
    return f"tcg,thread={'multi' if parallel else 'single'}"


def _command_line(node: Node) -> str:
    """Under KASAN, ACPI doubles the boot time, and all it gives is a timer to calibrate against.

    The guest's TSC is the host's, whose BogoMIPS are twice its megahertz.
    """
    bogomips = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.M)
    if node.kernel != "debug" or node.icount or not bogomips:
        return COMMAND_LINE
    return f"{COMMAND_LINE} acpi=off tsc_early_khz={float(bogomips[1]) * 500:.0f}"


def _machine(node: Node) -> list[str]:
    line = _command_line(node) + ("" if node.ipv6 else " ipv6.disable=1")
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

    def __init__(self, node: Node, folder: Path, name: str, peer: str, number: int) -> None:
        self._console = folder / f"{name}.console"
        self.terminal = folder / f"{name}.terminal"
        self.spare_line = folder / f"{name}.spare"  # the guest's serial port "spare"
        self.wire = folder / f"{name}.0"  # where the peer sends the first link's packets
        self.initrd = folder / f"{name}.cpio"
        initramfs.write(node, self.initrd)
        self.line, theirs = socket.socketpair()
        root = arm64.root() if node.kernel == "arm64" else node.root or "/"
        argv = [
            "setpriv", "--pdeathsig", "KILL", *_machine(node),
            "-accel", _accelerator(node), "-m", str(node.memory),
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
            *(["-icount", "shift=0"] if node.icount else []),
        ]
        for link in range(2):
            argv += [
                "-netdev", f"dgram,id=net{link},local.type=unix,local.path={folder}/{name}.{link},"
                           f"remote.type=unix,remote.path={folder}/{peer}.{link}",
                "-device", f"virtio-net-pci,netdev=net{link},mac=52:54:00:00:0{link}:0{number},"
                           "romfile=,rx_queue_size=1024"]
        with theirs, self._console.open("ab") as log:
            self.process = subprocess.Popen(
                argv, env=host.environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                pass_fds=[theirs.fileno()], start_new_session=True)

    def console(self) -> str:
        """The kernel's log, with any complaints of QEMU's own."""
        return self._console.read_text(errors="replace")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
