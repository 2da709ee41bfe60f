# SPDX-License-Identifier: GPL-2.0-only
"""Marks for a test of `pair` that runs once in `make test`, and in other ways in the soak."""

import pytest


def soak(*values: object) -> object:
    """A set of parameters that only `make soak` runs."""
    return pytest.param(*values, marks=pytest.mark.soak)


siw_in_soak = pytest.mark.parametrize("pair", ["rxe", soak("siw")], indirect=True)
rxe_in_soak = pytest.mark.parametrize("pair", [soak("rxe"), "siw"], indirect=True)
debug_in_soak = pytest.mark.parametrize("pair", ["fast", soak("rxe"), soak("siw")], indirect=True)
