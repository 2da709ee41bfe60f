# SPDX-License-Identifier: GPL-2.0-only
"""Count guest instructions per operation for rdsx, the in-tree module and raw verbs."""

import argparse
import json
import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..rig import FABRICS, Node, RigError, boot_pair, release, remote
from . import clock, command, growth, inflight, locks, pauses, recovery, saved, share, subnet
from .measure import KERNEL, counting
from .profile import profile
from .report import Results, document, tables
from .rows import CONTENDERS, ROWS, Row, on_fabric, row_for

CHOICES = [*ROWS, "share", "inflight", "clock", "growth", "recovery", "rails", "subnet",
           "locks", "command"]
REPEATS = 2  # after a fault of the emulator

Measured = TypeVar("Measured")


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse_names(text: str) -> list[str]:
        chosen = text.split(",")
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"no '{name}': choose from {', '.join(known)}")
        return [name for name in known if name in chosen]

    return parse_names


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH_ARGS=", description=__doc__,
        epilog="The exit code is 1 if anything chosen could not be measured.")
    parser.add_argument("-r", "--rows", type=names_from(CHOICES), default=CHOICES,
                        metavar="ROW,...", help=f"from {', '.join(CHOICES)}; default all")
    parser.add_argument("-c", "--contenders", type=names_from(CONTENDERS), metavar="NAME,...",
                        help=f"from {', '.join(CONTENDERS)}; default all of the fabric "
                             "but release, or rdsx with --profile")
    parser.add_argument("--fabric", choices=FABRICS,
                        help="default rxe, with siw's instructions, InfiniBand's row subnet, "
                             "and inflight and rails on all three")
    parser.add_argument("--share-rows", type=names_from(ROWS), default=share.ROWS,
                        metavar="ROW,...", help=f"for share; default {', '.join(share.ROWS)}")
    parser.add_argument("--inflight-rows", type=names_from(inflight.ROWS), metavar="ROW,...",
                        default=list(inflight.ROWS),
                        help=f"for inflight; from {', '.join(inflight.ROWS)}; default all")
    parser.add_argument("--clock-rows", type=names_from(clock.LOADS), metavar="ROW,...",
                        default=list(clock.LOADS),
                        help=f"for clock; from {', '.join(clock.LOADS)}; default all")
    parser.add_argument("--calls", type=names_from(inflight.CALLS), default=inflight.CALLS,
                        metavar="NAME,...", help="for inflight: classic, ring or by default both")
    parser.add_argument("--round-trip", type=int, default=300, metavar="MS",
                        help="for inflight; default 300. Streams have four times that")
    parser.add_argument("--scale", type=int, default=1, metavar="N",
                        help="run N times as many operations, for steadier figures")
    parser.add_argument("--debug-kernel", action="store_true",
                        help="build the debug kernel, for the row locks and recovery under KASAN")
    parser.add_argument("--rounds", type=int, default=3, metavar="N",
                        help="how often each module runs each load by the clock; default 3")
    parser.add_argument("--seconds", type=int, default=2, metavar="N",
                        help="and for how long; default 2")
    parser.add_argument("--hosts", nargs=2, metavar="HOST",
                        help="run only those loads, on two real nodes over ssh")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the JSON there too")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON in place of the table")
    output.add_argument("--profile", choices=ROWS, metavar="ROW",
                        help="show where one row's instructions go")
    output.add_argument("--compare", type=Path, nargs=2, metavar=("BEFORE", "AFTER"),
                        help="compare two saved runs, and run nothing")
    output.add_argument("--chart", type=Path, metavar="FILE",
                        help="print an SVG chart of a saved run, and run nothing")
    args = parser.parse_args()
    if min(args.scale, args.rounds, args.seconds, args.round_trip) < 1:
        parser.error("--scale, --rounds, --seconds and --round-trip are at least 1")
    if args.rows == ["locks"]:
        args.debug_kernel = True
    if args.hosts:
        args.rows = ["clock"]
    fabrics = [args.fabric] if args.fabric else ["rxe", "siw"]
    if args.fabric not in (None, "ib") and args.rows is CHOICES:
        args.rows = [row for row in CHOICES if row != "subnet"]
    args.in_flight = args.contenders or [
        name for name, contender in CONTENDERS.items()
        if args.fabric in (None, contender.fabric) and not contender.released]
    args.fabric = fabrics[0]
    args.contenders = args.contenders or (
        [on_fabric("rdsx", args.fabric)] if args.profile else
        [name for name, contender in CONTENDERS.items()
         if contender.fabric in fabrics and not contender.released])
    return args


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def emulator_failed(error: RigError) -> bool:
    """Whether a guest died with reserved bits in its flags, which only QEMU's cmpxchg16b sets."""
    struck = any(int(flags, 16) >> 22 for flags in re.findall(r"EFLAGS: (\w{8})\b", str(error)))
    if struck:
        say("QEMU corrupted a guest's flags: starting that again")
    return struck


def run_rows(contender: str, rows: Sequence[Row],
             start: Callable[[str], AbstractContextManager[Callable[[Row], Measured]]],
             ) -> dict[tuple[str, Row], Measured | str]:
    """Measure its rows on guests from `start`. After a failure the remaining ones get new ones."""
    outcomes: dict[tuple[str, Row], Measured | str] = {}
    todo = list(dict.fromkeys(filter(None, (row_for(contender, row) for row in rows))))
    title, repeats = CONTENDERS[contender].title, REPEATS
    while todo:
        say(f"{title}: booting two guests")
        booted = False
        try:
            with start(contender) as measure_row:
                booted = True
                while todo:
                    outcome = measure_row(todo[0])
                    say(f"{title}, {todo[0].title}: {outcome}")
                    outcomes[contender, todo.pop(0)] = outcome
        except RigError as error:
            if repeats and emulator_failed(error):
                repeats -= 1
                continue
            for row in todo[:1] if booted else todo[:]:
                say(f"{title}, {row.title}: failed")
                outcomes[contender, row] = str(error)
                todo.remove(row)
    return outcomes


def run_profiles(args: argparse.Namespace) -> None:
    for contender in args.contenders:
        title = CONTENDERS[contender].title
        if not (row := row_for(contender, ROWS[args.profile])):
            raise RigError(f"the row {args.profile} has no form for {title}")
        say(f"{title}: booting two guests")
        with share.counting(contender, args.scale) as measure_row:
            print(profile(f"{title}, {row.title}", measure_row(row)), end="\n\n")


def run_inflight(args: argparse.Namespace) -> inflight.Outcomes:
    outcomes: inflight.Outcomes = {}
    for fabric in FABRICS:
        contenders = [name for name in args.in_flight if CONTENDERS[name].fabric == fabric
                      and CONTENDERS[name].client == CONTENDERS[name].server]
        if contenders:
            say(f"{fabric}: measuring what is kept in flight")
            outcomes |= inflight.measure(contenders, args.inflight_rows, args.calls,
                                         args.round_trip, say)
    return outcomes


def run_clock(args: argparse.Namespace, modules: list[str]) -> clock.Samples:
    if not modules:
        return {}
    node = Node(KERNEL, mitigations=True)
    with (remote.connect_pair(args.hosts) if args.hosts else
          boot_pair(node, node, args.fabric)) as pair:
        return clock.measure(pair, modules, [clock.LOADS[name] for name in args.clock_rows],
                             args.rounds, args.seconds, say)


def main() -> int:
    args = parse()
    if args.compare or args.chart:
        print(saved.compare(*map(saved.load, args.compare)) if args.compare
              else saved.chart(saved.load(args.chart)))
        return 0
    if args.profile:
        run_profiles(args)
        return 0
    results = Results([ROWS[name] for name in args.rows if name in ROWS], args.contenders,
                      args.scale, args.fabric)
    for contender in args.contenders:
        results.outcomes |= run_rows(contender, results.rows, partial(counting, scale=args.scale))
    modules = [name for name in ("rdsx", "intree")
               if on_fabric(name, args.fabric) in args.contenders]
    if "share" in args.rows:
        results.share_rows = [ROWS[name] for name in args.share_rows]
        for contender in results.modules:
            results.shares |= run_rows(contender, results.share_rows,
                                       partial(share.counting, scale=args.scale))
    if "inflight" in args.rows:
        results.in_flight = run_inflight(args)
    if "clock" in args.rows:
        results.by_clock = run_clock(args, modules)
    if "growth" in args.rows and "rdsx" in modules:
        say("rdsx: measuring how costs grow")
        results.by_size = growth.measure(results.lead)
    if "command" in args.rows and "rdsx" in modules and release.in_history():
        results.commands = command.measure(say)
    if "locks" in args.rows and args.debug_kernel:
        results.contended = locks.measure(say)
    for column, (title, node, fabric) in recovery.COLUMNS.items():
        chosen = (args.debug_kernel and on_fabric("rdsx", fabric) in args.contenders
                  if node.kernel == "debug" else column in args.contenders)
        if chosen and "recovery" in args.rows:
            say(f"{title}: timing recovery")
            results.recoveries[column] = recovery.measure(column)
    for name, pause in pauses.COLUMNS.items():
        if "rails" in args.rows and pause.contender in args.in_flight:
            say(f"{pause.title}: timing the loss of a rail")
            results.rail_pauses[name] = pauses.measure(name)
    for module in modules if "subnet" in args.rows else ():
        say(f"{CONTENDERS[module].title}: timing recovery with no subnet manager")
        results.without_manager[module] = subnet.measure(module)
    text = json.dumps(document(results), indent=2)
    print(text if args.json else tables(results))
    if args.save:
        args.save.write_text(f"{text}\n")
    return 1 if results.failures() else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RigError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
