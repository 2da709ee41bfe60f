# SPDX-License-Identifier: GPL-2.0-only
"""The results as a table and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from ..rig import FABRICS, rails
from . import clock, command, growth, inflight, locks, pauses, recovery, subnet
from .measure import ADAPTER_WORK, KERNEL, Figure
from .rows import CONTENDERS, ROWS, STAND_IN_NOTE, Row, on_fabric, row_for
from .share import Share

JSON_VERSION = 1


@dataclass
class Results:
    rows: Sequence[Row]
    contenders: Sequence[str]
    scale: int
    fabric: str  # of all but the rows whose contender names another
    # By contender and the row that it ran: a figure, or why there is none.
    outcomes: dict[tuple[str, Row], Figure | str] = field(default_factory=dict)
    recoveries: dict[str, dict[str, recovery.Outcome]] = field(default_factory=dict)
    rail_pauses: dict[str, dict[str, float | str]] = field(default_factory=dict)
    by_clock: clock.Samples = field(default_factory=dict)
    by_size: growth.Costs = field(default_factory=dict)
    commands: command.Seconds = field(default_factory=dict)
    share_rows: Sequence[Row] = ()
    shares: dict[tuple[str, Row], Share | str] = field(default_factory=dict)
    in_flight: inflight.Outcomes = field(default_factory=dict)
    contended: locks.Contended = field(default_factory=dict)
    without_manager: dict[str, subnet.Outcomes] = field(default_factory=dict)

    @property
    def lead(self) -> str:
        """The contender that the others are there to be compared with."""
        return on_fabric("rdsx", self.fabric)

    @property
    def modules(self) -> list[str]:
        """The contenders on its fabric that have one RDS module at both ends."""
        return [name for module in ("rdsx", "release", "intree")
                if (name := on_fabric(module, self.fabric)) in self.contenders]

    def share(self, contender: str, row: Row) -> dict[str, int] | None:
        ran = row_for(contender, row)
        counted = self.shares.get((contender, ran)) if ran else None
        return counted.summary() if isinstance(counted, Share) else None

    def outcome(self, contender: str, row: Row) -> Figure | str | None:
        ran = row_for(contender, row)
        return self.outcomes.get((contender, ran)) if ran else None

    def failures(self) -> dict[str, list[str]]:
        """Each reason, and what failed for it."""
        reasons: dict[str, list[str]] = {}
        for (contender, row), outcome in self.outcomes.items():
            if isinstance(outcome, str):
                reasons.setdefault(outcome, []).append(f"{contender}/{row.name}")
        for (contender, row), counted in self.shares.items():
            if isinstance(counted, str):
                reasons.setdefault(counted, []).append(f"{contender}/share/{row.name}")
        for contender, rows in self.in_flight.items():
            for name, carriers in rows.items():
                for carrier, kept in carriers.items():
                    if "error" in kept and CONTENDERS[contender].client != "intree":
                        reasons.setdefault(kept["error"], []).append(
                            f"{contender}/inflight/{name}/{carrier}")
        for load, modules in self.by_clock.items():
            for sample in modules.get("rdsx", []):
                if "error" in sample:
                    reasons.setdefault(str(sample["error"]), []).append(f"rdsx/{load}")
        return reasons

    def baselines(self, contender: str) -> list[str]:
        """The contenders that `contender` is compared with."""
        return [name for name in CONTENDERS[contender].baselines
                if {name, contender} <= set(self.contenders)]

    def ratio(self, contender: str, baseline: str, row: Row) -> float | None:
        ours, theirs = self.outcome(contender, row), self.outcome(baseline, row)
        if isinstance(ours, Figure) and isinstance(theirs, Figure):
            return ours.total / theirs.total
        return None


def _cell(results: Results, contender: str, row: Row) -> str:
    outcome = results.outcome(contender, row)
    if isinstance(outcome, Figure):
        return f"{outcome.total:,.0f}" + (" " if row_for(contender, row) == row else "*")
    return "failed " if outcome else "- "


def aligned(grid: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid)]
    return ["  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for title, *cells in grid]


def _seconds(outcome: recovery.Outcome) -> str:
    return f"{outcome:.2f}" if isinstance(outcome, float) else outcome or "-"


def _recovery_table(results: Results) -> str:
    grid = [["Fault", *(recovery.COLUMNS[column][0] for column in results.recoveries)]]
    for name, fault in recovery.FAULTS.items():
        outcomes = (column[name] for column in results.recoveries.values())
        grid.append([fault.title, *map(_seconds, outcomes)])
    return "\n".join(["Seconds to recover, on guests with two CPUs", "", *aligned(grid)])


def _pause_table(columns: dict[str, dict[str, float | str]]) -> str:
    grid = [["Fault", *(pauses.COLUMNS[column].title for column in columns)]]
    for name, fault in rails.FAULTS.items():
        grid.append([fault.title, *(_seconds(column[name]) for column in columns.values())])
    return "\n".join(["A reader's longest pause when one of two rails fails, in seconds", "",
                      *aligned(grid)])


def _subnet_table(modules: dict[str, subnet.Outcomes]) -> str:
    grid = [["Fault", *(f"{CONTENDERS[module].title}, {unit}" for module in modules
                        for unit in ("seconds", "queries"))]]
    for name, (title, _) in subnet.FAULTS.items():
        grid.append([title, *(cell for outcomes in modules.values() for cell in (
            _seconds(outcomes[name]["seconds"]), str(outcomes[name]["queries"])))])
    return "\n".join(["Recovery among three InfiniBand nodes while the subnet manager is stopped",
                      "", *aligned(grid)])


def _cost_table(results: Results, contender: str, baselines: list[str]) -> str:
    columns, fabric = [contender, *baselines], CONTENDERS[contender].fabric
    grid = [["Workload", *(f"{CONTENDERS[name].title} " for name in columns),
             *(f"/ {CONTENDERS[name].title}" for name in baselines)]]
    for row in results.rows:
        ratios = (results.ratio(contender, name, row) for name in baselines)
        grid.append([row.title, *(_cell(results, name, row) for name in columns),
                     *("-" if ratio is None else f"{ratio:.3f}" for ratio in ratios)])

    lines = [f"Guest instructions per operation, both nodes added up (Linux {KERNEL}, {fabric})",
             "", *aligned(grid)]
    if any(cell.endswith("*") for cells in grid for cell in cells):
        lines += ["", f"* {STAND_IN_NOTE}"]
    return "\n".join(lines)


def _adapter_table(results: Results) -> str:
    columns = [*ADAPTER_WORK, "sleeps"]
    grid = [["Workload", "Module", *columns]]
    for row in results.rows:
        for name in results.modules:
            if row_for(name, row) == row and isinstance(ran := results.outcome(name, row), Figure):
                counts = (ran.adapter.get(column) for column in columns)
                grid.append([row.title, CONTENDERS[name].title,
                             *("" if count is None else f"{count:,.{3 * (count < 100)}f}"
                               for count in counts)])
    return "\n".join(["What an adapter would feel per operation, both nodes added up. A blank is "
                      "not counted", "", *aligned(grid)])


def _spread(samples: list[clock.Sample], key: str) -> str:
    values = [float(sample[key]) for sample in samples if key in sample]
    if len(values) < len(samples):
        return "failed"
    middle, least, most = (f"{value:,.{int(value < 10)}f}"
                           for value in (median(values), min(values), max(values)))
    return f"{middle} ({least}-{most})"


def _clock_table(results: Results) -> str:
    grid = [["Load", "Module", "Requests per second", "mean", *clock.PERCENTILES]]
    grid += [[load, CONTENDERS[module].title,
              *(_spread(samples, key) for key in ("rate", "mean", *clock.PERCENTILES))]
             for load, modules in results.by_clock.items() for module, samples in modules.items()]
    return "\n".join(["rdsx stress by the clock; round trips in us; median (least-most) of the "
                      "rounds", "", *aligned(grid),
                      *["", f"In the row '{clock.BESIDE_RDMA}' the rate is of the WRITEs"]
                      * (clock.BESIDE_RDMA in results.by_clock)])


def _share_table(results: Results) -> str:
    grid = [["Workload", "Module", "Own share", "In its text", "Waking", "Total",
             "Own / in-tree", "With waking"]]
    for row in results.share_rows:
        theirs = results.share(on_fabric("intree", results.fabric), row)
        for name in results.modules:
            if not row_for(name, row):
                continue
            ours = results.share(name, row)
            cells = [f"{count:,}" for count in ours.values()] if ours else ["failed"]
            if ours and theirs and CONTENDERS[name].server == "rdsx":
                cells += [f"{sum(ours[k] for k in keys) / sum(theirs[k] for k in keys):.3f}"
                          for keys in (["own"], ["own", "waking"])]
            title = CONTENDERS[name].title + "*" * (row_for(name, row) != row)
            grid.append([row.title, title, *cells, *[""] * (6 - len(cells))])
    lines = ["The RDS module's own instructions per operation, both nodes added up", "",
             *aligned(grid)]
    if any(cells[1].endswith("*") for cells in grid):
        lines += ["", f"* {STAND_IN_NOTE}"]
    return "\n".join(lines)


def _inflight_table(outcomes: inflight.Outcomes, fabric: str) -> str:
    columns: dict[str, dict[str, inflight.Outcome]] = {}
    for contender, rows in outcomes.items():
        for name, carriers in rows.items() if CONTENDERS[contender].fabric == fabric else ():
            for carrier, kept in carriers.items():
                title = CONTENDERS[contender].title.removesuffix(" on siw").removesuffix(" on IB")
                columns.setdefault(title + ", ring" * (carrier == "ring"), {})[name] = kept
    grid = [["Load", "Round trip, ms", "Offered", *columns]]
    for name, row in inflight.ROWS.items():
        if cells := [column[name] for column in columns.values() if name in column]:
            unit, digits = (1e6, 2) if row.stream else (1, 1)
            good = next((kept for kept in cells if "error" not in kept), None)
            grid.append([row.title + ", MB" * row.stream,
                         *([str(good["round_trip_ms"]), f"{good['offered'] / unit:.3g}"]
                           if good else ["-", "-"]),
                         *("failed" if "error" in kept else f"{kept['in_flight'] / unit:.{digits}f}"
                           for kept in cells)])
    return "\n".join([f"Operations for each round trip, from one socket ({fabric})", "",
                      *aligned(grid)]) if columns else ""


def _memory_table(outcomes: inflight.Outcomes) -> str:
    grid = [[f"{CONTENDERS[contender].title}, {carrier}, {inflight.ROWS[name].title}",
             *(f"{kib:,} ({count:,})" for kib, count in zip(kept["memory_kib"], kept["buffers"]))]
            for contender, rows in outcomes.items() for name, carriers in rows.items()
            for carrier, kept in carriers.items() if "buffers" in kept]
    heading = ["Stream", "Before", "During", f"{inflight.REST_SECONDS} s after"]
    return "\n".join(["KiB of kernel memory since the module was loaded (and its buffers), both "
                      "nodes added up", "", *aligned([heading, *grid])]) if grid else ""


def _growth_table(costs: growth.Costs) -> str:
    grid = [["Operation", "N", "Cost", "10 N", "Cost", "Ratio"]]
    for name, sizes in costs.items():
        (small, less), (large, more) = sizes.items()
        grid.append([growth.OPERATIONS[name].title, small, f"{less:,}", large, f"{more:,}",
                     f"{more / less:.2f}" if less > 0 else "-"])
    return "\n".join(["Instructions for one operation on one node, at two sizes", "",
                      *aligned(grid)])


def _command_table(seconds: command.Seconds) -> str:
    grid = [["Command", *(CONTENDERS[name].title for name in ("rdsx", "release")), "Times as fast"]]
    grid += [[title, *map(_seconds, (row["rdsx"], row["release"])),
              f"{row['release'] / row['rdsx']:.1f}"] for title, row in seconds.items()]
    return "\n".join(["Seconds that the command takes on a crowded node", "", *aligned(grid)])


def _lock_table(contended: locks.Contended) -> str:
    grid = [["Load", "Class", "Acquisitions", "Waits in rdsx", "Locks", "Programs on one",
             "Shared"]]
    for load, classes in contended.items():
        grid += [[load, name, *(f"{lock[key]:,}" for key in
                                ("acquisitions", "contentions", "locks", "programs")),
                  "yes" if lock["shared"] else "no"] for name, lock in classes.items()]
        if not classes:
            grid.append([load, "none", *[""] * 5])
    return "\n".join([f"Contended locks on one node, with {locks.SOCKETS} programs busy between "
                      "one pair of addresses", "", *aligned(grid)])


def tables(results: Results) -> str:
    parts = []
    if results.rows:
        compared = {name for each in results.contenders for name in results.baselines(each)}
        parts += [_cost_table(results, name, results.baselines(name))
                  for name in results.contenders if name not in compared]
        if results.modules:
            parts.append(_adapter_table(results))
    if results.shares:
        parts.append(_share_table(results))
    parts += filter(None, [*(_inflight_table(results.in_flight, fabric) for fabric in FABRICS),
                           _memory_table(results.in_flight)])
    if results.by_clock:
        parts.append(_clock_table(results))
    if results.by_size:
        parts.append(_growth_table(results.by_size))
    if results.commands:
        parts.append(_command_table(results.commands))
    if results.contended:
        parts.append(_lock_table(results.contended))
    if results.recoveries:
        parts.append(_recovery_table(results))
    if results.rail_pauses:
        parts.append(_pause_table(results.rail_pauses))
    if results.without_manager:
        parts.append(_subnet_table(results.without_manager))
    parts += [f"FAILED {', '.join(names)}:\n{reason}"
              for reason, names in results.failures().items()]
    return "\n\n".join(parts)


def _entry(results: Results, contender: str, row: Row) -> dict[str, object] | None:
    ran, outcome = row_for(contender, row), results.outcome(contender, row)
    if not ran:
        return None
    if not isinstance(outcome, Figure):
        return {"ran": ran.name, "error": outcome}
    return {"ran": ran.name, "counts": [count * results.scale for count in ran.counts],
            "instructions": round(outcome.total),
            "client": round(outcome.client), "server": round(outcome.server),
            "adapter": {name: round(count, 3) for name, count in outcome.adapter.items()}}


def document(results: Results) -> dict[str, object]:
    return {
        "format": "rdsx-bench",
        "version": JSON_VERSION,
        "kernel": KERNEL,
        "fabric": results.fabric,
        "rows": {row.name: {
            "title": row.title,
            "results": {name: _entry(results, name, row) for name in results.contenders},
            "ratios": {name: results.ratio(results.lead, name, row)
                       for name in results.baselines(results.lead)},
        } for row in results.rows},
        "recovery": results.recoveries,
        "rails": results.rail_pauses,
        "subnet": results.without_manager,
        "clock": results.by_clock,
        "growth": results.by_size,
        "command": results.commands,
        "own_share": {CONTENDERS[name].server: echo["own"] for name in results.modules
                      if not CONTENDERS[name].released
                      and (echo := results.share(name, ROWS["echo"]))},
        "shares": {row.name: {name: results.share(name, row) for name in results.modules}
                   for row in results.share_rows},
        "inflight": results.in_flight,
        "locks": results.contended,
        "ok": not results.failures(),
    }
