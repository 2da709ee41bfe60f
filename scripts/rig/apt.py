# SPDX-License-Identifier: GPL-2.0-only
"""Fetch Debian packages and unpack them without installing them."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from . import host
from .errors import BuildError


def _update() -> None:
    host.say("running apt-get update")
    sudo = ["sudo"] if os.geteuid() else []
    host.run(*sudo, "apt-get", "update", doing="apt-get update")


def _field(package: str, name: str) -> str:
    if not shutil.which("apt-cache"):
        raise BuildError(f"the guests' kernels come from Debian 12 ({package}), and this machine "
                         f"has no apt: copy {host.CACHE / 'kernels'} from one that has")

    def look_up() -> str:
        record = host.run("apt-cache", "show", "--no-all-versions", package)
        match = re.search(rf"^{name}: (.*)", record, re.MULTILINE)
        if not match:
            raise BuildError(f"apt has no package {package}: is bookworm-security enabled?")
        return match[1]

    try:
        return look_up()
    except BuildError:
        _update()
        return look_up()


def version(package: str) -> str:
    return _field(package, "Version")


def depends(package: str, prefix: str) -> list[str]:
    """The direct dependencies whose names start with `prefix`."""
    names = [entry.split()[0] for entry in _field(package, "Depends").split(",")]
    return [name for name in names if name.startswith(prefix)]


class StaleLists(BuildError):
    """A download failed and the package lists have been refreshed: choose again."""


def unpack(packages: list[str], into: Path) -> None:
    host.say(f"downloading {' '.join(packages)}")
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=into) as debs:
        try:
            host.run("apt-get", "download", *packages, cwd=Path(debs), doing="downloading")
        except BuildError as error:
            _update()
            raise StaleLists(str(error)) from error
        for deb in Path(debs).glob("*.deb"):
            host.run("dpkg-deb", "-x", deb, into, doing=f"unpacking {deb.name}")
