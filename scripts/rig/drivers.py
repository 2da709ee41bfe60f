# SPDX-License-Identifier: GPL-2.0-only
"""The soft adapters that a kernel lacks, built for it from its own source and cached with it."""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from . import host, kernels
from .errors import BuildError
from .kernels import Kernel

SOFTIB = Path(__file__).with_name("softib")
SOURCES = "drivers/infiniband/sw"


def modules(kernel: Kernel, fabrics: Collection[str], bonds: bool) -> tuple[Path, ...]:
    """The modules of a guest with adapters of those fabrics. softib's rxe can work under a bond."""
    found = {path.name: path for path in kernel.modules}
    if "siw" in fabrics and kernel.name in kernels.STOCK:
        found["siw.ko"] = _build(kernel, "siw", "siw.ko", "CONFIG_RDMA_SIW=m",
                                 _mends(kernel, "siw"))
    if mends := _mends(kernel, "rxe"):
        found["rdma_rxe.ko"] = _build(kernel, "rxe", "rdma_rxe.ko", "CONFIG_RDMA_RXE=m", mends)
    if "ib" in fabrics or bonds:
        if not kernel.release.startswith("6.12."):
            raise BuildError(f"softib is made of the rxe of Linux 6.12, and not of {kernel.name}")
        found["rdma_rxe.ko"] = _build(kernel, "rxe", "rdma_rxe.ko", "CONFIG_RDMA_RXE=m",
                                      sorted(SOFTIB.iterdir()))
    return tuple(found.values())


def _mends(kernel: Kernel, driver: str) -> list[Path]:
    return sorted((kernels.PATCHES / f"{driver}-{kernel.name}").glob("*.patch"))


def _sources(kernel: Kernel) -> Path:
    if kernel.name in kernels.BUILT:
        return kernel.source / SOURCES
    kept, package = kernel.folder / "sw", f"linux-source-{kernel.name}"
    with host.locked(kept):
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=kernel.folder) as work:
                suite, _ = kernels.STOCK[kernel.name]
                kernels.unpack_source(suite, package, Path(work), f"{package}/{SOURCES}")
                Path(work, package, SOURCES).rename(kept)
    return kept


def _build(kernel: Kernel, driver: str, name: str, option: str,
           changes: Collection[Path] = ()) -> Path:
    """`changes` are patches to the driver's folder, and files to add to it."""
    version = host.digest("".join(path.read_text() for path in changes))
    module = kernel.folder / f"{driver}-{version}" / name
    with host.locked(module.parent):
        if module.exists():
            return module
        with tempfile.TemporaryDirectory(dir=kernel.folder) as work:
            shutil.copytree(_sources(kernel) / driver, work, dirs_exist_ok=True)
            for path in changes:
                if path.suffix == ".patch":
                    host.run("patch", "-p1", "--fuzz=0", "-d", work, "-i", path)
                else:
                    shutil.copy(path, work)
            host.run("make", "-C", kernel.build.resolve(), f"M={work}", f"-j{host.CPUS}", option,
                     "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0", "KCSAN_SANITIZE=n",
                     *kernel.make_flags, "modules", doing=f"building {name} for {kernel.release}")
            module.parent.mkdir(exist_ok=True)
            Path(work, name).rename(module)
    return module
