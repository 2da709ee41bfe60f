# SPDX-License-Identifier: GPL-2.0-only
"""What an operator runs: rdsx info, top, doctor, reset and metrics."""

import json
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from command import LOCAL, PEER, USAGE
from settings import settings

from scripts.rig import Guest, Pair, host, programs, wait_until
from scripts.rig.adapter import MTU

SOURCE = host.CHECKOUT / "tools/rdsx"
COMMANDS = ["doctor", "fence", "info", "metrics", "monitor", "ping", "reset", "stress", "top"]
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
PORT = 7300
DATAGRAM = 300  # of numbered_stream

# A process name of at most 15 bytes: a quote, a backslash, a newline, an escape sequence, a C1
# control, a byte that is not UTF-8, and a letter that is.
ODD_NAME = r"$'a\x22\\\n\e[m\xc2\x9b\xff\xc3\xa9'"

stock = pytest.mark.parametrize("pair", ["stock"], indirect=True)


@pytest.fixture(scope="module")
def rdsx() -> str:
    """The command on the host, for what needs no module."""
    programs.tools()
    return str(SOURCE / "rdsx")


def report(guest: Guest, words: str, code: int = 0, prefix: str = "") -> Any:
    result = guest.run(f"{prefix} rdsx {words} --json", check=False)
    assert result.code == code, result.stdout + result.stderr
    document = json.loads(result.stdout)
    assert (document["format"], document["ok"]) == (f"rdsx-{words.split()[0]}", code == 0)
    return document


def troubles(guest: Guest, words: str = "", code: int = 0, prefix: str = "",
             level: str = "problem") -> dict[str, str]:
    """The causes that rdsx doctor names at `level`, each with its message and its fix."""
    page = (SOURCE / "rdsx.8").read_text()
    findings = report(guest, f"doctor {words}", code, prefix)["findings"]
    for finding in findings:
        if finding["level"] in ("problem", "warning"):
            assert finding["fix"] and f".It Li {finding['cause']}\n" in page
    return {finding["cause"]: f"{finding['message']}; {finding['fix']}"
            for finding in findings if finding["level"] == level}


def metrics(text: str) -> dict[str, float]:
    """The samples, once the text has passed the rules of the format."""
    label = r'[a-z_]+="(?:[^"\\\n]|\\[\\"n])*"'
    samples: dict[str, float] = {}
    families: list[str] = []
    for line in text.removesuffix("\n").split("\n"):
        if match := re.fullmatch(r"# TYPE (\w+) (gauge|counter|histogram)", line):
            assert match[1] not in families
            assert match[1].endswith("_total") == (match[2] == "counter")
            families.append(match[1])
            suffixes = ("_bucket", "_sum", "_count") if match[2] == "histogram" else ("",)
        elif not line.startswith("# HELP "):
            match = re.fullmatch(rf"((\w+)(?:{{{label}(?:,{label})*}})?) ([\d.]+)", line)
            assert match and match[1] not in samples, line
            assert match[2] in [families[-1] + suffix for suffix in suffixes], line
            samples[match[1]] = float(match[3])
    return samples


def connect(guest: Guest, *ends: tuple[str, int]) -> None:
    guest.run(" && ".join(f"rdsx ping -c 1 -W 40 -Q {tos} {peer}" for peer, tos in ends))


@contextmanager
def changed(guest: Guest, do: str, undo: str) -> Iterator[None]:
    guest.run(do)
    try:
        yield
    finally:
        guest.run(undo)


@pytest.fixture
def fresh(pair: Pair) -> Iterator[Pair]:
    """The pair with no connections and counters of 0."""
    if any(any(guest.counters().values()) for guest in pair):
        pair.each(Guest.unload_module)
        pair.each(Guest.load_module)
    yield pair
    pair.each(Guest.kill_jobs)
    pair.each(Guest.unload_module)


@pytest.mark.parametrize("words, complaint", [
    ("info tables", 'no section "tables"'),
    ("info co", "could be connections or counters"),
    ("info --peer [node]", "cannot resolve"),
    ("info -Q 256", "from 0 to 255"),
    ("top -f -r", "one of --flows and --routes"),
    ("top -c 0", "--count takes a number"),
    ("top -i 0", "at least 10ms"),
    ("top ::1 ::2", 'unexpected "::2"'),
    ("monitor -c 0", "--count takes a number"),
    ("doctor -W 0", "more than 0"),
    ("doctor -I ::1", "need a peer"),
    ("doctor [fe80::1]", "add the interface: fe80::1%eth0"),
    ("reset", "--all"),
    ("reset --all ::1", "--all takes no peer"),
    ("fence --unblock", "name the peers"),
    ("fence --list ::1", "takes no peer"),
    ("fence 192.0.2.9 [node]", "cannot resolve"),
    ("metrics --json", "unknown option --json"),
    ("info \x1b[2J", r'no section "\x1b[2J"'),
])
def test_bad_usage(rdsx: str, words: str, complaint: str) -> None:
    result = subprocess.run([rdsx, *words.split()], capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stdout) == (USAGE, "")
    assert complaint in result.stderr


def test_manual_has_every_command_option_and_cause(rdsx: str) -> None:
    page = (SOURCE / "rdsx.8").read_text()
    assert sorted(re.findall(r"^  (\w+)", host.run(rdsx, "--help"), re.MULTILINE)) == COMMANDS
    for command in COMMANDS:
        assert f".Ss rdsx {command}\n" in page
        for option in re.findall(r"--([a-z-]+)", host.run(rdsx, command, "--help")):
            assert re.search(rf"^\.It Fl (\w , )?-{option}( |$)", page, re.MULTILINE), option
    code = "".join(path.read_text() for path in SOURCE.glob("doctor/*.c"))
    causes = re.findall(r'finding_(?:note\(|warning\(|problem\([\w()]+, )"([a-z-]+)"', code)
    assert "no-module" in causes
    assert [cause for cause in causes if f".It Li {cause}\n" not in page] == []


@pytest.mark.parametrize("line, offers", [
    ("rdsx ", COMMANDS),
    ("rdsx d", ["doctor"]),
    ("rdsx info -d co", ["connections", "counters"]),
    ("rdsx info r", ["routes"]),
    ("rdsx top --r", ["--routes"]),
    ("rdsx reset --fl", ["--flush-paths", "--flush-pools"]),
    ("rdsx top -c ", []),
    ("rdsx stress --rdma-mode=r", ["read"]),
    ("rdsx stress --rdma-use-once ", ["0", "1"]),
    ("rdsx doctor -I 127.0.0.", ["127.0.0.1"]),
    ("rdsx ping fd00::", ["7"]),
])
def test_completion(rdsx: str, line: str, offers: list[str]) -> None:
    script = """source "$1"; compgen() { echo fd00::7; }  # the one known host
        COMP_LINE=$3 COMP_POINT=${#3}; _rdsx "$2"; echo "${COMPREPLY[@]}" """
    words = host.run("bash", "-c", script, "bash", SOURCE / "rdsx.bash", rdsx, line).split()
    assert words == offers


@stock
def test_info_and_metrics(fresh: Pair) -> None:
    a, b = fresh
    b.spawn(f"ln -sf $(type -p numbered_stream) {ODD_NAME}; "
            f"exec ./{ODD_NAME} receive_later {b.ipv4} {PORT} 5").wait_for("bound")
    a.spawn(f"exec numbered_stream send {a.ipv4} {b.ipv4} {PORT} 0 5").wait_for("sent")
    wait_until(lambda: b.counters()["recv_queued"] == 5, "the datagrams have arrived")

    info = report(b, "info")
    assert (info["module"], info["missing"]) == ("rdsx", [])
    [port], [conn], [sock] = info["adapters"], info["connections"], info["sockets"]
    assert [port[key] for key in ("device", "fabric", "state", "interface", "mtu", "used")] == [
        b.rdma_device, "roce", "active", b.netdev, 4096, True]
    assert {"address": b.ipv4, "interface": b.netdev, "device": b.rdma_device,
            "status": "listening"} in info["addresses"]
    assert [conn[key] for key in ("local", "peer", "state", "rx_messages", "rx_bytes")] == [
        b.ipv4, a.ipv4, "up", 5, 5 * DATAGRAM]
    assert conn["peer_gid"] == f"::ffff:{a.ipv4}" and "heartbeat" in conn["features"]
    assert (sock["port"], sock["peer"], sock["recv_queue"]) == (PORT, None, 5 * DATAGRAM)
    [process] = sock["processes"]
    assert process["name"] == 'a"\\\n\x1b[m\x9b\ufffd\xe9'
    assert "receive_later" in b.read(f"/proc/{process['pid']}/cmdline")
    assert [(queue["queue"], queue["peer"], queue["datagrams"]) for queue in info["queues"]] == [
        ("unread", a.ipv4, 5)]
    assert {"name": "recv_queued", "value": 5, "namespace": 5} in info["counters"]
    assert [each["bytes"] for each in report(b, "info mess")["messages"]] == [DATAGRAM] * 5

    shown = r'a"\\\x0a\x1b[m\xc2\x9b\xff'
    text = b.run("LC_ALL=C rdsx info -d; LC_ALL=C.UTF-8 rdsx info sockets").stdout
    assert rf"{shown}\xc3\xa9({process['pid']})" in text and f"{shown}\xe9(" in text
    assert re.search(rf"^{b.ipv4} +{a.ipv4} +0 +up +tuned ", text, re.MULTILINE)
    assert f"rx_bytes={5 * DATAGRAM}" in text and text.replace("\n", "").isprintable()

    samples = metrics(b.run("rdsx metrics").stdout)
    name = f"{shown}\xe9".replace("\\", "\\\\").replace('"', '\\"')
    ends = f'local="{b.ipv4}",peer="{a.ipv4}",tos="0"'
    assert samples["rdsx_up"] == samples[f"rdsx_connection_up{{{ends}}}"] == 1
    assert samples[f"rdsx_connection_received_bytes_total{{{ends}}}"] == 5 * DATAGRAM
    assert samples[f'rdsx_socket_receive_queue_bytes{{process="{name}"}}'] == 5 * DATAGRAM
    assert samples["rdsx_recv_queued_total"] == 5

    # Without root, only the processes of other users are missing.
    less = report(b, "info", prefix=NOBODY)
    [conn], [sock] = less["connections"], less["sockets"]
    assert (conn["peer"], conn["state"], conn["rx_bytes"]) == (a.ipv4, "up", 5 * DATAGRAM)
    assert (sock["recv_queue"], sock["processes"]) == (5 * DATAGRAM, [])
    assert [note["what"] for note in less["missing"]] == ["processes of other users"]


@stock
def test_choosing_and_resetting(fresh: Pair) -> None:
    a, b = fresh
    link_local = f"{b.link_local}%{a.netdev}"
    everything = {(b.ipv4, 0), (b.ipv4, 4), (b.ipv6, 4), (b.ipv6, 8), (link_local, 0)}
    connect(a, *everything)
    links = {(conn["peer"], conn["tos"]): conn["links"] for conn in a.conns()}

    def listed(words: str, prefix: str = "") -> set[tuple[str, int]]:
        return {(conn["peer"], conn["tos"])
                for conn in report(a, words, prefix=prefix)["connections"]}

    def were_reset() -> set[tuple[str, int]]:
        return {(conn["peer"], int(conn["tos"])) for conn in a.conns()
                if (conn["state"], conn["links"]) != ("up", links[conn["peer"], conn["tos"]])}

    assert listed("info conn") == everything
    assert listed(f"info conn -p ::FFFF:{b.ipv4}") == {(b.ipv4, 0), (b.ipv4, 4)}
    assert listed("info conn -p [FD00:0::0:2]", NOBODY) == {(b.ipv6, 4), (b.ipv6, 8)}
    assert listed(f"info conn -p {b.link_local}") == {(link_local, 0)}
    with changed(a, f"printf '%s both\\n' {b.ipv4} {b.ipv6} >hosts; mount -B hosts /etc/hosts",
                 "umount /etc/hosts"):
        assert listed("info conn -p both -Q 4", "RESOLV_MULTI=on") == {(b.ipv4, 4), (b.ipv6, 4)}

    assert "CAP_NET_ADMIN" in report(a, "reset --all", LOCAL, NOBODY)["error"]
    assert "no connection matches" in report(a, f"reset -Q 8 {b.ipv4}", PEER)["error"]
    assert listed(f"reset -I {a.ipv6} -Q 4") == {(b.ipv6, 4)}
    wait_until(were_reset, "a connection has been reset")
    assert were_reset() == {(b.ipv6, 4)}
    text = a.run("rdsx reset --all --flush-pools --flush-paths").stdout
    assert "flushed the pools" in text and f"to {b.ipv4}, TOS 4\n" in text
    wait_until(lambda: len(were_reset()) == len(everything), "all have been reset")
    connect(a, (b.ipv6, 4))
    assert json.loads(a.run(f"rdsx stress --reset -s {b.ipv6} -Q 4 --json").stdout)["ok"]


@stock
def test_top(fresh: Pair) -> None:
    a, b = fresh
    receiver = b.spawn(f"exec numbered_stream receive {b.ipv4} {PORT} 40")
    receiver.wait_for("bound")
    connect(a, (b.ipv4, 0), (b.ipv4, 4), (b.ipv6, 0))
    tops = [a.spawn(f"exec {prefix} rdsx top -i 300ms --json") for prefix in ("", NOBODY)]
    for top in tops:
        top.wait_for("\n")
    a.spawn(f"exec numbered_stream send {a.ipv4} {b.ipv4} {PORT} 0 40").wait_for("sent")

    def moved(text: str, key: str, peer: str) -> float:
        reports = map(json.loads, text.split("\n")[:-1])
        return sum(row[key] * each["seconds"] for each in reports for row in each["peers"]
                   if row["peer"] == peer)

    for top in tops:
        wait_until(lambda: moved(top.stdout, "tx_per_s", b.ipv4) > 39.5, "top has seen them all")
        top.signal(signal.SIGINT)
        assert round(moved(top.wait().stdout, "tx_per_s", b.ipv4)) == 40
        assert moved(top.stdout, "tx_per_s", b.ipv6) == moved(top.stdout, "rx_per_s", b.ipv4) == 0
    assert moved(tops[0].stdout, "tx_kib_per_s", b.ipv4) == pytest.approx(
        40 * DATAGRAM / 1024, rel=0.01)

    text = a.run(f"rdsx top -c 2 -i 10ms {b.ipv4}").stdout
    assert text.count("peers: 1  connections: 2") == text.count(f"\n{b.ipv4}  up ") == 2
    assert "\x1b" not in text
    screen = a.run("TERM=vt100 script -qec 'stty rows 6; rdsx top -c 2 -i 10ms' /dev/null").stdout
    assert screen.count("\x1b[H") == screen.count(" up ") == 2

    # A peer that restarts numbers its datagrams from elsewhere, and that is not traffic.
    top = a.spawn(f"exec {NOBODY} rdsx top -i 300ms --json")
    top.wait_for("\n")
    receiver.wait()
    b.reload_module()
    connect(a, (b.ipv6, 0))
    reports = top.stdout.count("\n")
    wait_until(lambda: top.stdout.count("\n") > reports + 1, "top has sampled the new numbers")
    assert round(moved(top.stdout, "rx_per_s", b.ipv6)) <= 1


@stock
def test_doctor_finds_nothing_on_a_sound_node(fresh: Pair) -> None:
    a, b = fresh
    for peer in (b.ipv4, b.ipv6):
        findings = report(a, f"doctor -W 40 {peer}")["findings"]
        assert {finding["level"] for finding in findings} == {"ok"}, json.dumps(findings)
        assert {"peer", "path-mtu", "management", "loss"} <= {each["check"] for each in findings}
    assert "0 problems" in a.run(f"{NOBODY} rdsx doctor -W 40 {b.ipv4}").stdout


@stock
def test_doctor_without_the_module_and_with_the_in_tree_one(fresh: Pair) -> None:
    a, b = fresh
    a.unload_module()
    assert "modprobe rdsx" in troubles(a, code=LOCAL)["no-module"]
    result = a.run("rdsx metrics", check=False)
    assert (result.code, metrics(result.stdout)["rdsx_up"]) == (LOCAL, 0)
    assert not a.loaded("rds")

    with changed(a, "modprobe rds_rdma", "rmmod rds_rdma rds"):
        found = troubles(a, f"-W 40 {b.ipv4}", LOCAL)
        assert list(found) == ["in-tree-module"] and "modprobe -r" in found["in-tree-module"]
        info = report(a, "info")
        assert (info["module"], info["pools"]) == ("rds", None)
        assert (b.ipv4, "up") in [(conn["peer"], conn["state"]) for conn in info["connections"]]
        assert all("in-tree" in note["why"] for note in info["missing"])
        assert "in-tree" in report(a, "info pools", LOCAL)["missing"][0]["why"]
        for words in ("top --flows -c 1", "top --routes -c 1", "monitor"):
            assert "in-tree" in report(a, words, LOCAL)["error"]
        assert metrics(a.run("rdsx metrics").stdout)["rdsx_send_queued_total"] >= 2
        assert "in-tree" in report(a, "reset --all", LOCAL)["error"]
        assert "in-tree" in report(a, "fence 192.0.2.9", LOCAL)["error"]


@stock
def test_doctor_names_a_missing_adapter_a_port_that_is_down_and_no_address(fresh: Pair) -> None:
    a, _ = fresh
    spare = a.spare.nic
    with changed(a, f"rdma link del {a.rdma_device}",
                 f"rdma link add {a.rdma_device} type rxe netdev {a.netdev}"):
        assert list(troubles(a, code=LOCAL)) == ["no-adapter"]
        with changed(a, f"rdma link add r1 type rxe netdev {spare}", "rdma link del r1"):
            found = troubles(a, code=LOCAL)
            assert list(found) == ["port-down"] and f"ip link set {spare} up" in found["port-down"]

            no_ipv6 = f"/proc/sys/net/ipv6/conf/{spare}/disable_ipv6"
            with changed(a, f"echo 1 >{no_ipv6}; ip link set {spare} up",
                         f"ip link set {spare} down; echo 0 >{no_ipv6}"):
                wait_until(lambda: "ACTIVE" in a.read("/sys/class/infiniband/r1/ports/1/state"),
                           "the port is active")
                found = troubles(a, code=LOCAL)
                assert list(found) == ["no-address"] and f"dev {spare}" in found["no-address"]


@stock
def test_doctor_names_a_port_in_use(fresh: Pair) -> None:
    a, _ = fresh
    a.unload_module()
    squatter = a.spawn(f"exec rping -s -a {a.ipv4} -p 18634")
    wait_until(lambda: "LISTEN" in a.run("rdma resource show cm_id").stdout, "rping listens")
    a.load_module()
    found = troubles(a, code=LOCAL)
    assert list(found) == ["port-in-use"] and f"18634 on {a.ipv4}" in found["port-in-use"]
    squatter.kill()
    assert troubles(a) == {}


@stock
def test_doctor_names_a_low_memlock_limit(pair: Pair) -> None:
    assert list(troubles(pair.a, "", LOCAL, f"prlimit --memlock=0 {NOBODY}")) == ["memlock"]
    found = troubles(pair.a, "", 0, f"prlimit --memlock=65536 {NOBODY}", "warning")
    assert "64 KiB" in found["memlock"] and "limits.conf" in found["memlock"]


@stock
def test_doctor_names_an_mtu_that_differs(fresh: Pair) -> None:
    a, b = fresh
    connect(a, (b.ipv4, 0), (b.ipv6, 0))
    with changed(b, f"ip link set {b.netdev} mtu 1500", f"ip link set {b.netdev} mtu {MTU}"):
        for peer in (b.ipv4, b.ipv6):
            found = troubles(a, f"-W 40 {peer}", PEER)
            assert list(found) == ["mtu-mismatch"]
            assert re.search(r"about (1500|1496);", found["mtu-mismatch"])
        assert "carries 1024 bytes" in troubles(b, level="warning")["small-mtu"]


@stock
def test_doctor_names_a_bad_route(pair: Pair) -> None:
    a, _ = pair
    assert list(troubles(a, "198.51.100.2", PEER)) == ["no-route"]
    with changed(a, "modprobe dummy numdummies=0; ip link add plain0 up type dummy;"
                 "ip address add 198.51.100.1/24 dev plain0", "ip link del plain0"):
        found = troubles(a, "198.51.100.2", LOCAL)
        assert list(found) == ["not-rdma-route"] and "plain0" in found["not-rdma-route"]


@stock
def test_doctor_tells_silent_peers_apart(fresh: Pair) -> None:
    a, b = fresh
    assert list(troubles(a, "-W 0.3 192.0.2.99", PEER)) == ["peer-unreachable"]

    connect(a, (b.ipv4, 0))
    with settings([b], ping_enable=0):
        found = troubles(a, f"-W 0.3 {b.ipv4}", PEER)
    assert "ping_enable" in found["peer-silent"]

    b.unload_module()
    a.spawn(f"exec rdsx ping -c 1 -W 100 -Q 4 {b.ipv4}")
    wait_until(lambda: any((conn["tos"], conn["last_failure"]) == ("4", "rejected")
                           for conn in a.conns()), "the peer has refused")
    assert "modprobe rdsx" in troubles(a, f"-W 0.3 -Q 4 {b.ipv4}", PEER)["peer-not-listening"]
    assert f"-Q 4 {b.ipv4}" in " ".join(
        finding["fix"] or "" for finding in report(a, "doctor")["findings"])


@stock
def test_doctor_names_the_program_that_slows_a_peer(fresh: Pair) -> None:
    a, b = fresh
    b.spawn(f"exec numbered_stream receive_later {b.ipv4} {PORT} 1").wait_for("bound")
    a.spawn(f"exec numbered_stream send {a.ipv4} {b.ipv4} {PORT} 0 0")
    wait_until(lambda: any(conn["peer_congested"] == "1" for conn in a.conns()),
               "the port is congested")
    assert b.ipv4 in troubles(a, level="warning")["peer-congested"]
    assert "numbered_stream (pid" in troubles(b, level="warning")["socket-full"]
    [row] = report(a, "top -c 1 -i 10ms")["peers"]
    assert row["peer_congested"] is True
