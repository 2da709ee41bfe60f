# SPDX-License-Identifier: GPL-2.0-only
"""From the in-tree module to rdsx and back, as Documentation/install.md has it."""

import dataclasses
from collections.abc import Iterator

import pytest
from test_delivery import PORT, received

from scripts.rig import Guest, Job, Node, Pair, boot_pair, host

BATCH = 400  # more than a send buffer holds


def switch(guest: Guest, module: str) -> None:
    """The kernel log is judged for the time that rdsx was loaded."""
    guest.kill_jobs()
    guest.unload_module()
    if guest.node.module == "rdsx":
        guest.check_log()
    else:
        guest.new_log()
    guest.switch_module(module)


@pytest.fixture(scope="module")
def booted() -> Iterator[Pair]:
    with boot_pair(Node("6.12"), Node("6.12")) as pair:
        yield pair


@pytest.fixture
def cluster(booted: Pair) -> Iterator[Pair]:
    """Two nodes that run the in-tree module, and have rdsx at hand."""
    booted.each(lambda guest: switch(guest, "intree"))
    yield booted
    booted.check()


def receiver(guest: Guest, port: int) -> Job:
    """It fails unless its datagrams are whole, and numbered without a gap or a repeat."""
    job = guest.spawn(f"exec numbered_stream receive {guest.ipv4} {port} {BATCH}")
    job.wait_for("bound")
    return job


def test_rolling_upgrade_and_rollback(cluster: Pair) -> None:
    a, b = cluster
    steps = [(b, a, "rdsx"), (a, b, "rdsx"), (b, a, "intree"), (a, b, "intree")]
    for port, (moving, steady, module) in enumerate(steps, PORT):
        # From the second step on, this is the first traffic from the node that has just moved.
        job = receiver(moving, port)
        stream = steady.spawn(f"exec numbered_stream send {steady.ipv4} {moving.ipv4} {port} 0 0")
        assert received(job) == (0, BATCH - 1)

        switch(moving, module)
        assert (moving.loaded("rdsx"), moving.loaded("rds")) == (module == "rdsx", module != "rdsx")
        first, last = received(receiver(moving, port))
        # Only rdsx knows not to send again what the peer's former life may have had.
        assert (first if steady.node.module == "rdsx" else last) >= BATCH
        assert stream.running()
        stream.kill()

        protocols = [conn["protocol"] for guest in cluster if guest.node.module == "rdsx"
                     for conn in guest.conns()]
        assert protocols == {0: [], 1: ["legacy"], 2: ["tuned", "tuned"]}[
            sum(guest.node.module == "rdsx" for guest in cluster)]
    a.run(f"rdsx ping -c 1 {b.ipv4}")


def test_modprobe_beside_the_in_tree_module_says_what_to_do(cluster: Pair) -> None:
    a, packaging = cluster.a, host.CHECKOUT / "packaging"
    a.run(f"""mkdir -p /etc/modprobe.d && ln -s '{packaging}' /tmp/rdsx &&
              sed s,@LIBEXECDIR@,/tmp, /tmp/rdsx/modprobe.conf.in >/etc/modprobe.d/rdsx.conf""")
    try:
        refused = a.run("modprobe rdsx", check=False)
        assert refused.code and not a.loaded("rdsx")
        assert "the in-tree rds is loaded" in refused.stderr
        assert "blacklist" not in refused.stderr

        # Debian takes this alias out of its kernels, and others leave it in.
        a.write("/etc/modprobe.d/alias.conf", "alias net-pf-21 rds\n")
        assert "blacklist rds" in a.run("modprobe rdsx", check=False).stderr

        advice = [line for line in refused.stderr.splitlines() if line.startswith("    ")]
        a.run(" && ".join(advice))
        a.node = dataclasses.replace(a.node, module="rdsx")
        assert a.loaded("rdsx")
        assert not a.run("modinfo -F alias rdsx").stdout
    finally:
        a.run("rm -f /tmp/rdsx /etc/modprobe.d/{rdsx,alias}.conf")


def test_bare_load_beside_the_in_tree_module_is_busy(cluster: Pair) -> None:
    a = cluster.a
    refused = a.run("modprobe rdsx", check=False)
    log = a.new_log()
    assert "Device or resource busy" in refused.stderr, log
    assert "another module serves AF_RDS" in log and "Call Trace" not in log


def test_in_tree_sysctl_conf_loads(cluster: Pair) -> None:
    a = cluster.a
    conf = a.run("sysctl net.rds | tee /tmp/sysctl.conf").stdout
    assert "net.rds.ping_enable" in conf and "net.rds.ib.max_send_wr" in conf
    switch(a, "rdsx")
    assert not a.run("sysctl -p /tmp/sysctl.conf").stderr
    assert set(conf.splitlines()) <= set(a.run("sysctl net.rds").stdout.splitlines())
