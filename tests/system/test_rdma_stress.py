# SPDX-License-Identifier: GPL-2.0-only
"""RDMA under load: rdsx stress, and Oracle's rds-stress as test_foreign.py finds it."""

import json
import re

import pytest
import test_foreign as foreign
from command import start_stress
from fabrics import on
from profiles import fitting
from regions import rise, wait_idle, watched
from test_delivery import restart
from test_foreign import Release, each_release

from scripts.rig import FABRICS, Pair, wait_until

SOAK_SECONDS = 600

# Together these use every option. The soak crosses each size with each variant.
COVERING = [
    "-D 1K -M 0 -d 4 --rdma-use-once 1 --async",
    "-D 1M -M 0",
    "-D 70001 -M 1 -d 2 --rdma-alignment 4095 --rdma-use-get-mr 1",
    "-D 8K -M 2 -t 2 -d 2 -I 3 --rdma-alignment 1 --rdma-use-get-mr 1 --rdma-cache-mrs 1",
]
SIZES = ["1K", "8K", "64K", "256K", "1M"]
VARIANTS = [
    "-M 1", "-M 2", "--rdma-alignment 1", "--rdma-use-once 1", "--rdma-use-get-mr 1",
    "--rdma-use-get-mr 1 --rdma-cache-mrs 1", "--async",
]


@pytest.mark.parametrize("mode, seconds", [
    ("frmr", 3),
    ("fmr", 2),
    pytest.param("frmr", SOAK_SECONDS, marks=pytest.mark.soak),
])
def test_verified_run_leaves_nothing(pair: Pair, mode: str, seconds: int) -> None:
    restart(pair)  # regions that earlier tests have retired would take a minute to go
    pair.a.run(f"rdsx ping -c 1 {pair.b.ipv4}")
    with watched(pair, mr_mode=mode):
        before = [guest.counters() for guest in pair]
        jobs = start_stress(pair, f"-v -T {seconds} -t 2 -d 3 -D 40000 -I 3 --rdma-alignment 7",
                            both="--json")
        reports = [json.loads(job.wait(seconds + 120).stdout) for job in jobs]
        for guest, start, report in zip(pair, before, reports):
            wait_idle(guest, empty=mode == "frmr")
            counted, totals = rise(guest, start), report["totals"]
            assert report["ok"] and totals["rdma_bytes_in"] and totals["rdma_bytes_out"]
            assert counted["send_rdma"] == totals["requests_received"]
            # A link's own QP takes a registration only while it is idle.
            assert counted["mr_registered"] >= totals["requests_sent"] > 0
            assert counted["mr_registered_on_private"] > 0
            for name in ("mr_register_timeout", "mr_dropped", "rdma_failed", "conn_reset"):
                assert counted[name] == 0, name


def rds_stress(pair: Pair, release: Release, flags: str) -> None:
    # Its few seconds are not to be spent on connecting.
    pair.a.run(f"rdsx ping -c 1 {pair.b.ipv4}")
    with watched(pair):
        before = pair.a.counters()
        jobs = foreign.start_stress(release, pair.a, pair.b, f"-T 2 {fitting(pair, flags)}")
        results = [job.wait(120) for job in jobs]
    for result in results:
        # The in-tree module lacks an option that 2.3.9 sets by default.
        assert not [line for line in result.stderr.splitlines() if "RDS_INQ" not in line]
    assert "(average)" in results[0].stdout
    assert not re.search("not supported|fail|error", results[0].stdout, re.I), results[0].stdout
    # It goes on without RDMA if its probe fails, and begins only after a dozen requests.
    counted = rise(pair.a, before)
    assert counted["send_rdma"] > 0 and counted["mr_registered"] > 0, results[0].stdout


@each_release
def test_rds_stress(pair: Pair, release: Release) -> None:
    """The releases and fabrics take the lines of COVERING in turn."""
    turn = 2 * foreign.release_folders().index(release.folder) + FABRICS.index(pair.fabric)
    rds_stress(pair, release, COVERING[turn % len(COVERING)])


@pytest.mark.soak
@each_release
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("size", SIZES)
def test_rds_stress_matrix(pair: Pair, release: Release, size: str, variant: str) -> None:
    # An unaligned MiB spans 257 pages, and a region of siw holds 256.
    if (pair.fabric, size) == ("siw", "1M") and "alignment" in variant:
        size = "1020K"
    rds_stress(pair, release, f"-D {size} -d 2 {variant}")


@each_release
@on(also=("mixed", "ib_mixed"))
def test_rds_stress_with_the_intree_module(pair: Pair, release: Release) -> None:
    rds_stress(pair, release, "-D 64K -d 2")


@each_release
def test_rds_stress_resets(pair: Pair, release: Release) -> None:
    a, b = pair
    a.run(f"rdsx ping -c 1 {b.ipv4}")
    before = a.counters()
    links = sum(flow["state"] == "up" for flow in a.flows()
                if (flow["local"], flow["peer"], flow["tos"]) == (a.ipv4, b.ipv4, "0"))
    a.run(f"{release.command('rds-stress')} -r {a.ipv4} -s {b.ipv4} --reset")
    a.run(f"rdsx ping -c 1 {b.ipv4}")
    wait_until(lambda: rise(a, before)["conn_reset"] >= links, "each flow's link has ended")
    assert rise(a, before)["conn_reset"] == links > 0
