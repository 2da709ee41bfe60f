# SPDX-License-Identifier: GPL-2.0-only
"""The rdsx command, and the benchmark's load, without RDMA."""

import json
import re
import signal
import subprocess

import pytest
from command import DATA, LOCAL, PEER, USAGE, failed_stress, passed_stress, start_stress, tamper
from fabrics import on, on_every_fabric, on_intree_peer

from scripts.rig import Pair, host, programs

ROW = re.compile(r"^ +1( +[\d.]+){8}$", re.MULTILINE)
FIRST_ROW = "\n   1 "


@pytest.fixture(scope="module")
def rdsx() -> str:
    """The command on the host, for what it refuses before it opens a socket."""
    programs.tools()
    return str(host.CHECKOUT / "tools/rdsx/rdsx")


@pytest.mark.parametrize("words, complaint", [
    ("pong", "unknown command"),
    ("ping", "name one host"),
    ("ping -c 0 ::1", "--count takes a number"),
    ("ping -i 1h ::1", "--interval takes a time"),
    ("ping -W nan ::1", "--timeout takes a time"),
    ("ping -Q 256 ::1", "from 0 to 255"),
    ("ping -x ::1", "unknown option -x"),
    ("ping -I 127.0.0.1 ::1", "same family"),
    ("stress -s", "-s needs a value"),
    ("stress -s ::1 -q 15", "16 to 1048576 bytes"),
    ("stress -s ::1 -q 1025k", "16 to 1048576 bytes"),
    ("stress -s ::1 -D 17179869184G", "--rdma-bytes takes"),
    ("stress -s ::1 -t -1", "--tasks takes a number"),
    ("stress -s ::1 -M 3", "--rdma-mode takes"),
    ("stress -s ::1 -p 65535", "no room"),
    ("stress -s ::1 --rdma-cache-mrs 1 --rdma-use-once 1", "both cached and used once"),
    ("stress -s ::1 --rdma-use-fence 0 --rdma-use-notifier 0", "fence or the notifier"),
    ("stress -d 4", "belongs on the active side"),
    ("stress --reset", "needs -s"),
])
def test_bad_usage(rdsx: str, words: str, complaint: str) -> None:
    result = subprocess.run([rdsx, *words.split()], capture_output=True, text=True, timeout=10)
    assert (result.returncode, result.stdout) == (USAGE, "")
    assert complaint in result.stderr


def test_every_option_is_documented(rdsx: str) -> None:
    page = (host.CHECKOUT / "Documentation/command.md").read_text()
    for command in ("ping", "stress"):
        options = set(re.findall(r"--[a-z-]+", host.run(rdsx, command, "--help")))
        assert "--json" in options
        assert options <= set(re.findall(r"--[a-z-]+", page))


@on_every_fabric
def test_ping(pair: Pair) -> None:
    text = pair.a.run(f"rdsx ping -c 3 -i 10ms -W 40 {pair.b.ipv4}").stdout
    assert sorted(re.findall(rf"reply from {pair.b.ipv4}: seq=(\d)", text)) == ["1", "2", "3"]
    assert "3 sent, 3 received, 0% loss" in text

    report = json.loads(pair.a.run(
        f"rdsx ping -c 100 -i 0 -W 40 -Q 4 -I {pair.a.ipv6} --json {pair.b.ipv6}").stdout)
    assert (report["local"], report["peer"], report["tos"]) == (pair.a.ipv6, pair.b.ipv6, 4)
    assert (report["sent"], report["received"], report["ok"]) == (100, 100, True)
    times = [report["rtt_us"][name] for name in ("min", "p50", "p90", "p99", "p99.9", "max")]
    assert times == sorted(times) and times[0] > 0


def test_ping_by_name_stops_on_sigint(fast_pair: Pair) -> None:
    job = fast_pair.a.spawn("exec rdsx ping localhost")
    job.wait_for("seq=1")
    job.signal(signal.SIGINT)
    assert "rtt us:" in job.wait().stdout


def test_ping_unanswered(fast_pair: Pair) -> None:
    a, b = fast_pair
    b.run("echo 0 >/proc/sys/net/rds/ping_enable")
    try:
        result = a.run(f"rdsx ping -c 2 -i 0 -W 0.5 {b.ipv4}", check=False)
    finally:
        b.run("echo 1 >/proc/sys/net/rds/ping_enable")
    assert result.code == PEER
    assert "2 sent, 0 received, 100% loss" in result.stdout


def test_local_trouble_is_explained(fast_pair: Pair) -> None:
    a, b = fast_pair

    def complaint(command: str) -> str:
        result = a.run(f"{command} --json", check=False)
        report = json.loads(result.stdout)
        assert (result.code, report["ok"]) == (LOCAL, False)
        assert report["error"] in result.stderr
        return result.stderr

    assert "not an address of this node" in complaint(f"rdsx stress -r {b.ipv4}")
    a.run("ip address add 198.51.100.1/32 dev lo")
    try:
        assert "not an RDMA address" in complaint(f"rdsx ping -I 198.51.100.1 {b.ipv4}")
    finally:
        a.run("ip address del 198.51.100.1/32 dev lo")
    a.unload_module()
    assert "modprobe rdsx" in complaint(f"rdsx ping {b.ipv4}")
    assert "modprobe rdsx" in complaint("rdsx stress")


def test_stress(pair: Pair) -> None:
    active, _ = passed_stress(pair, "-t 3 -d 4 -q 8K -a 101 -v")
    totals = active["totals"]
    assert (active["options"]["tasks"], active["options"]["depth"]) == (3, 4)
    assert totals["bytes_sent"] == (8192 * totals["requests_sent"]
                                    + 101 * totals["requests_received"])
    assert active["average"]["tx_per_s"] == pytest.approx(
        totals["requests_sent"] / active["seconds"], rel=0.01)
    assert active["rtt_us"]["avg"] == pytest.approx(active["average"]["rtt_us"], rel=0.01)


@on("siw")
def test_stress_largest_one_way_over_ipv6(pair: Pair) -> None:
    active, passive = passed_stress(pair, "-o -q 1m -d 2 -Q 4 -v", peer=pair.b.ipv6)
    assert (active["local"], passive["local"]) == (pair.a.ipv6, pair.b.ipv6)
    assert active["totals"]["bytes_sent"] == active["totals"]["requests_sent"] << 20
    assert (passive["totals"]["requests_sent"], passive["rtt_us"]) == (0, None)


@pytest.mark.soak
@on_intree_peer
def test_stress_against_the_in_tree_module(pair: Pair) -> None:
    passed_stress(pair, "-t 2 -d 4 -q 5000 -v")


def test_stress_on_one_node_with_a_late_passive_side(fast_pair: Pair) -> None:
    result = fast_pair.a.run("(sleep 1; rdsx stress -z) & rdsx stress -s localhost -T 1 -t 2 -v -z"
                             " --connect-retries 40 && wait $!")
    assert result.stdout.count("every byte verified") == 2
    assert result.stdout.count("\n   2 ") == result.stdout.count("(average)") == 2


@pytest.mark.parametrize("side", [0, 1], ids=["active", "passive"])
def test_stress_stops_cleanly_on_sigint(fast_pair: Pair, side: int) -> None:
    jobs = start_stress(fast_pair, "-d 8")
    jobs[side].wait_for(FIRST_ROW)
    jobs[side].signal(signal.SIGINT)
    for job in jobs:
        text = job.wait().stdout
        assert text.split("\n")[0].split() == (
            "tsks tx/s rx/s tx+rx K/s mbi K/s mbo K/s tx us/c rtt us cpu %".split())
        assert "(average)" in text and "each once and in order" in text
    assert ROW.search(jobs[side].stdout)


@pytest.mark.parametrize("number, complaint", [
    (signal.SIGKILL, "the peer went away"),
    (signal.SIGSTOP, "silent|no progress"),
], ids=["killed", "frozen"])
def test_stress_outlives_its_peer(fast_pair: Pair, number: int, complaint: str) -> None:
    active, passive = start_stress(fast_pair, "--timeout 6")
    active.wait_for(FIRST_ROW)
    passive.signal(number)
    result = active.wait(check=False)
    assert result.code == PEER
    assert re.search(complaint, result.stderr)


def test_stress_without_a_passive_side(fast_pair: Pair) -> None:
    result = fast_pair.a.run(f"rdsx stress -s {fast_pair.b.ipv4} --connect-retries 0", check=False)
    assert result.code == PEER
    assert 'run "rdsx stress" there' in result.stderr


@pytest.mark.parametrize("hello, complaint", [
    ("rdsx-stress 2 1 tasks=1", "control version 2"),
    ("rdsx-stress 1 1 tasks=0", "--tasks takes"),
    ("rdsx-stress 1 1 port=9", "no option"),
    ("rdsx-stress 1 1 tasks=256 depth=4096 rdma-bytes=1G", "more than this node has"),
    ("hello", "not rdsx stress"),
], ids=["version", "range", "option", "memory", "stranger"])
def test_stress_refuses_a_bad_hello(fast_pair: Pair, hello: str, complaint: str) -> None:
    a, b = fast_pair
    passive = b.spawn(f"rdsx stress -r {b.ipv4} 2>&1")
    passive.wait_for("waiting")
    answer = a.run(f"exec 3<>/dev/tcp/{b.ipv4}/4000; echo {hello} >&3; cat <&3").stdout
    assert answer.startswith("error ") and complaint in answer
    assert passive.wait(check=False).code > 0


@pytest.mark.parametrize("fault, complaint", [
    ("flip", "datagram 4 .* is wrong at byte 1000"),
    ("shorten", "datagram 4 .* has the wrong length"),
    ("lose", "lost or late datagram .* expected 4, got 5"),
    ("repeat", "repeated datagram .* expected 5, got 4"),
], ids=["flip", "shorten", "lose", "repeat"])
def test_stress_fails_on_one_bad_datagram(fast_pair: Pair, fault: str, complaint: str) -> None:
    for result in failed_stress(fast_pair, "-v -d 8 -q 1001", tamper(fast_pair.a, fault)):
        assert result.code == DATA
        assert re.search(complaint, result.stderr)
        assert "in order" not in result.stdout


def test_stress_fails_when_the_last_datagram_is_lost(fast_pair: Pair) -> None:
    for result in failed_stress(fast_pair, "-o --timeout 6", tamper(fast_pair.a, "lose")):
        assert result.code == PEER
        assert "awaits 1 acks" in result.stderr


@pytest.mark.parametrize("kind", ["echo", "stream", "batch"])
def test_workload(fast_pair: Pair, kind: str) -> None:
    a, b = fast_pair
    server = b.spawn(f"workload {kind}_server {b.ipv4} {a.ipv4} 64 150")
    server.wait_for("ready")
    a.run(f"workload {kind}_client {a.ipv4} {b.ipv4} 64 150")
    server.wait_for("complete")


def test_workload_notices_a_loss(fast_pair: Pair) -> None:
    a, b = fast_pair
    server = b.spawn(f"workload stream_server {b.ipv4} {a.ipv4} 64 6")
    server.wait_for("ready")
    a.spawn(f"{tamper(a, 'lose')} workload stream_client {a.ipv4} {b.ipv4} 64 6")
    result = server.wait(check=False)
    assert result.code == 1 and "head" in result.stderr
