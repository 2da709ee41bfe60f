# SPDX-License-Identifier: GPL-2.0-only
"""make demo: ping, and a verified stress run that loses a cable, between two guests."""

import sys
import threading
import time

from .rig import CommandError, Guest, Job, Node, RigError
from .rig.follow import follow
from .rig.rails import boot_rails

NODE = Node(kernel="6.12", programs=False)
TITLES = {"rxe": "soft RoCE", "siw": "soft iWARP",
          "ib": "soft InfiniBand, with OpenSM in a third guest"}


def show(*commands: tuple[Guest, str]) -> None:
    """Start each command a moment after the one before, and show their output."""
    print()
    jobs: dict[str, Job] = {}
    for guest, command in commands:
        time.sleep(2 if jobs else 0)
        print(f"{guest.name}# {command}", flush=True)
        jobs[guest.name] = guest.spawn(command)
    if any(result.code for result in follow(jobs, timeout=120)):
        raise CommandError("the command failed")


def pull_cable_under_load(guest: Guest, survived: threading.Event) -> None:
    """Of the rail that has the address which the programs know."""
    while guest.counters()["send_rdma"] < 100:
        time.sleep(0.5)
    time.sleep(2)
    print(f"--- pulling the cable of {guest.ipv4} ---", flush=True)
    guest.pull_cable()
    time.sleep(2)
    goal = guest.counters()["send_rdma"] + 100
    while guest.counters()["send_rdma"] < goal:
        time.sleep(0.5)
    survived.set()
    print("--- plugging it in: rdsx stress ends by TCP, which has no second rail ---", flush=True)
    guest.plug_cable()


def main(fabric: str) -> None:
    print(f"Building rdsx and booting two guests of Debian's {NODE.kernel} kernel.", flush=True)
    with boot_rails([NODE, NODE], [fabric, fabric]) as pair:
        a, b = pair
        print(f"Guests a ({a.ipv4}) and b ({b.ipv4}) each have two adapters, and have run "
              f"'modprobe rdsx'.\nThe fabric is {TITLES[fabric]}.")
        show((a, "uname -r; rdma link; lsmod | grep ^rds; grep -H . /proc/sys/net/rds/rails"))
        if fabric == "ib":
            show((a, "ibstat"))
        show((a, f"rdsx ping -c 3 {b.ipv4}"))
        survived = threading.Event()
        threading.Thread(target=pull_cable_under_load, args=[b, survived], daemon=True).start()
        show((b, f"rdsx stress -r {b.ipv4}"),
             (a, f"rdsx stress -r {a.ipv4} -s {b.ipv4} -t 2 -d 4 -D 64K -T 8 -v "
                 "--rdma-use-once 1"))
        if not survived.is_set():
            raise CommandError("the run did not go on without the cable")
        show((a, "dmesg | grep rail; rdsx info routes"))
        pair.check()
        pair.retire()
    print("\nThe demo passed. Its speeds are those of emulated CPUs and adapters.\n"
          f"'make shell KERNEL={NODE.kernel} FABRIC={fabric}' gives you a shell on two guests.")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except RigError as error:
        sys.exit(f"The demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
