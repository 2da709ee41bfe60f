# SPDX-License-Identifier: GPL-2.0-only
"""Rates and round trips by the clock. The two modules take turns on the same nodes."""

import itertools
import json
from collections.abc import Callable, Sequence

from ..rig import Pair, RigError

# Options of rdsx stress.
STRESS = ("-t 1 -d 1", "-t 1 -d 16", "-t 4 -d 4", "-t 16 -d 1", "-t 16 -d 16")
BESIDE_STREAM = "64 B beside a 1 MiB stream"
LOADS = (*STRESS, *(f"{options} -D 8K" for options in STRESS), BESIDE_STREAM)
PERCENTILES = ("p50", "p99", "p99.9")
PATIENCE = 120

# By load and module, for each round: `rate` and the percentiles in microseconds, or `error`.
Sample = dict[str, float | str]
Samples = dict[str, dict[str, list[Sample]]]

_ports = itertools.cycle(range(20000, 30000, 50))


def _stress(pair: Pair, load: str, seconds: int) -> Sample:
    port = next(_ports)
    passive = pair.b.spawn(f"exec rdsx stress -r {pair.b.ipv4} -p {port}")
    try:
        result = pair.a.run(f"exec rdsx stress -r {pair.a.ipv4} -s {pair.b.ipv4} -p {port} "
                            f"-T {seconds} --json {load}", seconds + PATIENCE, check=False)
        report = json.loads(result.stdout)
        if not report["ok"]:
            return {"error": report["error"]}
        passive.wait(PATIENCE)
    finally:
        passive.kill()
    return {"rate": report["average"]["tx_per_s"],
            **{name: report["rtt_us"][name] for name in PERCENTILES}}


def _beside_stream(pair: Pair, seconds: int) -> Sample:
    """The stream's socket keeps eight datagrams queued. Few round trips fit in a second."""
    a, b = pair
    case, size = "SOCKET_BUFFER=8388608 exec workload stream", "1048576 1000000000"
    server = b.spawn(f"{case}_server {b.ipv4} {a.ipv4} {size}")
    server.wait_for("ready")
    client = a.spawn(f"{case}_client {a.ipv4} {b.ipv4} {size}")
    try:
        sample = _stress(pair, "-t 1 -d 1 -q 64 -a 64", 5 * seconds)
        return sample if client.running() and server.running() else {"error": "the stream ended"}
    finally:
        client.kill()
        server.kill()


def _sample(pair: Pair, load: str, seconds: int) -> Sample:
    return _beside_stream(pair, seconds) if load == BESIDE_STREAM else _stress(pair, load, seconds)


def measure(pair: Pair, modules: Sequence[str], rounds: int, seconds: int,
            say: Callable[[str], None]) -> Samples:
    """Leaves rdsx loaded."""
    samples: Samples = {load: {module: [] for module in modules} for load in LOADS}
    for turn in range(rounds):
        # Neither always goes first.
        for module in modules[::-1] if turn % 2 else modules:
            say(f"{module}: by the clock, round {turn + 1} of {rounds}")
            try:
                pair.each(lambda guest: guest.switch_module(module))
                for load in LOADS:
                    samples[load][module].append(_sample(pair, load, seconds))
            except RigError as error:
                for load in LOADS:
                    if len(samples[load][module]) == turn:
                        samples[load][module].append({"error": str(error)})
    try:
        pair.each(lambda guest: guest.switch_module("rdsx"))
    except RigError as error:
        samples["loading rdsx again"] = {"rdsx": [{"error": str(error)}]}
    return samples
