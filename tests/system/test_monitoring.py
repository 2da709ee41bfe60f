# SPDX-License-Identifier: GPL-2.0-only
"""The alert rules, and the writing of metrics for the node exporter.

test_install.py has systemd verify and run the units.
"""

import re
import socket
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

import pytest
import yaml
from settings import settings

from scripts.rig import Pair, apt, host, programs, wait_until

RULES = host.CHECKOUT / "packaging/monitoring/alerts.yml"
CASES = host.CHECKOUT / "tests/alerts/alerts_test.yml"
WRITE = host.CHECKOUT / "packaging/monitoring/write-metrics"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
AGE = "node_textfile_mtime_seconds"  # the node exporter's own
OLD = "rdsx_up 1\n"


def rules() -> list[Any]:
    return [rule for group in yaml.safe_load(RULES.read_text())["groups"]
            for rule in group["rules"]]


def cases() -> list[Any]:
    return list(yaml.safe_load(CASES.read_text())["tests"])


def metric_names(expression: str) -> set[str]:
    """What is left without strings, labels, ranges, functions and operators."""
    bare = re.sub(r'"[^"]*"|\{.*?\}|\[.*?\]|\b(on|ignoring|by|without) \([^)]*\)', " ", expression)
    return set(re.findall(r"\b[A-Za-z_][\w:]*\b(?!\s*\()", bare)) - {"and", "or", "unless"}


def named() -> set[str]:
    return {name for rule in rules() for name in metric_names(rule["expr"])}


def labels(series: str) -> frozenset[str]:
    return frozenset(re.findall(r'(\w+)="[^"]*"', series))


def shapes(lines: list[str]) -> set[tuple[str, frozenset[str]]]:
    """Each metric with its labels, less those that Prometheus adds."""
    return {(re.split("[{ ]", line)[0], labels(line) - {"job", "instance"})
            for line in lines if not line.startswith("#")}


def assumed() -> set[tuple[str, frozenset[str]]]:
    return shapes([each["series"] for case in cases() for each in case["input_series"]])


def unpacked(package: str, program: str) -> Path:
    return apt.unpacked(package) / "usr/bin" / program


def test_rules_name_only_what_the_source_has() -> None:
    """The next test without a guest, and without the labels."""
    tables = (host.CHECKOUT / "tools/rdsx/metrics.c").read_text()
    counters = (host.CHECKOUT / "net/rdsx/counter_list.h").read_text()
    known = {*(f"rdsx_{name}" for name in re.findall(r'^\t\{ "(\w+)",', tables, re.MULTILINE)),
             *(f"rdsx_{name}_total" for name in re.findall(r"_COUNTER\((\w+)\)", counters))}
    assert named() - known == {AGE}


@pytest.mark.soak
@pytest.mark.parametrize("pair", ["stock"], indirect=True)
def test_rules_name_only_what_the_command_gives(pair: Pair) -> None:
    a, b = pair
    with settings([a], heartbeat_interval_ms=100):
        a.run(f"rdsx ping -c 1 -W 40 {b.ipv4}")
        wait_until(lambda: any(int(conn["rtt_us"]) for conn in a.conns()), "a round trip is known")
    # Only an ordinary user gets rdsx_missing_info, for root's socket.
    a.spawn("exec netlink hold 1").wait_for("holding")
    given = shapes(a.run(f"rdsx metrics && {NOBODY} rdsx metrics").stdout.splitlines())

    assert named() - {name for name, _ in given} == {AGE}
    # So promtool's cases are about real series, and the rules about real labels.
    assert {name for name, _ in assumed() - given} == {AGE}


def test_every_rule_and_metric_has_a_case() -> None:
    fired = [sample["labels"] for case in cases() for check in case["promql_expr_test"]
             for sample in check["exp_samples"]]
    for rule in rules():
        alerts = [alert for alert in fired if f'alertname="{rule["alert"]}"' in alert]
        shown = set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"])))
        assert alerts and all(shown <= labels(alert) for alert in alerts), rule["alert"]
    assert named() == {name for name, _ in assumed()}


def test_the_page_lists_every_alert() -> None:
    page = (host.CHECKOUT / "Documentation/command.md").read_text()
    assert set(re.findall(r"`(Rdsx\w+)`", page)) == {rule["alert"] for rule in rules()}


@pytest.mark.soak
def test_promtool_passes_the_rules() -> None:
    promtool = unpacked("prometheus", "promtool")
    assert f"{len(rules())} rules found" in host.run(promtool, "check", "rules", "--lint-fatal",
                                                     RULES)
    assert "SUCCESS" in host.run(promtool, "test", "rules", CASES)


@pytest.mark.parametrize("script, code, left", [
    ("echo rdsx_sockets 2; echo rdsx_up 1", 0, "rdsx_sockets 2\nrdsx_up 1\n"),
    ("echo rdsx_up 0; exit 3", 0, "rdsx_up 0\n"),
    ("printf rdsx_sock; exit 3", 1, OLD),
    ("printf rdsx_sock; kill -KILL $$", 1, OLD),
    ("printf rdsx_sock; kill -TERM $PPID", 1, OLD),
], ids=["whole", "no-module", "disk-full", "crash", "stopped"])
def test_a_reader_sees_a_whole_file(tmp_path: Path, script: str, code: int, left: str) -> None:
    folder, command = tmp_path / "text files", tmp_path / "rdsx"
    prom = folder / "rdsx.prom"
    folder.mkdir()
    prom.write_text(OLD)
    prom.chmod(0o644)
    command.write_text(f"#!/bin/sh\ncat '{folder}'/*.prom >'{tmp_path}/meanwhile'\n{script}\n")
    command.chmod(0o755)
    with prom.open() as reader:
        assert subprocess.run([WRITE, folder, command], umask=0o077).returncode == code
        assert reader.read() == (tmp_path / "meanwhile").read_text() == OLD
    assert list(folder.iterdir()) == [prom]
    assert (prom.read_text(), prom.stat().st_mode & 0o777) == (left, 0o644)


def test_a_missing_folder_is_named(tmp_path: Path) -> None:
    result = subprocess.run([WRITE, tmp_path / "absent", "true"], capture_output=True, text=True)
    assert result.returncode == 1 and f"no folder {tmp_path}/absent" in result.stderr


@pytest.mark.soak
def test_the_node_exporter_serves_the_file(tmp_path: Path) -> None:
    programs.tools()
    host.run(WRITE, tmp_path, host.CHECKOUT / "tools/rdsx/rdsx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with subprocess.Popen([unpacked("prometheus-node-exporter", "prometheus-node-exporter"),
                           f"--web.listen-address={address}", "--collector.disable-defaults",
                           "--collector.textfile", f"--collector.textfile.directory={tmp_path}"],
                          stderr=subprocess.PIPE, text=True) as exporter:
        try:
            assert exporter.stderr and any("Listening on" in line for line in exporter.stderr)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"http://{address}/metrics", timeout=30) as reply:
                lines = reply.read().decode().splitlines()
        finally:
            exporter.terminate()

    written = shapes((tmp_path / "rdsx.prom").read_text().splitlines())
    assert "node_textfile_scrape_error 0" in lines
    assert ("rdsx_up", frozenset()) in written and written <= shapes(lines)
    assert {shape for shape in assumed() if shape[0] == AGE} <= shapes(lines)
    [pattern] = re.findall(AGE + r'\{file=~"(.*?)"', RULES.read_text())
    assert [line for line in lines if re.match(AGE + rf'\{{file="(?:{pattern})"', line)]
