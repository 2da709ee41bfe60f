# SPDX-License-Identifier: GPL-2.0-only
"""make coverage: run the system tests, and report which of the module's lines they reached."""

import os
import shutil
import subprocess
import sys
from collections import Counter

from .rig import gcov, host

LEAST_PERCENT = 90
# The failing of each call in turn is what reaches the error paths.
TESTS = "follows_kernel and ((not soak and not extra) or test_each_call_fails_in_turn)"


def row(name: str, counts: list[int]) -> str:
    reached = sum(map(bool, counts))
    return f"{reached / len(counts):7.1%} {reached:5} of {len(counts):5}  {name}"


def missed(name: str, counts: Counter[int]) -> list[str]:
    text = (host.CHECKOUT / name).read_text().splitlines()
    return [f"{name}:{number}: {text[number - 1].strip()}\n"
            for number in sorted(counts) if not counts[number]]


def main(pytest_args: list[str]) -> int:
    folder = host.build_root() / "coverage"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    failed = subprocess.call([sys.executable, "-m", "pytest", "-k", TESTS, *pytest_args],
                             env=os.environ | {"RDSX_KERNEL": gcov.KERNEL,
                                               "RDSX_COVERAGE": str(folder)})
    files = {name: counts for name, counts in sorted(gcov.load(folder).items()) if counts}
    if not files:
        sys.exit("coverage: no guest gave any counts")
    every = [count for counts in files.values() for count in counts.values()]
    listing = folder / "missed.txt"
    listing.write_text("".join(line for item in files.items() for line in missed(*item)))

    print(*(row(name, list(counts.values())) for name, counts in files.items()),
          row("in all", every), f"The lines that were not reached are in {listing}", sep="\n")
    if 100 * sum(map(bool, every)) < LEAST_PERCENT * len(every):
        sys.exit(f"coverage: under {LEAST_PERCENT}%")
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
