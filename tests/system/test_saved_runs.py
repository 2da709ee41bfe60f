# SPDX-License-Identifier: GPL-2.0-only
"""Comparing and drawing saved runs of the benchmark."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from scripts.bench import report
from scripts.bench.measure import Figure
from scripts.bench.owners import ADAPTER, MODULE, Place
from scripts.bench.rows import ROWS
from scripts.bench.share import Share
from scripts.rig import host


def bench(*args: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "scripts.bench", *map(str, args)],
                          cwd=host.CHECKOUT, capture_output=True, text=True)


def save(path: Path, **rows: dict[str, object]) -> Path:
    """With only the members that every run of version 1 has."""
    path.write_text(json.dumps({
        "format": "rdsx-bench", "version": 1, "kernel": "6.12", "fabric": "rxe",
        "rows": {name: {"title": f"<{name}>", "results": row} for name, row in rows.items()}}))
    return path


def test_compare(tmp_path: Path) -> None:
    old = save(tmp_path / "old", echo={"rdsx": {"instructions": 2000}, "raw": None})
    new = save(tmp_path / "new", echo={"rdsx": {"instructions": 1500}, "raw": {"error": "no"}},
               ring={"rdsx": {"instructions": 7}})
    lines = [line.split() for line in bench("--compare", old, new).stdout.splitlines()]
    assert lines[3:] == [["<echo>", "rdsx", "2,000", "1,500", "-25.0%"],
                         ["<ring>", "rdsx", "-", "7", "-"]]


def test_members_that_were_added_change_nothing(tmp_path: Path) -> None:
    old = save(tmp_path / "old", echo={"rdsx": {"instructions": 2000}, "raw": {"instructions": 9}})
    results = report.Results([ROWS["echo"]], ["rdsx", "raw"], 1, "rxe", share_rows=[ROWS["echo"]])
    results.outcomes = {("rdsx", ROWS["echo"]): Figure(1000, 500, {"sleeps": 2}),
                        ("raw", ROWS["echo"]): Figure(4, 5, {})}
    results.shares = {("rdsx", ROWS["echo"]): Share({
        Place(MODULE, "rdsx_send", "", "rdsx_send"): 70,
        Place(MODULE, "rdsx_send", "kfree", "kfree"): 30,
        Place(ADAPTER, "", "", "kfree"): 900}, 1000)}
    results.in_flight = {"rdsx": {"read": {"ring": {"offered": 32, "in_flight": 31.0}}}}
    run = report.document(results)
    assert run["version"] == 1 and run["own_share"] == {"rdsx": 100}
    assert run["shares"] == {"echo": {"rdsx": {"own": 100, "text": 70, "waking": 0, "total": 1000}}}

    new = tmp_path / "new"
    new.write_text(json.dumps(run))
    lines = [line.split()[-4:] for line in bench("--compare", old, new).stdout.splitlines()]
    assert lines[3:] == [["rdsx", "2,000", "1,500", "-25.0%"], ["raw", "9", "9", "+0.0%"]]
    assert len(ElementTree.fromstring(bench("--chart", new).stdout).findall("{*}rect")) == 3


def test_chart(tmp_path: Path) -> None:
    run = save(tmp_path / "run", echo={"rdsx": {"instructions": 1}, "intree": {"instructions": 3}})
    svg = ElementTree.fromstring(bench("--chart", run).stdout)
    ours, theirs = (int(bar.attrib["width"]) for bar in svg.findall("{*}rect")[1:])
    assert theirs == 3 * ours and "<echo>" in [text.text for text in svg.findall("{*}text")]


@pytest.mark.parametrize("text, complaint", [
    ("", "cannot read"), ("[]", "not a saved run"),
    ('{"format": "rdsx-bench", "version": 2, "rows": {}}', "has version 2")])
def test_other_files_are_refused(tmp_path: Path, text: str, complaint: str) -> None:
    (tmp_path / "run").write_text(text)
    result = bench("--chart", tmp_path / "run")
    assert result.returncode == 1 and complaint in result.stderr
