# SPDX-License-Identifier: GPL-2.0-only
"""librdsx's calls for the socket interface, and the example that does without the library.

The cases are in tests/programs/typed. Its exports are tested in test_ring.py.
"""

import re
import signal
import tempfile

import pytest
from fabrics import extra, on
from regions import watched
from settings import settings
from test_compat import M32
from test_delivery import fresh

from scripts.rig import Guest, Pair, host, programs

SOURCES = sorted((programs.PROGRAMS / "typed").glob("*.c"))
CASES = [name for source in SOURCES
         for name in re.findall(r"^CASE\((\w+)\)$", source.read_text(), re.M)]


def address(guest: Guest, family: str) -> str:
    """Every guest's interface has the same name."""
    text = str(getattr(guest, family))
    return f"{text}%{guest.netdev}" if family == "link_local" else text


def run_typed(here: Guest, local: str, there: Guest, remote: str, names: list[str],
              program: str = "typed") -> None:
    server = there.spawn(f"exec {program} serve {remote}")
    server.wait_for("ready")
    passed = here.run(f"{program} {local} {remote} {' '.join(names)}", 120).stdout
    assert names and passed.splitlines() == [f"passed {name}" for name in names]
    assert server.running(), server.stderr
    server.kill()


def run_cases(pair: Pair, here: Guest, there: Guest, family: str, program: str = "typed") -> None:
    ours = here.node.module == "rdsx"
    both = ours and there.node.module == "rdsx"
    served = {"rdsx": ours, "intree": not ours, "both": both, "cut": False, "atomic": both}
    names = [name for name in CASES if served.get(name.split("_")[0], True)]
    run_typed(here, address(here, family), there, address(there, family), names, program)


@pytest.mark.parametrize("pair, family", [
    ("fast", "ipv6"), extra("fast", "ipv4"), extra("fast", "link_local"),
    extra("rxe", "ipv4"), extra("siw", "ipv4"), extra("ib", "ipv4")], indirect=["pair"])
def test_typed_calls(pair: Pair, family: str) -> None:
    with fresh(pair), watched(pair):
        run_cases(pair, pair.a, pair.b, family)


@pytest.mark.parametrize("pair, family", [
    ("stock_mixed", "ipv4"), extra("stock_mixed", "ipv6")], indirect=["pair"])
def test_typed_calls_on_the_intree_module(pair: Pair, family: str) -> None:
    """As the client, and then as the server."""
    # Its close can sleep until the completion of a SEND that it did not signal.
    with fresh(pair), watched(pair), settings([pair.b], **{"ib/max_unsignaled_wr": 1}):
        run_cases(pair, pair.b, pair.a, family)
        run_cases(pair, pair.a, pair.b, family)


@on(also=("rxe",))
def test_cancelling_an_entry_that_has_begun(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), watched(pair):
        b.spawn(f"exec typed serve {b.ipv4}").wait_for("ready")
        case = a.spawn(f"exec typed {a.ipv4} {b.ipv4} cut_ring_cancels_an_entry_that_has_begun")
        for words, action in (("connected", lambda: a.port.shape(loss=1)),
                              ("cancelled", a.break_links), ("given back", a.port.shape)):
            case.wait_for(words)
            action()
            case.signal(signal.SIGUSR1)
        case.wait()


@on(also=("fast",))
def test_typed_calls_from_32_bits(pair: Pair) -> None:
    with tempfile.TemporaryDirectory(dir=host.build_root()) as folder, fresh(pair), watched(pair):
        host.run("gcc", *M32, *programs.CFLAGS, *SOURCES, *programs.LIBRDSX,
                 *(programs.PROGRAMS / "lib").glob("*.c"), "-o", f"{folder}/typed",
                 cwd=host.CHECKOUT)
        run_cases(pair, pair.a, pair.b, "ipv4", f"{folder}/typed")


@on(also=("fast",))
def test_python_example(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings([a], heartbeat_interval_ms=1000):
        b.spawn(f"exec ring_echo {b.ipv4} 5000").wait_for("ready")
        example = a.spawn(f"exec python3 -IS {programs.EXAMPLES}/peer_events.py 5000 "
                          f"{a.ipv4} {b.ipv4}")
        example.wait_for("says")
        b.port.shape(loss=1)
        with settings([a], heartbeat_timeout_ms=3000):
            example.wait_for("down")
        b.port.shape()
        example.wait_for(f"down\n{b.ipv4} up\n")
        assert example.kill().stdout.splitlines() == [
            f"{b.ipv4} {news}" for news in ("up", f"says b'hello from {a.ipv4}'", "down", "up")]
