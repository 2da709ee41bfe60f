# SPDX-License-Identifier: GPL-2.0-only
"""The cases of the socket interface and of RDMA, from 32-bit programs on a 64-bit kernel."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from fabrics import soak
from test_rdma import cases, run_cases
from test_socket import ROUTES, run_case

from scripts.rig import Pair, host, programs

# The kernel's headers for x86 serve both sizes.
M32 = ("-m32", "-static", "-idirafter", "/usr/include/x86_64-linux-gnu")

# Debian has no 32-bit liburing for a 64-bit host.
ALL = [name for name in ROUTES if not name.startswith("io_uring")]
# Those that pass or get a structure.
LAYOUTS = [name for name in ALL if name.startswith((
    "timestamps", "latency_trace", "unread_bytes", "send_control", "zerocopy_cookies_come",
    "ring_setup", "ring_rdma_to", "info_sockets"))]
RDMA_LAYOUTS = ["each_way_to_register", "option_sizes", "atomic_follows_the_transfer",
                "statuses_precede_datagrams", "async_send", "short_and_conflicting_cmsgs"]


@pytest.fixture(scope="module")
def built() -> Iterator[Path]:
    """A folder with both programs in it, which guests can see."""
    host.build_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=host.build_root()) as folder:
        for name in "abi", "rdma_cases":
            sources = [*(programs.PROGRAMS / name).glob("*.c"),
                       *(programs.PROGRAMS / "lib").glob("*.c"), *programs.LIBRDSX]
            host.run("gcc", *M32, *programs.CFLAGS, "-O0", "-g0", "-DWITHOUT_LIBURING", *sources,
                     "-lpthread", "-o", f"{folder}/{name}", cwd=host.CHECKOUT)
        yield Path(folder)


@pytest.mark.parametrize("which", ["layouts", soak("all")])
def test_socket_interface(rxe_pair: Pair, built: Path, which: str) -> None:
    for name in LAYOUTS if which == "layouts" else ALL:
        run_case(rxe_pair, name, ROUTES[name], program=f"{built}/abi")


@pytest.mark.parametrize("which", ["layouts", soak("all")])
def test_rdma(rxe_pair: Pair, built: Path, which: str) -> None:
    names = RDMA_LAYOUTS if which == "layouts" else cases("RXE")
    run_cases(rxe_pair.a, rxe_pair.b, "rxe", names, program=f"{built}/rdma_cases")
