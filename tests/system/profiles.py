# SPDX-License-Identifier: GPL-2.0-only
"""The adapters that the strict one imitates, as a program sees them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from scripts.rig import Guest, Pair

FILES = "/sys/kernel/debug/rdsx/test/strict"


@dataclass(frozen=True)
class Adapter:
    pages: int  # in a region
    sges: int  # in a send
    exact_acks: bool = True  # after a broken link it knows which datagrams came


# By profile and fabric. The module takes at most 16 MiB in a region.
ADAPTERS = {
    ("", "rxe"): Adapter(512, 32),
    ("", "siw"): Adapter(256, 6),
    ("mlx5", "rxe"): Adapter(4096, 30),
    ("mlx4", "rxe"): Adapter(511, 32),
    ("bnxt_re", "rxe"): Adapter(512, 6, exact_acks=False),
    ("irdma", "rxe"): Adapter(512, 13),
    ("irdma3", "rxe"): Adapter(512, 14),
    ("erdma", "rxe"): Adapter(512, 6),
    ("irdma", "siw"): Adapter(256, 3),
    ("cxgb4", "siw"): Adapter(128, 6, exact_acks=False),
    ("erdma", "siw"): Adapter(256, 6),
}


def adapter(profile: str, fabric: str) -> Adapter:
    fabric = "rxe" if fabric == "ib" else fabric  # softib has rxe's transport
    return ADAPTERS.get((profile, fabric), ADAPTERS["", fabric])


def fitting(pair: Pair, options: str) -> str:
    """Options of a stress run, with a -D that the imitated adapter's regions hold unaligned."""
    if not pair.a.profile:
        return options
    most = (adapter(pair.a.profile, pair.fabric).pages - 1) * 4

    def shrink(size: re.Match[str]) -> str:
        return size[0] if int(size[1]) * (1024 if size[2] == "M" else 1) <= most else f"-D {most}K"

    return re.sub(r"-D (\d+)([kKM])\b", shrink, options)


@contextmanager
def imitating(pair: Pair, profile: str, on_b: str = "") -> Iterator[None]:
    """Fresh, strict modules with that profile, or another `on_b`. It lasts through reloads."""
    saved = {guest.name: (guest.strict, guest.profile) for guest in pair}

    def load(guest: Guest, parameters: tuple[bool, str]) -> None:
        guest.strict, guest.profile = parameters
        guest.kill_jobs()
        guest.reload_module()

    try:
        pair.each(lambda guest: load(guest, (True, guest is pair.b and on_b or profile)))
        yield
    finally:
        pair.each(lambda guest: load(guest, saved[guest.name]))


@contextmanager
def switched_on(guest: Guest, habit: str) -> Iterator[None]:
    """One of the strict adapter's files."""
    guest.write(f"{FILES}/{habit}", "1")
    try:
        yield
    finally:
        guest.write(f"{FILES}/{habit}", "0")
