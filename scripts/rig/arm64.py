# SPDX-License-Identifier: GPL-2.0-only
"""The user space of an arm64 guest, which cannot run the host's programs."""

import functools
import shutil
from pathlib import Path

from . import apt, host, kernels, programs

PACKAGES = "bash,dash,coreutils,grep,iproute2,kmod,busybox-static,libc-bin"
GCC = f"{kernels.TRIPLETS['arm64']}-gcc-12"


def root() -> Path:
    """Debian's packages, only unpacked: none of them is run on the host."""
    folder = host.CACHE / "roots" / f"arm64-{host.digest(PACKAGES)}"
    with host.locked(folder):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            host.run("mmdebstrap", "--mode=chrootless", "--variant=extract", "--arch=arm64",
                     f"--include={PACKAGES}", "bookworm", folder, apt.mirror("bookworm"),
                     doing="unpacking an arm64 root")
            for name in ("proc", "sys", "dev", "tmp", "run"):
                (folder / name).mkdir(exist_ok=True)
            (folder / "lib/modules").symlink_to("../usr/lib/modules")
            (folder / "complete").touch()
    return folder


def _libmnl() -> list[str]:
    """The make variables that build against it. The root has the library, for iproute2."""
    folder = host.CACHE / "libmnl-arm64"
    with host.locked(folder):
        if not (folder / "complete").exists():
            suite = apt.ForeignSuite("bookworm", "arm64")
            suite.version("libmnl-dev")  # fetches the lists, if need be
            suite.unpack(["libmnl0", "libmnl-dev"], folder)
            (folder / "complete").touch()
    return [f"CPPFLAGS=-isystem {folder}/usr/include",
            f"LDFLAGS=-L{folder}/usr/lib/{kernels.TRIPLETS['arm64']}"]


@functools.cache
def guest_programs() -> dict[str, bytes]:
    """The agent and the command."""
    work = host.build_root() / "arm64"
    with host.locked(work):
        for part in ("tools", "include", "packaging"):
            shutil.copytree(host.CHECKOUT / part, work / part, dirs_exist_ok=True,
                            ignore=shutil.ignore_patterns("*.[oad]"))
        (work / "tools/rdsx/rdsx").unlink(missing_ok=True)
        host.run("make", "-C", work / "tools", f"-j{host.CPUS}", f"CC={GCC}",
                 f"AR={kernels.TRIPLETS['arm64']}-ar", "CFLAGS=-O2 -Werror", *_libmnl(),
                 "rdsx/rdsx", doing="building the command for arm64")
        host.run(GCC, "-O2", "-D_GNU_SOURCE", programs.AGENT, "-o", work / "rig-agent")
        return {"rdsx": (work / "tools/rdsx/rdsx").read_bytes(),
                "rig-agent": (work / "rig-agent").read_bytes()}
