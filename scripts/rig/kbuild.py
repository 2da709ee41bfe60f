# SPDX-License-Identifier: GPL-2.0-only
"""Build kernel modules outside the checkout, in one folder per checkout and kernel."""

import fnmatch
import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import host
from .errors import BuildError
from .kernels import Kernel

RDSX_SOURCES = ("Kbuild", "net", "include", "tests/strict", "tests/unit", "scripts",
                "packaging/version.c", "debian/changelog")


@dataclass(frozen=True)
class Built:
    module: bytes
    output: str


def build_rdsx(kernel: Kernel, *flags: str, variant: str = "", clean: bool = False) -> Built:
    """Build rdsx.ko. Builds with other `flags` name a `variant`, to get a folder of their own."""
    if not (host.CHECKOUT / "Kbuild").exists():
        raise BuildError(f"{host.CHECKOUT} has no Kbuild")
    return build("rdsx", host.CHECKOUT, RDSX_SOURCES, kernel, flags, variant, clean)


def build(name: str, top: Path, parts: Iterable[str], kernel: Kernel,
          flags: Iterable[str] = (), variant: str = "", clean: bool = False) -> Built:
    """Build `name`.ko from the files and folders `parts` under `top`."""
    folder = host.build_root() / f"{name}{variant}-{kernel.folder.name}"
    with host.locked(folder):
        if clean:
            shutil.rmtree(folder, ignore_errors=True)
        _mirror(top, _sources(top, parts), folder)
        try:
            # BTF would need pahole and the kernel's vmlinux. Nothing reads the debug information.
            output = host.run("make", "-C", kernel.build.resolve(), f"M={folder}",
                              f"-j{host.CPUS}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0",
                              *kernel.make_flags, *flags, "modules",
                              doing=f"building {name}.ko for {kernel.release}")
        except BuildError as error:
            raise BuildError(str(error).replace(f"{folder}/", "")) from None
        return Built((folder / f"{name}.ko").read_bytes(), output.replace(f"{folder}/", ""))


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
