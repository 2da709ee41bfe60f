# SPDX-License-Identifier: GPL-2.0-only
"""Linux's own RDS selftests, unchanged, from the source of the kernel that the guest runs."""

from pathlib import Path

import pytest

from scripts.rig import Pair, host, kernels


@pytest.fixture
def selftests(rxe_pair: Pair) -> Path:
    if rxe_pair.a.node.kernel != "7.3":
        pytest.skip("only the selftests of KERNEL=7.3 use RDMA")
    return kernels.get("7.3").source / "tools/testing/selftests"


def test_getsockopt(rxe_pair: Pair, selftests: Path) -> None:
    program = host.build_root() / "selftest-getsockopt"
    host.run("gcc", "-D_GNU_SOURCE", f"-I{selftests}", selftests / "net/rds/getsockopt.c",
             "-o", program)
    output = rxe_pair.a.run(str(program)).stdout
    assert "fail:0 xfail:0 xpass:0 skip:0 error:0" in output, output


def test_rdma(rxe_pair: Pair, selftests: Path) -> None:
    output = rxe_pair.a.run(f"/usr/bin/python3 {selftests}/net/rds/test.py -T rdma", 600).stdout
    assert "\nok 1 rds selftest rdma" in output, output
