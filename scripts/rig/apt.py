# SPDX-License-Identifier: GPL-2.0-only
"""Fetch Debian packages and unpack them without installing them."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from . import host
from .errors import BuildError


class StaleLists(BuildError):
    """A download failed and the package lists have been refreshed: choose again."""


def mirror(suite: str) -> str:
    """Where this machine's apt gets one of Debian's suites."""
    urls = host.run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                    f"Codename: {suite}").split()
    if not urls:
        raise BuildError(f"apt knows no mirror of {suite}: run apt-get update")
    return urls[0]


class Suite:
    """The packages that this machine's apt knows."""

    def _options(self) -> list[str]:
        return []

    def _update(self) -> None:
        host.say("running apt-get update")
        sudo = ["sudo"] if os.geteuid() else []
        host.run(*sudo, "apt-get", "update", doing="apt-get update")

    def _field(self, package: str, name: str) -> str:
        if not shutil.which("apt-cache"):
            raise BuildError(f"the guests' kernels come from Debian 12 ({package}), and this "
                             f"machine has no apt: copy {host.CACHE / 'kernels'} from one that has")

        def look_up() -> str:
            record = host.run("apt-cache", *self._options(), "show", "--no-all-versions", package)
            match = re.search(rf"^{name}: (.*)", record, re.MULTILINE)
            if not match:
                raise BuildError(f"apt has no package {package}: is bookworm-security enabled?")
            return match[1]

        try:
            return look_up()
        except BuildError:
            self._update()
            return look_up()

    def version(self, package: str) -> str:
        return self._field(package, "Version")

    def depends(self, package: str, prefix: str) -> list[str]:
        """The direct dependencies whose names start with `prefix`."""
        names = [entry.split()[0] for entry in self._field(package, "Depends").split(",")]
        return [name for name in names if name.startswith(prefix)]

    def unpack(self, packages: list[str], into: Path) -> None:
        host.say(f"downloading {' '.join(packages)}")
        into.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=into) as debs:
            try:
                host.run("apt-get", *self._options(), "download", *packages, cwd=Path(debs),
                         doing="downloading")
            except BuildError as error:
                self._update()
                raise StaleLists(str(error)) from error
            for deb in Path(debs).glob("*.deb"):
                host.run("dpkg-deb", "-x", deb, into, doing=f"unpacking {deb.name}")


class ForeignSuite(Suite):
    """Another suite of the same mirror. Its lists stay in the cache, apart from the machine's."""

    def __init__(self, name: str, architecture: str = "amd64") -> None:
        self._name = name
        self._architecture = architecture
        self._folder = host.CACHE / "apt" / f"{name}-{architecture}"

    def _options(self) -> list[str]:
        settings = {"Dir::Etc::SourceList": self._folder / "sources.list",
                    "Dir::Etc::SourceParts": "-", "Dir::State::Lists": self._folder / "lists",
                    "Dir::State::Status": "/dev/null", "Dir::Cache": self._folder,
                    "APT::Architecture": self._architecture,
                    "APT::Architectures": self._architecture}
        return [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]

    def _update(self) -> None:
        url = mirror("bookworm-security" if self._name.endswith("-security") else "bookworm")
        (self._folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        (self._folder / "sources.list").write_text(
            "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
            f"{url} {self._name} main\n")
        host.run("apt-get", *self._options(), "update", doing=f"listing {self._name}")


SYSTEM = Suite()
BULLSEYE = ForeignSuite("bullseye")
BACKPORTS = ForeignSuite("trixie-backports")


def unpacked(package: str, libraries: str = "") -> Path:
    """A package's files in the cache, since installing it would start a service here.

    Its dependencies whose names start with `libraries` come with it.
    """
    folder = host.CACHE / package
    with host.locked(folder):
        if not folder.exists():
            more = SYSTEM.depends(package, libraries) if libraries else []
            with tempfile.TemporaryDirectory(dir=host.CACHE) as work:
                SYSTEM.unpack([package, *more], Path(work, "root"))
                Path(work, "root").rename(folder)
    return folder
