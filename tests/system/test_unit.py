# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit cases of tests/unit, each as one test. They all run in one load of the module."""

from collections.abc import Iterator
from os.path import commonprefix

import pytest

from scripts.rig import Node, RigError, boot_guest, host, kernel_log, kunit

CASES = kunit.declared((host.CHECKOUT / "tests/unit").rglob("*.c"))

Outcomes = dict[str, kunit.Outcome]


@pytest.fixture(scope="module")
def outcomes(request: pytest.FixtureRequest) -> Iterator[Outcomes]:
    chosen = [str(item.callspec.params["case"]) for item in request.session.items
              if isinstance(item, pytest.Function) and item.function is test_kunit]
    glob = chosen[0] if len(chosen) == 1 else f"{commonprefix(chosen)}*"
    with boot_guest(Node(programs=False), load=False) as guest:
        try:
            found = kunit.run(guest, "modprobe rdsx", glob)
            yield found
            guest.check_unload()
        except RigError as error:
            raise pytest.fail.Exception(guest.explain(error), pytrace=False) from None
    assert not found.keys() - CASES, "these cases ran, but were not found in the source"


# With no case found, a name that cannot run makes that a failure and not a skip.
@pytest.mark.check
@pytest.mark.parametrize("case", CASES or ["rdsx.any"])
def test_kunit(outcomes: Outcomes, case: str) -> None:
    if case not in outcomes:
        pytest.fail("it did not run: is its file in Kbuild, and its suite sound?", pytrace=False)
    outcome = outcomes[case]
    if outcome.status == "failed" or kernel_log.trouble(outcome.log):
        pytest.fail(outcome.log, pytrace=False)
    if outcome.status == "skipped":
        pytest.skip(outcome.log.partition("# SKIP")[2].strip())


@pytest.mark.soak
def test_a_hundred_thousand_peers_come_and_go() -> None:
    with boot_guest(Node(programs=False), load=False) as guest:
        found = kunit.run(guest, "modprobe rdsx unit_peers=100000", "rdsx_crowd", 3600)
        outcome = found["rdsx_crowd.last_peer_is_served_like_the_first"]
        assert outcome.status == "passed" and "up to peer 100000" in outcome.log, outcome.log
        guest.check_unload()
