# SPDX-License-Identifier: GPL-2.0-only
"""Switches, in a thread of the rig. Each cable is a pair of Unix datagram sockets."""

import heapq
import itertools
import os
import random
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

FRAME_BYTES = 65536
QUEUE_FRAMES = 20_000  # for a guest that takes none; more are lost
BATCH_FRAMES = 64


@dataclass(frozen=True)
class Shaping:
    """What happens to the frames that a guest sends. The odds are from 0 to 1."""

    loss: float = 0
    duplicate: float = 0
    delay: float = 0  # seconds
    reorder: float = 0  # the odds that a frame skips the delay
    rate: float = 0  # bits a second; 0 is no limit


class Port:
    """A port of a switch, with its cable. QEMU gets the `far_end`."""

    def __init__(self, switch: "Switch", number: int) -> None:
        self.switch = switch
        self.number = number
        self.near_end, self.far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.near_end.setblocking(False)
        self.connected = False  # the cable is in, and its guest has power
        self.silent = False  # it keeps its link, and passes nothing either way
        self.shaping: Shaping | None = None
        self.busy_until = 0.0  # when the last shaped frame is due
        self.backlog: deque[bytes] = deque()

    def shape(self, **settings: float) -> None:
        """Replace all its `Shaping`. With no settings, frames pass unharmed."""
        self.shaping = Shaping(**settings) if settings else None
        self.busy_until = 0.0

    def mend(self) -> None:
        self.silent = False
        self.shape()


class Switch:
    """Moves frames, and loses none unless asked to. A subclass decides where each goes."""

    def __init__(self, ports: int) -> None:
        self.ports = [Port(self, number) for number in range(1, ports + 1)]
        # Sees each frame that a guest sends, and loses it by returning False.
        self.tap: Callable[[Port, bytes], bool] | None = None
        self._lock = threading.Lock()  # held around forward() and link_changed()
        self._random = random.Random(0)
        self._delayed: list[tuple[float, int, Port, bytes]] = []
        self._serials = itertools.count()
        self._stopping, self._stopper = os.pipe()
        self._poll = select.epoll()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def forward(self, port: Port, frame: bytes) -> None:
        raise NotImplementedError

    def link_changed(self, port: Port) -> None:
        """The port has been connected or disconnected."""

    def start(self) -> None:
        self._poll.register(self._stopping, select.EPOLLIN)
        for port in self.ports:
            self._poll.register(port.near_end, select.EPOLLIN)
        self._thread.start()

    def stop(self) -> None:
        os.close(self._stopper)
        self._thread.join()
        os.close(self._stopping)
        self._poll.close()
        for port in self.ports:
            port.near_end.close()
            port.far_end.close()

    def connect(self, port: Port, connected: bool) -> None:
        """What is in a cable when it is pulled is lost."""
        with self._lock:
            port.connected = connected
            port.backlog.clear()
            with suppress(BlockingIOError):
                while True:
                    port.far_end.recv(1, socket.MSG_DONTWAIT)
            self.link_changed(port)

    def end_shaping(self) -> None:
        """On every port. The frames that are being delayed leave at once, and in order."""
        with self._lock:
            for port in self.ports:
                port.shape()
            while self._delayed:
                self.forward(*heapq.heappop(self._delayed)[2:])

    def send(self, port: Port, frame: bytes) -> None:
        if port.silent or not port.connected or len(port.backlog) >= QUEUE_FRAMES:
            return
        if not port.backlog:
            try:
                port.near_end.send(frame)
                return
            except BlockingIOError:
                self._poll.modify(port.near_end, select.EPOLLIN | select.EPOLLOUT)
        port.backlog.append(frame)

    def _flush(self, port: Port) -> None:
        with suppress(BlockingIOError):
            while port.backlog:
                port.near_end.send(port.backlog[0])
                port.backlog.popleft()
            self._poll.modify(port.near_end, select.EPOLLIN)

    def _receive(self, port: Port) -> None:
        for _ in range(BATCH_FRAMES):
            try:
                frame = port.near_end.recv(FRAME_BYTES)
            except BlockingIOError:
                return
            tap, shaping = self.tap, port.shaping
            if port.silent or not port.connected or (tap and not tap(port, frame)):
                continue
            if shaping:
                self._shape(port, frame, shaping)
            else:
                self.forward(port, frame)

    def _shape(self, port: Port, frame: bytes, shaping: Shaping) -> None:
        chance = self._random.random
        if chance() < shaping.loss:
            return
        due = time.monotonic()
        if shaping.rate:
            due = port.busy_until = max(due, port.busy_until) + 8 * len(frame) / shaping.rate
        if chance() >= shaping.reorder:
            due += shaping.delay
        for _ in range(1 + (chance() < shaping.duplicate)):
            heapq.heappush(self._delayed, (due, next(self._serials), port, frame))

    def _run(self) -> None:
        ports = {port.near_end.fileno(): port for port in self.ports}
        while True:
            timeout = max(self._delayed[0][0] - time.monotonic(), 0) if self._delayed else None
            events = self._poll.poll(timeout)
            with self._lock:
                for fd, mask in events:
                    if fd == self._stopping:
                        return
                    if mask & select.EPOLLOUT:
                        self._flush(ports[fd])
                    if mask & select.EPOLLIN:
                        self._receive(ports[fd])
                while self._delayed and self._delayed[0][0] <= time.monotonic():
                    _, _, port, frame = heapq.heappop(self._delayed)
                    self.forward(port, frame)


class EthernetSwitch(Switch):
    """Learns where each MAC address is, and floods the frames for any other."""

    def __init__(self, ports: int) -> None:
        super().__init__(ports)
        self._learnt: dict[bytes, Port] = {}

    def forward(self, port: Port, frame: bytes) -> None:
        self._learnt[frame[6:12]] = port
        known = self._learnt.get(frame[:6])
        for out in (known,) if known else self.ports:
            if out is not port:
                self.send(out, frame)

    def link_changed(self, port: Port) -> None:
        self._learnt = {mac: at for mac, at in self._learnt.items() if at is not port}
