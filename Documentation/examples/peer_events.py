#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Greets some peers, then prints each datagram and peer event.

    peer_events.py PORT LOCAL-ADDRESS [PEER-ADDRESS...]

It needs only Python's socket module, which takes IPv4 addresses for AF_RDS and no others.
"""

import socket
import struct
import sys

# From linux/rdsx.h.
RDSX_PEER_EVENTS = RDSX_CMSG_PEER_EVENT = 20003
EVENTS = {1: "up", 2: "down", 3: "restarted", 4: "sends failed", 5: "events lost"}
# struct rdsx_peer_event: event, tos, port, scope, addr (the last four bytes), first, count.
PEER_EVENT = struct.Struct("=BB2sI12x4sII")


def describe(body: bytes) -> str:
    event, _tos, _port, _scope, addr, first, count = PEER_EVENT.unpack_from(body)
    sends = f", {count} from number {first}" if count else ""
    return f"{socket.inet_ntoa(addr)} {EVENTS.get(event, f'event {event}')}{sends}"


def main(port: int, local: str, peers: list[str]) -> None:
    with socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) as sock:
        sock.bind((local, port))
        sock.setsockopt(socket.SOL_RDS, RDSX_PEER_EVENTS, 1)
        for peer in peers:
            sock.sendto(f"hello from {local}".encode(), (peer, port))

        while True:
            data, control, _flags, sender = sock.recvmsg(4096, socket.CMSG_SPACE(PEER_EVENT.size))
            if sender:  # only a datagram has one
                print(f"{sender[0]} says {data!r}", flush=True)
            for level, kind, body in control:
                if (level, kind) == (socket.SOL_RDS, RDSX_CMSG_PEER_EVENT):
                    print(describe(body), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: peer_events.py PORT LOCAL-ADDRESS [PEER-ADDRESS...]")
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
