# SPDX-License-Identifier: GPL-2.0-only
"""Line counts of rdsx, on the one kernel that has gcov. $RDSX_COVERAGE names their folder."""

import base64
import io
import json
import os
import tarfile
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from . import host

if TYPE_CHECKING:
    from .guest import Guest

KERNEL = "7.3"
SOURCES = "net/rdsx/"

# The files claim to be empty, so tar cannot read them in place. Counts outlive an unload.
FETCH = f"""set -e -o pipefail
    mkdir /tmp/gcov; cd /sys/kernel/debug/gcov
    find . -path '*/{SOURCES}*.gcda' | xargs -r cp --parents --sparse=never -t /tmp/gcov
    tar -cz -C /tmp/gcov . | base64; rm -r /tmp/gcov; echo >reset"""


def wanted(kernel: str) -> bool:
    return kernel == KERNEL and "RDSX_COVERAGE" in os.environ


def save(guest: "Guest") -> None:
    """Add the guest's counts to the folder."""
    archive = io.BytesIO(base64.b64decode(guest.run(FETCH, 300).stdout))
    with tempfile.TemporaryDirectory() as work, tarfile.open(fileobj=archive) as tar:
        tar.extractall(work)
        counts = list(Path(work).rglob("*.gcda"))
        for path in counts:
            notes = path.with_suffix(".gcno")
            notes.symlink_to("/" / notes.relative_to(work))
        if counts:
            handle, _ = tempfile.mkstemp(".json", dir=os.environ["RDSX_COVERAGE"])
            with open(handle, "w") as saved:
                saved.write(host.run("gcov", "--json-format", "--stdout", *counts))


def load(folder: Path) -> dict[str, Counter[int]]:
    """For each source file, how often each line that has code was run."""
    lines: dict[str, Counter[int]] = defaultdict(Counter)
    reports = (json.loads(text) for path in folder.glob("*.json")
               for text in path.read_text().splitlines() if text.startswith("{"))
    for source in (source for report in reports for source in report["files"]):
        if SOURCES in source["file"]:
            name = SOURCES + source["file"].rpartition(SOURCES)[2]
            for line in source["lines"]:
                lines[name][line["line_number"]] += line["count"]
    return lines
