# SPDX-License-Identifier: GPL-2.0-only
"""Which tests run on the real nodes that $RDSX_HOSTS names."""

import os
import re

HOSTS = os.environ.get("RDSX_HOSTS", "").split()

# These inject no fault, change no interface, and need no test build, in-tree peer or host file.
_SUITABLE = re.compile("|".join([
    r"test_socket\.py::test_case",
    r"test_rdma\.py::test_(cases\[\w+-(arguments|regions|transfers)\]|over_ipv6|to_own|example)",
    r"test_command\.py::test_(ping\[|stress\[|stress_largest|workload\[)",
    r"test_command_rdma\.py::test_(stress_with_rdma\[|stress_async|workload)",
    r"test_ring\.py::test_stress_through_the_ring\[",
    r"test_delivery\.py::test_stopped_reader_loses_nothing",
]))


def suitable(test: str, setup: str | None, fabric: str) -> bool:
    """A test that does not depend on the fabric has only the set-up "rxe"."""
    return bool(_SUITABLE.search(test)) and (setup == fabric or not re.search("rxe|siw", test))
