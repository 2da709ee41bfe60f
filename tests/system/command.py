# SPDX-License-Identifier: GPL-2.0-only
"""Running `rdsx stress` between two guests, for the tests of the command."""

import base64
import functools
import gzip
import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

from profiles import fitting

from scripts.rig import Guest, Job, Pair, Result, host

# Exit codes.
PEER, USAGE, LOCAL, DATA = 1, 2, 3, 4

# A failed run leaves datagrams in flight, so every run has ports of its own.
_ports = itertools.count(20000, 50)


def start_stress(pair: Pair, options: str, *, peer: str = "", both: str = "",
                 prefix: str = "") -> tuple[Job, Job]:
    """The active side on a, run by the wrapper `prefix`, and the passive side on b."""
    port = next(_ports)
    peer = peer or pair.b.ipv4
    options = fitting(pair, options)
    passive = pair.b.spawn(f"exec rdsx stress -r {peer} -p {port} {both}")
    active = pair.a.spawn(f"exec {prefix} rdsx stress -s {peer} -p {port} {both} {options}")
    return active, passive


def failed_stress(pair: Pair, options: str, prefix: str = "") -> tuple[Result, Result]:
    active, passive = start_stress(pair, options, prefix=prefix)
    return active.wait(check=False), passive.wait(check=False)


def passed_stress(pair: Pair, options: str, peer: str = "", both: str = "") -> tuple[Any, Any]:
    """Both sides' reports of a short run, checked against each other."""
    jobs = start_stress(pair, f"-T 1 {options}", peer=peer, both=f"--json {both}")
    active, passive = (json.loads(job.wait(120).stdout) for job in jobs)
    assert active["options"] == passive["options"]
    assert active["totals"]["requests_sent"] > 0
    for one, other in ((active, passive), (passive, active)):
        assert (one["format"], one["version"], one["ok"]) == ("rdsx-stress", 1, True)
        assert one["totals"]["round_trips"] == one["totals"]["requests_sent"]
        for name in ("requests", "datagrams", "bytes"):
            assert one["totals"][f"{name}_sent"] == other["totals"][f"{name}_received"]
        assert one["totals"]["rdma_bytes_out"] == other["totals"]["rdma_bytes_in"]
    return active, passive


@functools.cache
def _tamper_library() -> str:
    with tempfile.NamedTemporaryFile() as library:
        host.run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-shared", "-fPIC",
                 "-s", Path(__file__).with_name("tamper.c"), "-o", library.name)
        return base64.b64encode(gzip.compress(Path(library.name).read_bytes())).decode()


def tamper(guest: Guest, fault: str) -> str:
    """A prefix that makes a command on `guest` suffer one of the faults of tamper.c."""
    guest.run(f"[ -e /tmp/tamper.so ] || base64 -d <<<{_tamper_library()} | gunzip >/tmp/tamper.so")
    return f"env LD_PRELOAD=/tmp/tamper.so TAMPER={fault}"
