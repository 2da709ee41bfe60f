# SPDX-License-Identifier: GPL-2.0-only
"""make lint: run the linters that are named, or all of them."""

import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .rig import BuildError, Node, host, kbuild, kernels

KERNEL_CODE = ("net/", "include/", "tests/strict/", "tests/unit/", "tests/fuzz/kernel/",
               "scripts/rig/canary/")

# Advice to use what only the kernel has.
KERNEL_ONLY_CHECKS = (
    "PREFER_KERNEL_TYPES", "PREFER_DEFINED_ATTRIBUTE_MACRO", "PREFER_FALLTHROUGH", "BIT_MACRO",
    "ARRAY_SIZE", "STRCPY", "STRNCPY", "SSCANF_TO_KSTRTO", "VOLATILE",
    "CAMELCASE",  # PRIu64 and other names of the C library
)

# Every trace header of the kernel is laid out against these, as TRACE_EVENT() wants.
TRACE_IDIOMS = ("COMPLEX_MACRO", "OPEN_ENDED_LINE", "PARENTHESIS_ALIGNMENT")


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

    def check(name: str) -> str:
        excused = (TRACE_IDIOMS if name.startswith("include/trace/") else
                   () if name.startswith(KERNEL_CODE) else KERNEL_ONLY_CHECKS)
        ignore = [f"--ignore={check}" for check in excused]
        return findings(script, "--strict", "--no-tree", "--terse", "--no-summary",
                        "--show-types", *ignore, "--file", name)

    sources = [name for name in files("*.[ch]") if not name.endswith(".mod.c")]
    with ThreadPoolExecutor(host.CPUS) as pool:
        return "\n".join(filter(None, pool.map(check, sources)))


def compiler() -> str:
    """W=1 and sparse, which checks endianness, against each series of kernel.

    The debug kernel stands for 6.12, and adds the unit tests.
    """
    found = []
    for name in ("debug", "6.1"):
        try:
            output = kbuild.build_rdsx(kernels.get(name), "W=1", "C=1", "CF=-D__CHECK_ENDIAN__",
                                       *Node(name).build_flags, variant="-lint",
                                       clean=True).output
        except BuildError as error:
            found.append(f"{name}: {error}")
            continue
        # Paths in the checkout are relative; what the kernel's headers draw is not ours to fix.
        found += [f"{name}: {line}" for line in dict.fromkeys(output.splitlines())
                  if re.search(r"\b(warning|error):", line, re.I)
                  and (not line.startswith("/") or re.search(r"too many|\[-W", line))]
    return "\n".join(found)


def shellcheck() -> str:
    def is_shell(name: str) -> bool:
        with open(host.CHECKOUT / name, "rb") as file:
            return name.endswith(".sh") or bool(re.match(rb"#!.*sh\b", file.readline(80)))

    return findings("shellcheck", "--format=gcc", *filter(is_shell, files("*")))


def mandoc() -> str:
    return findings("mandoc", "-T", "lint", "-W", "warning", *files("*.[1-8]"))


def flake8() -> str:
    return findings(sys.executable, "-m", "flake8", *files("*.py"))


def mypy() -> str:
    cache = host.build_root() / "mypy"
    return findings(sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, "scripts")


LINTERS: dict[str, Callable[[], str]] = {
    linter.__name__: linter for linter in (flake8, mypy, shellcheck, mandoc, checkpatch, compiler)}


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
