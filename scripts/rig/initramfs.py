# SPDX-License-Identifier: GPL-2.0-only
"""A guest's initramfs: its modules and programs, laid over the host's root.

They are copies, so a rebuild on the host never changes a running guest.
"""

import functools
import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from . import arm64, drivers, gcov, host, kbuild, kernels, programs
from .errors import BuildError
from .node import Node

GUEST_BIN = "/opt/rig/bin"
BOOT_MODULES = ("virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p", "overlay")

# Built once per process: one run tests one version of the code.
_rdsx = functools.cache(kbuild.build_rdsx)
_tools = functools.cache(programs.tools)
_test_programs = functools.cache(programs.test_programs)


def write(node: Node, fabrics: Collection[str], target: Path) -> None:
    foreign = node.kernel == "arm64"
    busybox = shutil.which("busybox", path=arm64.root() / "bin" if foreign else host.SYSTEM_PATH)
    if not busybox:
        raise BuildError("busybox-static is not installed")
    files = {
        "init": (Path(__file__).with_name("guest") / "init").read_bytes(),
        "bin/busybox": Path(busybox).read_bytes(),
        "environment": _environment().encode(),
        "visible": "".join(f"{path}\n" for path in _visible()).encode(),
    }
    kernel = kernels.get(node.kernel)
    on_path = {"rig-agent": programs.agent()}
    if node.root:
        files |= _module_files(kernel, tuple(kernel.modules), None, "boot")
        files |= {"own-root": b"", "visible": b""} | ({"systemd": b""} if node.systemd else {})
    else:
        flags = (*node.build_flags, *(["GCOV_PROFILE=y"] if gcov.wanted(node.kernel) else []))
        files |= _module_files(kernel, drivers.modules(kernel, fabrics, node.bonds),
                               flags if node.module == "rdsx" else None, "upper")
        if foreign:
            on_path = arm64.guest_programs()
            files["visible"] = b""
        else:
            on_path |= _tools() | (_test_programs() if node.programs else {})
    files |= {f"upper{GUEST_BIN}/{name}": data for name, data in on_path.items()}
    target.write_bytes(_cpio(files))


def _environment() -> str:
    """A script that sets the environment of every command."""
    env = {"PATH": f"{GUEST_BIN}:{host.SYSTEM_PATH}", "HOME": "/tmp", "SHELL": "/bin/bash",
           "PYTHONDONTWRITEBYTECODE": "1"}
    if tools := os.environ.get("RDS_TOOLS"):
        env["RDS_TOOLS"] = os.path.abspath(tools)
    return shlex.join(["export", *(f"{name}={value}" for name, value in env.items())])


def _visible() -> list[str]:
    """Host folders that the guest's own /tmp and /run must not hide."""
    folders = [host.CHECKOUT, host.CACHE, Path(os.environ.get("RDS_TOOLS") or "/").absolute()]
    return [str(path) for path in folders if path.is_dir()
            and str(path).startswith(("/tmp/", "/run/", "/dev/shm/"))]


@functools.cache
def _module_files(kernel: kernels.Kernel, modules: tuple[Path, ...],
                  rdsx_flags: tuple[str, ...] | None, top: str) -> dict[str, bytes]:
    """A /lib/modules for modprobe, and the list of what init must insmod to get that far."""
    place = f"{top}{os.path.realpath('/lib/modules')}/{kernel.release}"
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "lib/modules", kernel.release)
        folder.mkdir(parents=True)
        for module in modules:
            (folder / module.name).symlink_to(module)
        if rdsx_flags is not None:
            (folder / "rdsx.ko").write_bytes(_rdsx(kernel, *rdsx_flags).module)
        host.run("depmod", "-b", root, kernel.release)
        files = {f"{place}/{path.name}": path.read_bytes() for path in folder.iterdir()}

    needs = {}
    for line in files[f"{place}/modules.dep"].decode().splitlines():
        names = line.replace(":", "").split()
        needs[names[0]] = names[::-1]
    order = dict.fromkeys(name for top in BOOT_MODULES for name in needs.get(f"{top}.ko", []))
    return files | {"modules": "".join(f"/{place}/{name}\n" for name in order).encode()}


def _cpio(files: dict[str, bytes]) -> bytes:
    """A "newc" archive in which root owns everything and all may read and execute it."""
    folders = sorted({str(up) for name in files for up in PurePosixPath(name).parents[:-1]})
    entries: list[tuple[str, int, bytes]] = [(name, stat.S_IFDIR, b"") for name in folders]
    entries += [(name, stat.S_IFREG, data) for name, data in files.items()]
    archive = bytearray()
    for inode, (name, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        path = name.encode() + b"\0"
        fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + path, data):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
