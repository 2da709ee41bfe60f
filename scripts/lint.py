# SPDX-License-Identifier: GPL-2.0-only
"""make lint: run the linters that are named, or all of them."""

import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import netlink_header
from .rig import BuildError, Node, host, kbuild, kernels

KERNEL_CODE = ("net/", "include/", "tests/strict/", "tests/unit/", "tests/fuzz/kernel/",
               "scripts/rig/canary/", "scripts/rig/softib/")

# Advice to use what only the kernel has.
KERNEL_ONLY_CHECKS = (
    "PREFER_KERNEL_TYPES", "PREFER_DEFINED_ATTRIBUTE_MACRO", "PREFER_FALLTHROUGH", "BIT_MACRO",
    "ARRAY_SIZE", "STRCPY", "STRNCPY", "SSCANF_TO_KSTRTO", "VOLATILE", "USE_NEGATIVE_ERRNO",
    "CAMELCASE",  # PRIu64 and other names of the C library
)

# Every trace header of the kernel is laid out against these, as TRACE_EVENT() wants.
TRACE_IDIOMS = ("COMPLEX_MACRO", "OPEN_ENDED_LINE", "PARENTHESIS_ALIGNMENT")

# These have a macro that must name an argument twice: a loop's variable, or a struct's member.
REUSE_A_NAME = ("net/rdsx/flow/set.h", "net/rdsx/mr/mr.h", "tests/fuzz/kernel/compat.h",
                "tools/rdsx/node/objects.c", "net/rdsx/compat.h")

# These turn the list of counters into tables, by macros that each make or leave out one entry.
EXPAND_A_LIST = ("net/rdsx/counters.c", "net/rdsx/counters.h")


def files(*patterns: str) -> list[str]:
    found = {path for pattern in patterns for path in host.CHECKOUT.rglob(pattern)}
    names = [str(path.relative_to(host.CHECKOUT)) for path in found if path.is_file()]
    return sorted(name for name in names if not name.startswith(".git/"))


def findings(*argv: str | Path) -> str:
    try:
        host.run(*argv, cwd=host.CHECKOUT, doing=Path(argv[0]).name)
    except BuildError as error:
        return str(error).split(" failed:\n", 1)[-1] or str(error)
    return ""


def checkpatch() -> str:
    script = kernels.get("debug").source / "scripts/checkpatch.pl"

    # Holds an empty file for each source that was found clean, named after all that decided it.
    passed = host.BUILDS / "checkpatch"
    passed.mkdir(parents=True, exist_ok=True)

    def check(name: str) -> str:
        excused: tuple[str, ...] = (
            TRACE_IDIOMS if name.startswith("include/trace/") else
            () if name.startswith(KERNEL_CODE) else KERNEL_ONLY_CHECKS)
        if name in REUSE_A_NAME:
            excused += ("MACRO_ARG_REUSE",)
        if name in EXPAND_A_LIST:
            excused += ("COMPLEX_MACRO", "MACRO_ARG_UNUSED")
        argv = [str(script), "--strict", "--no-tree", "--terse", "--no-summary", "--show-types",
                *(f"--ignore={check}" for check in excused), "--file", name]
        stamp = passed / host.digest(repr((argv, (host.CHECKOUT / name).read_bytes())))
        found = "" if stamp.exists() else findings(*argv)
        if not found:
            stamp.touch()
        return found

    sources = [name for name in files("*.[ch]") if not name.endswith(".mod.c")]
    with ThreadPoolExecutor(host.CPUS) as pool:
        return "\n".join(filter(None, pool.map(check, sources)))


def compiler() -> str:
    """W=1 against each series of kernel, and sparse, which checks endianness.

    The debug kernel stands for 6.12, and adds the strict adapter and the unit tests.
    """
    # Holds an empty file for each kernel and version of the module that were found clean.
    passed = host.BUILDS / "compiler"
    passed.mkdir(parents=True, exist_ok=True)
    found = []
    for kernel, flags in ((kernels.get("debug"), Node().build_flags), (kernels.get("5.10"), ()),
                          (kernels.get("6.1"), ()), (kernels.headers("7.3"), ())):
        stamp = passed / host.digest(repr((kernel.folder.name, flags, kbuild.rdsx_digest())))
        if stamp.exists():
            continue
        try:
            warnings = kbuild.build_rdsx(kernel, *flags, sparse=bool(flags)).warnings
        except BuildError as error:
            warnings = [str(error)]
        if not warnings:
            stamp.touch()
        found += [f"{kernel.name}: {line}" for line in warnings]
    return "\n".join(found)


def shellcheck() -> str:
    def is_shell(name: str) -> bool:
        with open(host.CHECKOUT / name, "rb") as file:
            return name.endswith(".sh") or bool(re.match(rb"#!.*sh\b", file.readline(80)))

    return findings("shellcheck", "--format=gcc", *filter(is_shell, files("*")))


def mandoc() -> str:
    with tempfile.TemporaryDirectory() as made:
        host.run(host.CHECKOUT / "packaging/make-man", made)
        return findings("mandoc", "-T", "lint", "-W", "warning", *files("*.[1-8]"),
                        *Path(made).iterdir())


def ynl() -> str:
    try:
        same = netlink_header.generate() == netlink_header.HEADER.read_text()
    except BuildError as error:
        return str(error)
    return "" if same else f"{netlink_header.HEADER.name} is not the spec's: make netlink-header"


def flake8() -> str:
    return findings(sys.executable, "-m", "flake8", *files("*.py"))


def mypy() -> str:
    cache = host.BUILDS / "mypy"
    return findings(sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, "scripts")


LINTERS: dict[str, Callable[[], str]] = {
    linter.__name__: linter
    for linter in (flake8, mypy, shellcheck, mandoc, ynl, checkpatch, compiler)}


def main(names: list[str]) -> int:
    if set(names) - LINTERS.keys():
        sys.exit(f"lint: choose from {' '.join(LINTERS)}")
    failed = False
    for name in names or LINTERS:
        found = LINTERS[name]()
        print(f"{found}\n{name}: FAILED" if found else f"{name}: clean", flush=True)
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except BuildError as error:
        sys.exit(f"lint: {error}")
