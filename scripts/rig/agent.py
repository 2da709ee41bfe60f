# SPDX-License-Identifier: GPL-2.0-only
"""The host's end of the line to guest/agent.c."""

import enum
import itertools
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

from .job import Job

HEADER = struct.Struct("<IIiI")  # struct frame
SEND_SECONDS = 60


class Frame(enum.IntEnum):
    SPAWN = 0
    READ = 1
    WRITE = 2
    SIGNAL = 3
    SWEEP = 4
    PING = 5
    STDOUT = 6
    STDERR = 7
    EXIT = 8


class Agent:
    """Any thread may call any method."""

    def __init__(self, name: str, line: socket.socket, last_words: Callable[[], str]) -> None:
        self._name = name
        self._line = line
        self._last_words = last_words
        self._ids = itertools.count()
        self._jobs: dict[int, Job] = {}
        self._lost = ""
        self._jobs_lock = threading.Lock()
        self._send_lock = threading.Lock()
        line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", SEND_SECONDS, 0))
        _, self.boot = self._new_job("the boot")
        self._reader = threading.Thread(target=self._receive, daemon=True)
        self._reader.start()

    def spawn(self, command: str) -> Job:
        return self._request(Frame.SPAWN, f"`{command}`", command.encode())

    def read(self, path: str) -> Job:
        return self._request(Frame.READ, f"reading {path}", path.encode())

    def write(self, path: str, text: str) -> Job:
        return self._request(Frame.WRITE, f"writing {path}", f"{path}\0{text}".encode())

    def sweep(self) -> Job:
        """Kill every process. The job ends when they are all gone."""
        return self._request(Frame.SWEEP, "killing leftover processes")

    def ping(self) -> Job:
        return self._request(Frame.PING, "a sign of life")

    def close(self) -> None:
        self._hang_up()
        self._reader.join()
        self._line.close()

    def _request(self, kind: Frame, label: str, payload: bytes = b"") -> Job:
        number, job = self._new_job(label)
        self._send(kind, number, 0, payload)
        return job

    def _new_job(self, label: str) -> tuple[int, Job]:
        with self._jobs_lock:
            number = next(self._ids)
            job = Job(f"guest {self._name}: {label}",
                      lambda signal: self._send(Frame.SIGNAL, number, signal))
            if self._lost:
                job.on_lost(self._lost)
            else:
                self._jobs[number] = job
        return number, job

    def _send(self, kind: Frame, number: int, value: int, payload: bytes = b"") -> None:
        with self._send_lock:
            try:
                self._line.sendall(HEADER.pack(kind, number, value, len(payload)) + payload)
            except OSError:
                self._hang_up()  # the reader then fails every job

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)

    def _receive(self) -> None:
        with suppress(OSError), self._line.makefile("rb") as stream:
            while len(header := stream.read(HEADER.size)) == HEADER.size:
                kind, number, value, length = HEADER.unpack(header)
                payload = stream.read(length)
                with self._jobs_lock:
                    if kind == Frame.EXIT:
                        self._jobs.pop(number).on_exit(value)
                    elif number in self._jobs:
                        self._jobs[number].on_output(kind - Frame.STDOUT, payload)
        with self._jobs_lock:
            self._lost = f"the guest died\n--- console\n{self._last_words()}"
            for job in self._jobs.values():
                job.on_lost(self._lost)
