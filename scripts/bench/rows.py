# SPDX-License-Identifier: GPL-2.0-only
"""What is measured, and the commands that each contender runs for it."""

from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB

PERFTEST_PORT = 18515


@dataclass(frozen=True)
class Contender:
    title: str
    client: str  # the RDS module of each guest; "none" runs perftest
    server: str
    fabric: str = "rxe"
    baselines: tuple[str, ...] = ()  # what it is compared with
    released: bool = False  # its rdsx is the last release


CONTENDERS = {
    "rdsx": Contender("rdsx", "rdsx", "rdsx", baselines=("intree", "raw", "release")),
    "release": Contender("last release", "rdsx", "rdsx", released=True),
    "intree": Contender("in-tree", "intree", "intree"),
    "raw": Contender("raw verbs", "none", "none"),
    "mixed": Contender("rdsx to in-tree", "rdsx", "intree", baselines=("intree",)),
    "rdsx-siw": Contender("rdsx on siw", "rdsx", "rdsx", "siw", ("raw-siw", "release-siw")),
    "release-siw": Contender("last release on siw", "rdsx", "rdsx", "siw", released=True),
    "raw-siw": Contender("raw verbs on siw", "none", "none", "siw"),
    "rdsx-ib": Contender("rdsx on IB", "rdsx", "rdsx", "ib", ("intree-ib", "raw-ib", "release-ib")),
    "release-ib": Contender("last release on IB", "rdsx", "rdsx", "ib", released=True),
    "intree-ib": Contender("in-tree on IB", "intree", "intree", "ib"),
    "raw-ib": Contender("raw verbs on IB", "none", "none", "ib"),
    "mixed-ib": Contender("rdsx to in-tree on IB", "rdsx", "intree", "ib", ("intree-ib",)),
}


def on_fabric(name: str, fabric: str) -> str:
    """What a contender of rxe is called on `fabric`."""
    return name if fabric == "rxe" else f"{name}-{fabric}"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    workload: str  # a pair of cases in tests/programs/workload.c
    size: int
    counts: tuple[int, int]
    perftest: str | None = None
    one_host_cpu: bool = False  # see measure.sharing_a_cpu()
    environment: str = ""


def _crowd(name: str, title: str, conns: int, sockets: int, busy: int) -> Row:
    return Row(name, f"64 B echo {title}", "crowd", 64, (200, 4200), environment=(
        f"CROWD_CONNS={conns} CROWD_SOCKETS={sockets} CROWD_BUSY={busy}"))


ROWS = {row.name: row for row in (
    Row("echo", "64 B echo", "echo", 64, (200, 2200), "ib_send_lat"),
    Row("stream", "64 B stream, sendmsg", "stream", 64, (20000, 50000), "ib_send_bw"),
    Row("batch", "64 B stream, sendmmsg", "batch", 64, (40000, 140000), "ib_send_bw"),
    Row("ring", "64 B stream, shared ring", "ring", 64, (40000, 140000), "ib_send_bw"),
    Row("8k", "8 KiB stream", "stream", 8 * KIB, (1000, 5000), "ib_send_bw"),
    Row("ring-8k", "8 KiB stream, shared ring", "ring", 8 * KIB, (1000, 5000), "ib_send_bw"),
    Row("256k", "256 KiB stream", "stream", 256 * KIB, (20, 140), "ib_send_bw"),
    Row("rdma-8k", "map, request, write, reply: 8 KiB", "rdma", 8 * KIB, (200, 1400)),
    Row("rdma-1m", "map, request, write, reply: 1 MiB", "rdma", MIB, (8, 88),
        one_host_cpu=True),
    # Last, and by their number of connections, since those stay.
    _crowd("sockets-100", "on 100 sockets in turn", 1, 100, 100),
    _crowd("sockets-10000", "on 10,000 sockets in turn", 1, 10_000, 10_000),
    _crowd("conns-16", "on 16 connections in turn", 16, 16, 16),
    _crowd("conns-256", "on 256 connections in turn", 256, 256, 256),
    _crowd("crowd", "among 256 connections, 10,000 sockets", 256, 10_000, 1),
)}

STAND_IN_NOTE = "the plain stream of that size: only rdsx has sendmmsg and the shared ring"


def row_for(contender: str, row: Row) -> Row | None:
    """What `contender` runs for `row`: the row itself, a stand-in, or nothing."""
    # The in-tree module would need more memory for that many connections than a guest has.
    server = CONTENDERS[contender].server
    if contender not in ("rdsx", "rdsx-ib") and row.workload == "crowd":
        return None
    if server == "none" and not row.perftest:
        return None
    if server != "rdsx" and row.workload in ("batch", "ring"):
        return next(plain for plain in ROWS.values()
                    if (plain.workload, plain.size) == ("stream", row.size))
    return row


@dataclass(frozen=True)
class Commands:
    server: str  # prints "ready" once the client may start
    client: str  # exits when the last operation is done
    server_exits: bool  # else it prints "complete" and waits to be killed


def commands(contender: str, row: Row, count: int, client: str, server: str) -> Commands:
    """The commands for `count` operations between two addresses."""
    if CONTENDERS[contender].client != "none":
        case = f"{row.environment} exec workload {row.workload}"
        return Commands(f"{case}_server {server} {client} {row.size} {count}",
                        f"{case}_client {client} {server} {row.size} {count}", server_exits=False)

    # -e sleeps on completion events, and -N skips a search for the peak rate.
    perftest = f"{row.perftest} -e -F -p {PERFTEST_PORT} -s {row.size} -n {count}"
    if row.workload == "stream":
        perftest += " -N"
    if CONTENDERS[contender].fabric == "siw":
        perftest += " -R"  # iWARP connects only through rdma_cm
        # Its sender sleeps for ever if it lacks a credit while no completion is due, and the
        # last message of a run always needs one. So it gets many, a completion before that
        # message, and a socket buffer too small to run far ahead in. No run is very short.
        if row.workload == "stream":
            perftest += f" -r 16384 -Q {min(count - 1, 100)}"
        return Commands(f"{perftest} & while kill -0 $! && ! rdma resource show cm_id | "
                        "grep -q LISTEN; do sleep 0.1; done; kill -0 $! && echo ready; wait $!",
                        "echo 4096 16384 524288 >/proc/sys/net/ipv4/tcp_wmem; "
                        f"exec {perftest} {server}", server_exits=True)
    listening = f"grep -qs ':{PERFTEST_PORT:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"
    return Commands(f"{perftest} & while kill -0 $! && ! {listening}; do sleep 0.1; done; "
                    f"{listening} && echo ready; wait $!",
                    f"{perftest} {server}", server_exits=True)
