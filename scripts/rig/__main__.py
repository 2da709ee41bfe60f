# SPDX-License-Identifier: GPL-2.0-only
"""Boot guests, run a command on the first two or a shell on all, and judge their kernel logs."""

import argparse
import sys

from . import host, kernels, terminal
from .adapter import FABRICS
from .cluster import Cluster, boot_cluster
from .errors import RigError, Timeout
from .follow import follow
from .node import MODULES, Node


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/rig-run", description=__doc__,
        epilog="The commands start together. They find the addresses in $A, $A6, $B and so on.")
    parser.add_argument("-a", metavar="CMD", help="a bash command for guest a")
    parser.add_argument("-b", metavar="CMD", help="a bash command for guest b")
    parser.add_argument("--shell", action="store_true", help="then give a shell on all")
    parser.add_argument("--guests", type=int, default=2, metavar="N")
    parser.add_argument("--fabric", choices=FABRICS, nargs="+", default=["rxe"],
                        help="a switch for each, on which every guest has an adapter")
    parser.add_argument("--kernel", choices=kernels.NAMES, default="debug")
    parser.add_argument("--module", choices=MODULES, default="rdsx",
                        help="intree turns a kernel that lacks it into 6.12")
    parser.add_argument("--hooks", action="store_true", help="a test build on a stock kernel too")
    parser.add_argument("--mixed", action="store_true", help="b runs the in-tree module")
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS")
    parser.add_argument("--log", action="store_true", help="print the kernel logs at the end")
    parser.add_argument("--leaks", action="store_true", help="then unload and scan for leaks")
    args = parser.parse_args()
    if not (args.a or args.b or args.shell):
        parser.error("give -a, -b or --shell")
    if args.guests < (2 if args.b or args.mixed else 1):
        parser.error("too few guests")
    if args.shell and not sys.stdin.isatty():
        parser.error("a shell needs a terminal: give commands with -a and -b")
    return args


def node(args: argparse.Namespace, module: str) -> Node:
    kernel = "6.12" if module == "intree" and args.kernel in kernels.BUILT else args.kernel
    return Node(kernel, module, args.cpus, hooks=args.hooks)


def use(cluster: Cluster, args: argparse.Namespace) -> bool:
    """Whether the commands succeeded."""
    exports = " ".join(["export", *(f"{guest.name.upper()}={guest.ipv4} "
                                    f"{guest.name.upper()}6={guest.ipv6}" for guest in cluster)])
    jobs = {guest.name: guest.spawn(f"{exports}; {command}")
            for guest, command in zip(cluster, (args.a, args.b)) if command}
    try:
        results = follow(jobs, args.timeout)
        failures = [f"the command on {name} exited with {result.code}"
                    for name, result in zip(jobs, results) if result.code]
    except Timeout as error:
        failures = [str(error)]
    for failure in failures:
        host.say(failure)
    if args.shell:
        terminal.attach(cluster, exports)
    return not failures


def main() -> int:
    args = parse()
    host.say(f"booting {args.guests} guests")
    nodes = [node(args, "intree" if args.mixed and index == 1 else args.module)
             for index in range(args.guests)]
    with boot_cluster(nodes, args.fabric) as cluster:
        try:
            succeeded = use(cluster, args)
            for trouble in cluster.check():
                host.say(f"in-tree guest: {trouble}")
            if args.leaks:
                cluster.retire()
        finally:
            if args.log:
                for guest in cluster:
                    print(f"--- console of {guest.name}\n{guest.console()}")
    return 0 if succeeded else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RigError as error:
        sys.exit(f"rig: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
