# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures that lend a test its guests, and the judging that follows each test."""

import os
import warnings
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import hardware
import pytest
from fabrics import extra

from scripts.rig import FABRICS, Cluster, Node, Pair, RigError, host, remote
from scripts.rig.pool import Pool, Setup

OURS = Node(os.environ.get("RDSX_KERNEL", "debug"), hooks=True)
STOCK = Node("6.12")
INTREE = Node("6.12", "intree")
FAST = STOCK if OURS.kernel == "debug" else OURS
STRICT = Node("6.12", hooks=True) if OURS.kernel == "debug" else OURS
FABRIC = os.environ.get("RDSX_FABRIC", "")

# In the order in which they run.
SETUPS = {
    "rxe": Setup((OURS, OURS), "rxe"),
    "siw": Setup((OURS, OURS), "siw"),
    "ib": Setup((OURS, OURS, OURS), "ib"),
    "mixed": Setup((OURS, INTREE), "rxe"),
    "ib_mixed": Setup((OURS, INTREE), "ib"),
    "strict": Setup((STRICT, STRICT), "rxe"),
    "stock_mixed": Setup((STOCK, INTREE), "rxe"),
    "fast": Setup((FAST, FAST), "rxe"),
    "stock": Setup((STOCK, STOCK), "rxe"),
    "intree": Setup((INTREE, INTREE), "rxe"),
}
FIXTURES = {"rxe_pair": "rxe", "fast_pair": "fast", "mixed": "mixed", "intree_pair": "intree",
            "ib_cluster": "ib"}

if hardware.HOSTS:
    SETUPS = dict.fromkeys(SETUPS, SETUPS["rxe"])
pool = Pool(lambda _: remote.connect_pair(hardware.HOSTS)) if hardware.HOSTS else Pool()
outcomes: dict[str, str] = {}
seconds: Counter[str] = Counter()


def lend(name: str, whole: bool = False) -> Iterator[Any]:
    try:
        cluster = pool.get(SETUPS[name])
        used = cluster if whole else cluster.pair()
        yield used
        for trouble in pool.after_test(used):
            warnings.warn(f"in-tree guest, not counted: {trouble}")
    except RigError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture(params=["rxe", "siw", extra("ib")])
def pair(request: pytest.FixtureRequest) -> Iterator[Pair]:
    """rdsx on the debug kernel at both ends, once on each fabric.

    An indirect parameter can name any of SETUPS instead: see fabrics.py.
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


@pytest.fixture
def ib_cluster() -> Iterator[Cluster]:
    """Three nodes with rdsx on the debug kernel, on InfiniBand."""
    yield from lend("ib", whole=True)


def setup_name(item: pytest.Item) -> str | None:
    """Which guests a test borrows: by a fixture, or by a parameter that names them."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if params.get("pair") in list(SETUPS):
        return str(params["pair"])
    return next((FIXTURES[name] for name in getattr(item, "fixturenames", ()) if name in FIXTURES),
                None)


def fabric_of(item: pytest.Item) -> str | None:
    """A test that boots guests of its own may name it in a parameter."""
    if name := setup_name(item):
        return SETUPS[name].fabric
    return item.callspec.params.get("fabric") if hasattr(item, "callspec") else None


def pytest_configure() -> None:
    if FABRIC not in ("", *FABRICS):
        raise pytest.UsageError(f"no fabric '{FABRIC}': choose from {', '.join(FABRICS)}")
    # Output is not captured at this point: long builds can show progress during a test.
    host.progress = os.fdopen(os.dup(2), "w")


def pytest_itemcollected(item: pytest.Item) -> None:
    name = setup_name(item)
    # One worker runs all the tests that share guests, or else those of one file.
    item.add_marker(pytest.mark.xdist_group(name or item.path.stem))
    if name and SETUPS[name].nodes[0] is OURS and (
            SETUPS[name].fabric != "ib" or OURS.kernel not in ("5.10", "6.1", "7.3")):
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
    elif FABRIC:
        items[:] = [item for item in items if fabric_of(item) == FABRIC]
    order = [*SETUPS, None]
    items.sort(key=lambda item: order.index(setup_name(item)))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem: pytest.Item | None) -> None:
    """Retire a cluster after its last test, which then carries any leak."""
    wanted = setup_name(nextitem) if nextitem else None
    if not wanted or SETUPS[wanted] != pool.setup:
        try:
            pool.retire()
        except RigError as error:
            raise pytest.fail.Exception(
                f"on retiring the guests; any test that used them may be the cause:\n{error}",
                pytrace=False) from None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and pool.cluster:
        pool.soiled = True
        for guest in pool.cluster:
            report.sections.append((f"console of {guest.name}", host.tail(guest.console(), 30)))
        for manager in pool.cluster.managers:
            report.sections.append(("OpenSM", host.tail(manager.log(), 15)))


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """A test has one outcome, and fails if its set-up or the judging afterwards does."""
    seconds[report.nodeid] += report.duration
    if report.failed or (outcomes.get(report.nodeid) != "failed" and
                         (report.skipped or report.when == "call")):
        outcomes[report.nodeid] = report.outcome


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        outcomes[report.nodeid] = report.outcome


def pytest_unconfigure(config: pytest.Config) -> None:
    pool.discard()
    if hasattr(config, "workerinput"):
        return
    if seconds:
        times = host.build_root() / "times.txt"
        times.parent.mkdir(parents=True, exist_ok=True)
        times.write_text("".join(f"{time:8.2f} {test}\n" for test, time in seconds.items()))
        print(f"Each test's seconds are in {times}")
    count = Counter(outcomes.values())
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    print(f"{count['passed']} passed, {count['failed']} failed{skipped}")
