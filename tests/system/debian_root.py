# SPDX-License-Identifier: GPL-2.0-only
"""A clean Debian 12 root, to install into by chroot and then to boot guests from."""

import shlex
import subprocess
from pathlib import Path

from scripts.rig import BuildError, apt, host, kernels

# The kernel that is installed, which is Debian 11's, and the one that waits in NEXT_KERNEL.
FIRST, SECOND = "5.10", "6.12"
NEXT_KERNEL = "/srv/next-kernel"
PACKAGES = ("dkms", "gcc", "libc6-dev", "make", "git", "openssl", "iproute2", "initramfs-tools",
            "libmnl-dev", "rpm", "systemd")
# Thousands of drivers that no guest has would only slow down depmod.
DPKG_OPTIONS = ("path-exclude=*/lib/modules/*/kernel/sound/*.ko*",
                "path-exclude=*/lib/modules/*/kernel/drivers/*.ko*",
                "path-include=*/lib/modules/*/kernel/drivers/infiniband/core/*",
                "path-include=*/lib/modules/*/kernel/drivers/infiniband/sw/*", "force-unsafe-io")
ENVIRONMENT = {"DEBIAN_FRONTEND": "noninteractive", "INITRD": "No"}  # guests have the rig's initrd
CAP_SYS_MODULE = 16


def kernel_packages(kernel: str) -> list[str]:
    return [f"linux-{part}-{kernels.get(kernel).release}" for part in ("image", "headers")]


def _sources() -> list[str]:
    """This machine's mirrors of Debian 12, and Debian 11 for what only that has."""
    lines = host.run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(CODENAME) main",
                     "Origin: Debian", "Identifier: Packages").splitlines()
    sources = sorted({line for line in lines
                      if line.split()[2] in ("bookworm", "bookworm-security")})
    if not sources:
        raise BuildError("apt knows no mirror of Debian 12: run apt-get update")
    return [*sources, f"deb {apt.mirror('bookworm')} bullseye main"]


def _archive() -> Path:
    packages = [*PACKAGES, *kernel_packages(FIRST)]
    download = f"""set -e
        export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
        apt-get clean
        apt-get install -y --download-only {shlex.join(kernel_packages(SECOND))}
        mkdir "$1{NEXT_KERNEL}"
        mv "$1"/var/cache/apt/archives/*.deb "$1{NEXT_KERNEL}"
        """
    options = ["--mode=root", "--variant=apt", f"--include={','.join(packages)}",
               *(f"--dpkgopt={option}" for option in DPKG_OPTIONS), f"--customize-hook={download}"]
    archive = host.CACHE / "roots" / f"bookworm-{host.digest(' '.join(options))}.tar"
    with host.locked(archive):
        if not archive.exists():
            partial = archive.with_suffix(".partial.tar")
            host.run("setpriv", "--inh-caps=-all", "--bounding-set=-sys_module",
                     "env", *map("=".join, ENVIRONMENT.items()),
                     "mmdebstrap", *options, "bookworm", partial, *_sources(),
                     doing="making a Debian root, once")
            partial.rename(archive)
    return archive


class Root:
    def __init__(self, path: Path) -> None:
        """Unpack a fresh copy into the empty folder `path`."""
        self.path = path
        host.run("tar", "-xpf", _archive(), "--numeric-owner", "-C", path, doing="unpacking a root")
        allowed = int(self.run("grep CapBnd /proc/self/status").split()[1], 16)
        assert not allowed >> CAP_SYS_MODULE & 1

    def attempt(self, script: str) -> subprocess.CompletedProcess[str]:
        """Run bash as root inside, with no network, no /sys and no right to load a module."""
        return subprocess.run(
            ["unshare", "--mount", "--net", "--pid", "--kill-child",
             "sh", "-ec", 'mount -t proc -o ro proc "$0/proc"; exec "$@"', self.path,
             "setpriv", "--inh-caps=-all",
             "--bounding-set=-sys_module,-sys_admin,-sys_boot,-sys_rawio,-mknod",
             "chroot", self.path, "bash", "-ec", script],
            env={"PATH": host.SYSTEM_PATH, "HOME": "/root", **ENVIRONMENT},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def run(self, script: str) -> str:
        result = self.attempt(script)
        assert result.returncode == 0, f"{script}\n{host.tail(result.stdout)}"
        return result.stdout

    def paths(self) -> set[str]:
        return set(self.run("find / -xdev").splitlines())
