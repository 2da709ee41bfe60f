# SPDX-License-Identifier: GPL-2.0-only
"""A host that has plenty of memory, but only in single pages."""

import pytest
from fabrics import extra, on
from faults import single_pages_only
from profiles import imitating
from test_delivery import Exchange, fresh

from scripts.rig import Pair


@on()
def test_traffic_needs_no_contiguous_pages(pair: Pair) -> None:
    """New links, the largest datagrams, lent buffers and a congested port."""
    with fresh(pair), single_pages_only(pair.a), single_pages_only(pair.b):
        for run in ((1104, "-c 3 -s 9", "-R -w lfb", "-Z"), (3000, "-P -p 2 -s 6")):
            exchange = Exchange(pair, *run)
            exchange.jobs[0].wait(120)
            sides = exchange.finish()
        assert all(side["congested"] > 0 for side in sides)


@pytest.mark.parametrize("profile", [extra("erdma"), extra("irdma")])
@on("siw", also=())
def test_nor_on_an_adapter_with_few_gather_entries(pair: Pair, profile: str) -> None:
    """erdma cannot scatter a receive at all, and the first irdma has three entries each way."""
    with imitating(pair, profile), single_pages_only(pair.a), single_pages_only(pair.b):
        exchange = Exchange(pair, 1104, "-c 1 -s 9", "-R", "-Z")
        exchange.jobs[0].wait(60)
        exchange.finish()
