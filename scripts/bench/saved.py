# SPDX-License-Identifier: GPL-2.0-only
"""What is made from saved runs: a comparison of two, and a chart of one."""

import json
from html import escape
from pathlib import Path
from typing import Any

from ..rig import RigError
from .report import JSON_VERSION, aligned
from .rows import CONTENDERS, on_fabric

COLOURS = {"rdsx": "#0072b2", "intree": "#999999", "raw": "#e69f00"}
BAR, GAP, LABELS, FULL = 14, 12, 330, 330  # pixels


def load(path: Path) -> dict[str, Any]:
    try:
        run = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RigError(f"cannot read {path}: {error}") from None
    if not isinstance(run, dict) or run.get("format") != "rdsx-bench" or "rows" not in run:
        raise RigError(f"{path} is not a saved run of make bench")
    if run.get("version") != JSON_VERSION:
        raise RigError(f"{path} has version {run.get('version')}, and this reads {JSON_VERSION}")
    return run


def _costs(row: dict[str, Any]) -> dict[str, int]:
    return {name: result["instructions"] for name, result in row["results"].items()
            if result and "instructions" in result}


def compare(old: dict[str, Any], new: dict[str, Any]) -> str:
    grid = [["Workload", "Contender", "Before", "After", "Change"]]
    for name, row in (old["rows"] | new["rows"]).items():
        before, after = (_costs(run["rows"][name]) if name in run["rows"] else {}
                         for run in (old, new))
        for contender in before | after:
            both = contender in before and contender in after
            grid.append([row["title"], contender,
                         *(f"{costs[contender]:,}" if contender in costs else "-"
                           for costs in (before, after)),
                         f"{after[contender] / before[contender] - 1:+.1%}" if both else "-"])
    return "\n".join(["Guest instructions per operation", "", *aligned(grid)])


def chart(run: dict[str, Any]) -> str:
    """An SVG. Each row has its own scale, on which its dearest contender is full length."""
    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.0f}" y="{y + BAR - 3}" text-anchor="{anchor}">{escape(words)}</text>'

    colours = {on_fabric(name, run["fabric"]): colour for name, colour in COLOURS.items()}
    parts = [text(10, 8, "Guest instructions per operation, both nodes added up "
                         f"(Linux {run['kernel']}, {run['fabric']}). Shorter is better.")]
    y = 8 + BAR + GAP
    for row in run["rows"].values():
        costs = {name: cost for name, cost in _costs(row).items() if name in colours}
        if len(costs) < 2:
            continue
        parts.append(text(LABELS - 10, y, row["title"], "end"))
        for name, cost in costs.items():
            width = FULL * cost / max(costs.values())
            parts += [f'<rect x="{LABELS}" y="{y}" width="{width:.0f}" height="{BAR - 2}" '
                      f'fill="{colours[name]}"/>',
                      text(LABELS + width + 6, y, f"{cost:,} {CONTENDERS[name].title}")]
            y += BAR
        y += GAP
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + FULL + 150}" '
                      f'height="{y}" font-family="sans-serif" font-size="12">',
                      '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>"])
