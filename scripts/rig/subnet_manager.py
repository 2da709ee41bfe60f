# SPDX-License-Identifier: GPL-2.0-only
"""OpenSM, in a guest of its own, for one InfiniBand switch."""

import functools
import itertools
import signal

from . import apt
from .adapter import Adapter
from .guest import BOOT_SECONDS, Guest
from .job import Job

# Everyone is a full member of both. An MTU of 5 is 4096 bytes.
SECOND_PKEY = 0x8001
PARTITIONS = f"""Default=0x7fff,ipoib,mtu=5:ALL=full;
Second={SECOND_PKEY & 0x7fff:#x},ipoib,mtu=5:ALL=full;
"""


@functools.cache
def opensm() -> str:
    """The command."""
    folder = apt.unpacked("opensm", libraries="libo")
    return f"env LD_LIBRARY_PATH={folder}/usr/lib/x86_64-linux-gnu {folder}/usr/sbin/opensm"


class SubnetManager:
    def __init__(self, guest: Guest, adapter: Adapter) -> None:
        self.guest = guest
        self.as_booted = True  # it runs, with the rig's own configuration
        self._adapter = adapter
        self._folder = f"/tmp/opensm{adapter.index}"
        self._job: Job | None = None
        self._lids: dict[int, int] = {}
        self._unused_lids = itertools.count(100)

    def restart(self, partitions: str = PARTITIONS, qos_policy: str = "", options: str = "",
                new_lid_for: Adapter | None = None) -> None:
        """Return once the subnet is up. `options` are lines of opensm.conf."""
        if self._job:
            self._job.kill()
        else:
            self.guest.run(f"mkdir {self._folder}")
        if new_lid_for:
            self._lids[new_lid_for.guid] = next(self._unused_lids)
        files = {
            "partitions": partitions,
            "policy": qos_policy,
            "guid2lid": "".join(f"{guid:#018x} {lid:#06x} {lid:#06x}\n\n"
                                for guid, lid in self._lids.items()),
            # An emulated guest can be slow to answer.
            "conf": f"guid {self._adapter.guid:#x}\n"
                    f"subnet_prefix {0xfe80 << 48 | self._adapter.index:#x}\n"
                    f"partition_config_file {self._folder}/partitions\n"
                    f"qos {'TRUE' if qos_policy else 'FALSE'}\n"
                    f"qos_policy_file {self._folder}/policy\n"
                    "transaction_timeout 500\nsweep_interval 3\nforce_log_flush TRUE\n"
                    f"log_file stdout\ndump_files_dir {self._folder}\n{options}\n",
        }
        for name, text in files.items():
            self.guest.write(f"{self._folder}/{name}", text)
        self._job = self.guest.spawn(
            f"exec env OSM_CACHE_DIR={self._folder} {opensm()} -F {self._folder}/conf")
        self._job.wait_for("SUBNET UP", BOOT_SECONDS)
        self.as_booted = (partitions, qos_policy, options) == (PARTITIONS, "", "")

    def pause(self) -> None:
        """It answers nothing until resume(). The ports stay active."""
        self._signal(signal.SIGSTOP)
        self.as_booted = False

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def sweep(self) -> None:
        """It forgets a port that was silent during a sweep, and no trap tells of its return."""
        self._signal(signal.SIGHUP)

    def log(self) -> str:
        return self._job.stdout if self._job else ""

    def _signal(self, number: int) -> None:
        if self._job:
            self._job.signal(number)
            self.guest.flush_console()  # an answer from the guest shows that it has been sent
