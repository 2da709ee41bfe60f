# SPDX-License-Identifier: GPL-2.0-only
"""The guests' kernels: Debian's stock ones, and some that are built from Debian's source.

A cache entry is a folder with `vmlinuz`, `build` (for kbuild), `modules` (uncompressed)
and `release`. That last file is written last, and marks the entry as complete.
"""

import lzma
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import apt, host
from .errors import BuildError

# The suite of each, and the suffix of its metapackages.
STOCK = {"5.10": (apt.BULLSEYE, "amd64"), "6.1": (apt.SYSTEM, "amd64"),
         "6.12": (apt.SYSTEM, "6.12-amd64")}
DEBUG_CONFIG = Path(__file__).with_name("debug.config")
PATCHES = Path(__file__).with_name("patches")
CHECKERS = ("CONFIG_KASAN", "CONFIG_PROVE_LOCKING", "CONFIG_LOCK_STAT", "CONFIG_DEBUG_KMEMLEAK",
            "CONFIG_MEM_ALLOC_PROFILING")

# Of the cross compilers.
TRIPLETS = {"arm64": "aarch64-linux-gnu", "ppc64le": "powerpc64le-linux-gnu"}


@dataclass(frozen=True)
class Recipe:
    """A kernel to build, by how it differs from debug.config."""

    source: str
    suite: apt.Suite = apt.SYSTEM
    without: tuple[str, ...] = ()  # prefixes of options
    extra: tuple[str, ...] = ()
    image: str = "arch/x86/boot/bzImage"

    @property
    def options(self) -> list[str]:
        lines = [line for line in DEBUG_CONFIG.read_text().splitlines()
                 if line.startswith(("CONFIG_", "# CONFIG_")) and not line.startswith(self.without)]
        return sorted([*lines, *self.extra])


BUILT = {
    "debug": Recipe("linux-source-6.12"),
    # KCSAN excludes KASAN. It watches only rdsx: the rest of the kernel has races of its own.
    "kcsan": Recipe("linux-source-6.12", without=(*CHECKERS, "CONFIG_KUNIT"),
                    extra=("CONFIG_KCSAN=y", "CONFIG_KCSAN_SKIP_WATCH=1000",
                           "# CONFIG_KCSAN_SELFTEST is not set")),
    "7.3": Recipe("linux-source-7.3", apt.BACKPORTS,
                  without=(*CHECKERS, "CONFIG_LIBCRC32C", "CONFIG_PREEMPT_VOLUNTARY",
                           "CONFIG_PROC_SYSCTL"),
                  extra=("CONFIG_SYSCTL=y", "CONFIG_GCOV_KERNEL=y", "CONFIG_SLUB_DEBUG_ON=y")),
    "arm64": Recipe("linux-source-6.12", image="arch/arm64/boot/Image",
                    without=(*CHECKERS, "CONFIG_KERNEL_GZIP", "CONFIG_ACPI", "CONFIG_X86",
                             "CONFIG_IA32", "CONFIG_UNWINDER", "CONFIG_SERIAL", "CONFIG_FAULT",
                             "CONFIG_FAIL", "CONFIG_FTRACE", "CONFIG_ENABLE_DEFAULT_TRACERS",
                             "CONFIG_IO_URING", "CONFIG_MEMCG", "CONFIG_NET_SCH", "CONFIG_VETH",
                             "CONFIG_KUNIT"),
                    extra=("CONFIG_ARM64_64K_PAGES=y", "CONFIG_PCI_HOST_GENERIC=y",
                           "CONFIG_SERIAL_AMBA_PL011=y", "CONFIG_SERIAL_AMBA_PL011_CONSOLE=y")),
}
NAMES = (*BUILT, *STOCK)

# What a stock guest can load, besides what these depend on.
STOCK_MODULES = {
    "virtio_pci", "virtio_console", "virtio_net", "9p", "9pnet_virtio", "overlay",
    "rdma_rxe", "rdma_ucm", "ib_uverbs", "crc32_generic", "crc32c_generic", "libcrc32c",
    "rds", "rds_rdma", "rds_tcp", "sch_netem", "sch_prio", "cls_u32", "veth", "dummy",
    "ib_umad", "ib_ipoib", "bonding", "8021q",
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
    def make_flags(self) -> tuple[str, ...]:
        """What kbuild needs to build for it."""
        if self.name == "5.10":
            return ("CC=gcc",)  # Debian 12 lacks the one that built it
        if self.name not in TRIPLETS:
            return ()
        triplet = TRIPLETS[self.name]
        return (f"ARCH={'arm64' if self.name == 'arm64' else 'powerpc'}",
                f"CROSS_COMPILE={triplet}-", f"CC={triplet}-gcc-12")

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text().strip()

    @property
    def modules(self) -> list[Path]:
        return sorted((self.folder / "modules").glob("*.ko"))


def get(name: str) -> Kernel:
    """The cached kernel of that name, fetched or built if there is none."""
    if name in BUILT:
        recipe = BUILT[name]
        inputs = [*recipe.options, *(patch.read_text() for patch in _patches(name))]
        return Kernel(name, _cached(f"{name}-{host.digest(' '.join(inputs))}",
                                    lambda: recipe.suite.version(recipe.source),
                                    lambda folder: _build(name, folder)))
    if name not in STOCK:
        raise BuildError(f"no kernel '{name}': choose from {', '.join(NAMES)}")
    suite, suffix = STOCK[name]
    return Kernel(name, _cached(f"stock-{name}-{host.digest(' '.join(sorted(STOCK_MODULES)))}",
                                lambda: suite.version(f"linux-image-{suffix}"),
                                lambda folder: _fetch_stock(suite, suffix, folder)))


def ppc64le_headers() -> Kernel:
    """Debian's stock 6.12 for that machine: enough to build against, and nothing to boot."""
    suite, suffix = apt.ForeignSuite("bookworm-security", "ppc64el"), "6.12-powerpc64le"
    return Kernel("ppc64le", _cached("headers-ppc64le",
                                     lambda: suite.version(f"linux-image-{suffix}"),
                                     lambda folder: _fetch_headers(suite, suffix, folder)))


def headers(name: str) -> Kernel:
    """One of BUILT, configured and no more: enough to compile against, and nothing to boot."""
    recipe = BUILT[name]
    return Kernel(name, _cached(f"headers-{name}-{host.digest(' '.join(recipe.options))}",
                                lambda: recipe.suite.version(recipe.source),
                                lambda folder: _prepare(name, folder)))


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


def _fetch_headers(suite: apt.Suite, suffix: str, folder: Path) -> str:
    image, = suite.depends(f"linux-image-{suffix}", "linux-image-")
    release = image.removeprefix("linux-image-")
    headers, root = f"linux-headers-{release}", folder / "root"

    suite.unpack([headers, *suite.depends(headers, "linux-headers-")], root)
    tools = suite if suite is apt.BULLSEYE else apt.SYSTEM  # they run on this machine
    tools.unpack(suite.depends(headers, "linux-kbuild-"), root)
    build = root / "usr/src" / headers
    makefile = build / "Makefile"
    makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {root}/usr/src/"))
    (folder / "build").symlink_to(build.relative_to(folder))
    return release


def _fetch_stock(suite: apt.Suite, suffix: str, folder: Path) -> str:
    release, unpacked = _fetch_headers(suite, suffix, folder), folder / "image"
    suite.unpack([f"linux-image-{release}"], unpacked)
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


def unpack_source(suite: apt.Suite, source: str, into: Path, *members: str) -> None:
    package = into / "package"
    suite.unpack([source], package)
    host.run("tar", "-xf", package / f"usr/src/{source}.tar.xz", "-C", into, *members,
             doing="unpacking the kernel source")
    shutil.rmtree(package)


def _patches(name: str) -> list[Path]:
    return sorted([*PATCHES.glob("*.patch"), *PATCHES.glob(f"{name}/*.patch")])


def _patch(name: str, source: Path) -> None:
    """Mend what would fail a test through no fault of rdsx. Each patch opens with its reason."""
    for patch in _patches(name):
        try:
            host.run("patch", "-p1", "--forward", "--fuzz=0", "-d", source, "-i", patch)
        except BuildError:
            host.say(f"{patch.name} does not fit {source.name}, and is left out")


def _build(name: str, folder: Path) -> str:
    kernel, recipe = Kernel(name, folder), BUILT[name]
    unpack_source(recipe.suite, recipe.source, folder)
    _patch(name, kernel.source)

    host.say(f"building the {name} kernel, once: up to 25 CPU minutes")
    _configure(kernel, recipe.options)
    host.run("make", "-C", kernel.build, *kernel.make_flags, f"-j{host.CPUS}", "KCSAN_SANITIZE=n",
             Path(recipe.image).name, "modules", doing=f"building the {name} kernel")

    shutil.copy(kernel.build / recipe.image, kernel.image)
    for line in (kernel.build / "modules.order").read_text().split():
        module = (kernel.build / line).with_suffix(".ko")
        shutil.copy(module, folder / "modules" / module.name.replace("-", "_"))
    return (kernel.build / "include/config/kernel.release").read_text().strip()


def _prepare(name: str, folder: Path) -> str:
    kernel, recipe = Kernel(name, folder), BUILT[name]
    unpack_source(recipe.suite, recipe.source, folder)
    _configure(kernel, recipe.options)
    host.run("make", "-C", kernel.build, f"-j{host.CPUS}", "modules_prepare",
             doing=f"preparing the headers of {name}")
    return (kernel.build / "include/config/kernel.release").read_text().strip()


def _configure(kernel: Kernel, options: list[str]) -> None:
    source, build = kernel.source, kernel.build
    make = ("make", "-C", str(source), f"O={build}", *kernel.make_flags)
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
