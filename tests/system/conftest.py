# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures that lend a test two guests, and the judging that follows each test."""

import os
import warnings
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import hardware
import pytest

from scripts.rig import Node, Pair, RigError, host, remote
from scripts.rig.pool import Pool, Setup

OURS = Node(os.environ.get("RDSX_KERNEL", "debug"), hooks=True)
STOCK = Node("6.12")
INTREE = Node("6.12", "intree")
FAST = STOCK if OURS.kernel == "debug" else OURS

# In the order in which they run.
SETUPS: dict[str, Setup] = {
    "rxe": (OURS, OURS, "rxe"),
    "siw": (OURS, OURS, "siw"),
    "mixed": (OURS, INTREE, "rxe"),
    "stock_mixed": (STOCK, INTREE, "rxe"),
    "fast": (FAST, FAST, "rxe"),
    "stock": (STOCK, STOCK, "rxe"),
    "intree": (INTREE, INTREE, "rxe"),
}
FIXTURES = {"rxe_pair": "rxe", "fast_pair": "fast", "mixed": "mixed", "intree_pair": "intree"}

if hardware.HOSTS:
    SETUPS = dict.fromkeys(SETUPS, SETUPS["rxe"])
pool = Pool(lambda *_: remote.connect_pair(hardware.HOSTS)) if hardware.HOSTS else Pool()
outcomes: dict[str, str] = {}


def lend(name: str) -> Iterator[Pair]:
    try:
        yield pool.get(SETUPS[name])
        for trouble in pool.after_test():
            warnings.warn(f"in-tree guest, not counted: {trouble}")
    except RigError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture(params=["rxe", "siw"])
def pair(request: pytest.FixtureRequest) -> Iterator[Pair]:
    """rdsx on the debug kernel at both ends, once on each fabric.

    An indirect parameter can name any of SETUPS instead.
    """
    yield from lend(request.param)


@pytest.fixture
def rxe_pair() -> Iterator[Pair]:
    """The same on rxe alone."""
    yield from lend("rxe")


@pytest.fixture
def fast_pair() -> Iterator[Pair]:
    """The same with a stock kernel in place of the debug one, for a test of a program."""
    yield from lend("fast")


@pytest.fixture
def mixed() -> Iterator[Pair]:
    """rdsx on a, the in-tree module on b, over rxe."""
    yield from lend("mixed")


@pytest.fixture
def intree_pair() -> Iterator[Pair]:
    """The in-tree module at both ends, to check a test against it."""
    yield from lend("intree")


def setup_name(item: pytest.Item) -> str | None:
    """Which pair a test uses: by a fixture, or by a parameter that names one to ask for."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    words = [value for value in params.values() if isinstance(value, str)]
    if params.get("pair") in list(SETUPS):
        return str(params["pair"])
    for word in (*getattr(item, "fixturenames", ()), *words):
        if word in FIXTURES:
            return FIXTURES[word]
    return next((word for word in words if word in SETUPS), None)


def pytest_configure() -> None:
    # Output is not captured at this point: long builds can show progress during a test.
    host.progress = os.fdopen(os.dup(2), "w")


def pytest_itemcollected(item: pytest.Item) -> None:
    borrows = {"pair", *FIXTURES} & set(getattr(item, "fixturenames", ()))
    if borrows and SETUPS[setup_name(item)][0] is OURS:
        item.add_marker("follows_kernel")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if hardware.HOSTS:
        try:
            fabric = pool.get(SETUPS["rxe"]).fabric
        except RigError as error:
            raise pytest.UsageError(str(error)) from None
        items[:] = [item for item in items
                    if hardware.suitable(item.nodeid, setup_name(item), fabric)]
    order = [None, *SETUPS]
    items.sort(key=lambda item: order.index(setup_name(item)))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem: pytest.Item | None) -> None:
    """Retire a pair after its last test, which then carries any leak."""
    wanted = setup_name(nextitem) if nextitem else None
    if not nextitem or (wanted and SETUPS[wanted] != pool.setup):
        try:
            pool.retire()
        except RigError as error:
            raise pytest.fail.Exception(
                f"on retiring the pair; any test that used it may be the cause:\n{error}",
                pytrace=False) from None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and pool.pair:
        pool.soiled = True
        for guest in pool.pair:
            report.sections.append((f"console of {guest.name}", host.tail(guest.console(), 30)))


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """A test has one outcome, and fails if its set-up or the judging afterwards does."""
    if report.failed or (outcomes.get(report.nodeid) != "failed" and
                         (report.skipped or report.when == "call")):
        outcomes[report.nodeid] = report.outcome


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        outcomes[report.nodeid] = report.outcome


def pytest_unconfigure() -> None:
    pool.discard()
    count = Counter(outcomes.values())
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    print(f"{count['passed']} passed, {count['failed']} failed{skipped}")
