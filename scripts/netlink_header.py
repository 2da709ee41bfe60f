# SPDX-License-Identifier: GPL-2.0-only
"""make netlink-header: have the kernel's generator write the uapi header from the family's spec."""

import sys
import tempfile
from pathlib import Path

from .rig import BuildError, host, kernels

SPEC = "Documentation/netlink/specs/rdsx.yaml"
SCHEMA = "Documentation/netlink/genetlink.yaml"
HEADER = host.CHECKOUT / "include/uapi/linux/rdsx_netlink.h"
LICENCE = "GPL-2.0-only WITH Linux-syscall-note"
# The generator takes no other.
KERNEL_LICENCE = "((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)"


def generate() -> str:
    """Also checks the spec against the kernel's schema."""
    source = kernels.get("debug").source
    with tempfile.TemporaryDirectory() as top:
        # The generator looks for this file to find the top of the tree.
        Path(top, "MAINTAINERS").touch()
        spec = Path(top, SPEC)
        spec.parent.mkdir(parents=True)
        # The schema of 6.12 has this flag only for legacy families. That of 7.3 has it for all.
        schema = (source / SCHEMA).read_text()
        Path(top, SCHEMA).write_text(schema.replace("[ admin-perm ]", "[ uns-admin-perm ]"))
        spec.write_text((host.CHECKOUT / SPEC).read_text().replace(LICENCE, KERNEL_LICENCE, 1))
        header = host.run(sys.executable, "-B", source / "tools/net/ynl/ynl-gen-c.py",
                          "--mode", "uapi", "--header", "--spec", spec)
    return header.replace(KERNEL_LICENCE, LICENCE, 1)


if __name__ == "__main__":
    try:
        HEADER.write_text(generate())
    except BuildError as error:
        sys.exit(f"netlink-header: {error}")
