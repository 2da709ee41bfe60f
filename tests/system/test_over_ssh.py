# SPDX-License-Identifier: GPL-2.0-only
"""`make test-hardware`, with two guests for the nodes. Their sshd listens on a serial port."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from scripts.rig import Guest, Node, apt, boot_pair, host


def serve_ssh(guest: Guest, folder: Path) -> str:
    """Returns the client's configuration for it."""
    guest.run("set -e; mkdir /run/sshd; echo 'sshd:x:990:990::/run/sshd:/bin/false' >>/etc/passwd; "
              "echo 'root:*:::::::' >/etc/shadow")
    port = guest.run("grep -lx spare /sys/class/virtio-ports/*/name").stdout.split("/")[-2]
    guest.spawn(f"while :; do {folder}/usr/sbin/sshd -i -f /dev/null -h {folder}/key "
                f"-o AuthorizedKeysFile={folder}/key.pub -o StrictModes=no <>/dev/{port} >&0; done")
    # Now and then a message stays in this line until another follows it.
    return (f"Host {guest.name}\nUser root\nIdentityFile {folder}/key\nBatchMode yes\n"
            "ServerAliveInterval 2\nServerAliveCountMax 60\n"
            f"UserKnownHostsFile {folder}/known_hosts\n"
            f"ProxyCommand socat - UNIX-CONNECT:{guest.qemu.spare_line}\n")


@pytest.mark.soak
def test_make_test_hardware() -> None:
    node = Node("6.12", programs=False)
    host.build_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=host.build_root()) as name, boot_pair(node, node) as pair:
        folder = Path(name)
        # Only unpacked: installing it would start a server on this machine.
        apt.SYSTEM.unpack(["openssh-server"], folder)
        host.run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / "key")
        (folder / "known_hosts").write_text(f"a,b {(folder / 'key.pub').read_text()}")
        (folder / "config").write_text("".join(serve_ssh(guest, folder) for guest in pair))
        bystander = pair.a.spawn("exec sleep infinity")

        made = subprocess.run(
            ["make", "test-hardware", "A=a", "B=b", f"SSH=ssh -F {folder}/config",
             "BENCH_ARGS=--rounds 1 --seconds 1"],
            cwd=host.CHECKOUT, env=host.environment(), capture_output=True, text=True)
        print(made.stdout, made.stderr)
        assert made.returncode == 0
        assert int(re.search(r"^(\d+) passed, 0 failed$", made.stdout, re.M)[1]) > 100
        assert "Requests per second" in made.stdout
        assert bystander.running() and all(guest.loaded("rdsx") for guest in pair)
        pair.check()
