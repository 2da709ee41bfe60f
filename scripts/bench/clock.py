# SPDX-License-Identifier: GPL-2.0-only
"""Rates and round trips by the clock. The two modules take turns on the same nodes."""

import itertools
import json
import math
import time
from collections.abc import Callable, Sequence
from statistics import mean

from ..rig import Pair, RigError
from .offer import Load, offering
from .rows import MIB

STRESS = ((1, 1), (1, 16), (4, 4), (16, 1), (16, 16))  # tasks and depth
BESIDE_STREAM = "64 B beside a 1 MiB stream"
BESIDE_RDMA = "64 B beside 1 MiB WRITEs"
# By the name that chooses it. The first are options of rdsx stress. The stream is last: what it
# leaves queued would reach the next server on its port.
LOADS = {f"t{tasks}d{depth}{suffix}": f"-t {tasks} -d {depth}{rdma}"
         for suffix, rdma in (("", ""), ("-rdma", " -D 8K")) for tasks, depth in STRESS
         } | {"beside-rdma": BESIDE_RDMA, "beside-stream": BESIDE_STREAM}
PERCENTILES = ("p50", "p99", "p99.9")
BULK = Load("write", MIB, 4)
PACE_MS = 30
ECHOES = 250  # for each of --seconds
PATIENCE = 120
# QEMU translates a module's code when it first runs, and the module makes its QPs and MRs.
WARM_UP = "-t 1 -d 2 -D 8K"

# By load and module, for each round: `rate`, and `mean` and the percentiles in microseconds;
# or `error`.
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
    return {"rate": report["average"]["tx_per_s"], "mean": report["rtt_us"]["avg"],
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


def _beside_rdma(pair: Pair, seconds: int) -> Sample:
    """The rate is that of the WRITEs, which a quick echo must not starve."""
    a, b = pair
    count = ECHOES * seconds
    duration = count * PACE_MS / 1000
    server = b.spawn(f"exec workload echo_server {b.ipv4} {a.ipv4} 64 {count}")
    try:
        server.wait_for("ready")
        with offering(pair, "classic", BULK, next(_ports), 1, duration) as bulk:
            bulk.start()
            time.sleep(1)
            text = a.run(f"PACE_MS={PACE_MS} exec workload paced_client {a.ipv4} {b.ipv4} 64 "
                         f"{count}", duration + PATIENCE).stdout
            rate = bulk.rate()
            bulk.stop()
    finally:
        server.kill()
    trips = sorted(map(int, text.splitlines()[:count]))
    return {"rate": rate, "mean": round(mean(trips)), "samples": count,
            **{name: trips[math.ceil(count * float(name[1:]) / 100) - 1] for name in PERCENTILES}}


def _sample(pair: Pair, load: str, seconds: int) -> Sample:
    if load == BESIDE_RDMA:
        return _beside_rdma(pair, seconds)
    return _beside_stream(pair, seconds) if load == BESIDE_STREAM else _stress(pair, load, seconds)


def measure(pair: Pair, modules: Sequence[str], loads: Sequence[str], rounds: int, seconds: int,
            say: Callable[[str], None]) -> Samples:
    """Leaves rdsx loaded."""
    samples: Samples = {load: {module: [] for module in modules} for load in loads}
    for turn in range(rounds):
        # Neither always goes first.
        for module in modules[::-1] if turn % 2 else modules:
            say(f"{module}: by the clock, round {turn + 1} of {rounds}")
            try:
                pair.each(lambda guest: guest.switch_module(module))
                _stress(pair, WARM_UP, 1)
                for load in loads:
                    samples[load][module].append(_sample(pair, load, seconds))
            except RigError as error:
                for load in loads:
                    if len(samples[load][module]) == turn:
                        samples[load][module].append({"error": str(error)})
    try:
        pair.each(lambda guest: guest.switch_module("rdsx"))
    except RigError as error:
        samples["loading rdsx again"] = {"rdsx": [{"error": str(error)}]}
    return samples
