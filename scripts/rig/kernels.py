# SPDX-License-Identifier: GPL-2.0-only
"""The guests' kernels: Debian's stock ones, and some that are built from Debian's source.

A cache entry is a folder with `vmlinuz`, `build` (for kbuild), `modules` (uncompressed)
and `release`. That last file is written last, and marks the entry as complete.
"""

import lzma
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import apt, host
from .errors import BuildError

STOCK = {"6.1": "amd64", "6.12": "6.12-amd64"}  # suffixes of Debian's metapackages
DEBUG_CONFIG = Path(__file__).with_name("debug.config")
PATCHES = sorted(Path(__file__).with_name("patches").glob("*.patch"))
CHECKERS = ("CONFIG_KASAN", "CONFIG_PROVE_LOCKING", "CONFIG_LOCK_STAT", "CONFIG_DEBUG_KMEMLEAK")


@dataclass(frozen=True)
class Recipe:
    """A kernel to build, by how it differs from debug.config."""

    source: str
    suite: apt.Suite = apt.SYSTEM
    without: tuple[str, ...] = ()  # prefixes of options
    extra: tuple[str, ...] = ()

    @property
    def options(self) -> list[str]:
        lines = [line for line in DEBUG_CONFIG.read_text().splitlines()
                 if line.startswith(("CONFIG_", "# CONFIG_")) and not line.startswith(self.without)]
        return sorted([*lines, *self.extra])


BUILT = {
    "debug": Recipe("linux-source-6.12"),
    # KCSAN excludes KASAN. It watches only rdsx: the rest of the kernel has races of its own.
    "kcsan": Recipe("linux-source-6.12", without=CHECKERS,
                    extra=("CONFIG_KCSAN=y", "CONFIG_KCSAN_SKIP_WATCH=1000",
                           "# CONFIG_KCSAN_SELFTEST is not set")),
    "7.3": Recipe("linux-source-7.3", apt.BACKPORTS,
                  without=(*CHECKERS, "CONFIG_LIBCRC32C", "CONFIG_PREEMPT_VOLUNTARY",
                           "CONFIG_PROC_SYSCTL"),
                  extra=("CONFIG_SYSCTL=y", "CONFIG_GCOV_KERNEL=y", "CONFIG_SLUB_DEBUG_ON=y")),
}
NAMES = (*BUILT, *STOCK)

# What a stock guest can load, besides what these depend on.
STOCK_MODULES = {
    "virtio_pci", "virtio_console", "virtio_net", "9p", "9pnet_virtio", "overlay",
    "rdma_rxe", "rdma_ucm", "ib_uverbs", "crc32_generic", "crc32c_generic", "libcrc32c",
    "rds", "rds_rdma", "rds_tcp", "sch_netem", "veth", "dummy",
}


@dataclass(frozen=True)
class Kernel:
    name: str
    folder: Path

    @property
    def image(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def build(self) -> Path:
        return self.folder / "build"

    @property
    def source(self) -> Path:
        """Only a kernel that was built here has its source."""
        return self.folder / BUILT[self.name].source

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text().strip()

    @property
    def modules(self) -> list[Path]:
        return sorted((self.folder / "modules").glob("*.ko"))


def get(name: str) -> Kernel:
    """The cached kernel of that name, fetched or built if there is none."""
    if recipe := BUILT.get(name):
        inputs = [*recipe.options, *(patch.read_text() for patch in PATCHES)]
        return Kernel(name, _cached(f"{name}-{host.digest(' '.join(inputs))}",
                                    lambda: recipe.suite.version(recipe.source),
                                    lambda folder: _build(name, folder)))
    if name not in STOCK:
        raise BuildError(f"no kernel '{name}': choose from {', '.join(NAMES)}")
    return Kernel(name, _cached(f"stock-{name}-{host.digest(' '.join(sorted(STOCK_MODULES)))}",
                                lambda: apt.SYSTEM.version(f"linux-image-{STOCK[name]}"),
                                lambda folder: _fetch_stock(STOCK[name], folder)))


def add_siw(kernel: Kernel) -> None:
    """Debian leaves siw out of its kernels: build it for one from the source of that series."""
    module, source = kernel.folder / "modules/siw.ko", f"linux-source-{kernel.name}"
    with host.locked(kernel.folder / "siw"):
        if module.exists():
            return
        with tempfile.TemporaryDirectory(dir=kernel.folder) as work:
            driver = f"{source}/drivers/infiniband/sw/siw"
            _unpack_source(apt.SYSTEM, source, Path(work), driver)
            host.run("make", "-C", kernel.build.resolve(), f"M={work}/{driver}", f"-j{host.CPUS}",
                     "CONFIG_RDMA_SIW=m", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules",
                     doing=f"building siw for {kernel.release}")
            Path(work, driver, "siw.ko").rename(module)


def _cached(key: str, version: Callable[[], str], fill: Callable[[Path], str]) -> Path:
    kernels = host.CACHE / "kernels"

    def create() -> Path:
        # Kbuild cannot cope with every character that a Debian version may hold.
        folder = kernels / f"{key}_{re.sub(r'[^0-9a-z.]', '-', version())}"
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "modules").mkdir(parents=True)
        release = fill(folder)
        (folder / "release").write_text(f"{release}\n")
        return folder

    with host.locked(kernels / key):
        complete = list(kernels.glob(f"{key}_*/release"))
        if complete:
            return max(complete, key=lambda path: path.stat().st_mtime).parent
        try:
            return create()
        except apt.StaleLists:
            return create()


def _fetch_stock(suffix: str, folder: Path) -> str:
    image, = apt.SYSTEM.depends(f"linux-image-{suffix}", "linux-image-")
    release = image.removeprefix("linux-image-")
    headers = f"linux-headers-{release}"
    root, unpacked = folder / "root", folder / "image"

    apt.SYSTEM.unpack([headers, *apt.SYSTEM.depends(headers, "linux-headers-"),
                       *apt.SYSTEM.depends(headers, "linux-kbuild-")], root)
    build = root / "usr/src" / headers
    makefile = build / "Makefile"
    makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {root}/usr/src/"))
    (folder / "build").symlink_to(build.relative_to(folder))

    apt.SYSTEM.unpack([image], unpacked)
    (unpacked / "boot" / f"vmlinuz-{release}").rename(folder / "vmlinuz")
    _keep_modules(unpacked, folder / "modules")
    shutil.rmtree(unpacked)
    return release


def _keep_modules(unpacked: Path, into: Path) -> None:
    """Keep a few dozen modules of the thousands, so that depmod takes no time."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in unpacked.rglob("*.ko*")}
    wanted = STOCK_MODULES & files.keys()  # the rest are built in
    while wanted:
        name = wanted.pop()
        kept = into / f"{name}.ko"
        if not kept.exists():
            data = files[name].read_bytes()
            kept.write_bytes(lzma.decompress(data) if files[name].suffix == ".xz" else data)
            needs = host.run("modinfo", "-F", "depends", kept).replace("-", "_")
            wanted.update(needs.replace(",", " ").split())


def _unpack_source(suite: apt.Suite, source: str, into: Path, *members: str) -> None:
    package = into / "package"
    suite.unpack([source], package)
    host.run("tar", "-xf", package / f"usr/src/{source}.tar.xz", "-C", into, *members,
             doing="unpacking the kernel source")
    shutil.rmtree(package)


def _patch(source: Path) -> None:
    """Mend what would fail a test through no fault of rdsx. Each patch opens with its reason."""
    for patch in PATCHES:
        try:
            host.run("patch", "-p1", "--forward", "--fuzz=0", "-d", source, "-i", patch)
        except BuildError:
            host.say(f"{patch.name} does not fit {source.name}, and is left out")


def _build(name: str, folder: Path) -> str:
    recipe = BUILT[name]
    source, build = folder / recipe.source, folder / "build"
    _unpack_source(recipe.suite, recipe.source, folder)
    _patch(source)

    host.say(f"building the {name} kernel, once: up to 25 CPU minutes")
    _configure(source, build, recipe.options)
    host.run("make", "-C", build, f"-j{host.CPUS}", "KCSAN_SANITIZE=n", "bzImage", "modules",
             doing=f"building the {name} kernel")
    return _collect(folder)


def _configure(source: Path, build: Path, options: list[str]) -> None:
    make = ("make", "-C", str(source), f"O={build}")
    config, wanted = build / ".config", build / "wanted.config"
    host.run(*make, "tinyconfig", doing="configuring the kernel")
    wanted.write_text("".join(f"{line}\n" for line in options))
    host.run(source / "scripts/kconfig/merge_config.sh", "-m", config, wanted, cwd=build)
    host.run(*make, "olddefconfig")
    # Kconfig drops an option with unmet dependencies in silence, and with it a checker.
    lost = {line for line in options if line.startswith("CONFIG_")}
    lost -= set(config.read_text().splitlines())
    if lost:
        raise BuildError(f"the kernel's configuration refused {' '.join(sorted(lost))}")


def _collect(folder: Path) -> str:
    build = folder / "build"
    shutil.copy(build / "arch/x86/boot/bzImage", folder / "vmlinuz")
    for line in (build / "modules.order").read_text().split():
        module = (build / line).with_suffix(".ko")
        shutil.copy(module, folder / "modules" / module.name.replace("-", "_"))
    return (build / "include/config/kernel.release").read_text().strip()
