# SPDX-License-Identifier: GPL-2.0-only
"""Programs that were written for the in-tree module, unchanged.

Debian does not package Oracle's rds-tools. To test them, set RDS_TOOLS to a folder
that holds rds-ping, rds-info and rds-stress, or has one such subfolder per release.
"""

import os
import re
import shlex
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from fabrics import on, on_intree_peer

from scripts.rig import Guest, Job, Pair, wait_until

CPYTHON_TESTS = 8  # in BasicRDSTest and RDSTest together
QPERF_PORT = 19765
STRESS_PORT = 4000


@dataclass(frozen=True)
class Release:
    folder: Path

    def command(self, name: str) -> str:
        return shlex.quote(str(self.folder / name))

    def require_recent(self, feature: str) -> None:
        """IPv6 and --cancel-sent-to are in 2.3.9, and not in 2.0.7."""
        if b"cancel-sent-to" not in (self.folder / "rds-stress").read_bytes():
            pytest.skip(f"the rds-tools in {self.folder} have no {feature}")


def release_folders() -> list[Path]:
    if not (tools := os.environ.get("RDS_TOOLS")):
        return []
    root = Path(os.path.abspath(tools))
    found = [*root.glob("rds-stress"), *sorted(root.glob("*/rds-stress"))]
    if not found:
        raise pytest.UsageError(f"RDS_TOOLS: no rds-stress in {root} or its subfolders")
    return [path.parent for path in found]


each_release = pytest.mark.parametrize(
    "release",
    [pytest.param(Release(folder), id=folder.name) for folder in release_folders()]
    or [pytest.param(None, id="none", marks=pytest.mark.skip(
        reason="RDS_TOOLS does not name a folder with Oracle's rds-tools"))])


def qperf(pair: Pair, test: str) -> dict[str, float]:
    """Run one test, and return its figures in qperf's base units.

    The server names a second TCP port to the client before it listens there. So the client is
    held from when it has sent its request until the server does listen.
    """
    a, b = pair
    server = b.spawn(f"qperf -lp {QPERF_PORT}")
    b.wait_for_listener(QPERF_PORT)
    listeners = b.tcp_listeners()
    server.signal(signal.SIGSTOP)
    b.flush_console()  # an answer from the guest shows that it has sent the signal
    client = a.spawn(f"qperf {b.ipv4} -lp {QPERF_PORT} -t 2 -to 60 -uu -vvs {test}")
    unread = rf":{QPERF_PORT:04X} \S+ 01 \w+:0*[1-9A-F]"
    wait_until(lambda: re.search(unread, b.tcp_table()), "qperf's request has come")
    client.signal(signal.SIGSTOP)
    a.flush_console()
    server.signal(signal.SIGCONT)
    wait_until(lambda: b.tcp_listeners() - listeners, "qperf listens on its second port")
    client.signal(signal.SIGCONT)
    return {name: float(value)
            for name, value in re.findall(r"(\w+) += +([\d.]+)", client.wait(120).stdout)}


@on("fast")
def test_qperf_latency(pair: Pair) -> None:
    figures = qperf(pair, "rds_lat")
    assert figures["latency"] > 0
    assert figures["loc_recv_msgs"] > 0


@on("fast")
def test_qperf_bandwidth(pair: Pair) -> None:
    figures = qperf(pair, "rds_bw")
    assert figures["bw"] > 0
    # qperf does not count the send during which its time runs out.
    assert 0 < figures["recv_msgs"] <= figures["send_msgs"] + 1


def test_cpython(fast_pair: Pair) -> None:
    report = fast_pair.a.run("/usr/bin/python3 -m unittest -v test.test_socket.BasicRDSTest "
                             "test.test_socket.RDSTest", 300).stderr
    # They skip themselves if socket() or bind() fails.
    assert "skipped" not in report
    assert report.count("... ok") == CPYTHON_TESTS, report


def ping(release: Release, guest: Guest, local: str, remote: str, flags: str = "",
         count: int = 1) -> None:
    # It ends at the last reply, or one interval after the last request.
    interval = 30 if count == 1 else 2
    output = guest.run(f"{release.command('rds-ping')} -c {count} -i {interval} {flags} "
                       f"-I {local} {remote}").stdout
    assert len(re.findall(r"^ *\d+: \d+ usec$", output, re.M)) == count, output


def start_stress(release: Release, client: Guest, server: Guest, flags: str,
                 ipv6: bool = False) -> tuple[Job, Job]:
    local, remote = (client.ipv6, server.ipv6) if ipv6 else (client.ipv4, server.ipv4)
    command = release.command("rds-stress")
    passive = server.spawn(f"{command} -r {remote}")
    server.wait_for_listener(STRESS_PORT)
    return client.spawn(f"{command} -r {local} -s {remote} -v {flags}"), passive


def stress(release: Release, client: Guest, server: Guest, flags: str,
           ipv6: bool = False) -> None:
    # Its few seconds are not to be spent on connecting.
    ping(release, client, *((client.ipv6, server.ipv6) if ipv6 else (client.ipv4, server.ipv4)))
    active, passive = start_stress(release, client, server, f"-T 2 {flags}", ipv6)
    results = [active.wait(120), passive.wait(120)]
    for guest, result in zip((client, server), results):
        complaints = result.stderr.splitlines()
        if guest.node.module == "intree":  # it lacks an option that 2.3.9 sets by default
            complaints = [line for line in complaints if "RDS_INQ" not in line]
        assert not complaints, complaints
    average = re.search(r"^ *\d+ +(\d+) +(\d+) .*\(average\)$", results[0].stdout, re.M)
    assert average and int(average[1]) > 0 and int(average[2]) > 0, results[0].stdout


@each_release
def test_rds_ping(fast_pair: Pair, release: Release) -> None:
    pair = fast_pair
    for count in (1, 5):
        ping(release, pair.a, pair.a.ipv4, pair.b.ipv4, "-Q 4", count)
    assert any(conn["tos"] == "4" for conn in pair.b.conns())


@each_release
def test_rds_info(fast_pair: Pair, release: Release) -> None:
    a, b = fast_pair
    ping(release, a, a.ipv4, b.ipv4)
    result = a.run(release.command("rds-info"))
    assert not result.stderr, result.stderr
    for pattern in (rf"{a.ipv4} +{b.ipv4} +0 +\d+ +\d+ +[-s]-C", r"send_queued +[1-9]",
                    "RDS IB Connections", "RDS Sockets", "Receive Message Queue"):
        assert re.search(pattern, result.stdout), result.stdout


@each_release
@on("fast")
def test_rds_stress(pair: Pair, release: Release) -> None:
    stress(release, pair.a, pair.b, "-t 2 -d 4 -q 9000 -a 300")


@each_release
def test_rds_tools_over_ipv6(fast_pair: Pair, release: Release) -> None:
    pair = fast_pair
    release.require_recent("IPv6")
    stress(release, pair.a, pair.b, "-t 2 -d 2", ipv6=True)
    result = pair.a.run(f"{release.command('rds-info')} -a")
    assert not result.stderr, result.stderr
    assert re.search(rf"{pair.a.ipv6} +{pair.b.ipv6} .* [-s]-C", result.stdout), result.stdout


@each_release
def test_rds_stress_cancels(fast_pair: Pair, release: Release) -> None:
    pair = fast_pair
    release.require_recent("--cancel-sent-to")
    # Each task cancels its messages to every task of the peer when its parent dies.
    active, _ = start_stress(release, pair.a, pair.b,
                             "-t 2 -d 4 -q 9000 --cancel-sent-to --abort-after 3 2>&1 | cat")
    output = active.wait(120, check=False).stdout
    assert len(re.findall(r"RDS_CANCEL_SENT_TO\(.*\) ?\[\d+\] took", output)) == 4, output


@each_release
@on_intree_peer
def test_rds_tools_with_the_intree_module(pair: Pair, release: Release) -> None:
    ping(release, pair.b, pair.b.ipv4, pair.a.ipv4)
    stress(release, pair.a, pair.b, "-t 2 -d 2 -q 9000")
