# SPDX-License-Identifier: GPL-2.0-only
"""The RDMA options of rdsx stress, --async and --reset."""

import re
import signal

import pytest
from command import DATA, LOCAL, failed_stress, passed_stress, start_stress, tamper
from fabrics import on, on_intree_peer

from scripts.rig import Pair


@pytest.mark.parametrize("options", [
    "-D 8K -t 2 -d 3",
    "-D 8K -d 4 -M read",  # each side invalidates while its READ awaits the other
    "-D 1020k -M write --rdma-alignment 1",  # 256 pages, all that a region of siw holds
    "-D 70001 -M read -I 7 --rdma-alignment 4095",
    "-D 1K -d 4 --rdma-use-once 1",
    "-D 8K -d 4 --rdma-use-fence 0",
    "-D 8K -d 2 --rdma-use-notifier 0",
    "-D 8K -d 2 --rdma-use-get-mr 1",
    "-D 8K -d 2 --rdma-use-get-mr 1 --rdma-use-once 1",
    "-D 8K -d 2 --rdma-cache-mrs 1",
    "-D 8K -d 2 --async",
])
@on("fast")
def test_stress_with_rdma(pair: Pair, options: str) -> None:
    active, _ = passed_stress(pair, f"-v {options}")
    totals, size = active["totals"], active["options"]["rdma-bytes"]
    ours, theirs = size * totals["requests_sent"], size * totals["requests_received"]
    moved = (totals["rdma_bytes_in"], totals["rdma_bytes_out"])
    assert sum(moved) == ours + theirs > 0
    if (mode := active["options"]["rdma-mode"]) != "both":
        assert moved == ((ours, theirs) if mode == "write" else (theirs, ours))


@on_intree_peer
def test_stress_with_rdma_against_the_in_tree_module(pair: Pair) -> None:
    passed_stress(pair, "-v -D 64K -d 2")


@pytest.mark.parametrize("fault, options, name", [
    ("transfer-flip", "-M write", "WRITE"),
    ("region-flip", "-M read -o", "READ"),
    ("region-flip", "-M read -o --rdma-use-notifier 0", "READ"),
    ("transfer-shorten", "-M write", "WRITE"),
    ("transfer-shorten", "-M read", "READ"),
])
def test_stress_fails_on_one_wrong_rdma_byte(fast_pair: Pair, fault: str, options: str,
                                             name: str) -> None:
    prefix = tamper(fast_pair.a, fault)
    for result in failed_stress(fast_pair, f"-v -D 9001 {options}", prefix):
        assert result.code == DATA
        assert re.search(f"RDMA {name} .* is wrong at byte 9000", result.stderr)


def test_stress_names_the_memlock_limit(fast_pair: Pair) -> None:
    prefix = "prlimit --memlock=0 setpriv --bounding-set -ipc_lock"
    active, _ = failed_stress(fast_pair, "-o -D 64K", prefix)
    assert active.code == LOCAL
    assert "memlock limit is 0 KiB" in active.stderr


def test_stress_async(pair: Pair) -> None:
    passed_stress(pair, "-v -t 2 -d 4 --async")


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_reset_under_load(pair: Pair, family: str) -> None:
    peer = getattr(pair.b, family)
    active, passive = start_stress(pair, "-v -d 4", peer=peer)
    active.wait_for("\n   1 ")
    before = pair.a.counters()["conn_reset"]
    pair.a.run(f"rdsx stress -s {peer} --reset")
    active.signal(signal.SIGINT)
    active.wait()
    passive.wait()
    assert pair.a.counters()["conn_reset"] > before


def test_workload(fast_pair: Pair) -> None:
    a, b = fast_pair
    server = b.spawn(f"workload rdma_server {b.ipv4} {a.ipv4} 8192 50")
    server.wait_for("ready")
    a.run(f"workload rdma_client {a.ipv4} {b.ipv4} 8192 50")
    server.wait_for("complete")
