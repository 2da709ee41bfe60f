# SPDX-License-Identifier: GPL-2.0-only
"""The fuzzer's seeds, through the module's codec in user space and under sanitizers."""

from pathlib import Path

from scripts import fuzz
from scripts.rig import host


def test_seeds_get_their_verdicts(tmp_path: Path) -> None:
    seeds = fuzz.write_seeds(tmp_path)
    fuzz.build_replayer(tmp_path / "replay")
    verdicts = host.run(tmp_path / "replay", *seeds).split()
    assert dict(zip(seeds, verdicts)) == seeds
