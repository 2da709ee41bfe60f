# SPDX-License-Identifier: GPL-2.0-only
"""What debugfs shows and does, and the tracepoints. On the stock kernel, as an operator has it."""

import re

import pytest
from command import passed_stress
from regions import pool, watched

from scripts.rig import CommandError, Guest, Pair, host, wait_until
from scripts.rig.guest import DEBUGFS

pytestmark = pytest.mark.parametrize("pair", ["stock"], indirect=True)

EVENTS = set(re.findall(r"^\| `(rdsx_\w+)`",
                        (host.CHECKOUT / "Documentation/tracing.md").read_text(), re.M))


def records(guest: Guest, name: str) -> list[dict[str, str]]:
    return [dict(word.split("=", 1) for word in line.split())
            for line in guest.read(f"{DEBUGFS}/{name}").splitlines()]


def conn(pair: Pair, tos: int) -> dict[str, str]:
    found, = (c for c in pair.a.conns() if (c["peer"], c["tos"]) == (pair.b.ipv4, str(tos)))
    return found


def test_adapters_and_addresses(pair: Pair) -> None:
    device, = records(pair.a, "devices")
    assert device.items() >= {"device": "r0", "port": "1", "fabric": "roce", "state": "active",
                              "mtu": "4096"}.items()
    assert {"address": pair.a.ipv4, "interface": "eth0", "device": "r0",
            "status": "listening"} in records(pair.a, "addresses")


def test_a_connection_counts_its_traffic(pair: Pair) -> None:
    active, _ = passed_stress(pair, "-Q 40 -q 100 -a 100")
    totals, ours = active["totals"], conn(pair, 40)
    assert int(ours["tx_messages"]) >= totals["datagrams_sent"]
    assert int(ours["rx_messages"]) >= totals["datagrams_received"]
    assert totals["bytes_sent"] <= int(ours["tx_bytes"]) < 1.1 * totals["bytes_sent"]
    assert ours.items() >= {"state": "up", "protocol": "tuned",
                            "features": "heartbeat,return,epoch,keys,close,flows,large,routes,"
                                        "framed,no-socket",
                            "device": "r0", "mtu": "4096", "resends": "0"}.items()
    assert 0 < int(ours["rtt_us"]) < 30_000_000


def test_reset_picks_connections(pair: Pair) -> None:
    for tos in (48, 56):
        pair.a.run(f"rdsx ping -c 1 -Q {tos} {pair.b.ipv4}")
    spared = conn(pair, 56)["links"]
    pair.a.write(f"{DEBUGFS}/reset", f"local={pair.a.ipv4} peer=::ffff:{pair.b.ipv4} tos=48\n")
    wait_until(lambda: conn(pair, 48)["last_failure"] == "reset", "that QP has ended")
    assert (conn(pair, 56)["state"], conn(pair, 56)["links"]) == ("up", spared)

    with pytest.raises(CommandError, match="No such file"):
        pair.a.write(f"{DEBUGFS}/reset", "peer=192.0.2.99")
    for text in ("0", "peer", "peer=192.0.2", "tos=x", "port=1", "tos=1 " * 30):
        with pytest.raises(CommandError, match="Invalid argument"):
            pair.a.write(f"{DEBUGFS}/reset", text)


def test_flushing_the_pool(pair: Pair) -> None:
    with watched(pair):
        passed_stress(pair, "-D 8K -d 4")
    assert int(pool(pair.a)["clean"]) > 0
    pair.a.write(f"{DEBUGFS}/flush_pools", "1\n")
    # Left alone, clean regions last for five seconds.
    wait_until(lambda: pool(pair.a)["clean"] == "0", "the pool is empty", 2)


def test_tracepoints_with_perf_and_trace_cmd(pair: Pair) -> None:
    a, b = pair
    assert EVENTS == set(a.run("mount -t tracefs none /sys/kernel/tracing; "
                               "cd /sys/kernel/tracing/events/rdsx && ls -d rdsx_*").stdout.split())
    a.run(f"rdsx ping -c 1 {b.ipv4}")
    b.spawn(f"exec rdsx stress -r {b.ipv4} -p 4400")
    report = a.run(f"""set -e
        trace-cmd start -e rdsx -b 4096
        echo 1 >{DEBUGFS}/reset
        rdsx stress -s {b.ipv4} -p 4400 -D 8K -T 1 >/dev/null
        trace-cmd extract -o trace.dat >/dev/null
        trace-cmd reset
        trace-cmd report -i trace.dat | awk 'seen[$4]++ < 40'""", 120).stdout
    ends = f"local=::ffff:{a.ipv4} peer=::ffff:{b.ipv4} tos=0"
    for event, text in {"message_queue": f"{ends} from_port=4401 to_port=4401 len=",
                        "message_transmit": ends, "message_receive": ends, "message_read": ends,
                        "message_end": "status=done", "link_end": f"{ends} reset",
                        "conn_state": f"{ends} up", "region_state": "len=8192 state=in-use",
                        "chain_post": "registers=1", "chain_end": "error=0",
                        "rdma_queue": f"{ends} op=.* kind=(read|write) key=0x.* len=8192",
                        "rdma_post": ends, "rdma_end": "len=8192 status=done"}.items():
        assert re.search(f"rdsx_{event}: .*{text}", report), f"{event}\n{report}"

    counts = a.run(f"perf stat -a -x, -e rdsx:rdsx_message_read rdsx ping -c 3 -i 0.01 {b.ipv4}")
    assert re.search(r"^3,.*rdsx_message_read", counts.stderr, re.M), counts.stderr
