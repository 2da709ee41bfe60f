# SPDX-License-Identifier: GPL-2.0-only
"""Marks that say where a test of `pair` runs in `make test`, and where else in the soak."""

import pytest

from scripts.rig import FABRICS


def soak(*values: object) -> object:
    """A set of parameters that takes long. Only `make soak` runs it."""
    return pytest.param(*values, marks=pytest.mark.soak)


def extra(*values: object) -> object:
    """One that repeats a test elsewhere. `make soak` runs it, and `make test` with its FABRIC."""
    return pytest.param(*values, marks=pytest.mark.extra)


def on(*always: str, also: tuple[str, ...] = FABRICS) -> pytest.MarkDecorator:
    """Names set-ups of conftest.py. Those that are only in `also` are extra."""
    return pytest.mark.parametrize(
        "pair", [*always, *(extra(name) for name in also if name not in always)], indirect=True)


on_every_fabric = on(*FABRICS)
on_intree_peer = on("mixed", also=("ib_mixed",))
