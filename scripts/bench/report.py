# SPDX-License-Identifier: GPL-2.0-only
"""The results as a table and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from . import recovery
from .measure import FABRIC, KERNEL, Figure
from .rows import STAND_IN_NOTE, TITLES, Row, row_for

JSON_VERSION = 1


@dataclass
class Results:
    rows: Sequence[Row]
    contenders: Sequence[str]
    scale: int
    # By contender and the row that it ran: a figure, or why there is none.
    outcomes: dict[tuple[str, Row], Figure | str] = field(default_factory=dict)
    recoveries: dict[str, dict[str, recovery.Outcome]] = field(default_factory=dict)

    def outcome(self, contender: str, row: Row) -> Figure | str | None:
        ran = row_for(contender, row)
        return self.outcomes.get((contender, ran)) if ran else None

    def failures(self) -> dict[str, list[str]]:
        """Each reason, and what failed for it."""
        reasons: dict[str, list[str]] = {}
        for (contender, row), outcome in self.outcomes.items():
            if isinstance(outcome, str):
                reasons.setdefault(outcome, []).append(f"{contender}/{row.name}")
        return reasons

    def baselines(self) -> list[str]:
        """The contenders that rdsx is compared with."""
        return [name for name in self.contenders if name != "rdsx" and "rdsx" in self.contenders]

    def ratio(self, baseline: str, row: Row) -> float | None:
        ours, theirs = self.outcome("rdsx", row), self.outcome(baseline, row)
        if isinstance(ours, Figure) and isinstance(theirs, Figure):
            return ours.total / theirs.total
        return None


def _cell(results: Results, contender: str, row: Row) -> str:
    outcome = results.outcome(contender, row)
    if isinstance(outcome, Figure):
        return f"{outcome.total:,.0f}" + (" " if row_for(contender, row) == row else "*")
    return "failed " if outcome else "- "


def _aligned(grid: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid)]
    return ["  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for title, *cells in grid]


def _recovery_table(results: Results) -> str:
    grid = [["Fault", *(recovery.COLUMNS[column][0] for column in results.recoveries)]]
    for name, fault in recovery.FAULTS.items():
        outcomes = (column[name] for column in results.recoveries.values())
        grid.append([fault.title, *(f"{outcome:.2f}" if isinstance(outcome, float)
                                    else outcome or "-" for outcome in outcomes)])
    return "\n".join(["Seconds to recover, on guests with two CPUs", "", *_aligned(grid)])


def tables(results: Results) -> str:
    return "\n\n".join([*([_cost_table(results)] if results.rows else []),
                        *([_recovery_table(results)] if results.recoveries else [])])


def _cost_table(results: Results) -> str:
    grid = [["Workload", *(f"{TITLES[name]} " for name in results.contenders),
             *(f"rdsx / {TITLES[name]}" for name in results.baselines())]]
    for row in results.rows:
        ratios = (results.ratio(name, row) for name in results.baselines())
        grid.append([row.title, *(_cell(results, name, row) for name in results.contenders),
                     *("-" if ratio is None else f"{ratio:.3f}" for ratio in ratios)])

    lines = [f"Guest instructions per operation, both nodes added up (Linux {KERNEL}, {FABRIC})",
             "", *_aligned(grid)]
    if any(cell.endswith("*") for cells in grid for cell in cells):
        lines += ["", f"* {STAND_IN_NOTE}"]
    for reason, names in results.failures().items():
        lines += ["", f"FAILED {', '.join(names)}:", reason]
    return "\n".join(lines)


def _entry(results: Results, contender: str, row: Row) -> dict[str, object] | None:
    ran, outcome = row_for(contender, row), results.outcome(contender, row)
    if not ran:
        return None
    if not isinstance(outcome, Figure):
        return {"ran": ran.name, "error": outcome}
    return {"ran": ran.name, "counts": [count * results.scale for count in ran.counts],
            "instructions": round(outcome.total),
            "client": round(outcome.client), "server": round(outcome.server)}


def document(results: Results) -> dict[str, object]:
    return {
        "format": "rdsx-bench",
        "version": JSON_VERSION,
        "kernel": KERNEL,
        "fabric": FABRIC,
        "rows": {row.name: {
            "title": row.title,
            "results": {name: _entry(results, name, row) for name in results.contenders},
            "ratios": {name: results.ratio(name, row) for name in results.baselines()},
        } for row in results.rows},
        "recovery": results.recoveries,
        "ok": not results.failures(),
    }
