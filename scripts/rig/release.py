# SPDX-License-Identifier: GPL-2.0-only
"""The last release, built from git."""

from pathlib import Path

from . import host, kbuild, kernels
from .errors import RigError
from .guest import PATIENT, SYSCTLS, Guest

COMMIT = "bf25ed6"
KERNEL = "6.12"


def in_history() -> bool:
    try:
        host.run("git", "-C", host.CHECKOUT, "cat-file", "-e", f"{COMMIT}^{{commit}}")
    except RigError:
        return False
    return True


def build() -> Path:
    """Returns its tree, with its tools made, and rdsx.ko for the stock kernel at the top."""
    tree = host.BUILDS / f"release-{COMMIT}"
    with host.locked(tree):
        if not (tree / "Makefile").exists():
            tree.mkdir(exist_ok=True)
            archive = tree / "source.tar"
            host.run("git", "-C", host.CHECKOUT, "archive", "-o", archive, COMMIT)
            host.run("tar", "-xf", archive, "-C", tree)
        host.run("make", "-C", tree / "tools", f"-j{host.CPUS}",
                 doing="building the release's tools")
        module = kbuild.build("rdsx", tree, kbuild.RDSX_SOURCES, kernels.get(KERNEL),
                              (f"RELEASE={COMMIT}",)).module
        if not (tree / "rdsx.ko").exists() or (tree / "rdsx.ko").read_bytes() != module:
            (tree / "rdsx.ko").write_bytes(module)
    return tree


def load(guest: Guest, tree: Path) -> None:
    """In place of the module that it was booted with."""
    guest.run(f"rmmod rdsx && insmod {tree}/rdsx.ko", 120)
    if guest.patient:
        for name, value in PATIENT.items():
            guest.write(f"{SYSCTLS}/{name}", value)
