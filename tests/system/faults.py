# SPDX-License-Identifier: GPL-2.0-only
"""A pair under the verified traffic of `churn`, and the faults that it must survive."""

import random
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytest
from regions import rise
from test_delivery import figures, hand_over

from scripts.rig import Guest, Job, Pair, Timeout, wait_until
from scripts.rig.guest import DEBUGFS

STREAMS = range(2)
PROGRESS = ("transfers", *(f"received{stream}" for stream in STREAMS))


def aim_at_the_module(guest: Guest, kind: str) -> None:
    """Fail only the allocations that have rdsx among their nearest callers."""
    if guest.run(f"test -e /sys/kernel/debug/{kind}/require-start", check=False).code:
        pytest.skip("this kernel cannot fail the allocations of one module")
    size, start = re.search(r"^rdsx (\d+) .* (0x\w+)", guest.read("/proc/modules"), re.M).groups()
    knobs = {"require-start": start, "require-end": hex(int(start, 16) + int(size)),
             "stacktrace-depth": "5", "ignore-gfp-wait": "N", "verbose": "0"}
    for name, value in (knobs | ({"min-order": "0"} if "page" in kind else {})).items():
        guest.write(f"/sys/kernel/debug/{kind}/{name}", value)


@contextmanager
def single_pages_only(guest: Guest) -> Iterator[None]:
    """The module gets no 16 KiB block. Under KASAN, any kmalloc() of over a page needs one."""
    knobs = "/sys/kernel/debug/fail_page_alloc"
    aim_at_the_module(guest, "fail_page_alloc")
    for name, value in {"min-order": 2, "stacktrace-depth": 8, "times": -1, "interval": 1,
                        "task-filter": "N", "probability": 100}.items():
        guest.write(f"{knobs}/{name}", str(value))
    try:
        yield
    finally:
        guest.write(f"{knobs}/probability", "0")


class Churn:
    """Each fault method leaves the pair whole again, though perhaps not yet reconnected."""

    def __init__(self, pair: Pair, seed: int) -> None:
        self.pair = pair
        self.random = random.Random(seed)
        self.faults = FAULTS | (SUBNET_FAULTS if pair.fabric == "ib" else {})
        self.done: list[str] = []
        self.jobs: dict[Guest, Job] = {}
        pair.each(Guest.unload_module)
        pair.each(self._prepare)
        pair.each(self._start)

    def _prepare(self, guest: Guest) -> None:
        guest.run("rm -f /tmp/churn.*; touch /tmp/churn.status")
        guest.patient = False
        guest.load_module()

    def close(self) -> None:
        def restore(guest: Guest) -> None:
            guest.patient = True
            if "move_address" in self.done:
                guest.run(f"rdma link delete {guest.spare.device}; "
                          f"ip link set {guest.spare.nic} down")
            guest.load_module()

        self.pair.each(Guest.kill_jobs)
        self.pair.each(Guest.unload_module)
        self.jobs.clear()
        self.pair.mend()
        if self.pair.a.adapter.spare:
            self.move_address()
        self.pair.each(restore)

    def _start(self, guest: Guest) -> None:
        other = self._other(guest)
        # rxe can warn if packets of a longer READ are lost or repeated.
        read_bytes = 9001 if self.pair.fabric == "siw" else 4001
        self.jobs[guest] = guest.spawn(f"exec nice churn {guest.ipv4} {other.ipv4} {read_bytes}")

    def _kill(self, guest: Guest) -> None:
        self.jobs[guest].signal(signal.SIGKILL)
        result = self.jobs[guest].wait(check=False)
        assert result.code == -signal.SIGKILL, f"guest {guest.name}: {result.stderr}"

    def _other(self, guest: Guest) -> Guest:
        return self.pair.b if guest is self.pair.a else self.pair.a

    def _renew_adapter(self, guest: Guest) -> None:
        """The RDMA core can crash if a handshake packet comes while it deletes an rxe."""
        other = self._other(guest).port
        if self.pair.fabric != "siw" and self.jobs:
            other.shape(loss=1)
        guest.renew_adapter()
        other.shape()

    def _revive_rxe(self, guest: Guest) -> None:
        """A change to its interface can kill rxe's management QP."""
        if self.pair.fabric == "rxe":
            self._renew_adapter(guest)

    def _any(self) -> Guest:
        return self.random.choice(list(self.pair))

    def _shape(self, most_seconds: float, **shaping: float) -> None:
        port = self._any().port
        port.shape(**shaping)
        time.sleep(self.random.uniform(0.1, most_seconds))
        port.shape()

    def status(self) -> list[dict[str, int]]:
        for job in self.jobs.values():
            if not job.running():
                job.wait()
        return [figures(guest.read("/tmp/churn.status")) for guest in self.pair]

    def wait_for_progress(self) -> None:
        def moved() -> bool:
            return all(now.get(key, 0) > then.get(key, 0)
                       for now, then in zip(self.status(), before) for key in PROGRESS)

        before = self.status()
        try:
            wait_until(moved, "all traffic moves on", 60)
        except Timeout:
            raise AssertionError(f"stuck after {self.done[-4:]}\n{before}\n{self.status()}\n"
                                 f"{self._evidence()}") from None

    def _evidence(self) -> str:
        before = [guest.counters() for guest in self.pair]
        time.sleep(5)
        return "\n".join(
            f"{guest.conns()}\n{ {name: n for name, n in rise(guest, start).items() if n} }\n"
            + guest.run(f"ip -brief link; ip neighbour; cat {DEBUGFS}/{{paths,addresses}}",
                        check=False).stdout
            for guest, start in zip(self.pair, before))

    def inflict(self, fault: Callable[["Churn"], None]) -> None:
        self.done.append(fault.__name__)
        fault(self)

    def messages(self) -> int:
        return sum(side.get(f"received{stream}", 0) for side in self.status() for stream in STREAMS)

    def drain(self) -> None:
        """Stop sending, and see the last datagram of each stream arrive."""
        def drained() -> bool:
            a, b = self.status()
            return all(one["stopping"] and one[f"sent{stream}"] == other[f"next{stream}"]
                       for one, other in ((a, b), (b, a)) for stream in STREAMS)

        self.wait_for_progress()
        for job in self.jobs.values():
            job.signal(signal.SIGUSR1)
        wait_until(drained, "every datagram has arrived")

    def break_qp(self) -> None:
        self._any().break_links()

    def break_both_qps(self) -> None:
        self.pair.each(Guest.break_links)

    def lose(self) -> None:
        self._shape(1, loss=0.03)

    def duplicate(self) -> None:
        self._shape(1, duplicate=0.1)

    def reorder(self) -> None:
        self._shape(1, delay=0.005, reorder=0.8)

    def cut(self) -> None:
        self._shape(5, loss=1)

    def throttle(self) -> None:
        self._shape(3, rate=1_700_000)

    def fragment_memory(self) -> None:
        """The new link keeps the buffers that it gets meanwhile."""
        guest = self._any()
        with single_pages_only(guest):
            guest.break_links()
            self.wait_for_progress()

    def silence_switch_port(self) -> None:
        port = self._any().port
        port.silent = True
        time.sleep(self.random.uniform(0.1, 5))
        port.silent = False

    def pull_cable(self) -> None:
        guest = self._any()
        guest.pull_cable()
        time.sleep(self.random.uniform(0.1, 2))
        guest.plug_cable()
        self._revive_rxe(guest)

    def restart_manager(self) -> None:
        self.pair.manager.restart()

    def change_lid(self) -> None:
        self.pair.manager.restart(new_lid_for=self._any().adapter)

    def break_qps_without_manager(self) -> None:
        self.wait_for_progress()
        self.pair.manager.pause()
        self.break_both_qps()
        self.wait_for_progress()
        self.pair.manager.resume()

    def flap_link(self) -> None:
        guest = self._any()
        guest.run(f"ip link set {guest.netdev} down && ip link set {guest.netdev} up && "
                  f"ip address replace {guest.ipv6}/64 dev {guest.adapters[0].netdev} nodad")
        self._revive_rxe(guest)

    def remove_address(self) -> None:
        guest = self._any()
        guest.run("; ".join(f"ip address {verb} {guest.ipv4}/24 dev {guest.netdev}"
                            for verb in ("del", "add")))
        self._revive_rxe(guest)

    def move_address(self) -> None:
        """Both go to the other link, whose adapter is new. The old adapters stay."""
        def move(guest: Guest) -> None:
            old = guest.adapter
            new = guest.adapters[0] if old.spare else guest.spare
            guest.use(new)
            ipv6 = f"ip address replace {guest.ipv6}/64 dev {guest.adapters[0].netdev}"
            guest.run(f"rdma link delete {new.device}; set -e; {new.create([], first=True)}"
                      f"ip address del {guest.ipv4}/24 dev {old.netdev}; "
                      f"ip address add {guest.ipv4}/24 dev {new.netdev}; {ipv6}", 120)

        self.pair.each(move)

    def borrow_address(self) -> None:
        """One node takes the other's address, talks to it there, and gives it back."""
        taker = self._any()
        owner = self._other(taker)
        self.wait_for_progress()
        for job in self.jobs.values():
            job.signal(signal.SIGUSR2)
        restarts = taker.counters()["conn_peer_restarted"]
        hand_over(owner.ipv4, owner, taker)
        self._revive_rxe(taker)
        wait_until(lambda: taker.counters()["conn_peer_restarted"] > restarts, "it has forgotten")
        hand_over(owner.ipv4, taker, owner)
        for guest in self.pair:
            self._revive_rxe(guest)

    def replace_adapter(self) -> None:
        self._renew_adapter(self._any())

    def replace_adapter_under_stopped_process(self) -> None:
        guest = self._any()
        self.jobs[guest].signal(signal.SIGSTOP)
        self._renew_adapter(guest)
        self.jobs[guest].signal(signal.SIGCONT)

    def kill(self) -> None:
        guest = self._any()
        self._kill(guest)
        self._start(guest)

    def reload(self) -> None:
        guest = self._any()
        self._kill(guest)
        guest.reload_module()
        self._start(guest)


# With how often each comes in a random mix. The slow ones are rare.
FAULTS: dict[Callable[[Churn], None], int] = {
    Churn.break_qp: 45, Churn.break_both_qps: 20, Churn.kill: 10, Churn.lose: 4,
    Churn.duplicate: 4, Churn.reorder: 4, Churn.cut: 2, Churn.reload: 2, Churn.replace_adapter: 1,
    Churn.replace_adapter_under_stopped_process: 2, Churn.flap_link: 1, Churn.remove_address: 1,
    Churn.move_address: 1, Churn.silence_switch_port: 1, Churn.pull_cable: 1, Churn.throttle: 1,
    Churn.fragment_memory: 1, Churn.borrow_address: 1,
}
SUBNET_FAULTS = {Churn.restart_manager: 2, Churn.change_lid: 2, Churn.break_qps_without_manager: 2}
QUICK_FAULTS = [Churn.break_qp, Churn.break_both_qps, Churn.kill, Churn.lose, Churn.duplicate,
                Churn.reorder, Churn.cut, Churn.reload, Churn.replace_adapter]
