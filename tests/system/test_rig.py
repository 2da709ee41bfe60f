# SPDX-License-Identifier: GPL-2.0-only
"""Each check of the rig is shown to fail, by committing the mistake that it looks for."""

import base64
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from scripts.rig import (Adapter, BuildError, CommandError, Guest, GuestError, Node, Result,
                         Timeout, boot_cluster, boot_guest, host, kbuild, kernels, kunit, leaks,
                         programs, wait_until)

CANARY = host.CHECKOUT / "scripts/rig/canary"
MISTAKE = "/sys/module/canary/parameters/mistake"
PLAIN = Node("6.12", "none", cpus=1, programs=False)

# Lockdep comes first: some of the other reports turn it off.
REPORTS = {
    "lock-order": "circular locking",
    "use-after-free": "KASAN: slab-use-after-free",
    "use-after-recycling": "KASAN: slab-use-after-free in use_after_recycling",
    "warning": "WARNING: .*canary.c",
}


@pytest.fixture(scope="module")
def guest() -> Iterator[Guest]:
    """A guest of the debug kernel, with the canary module at /tmp/canary.ko."""
    built = kbuild.build("canary", CANARY, ["."], kernels.get("debug"))
    with boot_guest(Node(module="none", programs=False)) as guest:
        guest.write("/tmp/canary.txt", base64.b64encode(built.module).decode())
        guest.run("base64 -d /tmp/canary.txt >/tmp/canary.ko")
        yield guest


@pytest.fixture(scope="module")
def canary_outcomes(guest: Guest) -> dict[str, kunit.Outcome]:
    return kunit.run(guest, "insmod /tmp/canary.ko", "canary")


@pytest.fixture
def canary(guest: Guest, canary_outcomes: object) -> Guest:
    """The same guest with the canary loaded and a clean log."""
    if not guest.loaded("canary"):
        guest.run("insmod /tmp/canary.ko")
    guest.check_log()
    return guest


def test_commands_report_output_and_status(guest: Guest) -> None:
    assert guest.run("echo out; echo err >&2; exit 3", check=False) == Result("out\n", "err\n", 3)
    assert guest.run("seq 30000").stdout.split() == [str(n) for n in range(1, 30001)]
    with pytest.raises(CommandError, match="exited with 127"):
        guest.run("no-such-program")
    with pytest.raises(CommandError, match="No such file"):
        guest.read("/no/such/file")
    with pytest.raises(Timeout):
        guest.run("sleep 100", timeout=0.5)
    with pytest.raises(CommandError, match="before 'ready'"):
        guest.spawn("true").wait_for("ready")
    with pytest.raises(BuildError):
        guest.run(f"echo '{programs.NOT_BUILT}' >&2", check=False)


def test_jobs_run_side_by_side_and_leftovers_are_killed(guest: Guest) -> None:
    job = guest.spawn("trap 'exit 7' TERM; echo ready; sleep 100 & wait")
    leftover = guest.spawn("sleep 100")
    job.wait_for("ready")
    with ThreadPoolExecutor() as threads:
        echoes = threads.map(lambda n: guest.run(f"echo {n}").stdout, range(4))
        assert list(echoes) == ["0\n", "1\n", "2\n", "3\n"]
    job.signal(signal.SIGTERM)
    assert job.wait(check=False).code == 7
    assert leftover.running()
    guest.kill_jobs()
    assert leftover.wait(check=False).code == -signal.SIGKILL


def test_kunit_outcomes_are_told_apart(canary_outcomes: dict[str, kunit.Outcome]) -> None:
    assert list(canary_outcomes) == kunit.declared(CANARY.glob("*.c"))
    assert {case: outcome.status for case, outcome in canary_outcomes.items()} == {
        "canary.passes": "passed", "canary.fails": "failed", "canary.skips": "skipped"}
    assert "EXPECTATION FAILED" in canary_outcomes["canary.fails"].log


@pytest.mark.parametrize("mistake", REPORTS)
def test_kernel_report_is_caught(canary: Guest, mistake: str) -> None:
    canary.write(MISTAKE, mistake)
    with pytest.raises(GuestError, match=REPORTS[mistake]):
        canary.check_log()


def test_hung_task_is_caught(canary: Guest) -> None:
    setting = "/proc/sys/kernel/hung_task_timeout_secs"
    before = canary.read(setting)
    canary.write(setting, "1")
    canary.write(MISTAKE, "hang")
    canary.write(setting, before)
    with pytest.raises(GuestError, match="blocked for more than"):
        canary.check_log()


def test_failed_unload_is_caught(canary: Guest) -> None:
    canary.write(MISTAKE, "pin")
    with pytest.raises(GuestError, match="canary does not unload"):
        canary.check_unload("canary")
    canary.write(MISTAKE, "unpin")


@pytest.mark.parametrize("mistake, report", [
    pytest.param("leak-for-it", r"(?s)leaked memory.*leak_for_it\+", marks=[
        pytest.mark.extra, pytest.mark.skipif(not leaks.KMEMLEAK, reason="kmemleak is off")]),
    ("leak", r"canary.c:\d+ module canary func:canary_alloc has \d+ allocated"),
    ("leak-cm-id", "leaked 1 rdma_cm ids"),
])
def test_leak_is_caught_and_named(canary: Guest, mistake: str, report: str) -> None:
    canary.write(MISTAKE, mistake)
    with pytest.raises(GuestError, match=report):
        canary.check_unload("canary")


@pytest.mark.soak
def test_guests_on_two_switches() -> None:
    """Only b is on both, and it has two adapters on the second."""
    def reaches(guest: Guest, adapter: Adapter, seconds: float = 20) -> bool:
        return not guest.run(f"busybox ping -c 1 -W {seconds} {adapter.ipv4}", check=False).code

    def carrier(guest: Guest, adapter: Adapter) -> bool:
        return guest.read(f"/sys/class/net/{adapter.nic}/carrier") == "1\n"

    with boot_cluster([PLAIN] * 3, ["rxe", "rxe"], [[0], [0, 1, 1], [1]]) as cluster:
        a, b, c = cluster
        assert b.run("ls /sys/class/infiniband").stdout.split() == ["r0", "r1", "r2"]
        assert reaches(a, b.adapters[0]) and reaches(c, b.adapters[1])
        a.run(f"ip route add default dev {a.netdev}")
        assert not reaches(a, c.adapter, 1)

        a.port.shape(delay=0.2)
        reply = a.run(f"busybox ping -c 1 {b.ipv4}").stdout
        assert float(re.search(r"time=([\d.]+)", reply)[1]) >= 200
        a.port.silent = True
        assert not reaches(a, b.adapter, 1) and carrier(a, a.adapter)
        a.port.mend()

        b.pull_cable(b.adapters[0])
        wait_until(lambda: not carrier(b, b.adapters[0]), "b has lost its carrier")
        assert not reaches(a, b.adapters[0], 1) and reaches(c, b.adapters[1])
        b.plug_cable(b.adapters[0])
        wait_until(lambda: reaches(a, b.adapters[0], 1), "b is back")

        a.power_off()
        assert not reaches(b, a.adapter, 1)


@pytest.mark.soak
def test_clocks_keep_time_after_a_boot_on_a_crowded_host() -> None:
    def uptime(guest: Guest) -> tuple[float, float, float]:
        return time.monotonic(), float(guest.read("/proc/uptime").split()[0]), time.monotonic()

    with boot_cluster([PLAIN] * 12, []) as cluster:
        before = list(map(uptime, cluster))
        time.sleep(5)
        for guest, (asked, began, answered) in zip(cluster, before):
            asked_again, ended, answered_again = uptime(guest)
            assert asked_again - answered - 0.05 < ended - began < answered_again - asked + 0.05


def test_silent_guest_and_dead_guest_are_caught() -> None:
    with boot_guest(PLAIN) as guest:
        guest.qemu.process.send_signal(signal.SIGSTOP)
        with pytest.raises(GuestError, match="says nothing"):
            guest.kill_jobs(timeout=1)
        guest.qemu.process.send_signal(signal.SIGCONT)
        with pytest.raises(GuestError, match="(?s)the guest died.*Kernel panic"):
            guest.run("echo c >/proc/sysrq-trigger", check=False)


def test_qemu_dies_with_its_parent(tmp_path_factory: pytest.TempPathFactory) -> None:
    script = ("import sys; from scripts.rig import *; from pathlib import Path\n"
              f"guest = Guest({PLAIN!r}, Path(sys.argv[1]), 'a', [])\n"
              "while not guest.qemu.terminal.exists(): assert guest.qemu.process.poll() is None\n"
              "print(guest.qemu.process.pid, flush=True); input()")
    folder = tmp_path_factory.mktemp("qemu")
    with subprocess.Popen([sys.executable, "-c", script, folder], cwd=host.CHECKOUT,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout
        qemu = os.pidfd_open(int(parent.stdout.readline()))
        parent.kill()
    try:
        if not select.select([qemu], [], [], 30)[0]:
            signal.pidfd_send_signal(qemu, signal.SIGKILL)
            pytest.fail("QEMU outlived its parent")
    finally:
        os.close(qemu)


def test_only_the_leak_of_a_dropped_iwarp_request_is_excused() -> None:
    endpoint, data, ours = (f"unreferenced object 0x1:\n    {frames}\n" for frames in (
        "siw_cep_alloc\n    siw_cm_work_handler",
        "cm_event_handler\n    siw_proc_mpareq\n    siw_cm_work_handler", "rdsx_qp_alloc"))
    assert leaks.without_the_cores_own(endpoint + ours + data) == ours
    assert leaks.without_the_cores_own(endpoint) == endpoint
