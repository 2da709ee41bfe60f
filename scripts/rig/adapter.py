# SPDX-License-Identifier: GPL-2.0-only
"""One of a guest's adapters: its names, its addresses, and the commands that make it."""

from dataclasses import dataclass

from .switch import Port

FABRICS = ("rxe", "siw", "ib")
MTU = 4200  # room for the largest path MTU, 4096


@dataclass(frozen=True)
class Adapter:
    fabric: str
    port: Port  # where its cable ends
    guest_number: int
    index: int  # among the guest's adapters
    netdev: str  # has its addresses: the NIC itself, or on InfiniBand the IPoIB interface
    ipv4: str
    ipv6: str
    spare: bool = False  # the guest boots with only the NIC, and that is down

    @property
    def nic(self) -> str:
        return f"eth{self.index}"

    @property
    def device(self) -> str:
        return f"r{self.index}"

    @property
    def mac(self) -> str:
        return f"52:54:00:00:{self.index:02x}:{self.guest_number:02x}"

    @property
    def guid(self) -> int:
        """rxe makes it from the MAC address."""
        return 0x505400fffe000000 | self.index << 8 | self.guest_number

    @property
    def link_local(self) -> str:
        first = "5254" if self.fabric == "ib" else "5054"
        return f"fe80::{first}:ff:fe00:{self.index << 8 | self.guest_number:x}"

    @property
    def softib_files(self) -> str:
        return f"/sys/kernel/debug/softib-{self.device}"

    def create(self, addresses: list[str] | None, first: bool = False) -> str:
        """A script that makes the RDMA device, and if it is the `first` brings the NIC up.

        A NIC keeps its `addresses`. An IPoIB interface comes and goes with its device, and has no
        carrier until the subnet manager has found it. With None it is left alone.
        """
        kind = "softib" if self.fabric == "ib" else self.fabric
        add = f"rdma link add {self.device} type {kind} netdev {self.nic}\n"
        nic_up = f"link set {self.nic} mtu {MTU} up"
        assign = [f"address add {address} dev {self.netdev}" for address in addresses or ()]
        if self.fabric != "ib":
            return (ip(nic_up, *assign) if first else "") + add
        # The link trains afterwards. While the core takes in the subnet manager's changes the port
        # has no GID for a moment, and IPoIB gives up on a new device that it finds so.
        script = ip(f"link set {self.nic} mtu {MTU} down") + add + ip(f"link set {self.nic} up")
        if addresses is not None:
            script += ip(f"link set {self.netdev} up", *assign) + await_carrier(self.netdev)
        return script


def ip(*commands: str) -> str:
    """A script that runs them all in one process."""
    return f"printf '%s\\n' {' '.join(map(repr, commands))} | ip -batch -\n"


def await_carrier(netdev: str) -> str:
    return f"until read up </sys/class/net/{netdev}/operstate; [ $up = up ]; do sleep 0.1; done\n"
