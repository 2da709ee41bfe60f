# SPDX-License-Identifier: GPL-2.0-only
"""Build kernel modules outside the checkout, in one folder for each kernel and set of flags.

Checkouts share the folders: only files whose content differs are copied there and compiled again.
"""

import fnmatch
import json
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import host
from .errors import BuildError
from .kernels import Kernel

RDSX_SOURCES = ("Kbuild", "net", "include", "tests/strict", "tests/unit", "packaging/version.c",
                "debian/changelog")
SPARSE = ("C=2", "CF=-D__CHECK_ENDIAN__")

# Paths in the checkout are relative. What the kernel's own headers draw from sparse is not ours.
WARNING = re.compile(r"^(?:(?!/)|(?=.*(?:too many|\[-W))).*\b(?:warning|error):.*",
                     re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Built:
    module: bytes
    warnings: list[str]  # of the whole module, however little was compiled again


def build_rdsx(kernel: Kernel, *flags: str, sparse: bool = False) -> Built:
    """Always with W=1, so that the guests and the linters share a build."""
    if not (host.CHECKOUT / "Kbuild").exists():
        raise BuildError(f"{host.CHECKOUT} has no Kbuild")
    return build("rdsx", host.CHECKOUT, RDSX_SOURCES, kernel, ("W=1", *flags), sparse)


def rdsx_digest() -> str:
    """Of all the sources of the module, and of how they are built."""
    names = sorted({*_sources(host.CHECKOUT, RDSX_SOURCES), "scripts/rig/kbuild.py"})
    return host.digest(repr([(name, (host.CHECKOUT / name).read_bytes()) for name in names]))


def build(name: str, top: Path, parts: Iterable[str], kernel: Kernel,
          flags: Sequence[str] = (), sparse: bool = False) -> Built:
    """Build `name`.ko from the files and folders `parts` under `top`."""
    folder = host.BUILDS / f"{name}-{host.digest(' '.join(flags))}-{kernel.folder.name}"
    # A kernel that is only configured has no list of symbols to link against.
    linked = (kernel.build / "Module.symvers").exists()
    target = f"{name}.ko" if linked else f"{name}.o"
    with host.locked(folder):
        _mirror(top, _sources(top, parts), folder)
        # An object is kept only if its build was seen to end, well or not, without a warning.
        vouched = folder / "vouched"
        since = vouched.stat().st_mtime_ns if vouched.exists() else 0
        for path in folder.rglob("*.o"):
            if path.stat().st_mtime_ns > since:
                path.unlink()
        try:
            # BTF would need pahole and the kernel's vmlinux. Nothing reads the debug information.
            output = host.run("make", "-C", kernel.build.resolve(), f"M={folder}",
                              f"-j{host.CPUS}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0",
                              *kernel.make_flags, *flags, *(SPARSE if sparse else ()),
                              "modules" if linked else target,
                              doing=f"building {target} for {kernel.release}")
        except BuildError as error:
            if "warning:" not in str(error).lower():
                vouched.touch()
            raise BuildError(str(error).replace(f"{folder}/", "")) from None
        warnings = list(dict.fromkeys(WARNING.findall(output.replace(f"{folder}/", ""))))
        if not warnings:
            vouched.touch()
        return Built((folder / target).read_bytes(), warnings)


def _sources(top: Path, parts: Iterable[str]) -> set[str]:
    """The files of `parts`, less whatever a build inside the checkout left there."""
    products = [line.rsplit("/", 1)[-1]
                for line in (host.CHECKOUT / ".gitignore").read_text().splitlines()]
    return {str(path.relative_to(top))
            for part in parts for path in (top / part, *(top / part).rglob("*"))
            if path.is_file() and not any(fnmatch.fnmatch(path.name, p) for p in products)}


def _mirror(top: Path, names: set[str], folder: Path) -> None:
    """Copy only what differs, so that make rebuilds only that."""
    folder.mkdir(exist_ok=True)
    manifest = folder / "mirrored.json"
    if manifest.exists():
        for gone in set(json.loads(manifest.read_text())) - names:
            (folder / gone).unlink(missing_ok=True)
    manifest.write_text(json.dumps(sorted(names)))
    for name in names:
        source, copy = top / name, folder / name
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
