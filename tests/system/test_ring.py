# SPDX-License-Identifier: GPL-2.0-only
"""librdsx, its examples, and what the ring costs. Its calls are tested in tests/programs/abi."""

import json
import re
import shlex
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from command import LOCAL, passed_stress, start_stress
from fabrics import on, on_intree_peer
from regions import rise, watched
from test_compat import M32

from scripts.rig import Guest, Pair, host, wait_until
from scripts.rig.guest import DEBUGFS

EXAMPLES = host.CHECKOUT / "Documentation/examples"
TRACING = "/sys/kernel/tracing"
ALLOCATORS = ("kmalloc", "kmem_cache_alloc")
RELEASED = ["rdsx_cqe_sender", *(f"rdsx_ring_{name}" for name in (
    "open", "close", "add_buffer", "remove_buffer", "add_destination", "remove_destination",
    "get_sqe", "submit", "submit_and_wait", "peek_cqe", "cqe_seen"))]


@pytest.fixture(scope="session")
def installed() -> Iterator[Path]:
    """A prefix with the library in it, which guests can see."""
    host.build_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=host.build_root()) as folder:
        with host.locked(host.build_root() / "tools"):
            host.run("make", "-C", host.CHECKOUT / "tools", "install", f"PREFIX={folder}")
        yield Path(folder)


def exported(installed: Path) -> dict[str, str]:
    """The version of each function of the shared library."""
    symbols = host.run("nm", "-D", "--defined-only", installed / "lib/librdsx.so")
    return dict(name.partition("@@")[::2] for name in re.findall(r" T (\S+)", symbols))


def test_library_exports_its_header_with_versions(installed: Path) -> None:
    declared = re.findall(r"^(?!static)\w[\w *]*\b(rdsx_\w+)\(",
                          (installed / "include/librdsx.h").read_text(), re.M)
    assert exported(installed) == (dict.fromkeys(declared, "LIBRDSX_1.1")
                                   | dict.fromkeys(RELEASED, "LIBRDSX_1.0"))
    static = host.run("nm", installed / "lib/librdsx.a")
    assert sorted(re.findall(r" T (\S+)", static)) == sorted(declared)


def test_each_symbol_version_has_a_debian_version(installed: Path) -> None:
    symbols = (host.CHECKOUT / "debian/librdsx1.symbols").read_text()
    since = dict(re.findall(r"^ \(symver\)(\S+) (\S+)$", symbols, re.M))
    assert since.keys() == set(exported(installed).values())
    assert len(set(since.values())) == len(since)


def test_echo_example_with_the_shared_library(fast_pair: Pair, installed: Path) -> None:
    a, b = fast_pair
    flags = host.run("pkg-config", "--cflags", "--libs", installed / "lib/pkgconfig/librdsx.pc")
    program = installed / "ring_echo"
    host.run("gcc", EXAMPLES / "ring_echo.c", *shlex.split(flags), "-o", program)
    assert "librdsx.so.1" in host.run("readelf", "-d", program)

    server = b.spawn(f"LD_LIBRARY_PATH={installed}/lib exec {program} {b.ipv4} 5000")
    server.wait_for("ready")
    for size in (64, 16384):
        a.run(f"workload echo_client {a.ipv4} {b.ipv4} {size} 100")


def test_blocks_example_from_32_bits_to_64(pair: Pair, installed: Path) -> None:
    a, b = pair
    program = installed / f"ring_blocks32-{pair.fabric}"
    host.run("gcc", *M32, f"-I{installed}/include", EXAMPLES / "ring_blocks.c",
             host.CHECKOUT / "tools/lib/ring.c", "-o", program)
    b.run("for n in 0 1 2; do printf \"000000$n\\n%.0s\" {1..1024}; done >/tmp/blocks")
    with watched(pair):
        for serving, fetching in (("ring_blocks", program), (program, "ring_blocks")):
            server = b.spawn(f"exec {serving} serve {b.ipv4} </tmp/blocks")
            server.wait_for("ready")
            fetched = a.run(f"{fetching} fetch {a.ipv4} {b.ipv4} 2 0 2").stdout
            assert fetched == "".join(f"{number:07}\n" * 1024 for number in (2, 0, 2))
            assert server.wait().stdout.count("shipped") == 3


@pytest.mark.parametrize("options", [
    "-t 2 -d 8 -q 30000 --async",
    "-d 4 -D 70001 --rdma-alignment 4095 --rdma-use-once 1",
    "-D 1020k --rdma-alignment 1 --rdma-cache-mrs 1 --rdma-use-fence 0",
])
def test_stress_through_the_ring(pair: Pair, options: str) -> None:
    with watched(pair):
        passed_stress(pair, f"-v {options}", both="--ring")


@on_intree_peer
def test_stress_through_the_ring_to_the_intree_module(pair: Pair) -> None:
    passed_stress(pair, "-v --ring -d 2 -q 20000 -D 64K")
    _, passive = start_stress(pair, "", both="--ring")
    result = passive.wait(check=False)
    assert result.code == LOCAL and "does not offer --ring" in result.stderr


@contextmanager
def allocations_traced(guest: Guest) -> Iterator[None]:
    """Trace the slab allocations that rdsx's own code asks for."""
    size, start = re.search(r"^rdsx (\d+) .* (0x\w+)", guest.read("/proc/modules"), re.M).groups()
    ours = f"call_site >= {start} && call_site < {int(start, 16) + int(size):#x}"
    guest.run(f"[ -e {TRACING}/trace ] || mount -t tracefs none {TRACING}")
    try:
        for event in ALLOCATORS:
            guest.write(f"{TRACING}/events/kmem/{event}/filter", ours)
            guest.write(f"{TRACING}/events/kmem/{event}/enable", "1")
        yield
    finally:
        guest.write(f"{TRACING}/events/kmem/enable", "0")


def steady_state(pair: Pair, options: str, both: str,
                 count: int = 5000) -> tuple[dict[str, int], int]:
    """Guest a's counters, and how often rdsx allocated, over some traffic after a warm-up."""
    a = pair.a

    def traffic(count: int) -> None:
        start = a.counters()["recv_delivered"]
        wait_until(lambda: a.counters()["recv_delivered"] > start + count, "traffic has passed",
                   300)

    jobs = start_stress(pair, options, both=f"--json {both}")
    traffic(count // 5)
    before = a.counters()
    a.write(f"{TRACING}/trace", "")
    # Long, so that a late step in the growth of the window or a stock does not look like a rate.
    traffic(count)
    trace = a.read(f"{TRACING}/trace")
    counters = rise(a, before)
    jobs[0].signal(signal.SIGINT)
    assert all(json.loads(job.wait().stdout)["ok"] for job in jobs)
    written = int(re.search(r"entries-written: \d+/(\d+)", trace)[1])
    print(options, both, written, counters["recv_delivered"], *trace.splitlines()[-5:], sep="\n")
    # The trace does not name the callers of alloc_pages() and kvmalloc(): buffers, and pins.
    return counters, written + counters["buffer_allocated"] + counters["pages_pinned"]


@contextmanager
def stocks_kept(pair: Pair) -> Iterator[None]:
    """No timer empties them, and the strict adapter, which allocates, is off."""
    pair.each(lambda guest: guest.reload_module("strict=0"))
    pair.a.write(f"{DEBUGFS}/test/keep_caches", "1")
    try:
        yield
    finally:
        pair.each(Guest.kill_jobs)
        pair.each(Guest.reload_module)


# Under KASAN nothing is recycled.
@on("strict", also=())
def test_steady_state_allocates_and_copies_nothing(pair: Pair) -> None:
    with stocks_kept(pair), allocations_traced(pair.a), watched(pair):
        counters, allocations = steady_state(pair, "-d 4 -D 8K", "", 500)
        assert allocations > counters["recv_delivered"], "the trace sees the pins of sendmsg"

        for options, both in (("-d 4 -q 64", ""), ("-d 4 -q 64", "--ring"),
                              ("-d 4 -D 8K --rdma-cache-mrs 1", "--ring"),
                              ("-d 4 -q 8K -a 8K", "--ring")):
            counters, allocations = steady_state(pair, options, both)
            # A burst that is deeper than any before it still adds to the stock.
            assert allocations < counters["recv_delivered"] / 20, options
        assert counters["copy_from_user"] == 0
        assert counters["send_zerocopy_bytes"] > 4000 * 8192
