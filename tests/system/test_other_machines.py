# SPDX-License-Identifier: GPL-2.0-only
"""Machines other than x86-64. Only `make test-cross` runs these."""

from collections.abc import Iterator

import pytest
from command import passed_stress
from regions import watched

from scripts.rig import Node, Pair, boot_pair, kbuild, kernels

pytestmark = pytest.mark.cross


def test_builds_for_ppc64le_without_warnings() -> None:
    built = kbuild.build_rdsx(kernels.ppc64le_headers())
    assert built.module[18] == 21, "e_machine is EM_PPC64"
    assert not built.warnings


@pytest.fixture(scope="module", params=["rxe", "siw"], ids=lambda name: f"on_{name}")
def unlike(request: pytest.FixtureRequest) -> Iterator[Pair]:
    with boot_pair(Node("arm64"), Node("6.12"), request.param) as pair:
        assert pair.a.run("uname -m; getconf PAGESIZE").stdout.split() == ["aarch64", "65536"]
        yield pair
        pair.retire()


@pytest.mark.parametrize("options, both", [
    ("-t 2 -d 8 -q 64", ""),
    ("-d 4 -q 70001 -a 5000", ""),
    ("-q 1M", ""),
    ("-d 4 -D 8K --rdma-use-once 1", ""),
    ("-d 2 -D 70001 -I 7 --rdma-alignment 4095", ""),
    ("-D 1020K --rdma-alignment 1 --rdma-cache-mrs 1", ""),
    ("-d 4 -q 100000 -a 64", "--ring"),
    ("-d 4 -D 70001 --rdma-alignment 4095", "--ring"),
])
def test_64_kib_pages_with_4_kib_pages(unlike: Pair, options: str, both: str) -> None:
    with watched(unlike):
        passed_stress(unlike, f"-v {options}", both=both)
    unlike.check()
