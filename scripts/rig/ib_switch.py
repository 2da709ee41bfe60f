# SPDX-License-Identifier: GPL-2.0-only
"""An InfiniBand switch for softib's frames, which a real subnet manager configures.

It forwards by the tables that it is given, steps directed routes, has a subnet management
agent, and sends a trap when a link changes. Layouts are those of IBA chapters 7 and 14.
"""

import struct
import zlib

from .switch import Port, Switch

ETHERNET = b"\xff" * 6 + bytes(6) + b"\x88\xb5"
LRH = len(ETHERNET)
BTH = LRH + 8  # in a packet without a GRH, as an SMP is
MAD = BTH + 12 + 8
MAD_BYTES = 256

PERMISSIVE_LID = 0xffff
FIRST_MULTICAST_LID = 0xc000
DOWN, INIT, ARMED, ACTIVE = 1, 2, 3, 4

# An SMP: offsets, classes, methods, attributes and statuses.
CLASS, METHOD, STATUS, HOP_POINTER, HOP_COUNT = 1, 3, 4, 6, 7
DATA, INITIAL_PATH, RETURN_PATH = slice(64, 128), 128, 192
LID_ROUTED, DIRECTED = 0x01, 0x81
GET, SET, TRAP, RESPONSE = 0x01, 0x02, 0x05, 0x81
NOTICE, NODE_DESCRIPTION, NODE_INFO, SWITCH_INFO, GUID_INFO = 0x02, 0x10, 0x11, 0x12, 0x14
PORT_INFO, PKEY_TABLE, SL_TO_VL, VL_ARBITRATION = 0x15, 0x16, 0x17, 0x18
LINEAR_TABLE, MULTICAST_TABLE = 0x19, 0x1b
RETURNING, BAD_ATTRIBUTE, BAD_VALUE = 0x8000, 0x0c, 0x1c
LINK_CHANGED_TRAP = 128

# The tables that are kept as they are set, and what each block holds until then.
TABLES = {GUID_INFO: bytes(64), PKEY_TABLE: b"\xff\xff" + bytes(62), SL_TO_VL: bytes(64),
          VL_ARBITRATION: bytes(64), LINEAR_TABLE: b"\xff" * 64, MULTICAST_TABLE: bytes(64)}
# The bytes of PortInfo that are kept as they are set: keys, LIDs, MTU, VLs and time-outs.
SETTABLE = (*range(20), 26, 27, 34, 36, 38, 42, 43, 51, 53)


def _port_info() -> bytearray:
    """4X QDR, with eight VLs and an MTU of 4096."""
    info = bytearray(64)
    struct.pack_into(">I", info, 20, 0x848)  # traps, SL mapping and a system image GUID
    info[29:32] = 3, 3, 2
    info[35:42] = 0x47, 0x50, 0x40, 0, 8, 8, 5
    info[43] = 0x40
    info[50:53] = 8, 0, 18
    return info


class InfinibandSwitch(Switch):
    """Its lists go by port number. Port 0 is the switch itself."""

    def __init__(self, ports: int, guid: int) -> None:
        super().__init__(ports)
        self._guid = guid
        self._states = [ACTIVE] + [DOWN] * ports
        self._port_infos = [_port_info() for _ in self._states]
        self._switch_info = bytearray(struct.pack(">HHH", 0xc000, 0, 1024).ljust(64, b"\0"))
        self._state_changed = False
        self._tables: dict[tuple[int, int], bytes] = {}
        self._traps = 0

    def link_changed(self, port: Port) -> None:
        self._train(port, False)

    def retrain(self, port: Port) -> None:
        """For a guest whose signal may be lost, or that may have missed a short loss of link."""
        with self._lock:
            self._train(port, True)

    def forward(self, port: Port, frame: bytes) -> None:
        if frame[12:14] != ETHERNET[12:] or len(frame) <= BTH:
            return
        lid = frame[LRH + 2] << 8 | frame[LRH + 3]
        management = frame[LRH] >> 4 == 15
        if not lid:
            if not any(frame[LRH:BTH]):
                self._train(port, bool(frame[BTH]))
        elif self._states[port.number] < (INIT if management else ARMED):
            return
        elif management and lid in (PERMISSIVE_LID, self._lid(16)):
            if len(frame) >= MAD + MAD_BYTES:
                self._take_smp(port, frame)
        elif lid < FIRST_MULTICAST_LID:
            self._send_to(self._route(lid), frame, INIT if management else ACTIVE)
        else:
            block, entry = divmod(lid - FIRST_MULTICAST_LID, 32)
            for out in self.ports:
                position, bit = divmod(out.number, 16)
                masks = self._table(MULTICAST_TABLE, position << 28 | block)
                if out is not port and struct.unpack_from(">H", masks, 2 * entry)[0] >> bit & 1:
                    self._send_to(out.number, frame, ACTIVE)

    def _lid(self, offset: int) -> int:
        """From port 0's PortInfo: at 16 the switch's own, and at 18 the subnet manager's."""
        return int.from_bytes(self._port_infos[0][offset:offset + 2], "big")

    def _table(self, attribute: int, block: int) -> bytes:
        return self._tables.get((attribute, block), TABLES[attribute])

    def _route(self, lid: int) -> int:
        return self._table(LINEAR_TABLE, lid // 64)[lid % 64]

    def _send_to(self, number: int, frame: bytes, least_state: int) -> None:
        if 0 < number <= len(self.ports) and self._states[number] >= least_state:
            self.send(self.ports[number - 1], frame)

    def _send_smp(self, number: int, smp: bytearray, lid: int = PERMISSIVE_LID) -> None:
        """A UD SEND between the two QP0s. Its checksum is softib's: see rxe_icrc_hdr()."""
        packet = struct.pack(">BBH16x", 0x64, 0, 0xffff) + smp
        header = struct.pack(">BBHHH", 0xf0, 2, lid, (8 + len(packet) + 4) // 4,
                             lid if lid == PERMISSIVE_LID else self._lid(16))
        self._send_to(number, ETHERNET + header + packet + struct.pack("<I", zlib.crc32(packet)),
                      INIT)

    def _train(self, port: Port, up: bool) -> None:
        if not up and self._states[port.number] == DOWN:
            return
        self._states[port.number] = INIT if up else DOWN
        self._state_changed = True
        self._traps += 1
        trap = bytearray(MAD_BYTES)
        struct.pack_into(">BBBB4xQH", trap, 0, 1, LID_ROUTED, 1, TRAP, self._traps, NOTICE)
        struct.pack_into(">BxHHH2xH", trap, DATA.start, 0x81, 2, LINK_CHANGED_TRAP,
                         self._lid(16), self._lid(16))
        self._send_smp(self._route(self._lid(18)), trap, self._lid(18))

    def _take_smp(self, port: Port, frame: bytes) -> None:
        smp = bytearray(frame[MAD:MAD + MAD_BYTES])
        hop = smp[HOP_POINTER]
        if smp[CLASS] == LID_ROUTED:
            if self._answer(port, smp, 0):
                self._send_smp(port.number, smp, int.from_bytes(frame[LRH + 6:BTH], "big"))
        elif smp[CLASS] != DIRECTED or not 0 < hop <= smp[HOP_COUNT] < 64:
            return
        elif smp[STATUS] & RETURNING >> 8:
            smp[HOP_POINTER] = hop - 1
            self._send_smp(smp[RETURN_PATH + hop - 1], smp)
        else:
            smp[RETURN_PATH + hop] = port.number
            if hop < smp[HOP_COUNT]:
                smp[HOP_POINTER] = hop + 1
                self._send_smp(smp[INITIAL_PATH + hop + 1], smp)
            elif self._answer(port, smp, RETURNING):
                self._send_smp(port.number, smp)

    def _answer(self, port: Port, smp: bytearray, status: int) -> bool:
        """Turns a request into its response. False if it needs none."""
        if smp[METHOD] not in (GET, SET):
            return False
        attribute, modifier = struct.unpack_from(">H2xI", smp, 16)
        given = bytes(smp[DATA]) if smp[METHOD] == SET else None
        data = b""
        if attribute in TABLES:
            if given:
                self._tables[attribute, modifier] = given
            data = self._table(attribute, modifier)
        elif attribute == NODE_DESCRIPTION:
            data = b"rig switch"
        elif attribute == NODE_INFO:
            data = struct.pack(">BBBBQQQH6xB", 1, 1, 2, len(self.ports), *[self._guid] * 3, 32,
                               port.number)
        elif attribute == SWITCH_INFO:
            data = self._access_switch_info(given)
        elif attribute != PORT_INFO:
            status |= BAD_ATTRIBUTE
        elif (number := modifier & 0xff) > len(self.ports):
            status |= BAD_VALUE
        else:
            data = self._access_port_info(number, given, port)
        smp[METHOD] = RESPONSE
        smp[DATA] = data.ljust(64, b"\0")
        struct.pack_into(">H", smp, STATUS, status)
        return True

    def _access_switch_info(self, given: bytes | None) -> bytes:
        """Writing a 1 to PortStateChange clears it."""
        info = self._switch_info
        if given:
            info[6:12] = given[6:12]
            self._state_changed &= not given[11] & 4
        info[11] = info[11] & 0xf8 | self._state_changed << 2
        return bytes(info)

    def _access_port_info(self, number: int, given: bytes | None, asker: Port) -> bytes:
        info = self._port_infos[number]
        if given:
            for offset in SETTABLE:
                info[offset] = given[offset]
            # Armed and Active are reached only from the state before.
            if ARMED <= given[32] & 0xf == self._states[number] + 1:
                self._states[number] += 1
        info[28] = asker.number
        info[32] = 0x70 | self._states[number]
        info[33] = (2 if self._states[number] == DOWN else 5) << 4 | 2  # polling, or link up
        return bytes(info)
