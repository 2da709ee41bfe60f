# SPDX-License-Identifier: GPL-2.0-only
"""Runs the tutorial's block store, and judges all that its clients have seen."""

import itertools
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event

from scripts.rig import Guest, wait_until
from scripts.rig.job import Job

BUSY_BLOCKS = 2
_serials = itertools.count()


@dataclass
class Call:
    """The times are the host's, and enclose the call. One that was never answered has no end."""
    put: bool
    block: int
    text: str
    start: float
    end: float = math.inf


def check_history(calls: Sequence[Call]) -> None:
    """Each block must be linearizable. No two puts have the same text, and a new block is empty."""
    blocks: dict[int, dict[str, list[Call]]] = defaultdict(
        lambda: {"": [Call(True, 0, "", -math.inf, -math.inf)]})
    for call in calls:
        if call.put:
            blocks[call.block][call.text] = [call]
    for call in calls:
        if not call.put and call.end < math.inf:
            same = blocks[call.block].get(call.text)
            assert same and same[0].start < call.end, f"nobody had put {call}"
            same.append(call)
    for block, texts in blocks.items():
        # A text comes before another if any of its calls ended before one of the other's began.
        spans = [(min(call.end for call in same), max(call.start for call in same), text[:20])
                 for text, same in texts.items()]
        for one, other in itertools.combinations(spans, 2):
            assert not (one[0] < other[1] and other[0] < one[1]), (
                f"in block {block}, each of {one} and {other} came before the other")


class Client:
    def __init__(self, store: "Store", node: int) -> None:
        self._calls, self._guest = store.calls, store.guests[node]
        self._input = f"/tmp/blocks.{next(_serials)}"
        self.job = self._guest.spawn(f"mkfifo {self._input}; exec <>{self._input}; echo\n"
                                     f"exec {store.command('client', node)}")
        self.job.wait_for_line(0)
        self.answers = 0

    def begin(self, block: int, put: bool) -> Call:
        """A put's text fills the block with its own number, so a torn one is nobody's."""
        call = Call(put, block, f"{next(_serials):07}." * 500 * put, time.monotonic())
        self._calls.append(call)
        self._guest.write(self._input, f"{'put' if put else 'get'} {block} {call.text}\n")
        return call

    def ask(self, block: int, put: bool = False) -> str:
        call = self.begin(block, put)
        answer = self.job.wait_for_line(self.answers + 1)
        call.text, call.end = call.text if put else answer, time.monotonic()
        self.answers += 1
        return call.text


class Store:
    def __init__(self, guests: Sequence[Guest], addresses: Sequence[str]) -> None:
        self.guests, self._addresses = guests, addresses
        self.calls: list[Call] = []
        self._folder = f"/tmp/blocks.{next(_serials)}"
        self.servers = [self.serve(node) for node in range(3)]

    def command(self, role: str, node: int) -> str:
        return f"blocks {role} {node} {' '.join(self._addresses)}"

    def serve(self, node: int) -> Job:
        folder = f"{self._folder}/{node}"
        job = self.guests[node].spawn(
            f"mkdir -p {folder}; cd {folder}; exec {self.command('server', node)}")
        job.wait_for("ready")
        return job

    def has(self, node: int, block: int, text: str) -> bool:
        """Whether that server's own copy is `text`."""
        return not self.guests[node].run(f"grep -qF {text[:8]} {self._folder}/{node}/{block}",
                                         check=False).code

    @contextmanager
    def load(self, *nodes: int) -> Iterator[None]:
        """A client on each node contends for a few blocks, before, during and after the body."""
        clients = [Client(self, node) for node in nodes]
        stop = Event()

        def work(client: Client) -> None:
            while not stop.is_set():
                client.ask(random.randrange(BUSY_BLOCKS), put=random.random() < 0.5)

        def await_progress() -> None:
            for client, worker, goal in [(client, worker, client.answers + 8)
                                         for client, worker in zip(clients, workers)]:
                wait_until(lambda: worker.done() or client.answers >= goal, "a client has answers")

        with ThreadPoolExecutor() as threads:
            workers = [threads.submit(work, client) for client in clients]
            try:
                await_progress()
                yield
                await_progress()
            finally:
                stop.set()
        for client, worker in zip(clients, workers):
            worker.result()
            client.job.kill()
        check_history(self.calls)
