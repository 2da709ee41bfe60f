# SPDX-License-Identifier: GPL-2.0-only
"""The last release beside this one: its module as a peer, and its programs on our module."""

import json
import time
from pathlib import Path

import pytest
from command import passed_stress
from fabrics import extra
from settings import settings
from test_delivery import Exchange
from test_rdma import cases, run_cases

from scripts.rig import Node, Pair, boot_pair, release


@pytest.fixture(scope="module")
def tree() -> Path:
    if not release.in_history():
        pytest.skip(f"the checkout's history does not reach back to {release.COMMIT}")
    return release.build()


def its_programs_work(pair: Pair, tree: Path) -> None:
    """On a, against today's on b. Its stress command uses its librdsx for the ring."""
    a, b = pair
    old = tree / "tools/rdsx/rdsx"
    a.run(f"{old} ping -c 1 -W 30 {b.ipv4}")
    for port, both in enumerate(("", "--ring")):
        passive = b.spawn(f"exec rdsx stress -r {b.ipv4} -p {5000 + 100 * port} {both}")
        report = a.run(f"{old} stress -s {b.ipv4} -p {5000 + 100 * port} {both} --json -T 1 -v "
                       "-D 8k", 120).stdout
        assert json.loads(report)["ok"] and json.loads(report)["totals"]["round_trips"]
        passive.wait()
    ours, its = (json.loads(a.run(f"{rdsx} info --json").stdout) for rdsx in ("rdsx", old))
    assert its.keys() == ours.keys() - {"routes"}
    assert len(its["connections"]) == len(ours["connections"]) == 1


@pytest.mark.parametrize("fabric", ["rxe", extra("siw"), extra("ib")])
def test_release_talks_to_us_and_its_programs_work(tree: Path, fabric: str) -> None:
    with boot_pair(Node(release.KERNEL), Node(release.KERNEL), fabric) as pair:
        a, b = pair
        release.load(b, tree)
        if fabric == "ib":
            # The release asks for a path with rdma_resolve_route(), and cancels that if requests
            # cross. The RDMA core then crashes if the answer has just come. So it learns it first.
            b.run(f"rdsx ping -c 1 -W 30 {a.ipv4}")
        Exchange(pair, 2000, "-c 6", a="-w lfb -m").finish()
        assert a.conns()[0]["features"] == "heartbeat,return"
        assert [flow["flow"] for flow in a.flows()] == ["0"]
        for each in pair, Pair((b, a), fabric):
            passed_stress(each, "-v -d 4 -D 64k --rdma-use-once 1")
        its_programs_work(pair, tree)
        run_cases(a, b, fabric, cases("TO_RELEASE"))
        b.kill_jobs()

        # It knows nothing of closing idle links, and so must not be asked.
        resets = b.counters()["conn_reset"]
        with settings([a], idle_timeout_ms=1):
            time.sleep(3)
        assert (b.conns()[0]["state"], b.counters()["conn_reset"]) == ("up", resets)
        assert [guest.counters()["conn_peer_restarted"] for guest in pair] == [0, 0]
        pair.check()
