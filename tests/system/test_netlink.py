# SPDX-License-Identifier: GPL-2.0-only
"""The netlink family: who may use it, its dumps and its events. And what a conn remembers."""

import json
import re
import signal
from typing import Any

import pytest
from command import LOCAL, passed_stress
from fabrics import on
from settings import settings
from test_delivery import fresh
from test_operator import NOBODY, connect, metrics, report
from test_scale import absent_peers

from scripts.rig import Guest, Job, Node, Pair, boot_guest, wait_until

stock = on("stock", also=())
EVERYTHING = "info adapters addresses connections flows failures sockets pools paths counters"
QUICK = {"heartbeat_interval_ms": 200, "heartbeat_timeout_ms": 2000, "handshake_timeout_ms": 1000}


def events(monitor: Job) -> list[Any]:
    return [json.loads(line) for line in monitor.stdout.split("\n")[:-1]]


def states(monitor: Job, kind: str) -> list[str]:
    return [event["state"] for event in events(monitor) if event["event"] == kind]


def start_monitor(guest: Guest, words: str = "--json", prefix: str = NOBODY) -> Job:
    job = guest.spawn(f"exec {prefix} rdsx monitor {words}")
    job.wait_for("loaded")
    return job


@on("rxe", also=())
def test_requests_and_locks(pair: Pair) -> None:
    """On the debug kernel, so that lockdep sees every dump and event."""
    a, b = pair
    a.run("netlink bad_requests && netlink dump_resumes_among_changes", 300)
    connect(a, (b.ipv4, 12))
    monitor = start_monitor(a, "-c 1 -Q 12")
    a.run("rdsx reset --flush-pools --flush-paths -Q 12")
    assert re.search(rf"T[\d:.]+ flow waiting local={a.ipv4} peer={b.ipv4} tos=12 flow=0 "
                     r"reason=reset\n$", monitor.wait().stdout)
    assert (12, "reset") in [(each["tos"], each["reason"])
                             for each in report(a, EVERYTHING)["failures"]]


@stock
def test_any_user_reads_and_only_an_administrator_controls(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        connect(a, (b.ipv4, 0))
        wait_until(lambda: a.conns()[0]["unacked"] == "0", "the ping is acknowledged")
        hidden = f"unshare -m sh -c 'umount -l /sys/kernel/debug && exec \"$@\"' sh {NOBODY}"
        info = report(a, EVERYTHING, prefix=hidden)
        assert info["missing"] == [] and info["pools"] and info["addresses"]
        [conn], [shown] = info["connections"], a.conns()
        assert ",".join(conn["features"]) == shown["features"]
        for key in ("local", "peer", "state", "protocol", "device", "mtu", "frame", "links",
                    "next_tx", "next_rx", "tx_messages", "rx_messages", "last_failure"):
            assert str(conn[key]) == shown[key], key
        assert [each["name"] for each in info["counters"]] == list(a.counters())

        # A user namespace gives no right over the network namespace outside it.
        for prefix in (NOBODY, "setpriv --bounding-set -net_admin", "unshare -Ur"):
            for words in ("--all", b.ipv4, "--flush-pools", "--flush-paths"):
                assert "CAP_NET_ADMIN" in report(a, f"reset {words}", LOCAL, prefix)["error"]
        assert a.counters()["conn_reset"] == 0
        report(a, "reset --all --flush-pools --flush-paths",
               prefix=f"{NOBODY} --inh-caps +net_admin --ambient-caps +net_admin")
        wait_until(lambda: a.counters()["conn_reset"] == 1, "the QP has ended")


@pytest.mark.soak
def test_under_lockdown() -> None:
    """It cannot be lifted, so the guest is the test's own."""
    with boot_guest(Node("6.12")) as guest:
        guest.run("""set -e; mount -t securityfs none /sys/kernel/security
            echo confidentiality >/sys/kernel/security/lockdown; rdsx ping -c 1 127.0.0.1""")
        refused = guest.run("echo 1 >/sys/kernel/debug/rdsx/reset", check=False)
        assert "not permitted" in refused.stderr
        info = report(guest, EVERYTHING)
        assert info["missing"] == [] and info["connections"][0]["protocol"] == "loopback"
        report(guest, "reset --all --flush-pools --flush-paths")
        assert "rdsx_missing_info" not in guest.run(f"{NOBODY} rdsx metrics").stdout


@stock
def test_long_lists_are_whole(pair: Pair) -> None:
    """Each takes many buffers."""
    a = pair.a
    with fresh(pair):
        holder = a.spawn("exec netlink hold 1000")
        holder.wait_for("holding")
        sockets = report(a, "info sockets")["sockets"]
        assert [sock["port"] for sock in sockets] == list(range(30000, 31000))
        assert {(sock["uid"], sock["processes"][0]["name"]) for sock in sockets} == {(0, "netlink")}
        holder.kill()
        with absent_peers(a, 300):
            peers = sorted(conn["peer"] for conn in a.conns())
            info = report(a, "info connections flows")
            for section in ("connections", "flows"):
                assert sorted(each["peer"] for each in info[section]) == peers and len(peers) == 300


@stock
def test_each_holder_of_a_socket_is_named_once(pair: Pair) -> None:
    """The descriptors of each process are read in several batches, by several threads."""
    with fresh(pair):
        holder = pair.a.spawn("exec netlink share 2000")
        pids = sorted(map(int, holder.wait_for("holding").split()[:2]))
        sockets = report(pair.a, "info sockets")["sockets"]
        holder.kill()
        assert [[each["pid"] for each in sock["processes"]] for sock in sockets] == [pids] * 2000


@stock
def test_a_namespace_sees_and_resets_only_its_own(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        connect(a, (b.ipv4, 0))
        inside = a.spawn("""exec unshare -Urn sh -ec 'ip link set lo up
            rdsx ping -c 3 -i 0.01 127.0.0.1 >/dev/null; rdsx reset --all --flush-pools >/dev/null
            rdsx info conn counters --json >inside.json; exec rdsx monitor --json'""")
        inside.wait_for("loaded")
        assert a.counters()["conn_reset"] == 0
        theirs, ours = json.loads(a.read("/tmp/inside.json")), report(a, "info conn counters")
        for info, peer, own in ((theirs, "127.0.0.1", 3), (ours, b.ipv4, 1)):
            assert [conn["peer"] for conn in info["connections"]] == [peer]
            assert {"name": "send_queued", "value": 4, "namespace": own} in info["counters"]
            assert {"name": "mr_dropped", "value": 0, "namespace": None} in info["counters"]

        outside = start_monitor(a, "-c 1")
        a.break_links()
        outside.wait()
        inside.signal(signal.SIGINT)
        inside.wait()
        assert [event["event"] for event in events(inside)] == ["module"]


@stock
def test_an_outage_is_followed_logged_and_remembered(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings(pair, flows=1):
        a.run("dmesg -C")
        monitor = start_monitor(a)
        pinger = a.spawn(f"exec rdsx ping -q -i 0.2 {b.ipv4}")
        wait_until(lambda: states(monitor, "peer") == ["up"], "the peer is up")
        b.port.silent = True
        with settings([a], **QUICK):
            wait_until(lambda: states(monitor, "peer") == ["up", "down"], "the peer is down")
            failed = a.counters()["conn_attempt_failed"]
            wait_until(lambda: a.counters()["conn_attempt_failed"] > failed + 1, "attempts fail")
        b.port.silent = False
        wait_until(lambda: states(monitor, "peer") == ["up", "down", "up"], "the peer is back")
        assert states(monitor, "flow")[-2:] == ["greeting", "up"]
        assert [each["reason"] for each in events(monitor)].count("peer-silent") == 1

        lost, back = re.findall(r"rdsx: peer (.*)", a.run("dmesg").stdout)
        assert lost == f"{b.ipv4} is down: peer-silent (local {a.ipv4}, TOS 0)"
        assert re.fullmatch(rf"{b.ipv4} is back after \d+ s \(local {a.ipv4}, TOS 0\)", back)

        failures = report(a, "info failures")["failures"]
        [first] = [each for each in failures if each["was_up"]]
        attempts = failures[failures.index(first) + 1:]
        assert (first["reason"], first["count"]) == ("peer-silent", 1) and attempts
        assert sum(each["count"] for each in failures) == a.counters()["conn_attempt_failed"] + 1
        assert all(events(monitor)[0]["time_ms"] < first["last_ms"] <= each["first_ms"]
                   <= each["last_ms"] <= events(monitor)[-1]["time_ms"] for each in attempts)

        # The monitor does not hold the module, and follows the next one.
        pinger.kill()
        a.reload_module()
        wait_until(lambda: states(monitor, "module") == ["loaded", "unloaded", "loaded"],
                   "the monitor has joined again")
        connect(a, (b.ipv4, 0))
        wait_until(lambda: states(monitor, "peer")[3:] == ["up"], "it hears the new module")


@stock
def test_the_log_and_the_history_are_bounded(pair: Pair) -> None:
    a, b = pair
    with fresh(pair):
        for done in range(10):
            a.run(f"rdsx ping -c 1 -W 40 {b.ipv4} && rdsx reset {b.ipv4}")
            wait_until(lambda: a.counters()["conn_reset"] > done, "the QP has ended")
        assert len(report(a, "info failures")["failures"]) == 8

        a.run(f"dmesg -C; crowds ping {a.ipv4} {b.ipv4} 30 && rdsx fence {b.ipv4}")
        assert a.run("dmesg").stdout.count(f"rdsx: peer {b.ipv4} is down: fenced") == 10


@on("rxe", also=())
def test_an_attempt_that_cannot_begin_is_remembered(pair: Pair) -> None:
    """The first call of an attempt makes its rdma_cm id."""
    a, b = pair
    with fresh(pair):
        wait_until(lambda: {each["status"] for each in report(a, "info addresses")["addresses"]
                            if each["interface"] == a.netdev} == {"listening"}, "it listens")
        a.write("/sys/kernel/debug/rdsx/test/fail_nth_verb", "1")
        connect(a, (b.ipv4, 4))
        first = report(a, "info failures -Q 4")["failures"][:1]
        assert [(each["reason"], each["was_up"]) for each in first] == [("no-resources", False)]
        assert a.counters()["conn_attempt_failed"] > 0


@on("rxe", also=())
def test_the_log_names_the_cause_without_memory_for_a_history(pair: Pair) -> None:
    a, b = pair
    failslab = "/sys/kernel/debug/failslab"
    if a.run(f"test -e {failslab}/require-start", check=False).code:
        pytest.skip("this kernel cannot fail the allocations of one function")
    with fresh(pair), settings(pair, flows=1):
        connect(a, (b.ipv4, 0))
        wait_until(lambda: a.conns()[0]["unacked"] == "0", "the ping is acknowledged")
        symbols = [line.split() for line in
                   a.run("grep -F '[rdsx]' /proc/kallsyms | sort").stdout.splitlines()]
        at = [each[2] for each in symbols].index("rdsx_history_note_failure")
        failing = {"require-start": f"0x{symbols[at][0]}", "require-end": f"0x{symbols[at + 1][0]}",
                   "stacktrace-depth": "32", "ignore-gfp-wait": "N", "verbose": "0",
                   "interval": "1", "times": "-1", "probability": "100"}
        before = {name: a.read(f"{failslab}/{name}") for name in failing}
        try:
            for name, value in failing.items():
                a.write(f"{failslab}/{name}", value)
            b.port.silent = True
            a.run(f"dmesg -C; rdsx reset {b.ipv4}")
            pinger = a.spawn(f"exec rdsx ping -q {b.ipv4}")
            with settings([a], **QUICK | {"heartbeat_timeout_ms": 6000}):
                wait_until(lambda: "is down" in a.run("dmesg").stdout, "the loss is logged")
            assert a.conns()[0]["last_failure"] != "reset"
            assert report(a, "info failures")["failures"] == []
        finally:
            for name in reversed(failing):
                a.write(f"{failslab}/{name}", before[name])
        pinger.kill()
        b.port.silent = False
        assert f"rdsx: peer {b.ipv4} is down: reset " in a.run("dmesg").stdout


@stock
def test_rdma_flows_and_round_trips_of_a_peer(pair: Pair) -> None:
    a, b = pair
    with fresh(pair), settings(pair, heartbeat_interval_ms=100):
        top = b.spawn("exec rdsx top -i 300ms --json")
        top.wait_for("\n")
        _, passive = passed_stress(pair, "-o -t 2 -D 64K")
        info = report(b, "info connections flows")
        [conn], flows = info["connections"], info["flows"]
        read, written = (passive["totals"][f"rdma_bytes_{way}"] for way in ("in", "out"))
        assert (conn["rdma_read_bytes"], conn["rdma_write_bytes"]) == (read, written)
        assert (conn["rdma_ops"], conn["rdma_failures"]) == ((read + written) >> 16, 0)
        assert sum(flow["rdma_ops"] for flow in flows) == conn["rdma_ops"] > 0
        assert len(report(b, "top --flows -c 1 -i 10ms")["flows"]) == len(flows)

        def seen() -> float:
            return float(sum((row["rdma_read_kib_per_s"] + row["rdma_write_kib_per_s"])
                             * each["seconds"] for each in events(top) for row in each["peers"]))

        wait_until(lambda: seen() == pytest.approx((read + written) / 1024, rel=0.01),
                   "top has seen it all")

        samples = metrics(b.run("rdsx metrics").stdout)
        ends = f'local="{b.ipv4}",peer="{a.ipv4}",tos="0"'
        assert samples[f"rdsx_connection_rdma_read_bytes_total{{{ends}}}"] == read
        name = "rdsx_connection_round_trip_seconds"
        buckets = [value for key, value in samples.items() if key.startswith(f"{name}_bucket")]
        assert len(buckets) == 12 and buckets == sorted(buckets)
        assert buckets[-1] == samples[f"{name}_count{{{ends}}}"] > 0
        assert samples[f"{name}_sum{{{ends}}}"] > 0
