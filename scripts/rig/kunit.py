# SPDX-License-Identifier: GPL-2.0-only
"""Find KUnit cases in their source, run them in a guest, and read the KTAP."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .guest import Guest

RUN_SECONDS = 900
RESULT = re.compile(r"    (ok|not ok) \d+ (?:- )?(\w+)( # SKIP.*)?")


@dataclass(frozen=True)
class Outcome:
    status: str  # "passed", "failed" or "skipped"
    log: str


def declared(sources: Iterable[Path]) -> list[str]:
    """The "suite.case" names that these C files declare."""
    names = []
    for source in sorted(sources):
        text = re.sub(r"/\*.*?\*/", "", source.read_text(), flags=re.S)
        tables = dict(re.findall(r"struct kunit_case (\w+)\[\] = \{(.*?)\};", text, re.S))
        for suite in re.findall(r"struct kunit_suite \w+ = \{(.*?)\};", text, re.S):
            fields = dict(re.findall(r'\.(\w+)\s*= "?([\w-]+)', suite))
            cases = re.findall(r"KUNIT_CASE\w*\(\s*(\w+)", tables[fields["test_cases"]])
            names += [f"{fields['name']}.{case}" for case in cases]
    return names


def run(guest: Guest, load: str, glob: str, seconds: int = RUN_SECONDS) -> dict[str, Outcome]:
    """Run the cases that match `glob` in the module that the command `load` loads."""
    guest.run(f"modprobe kunit enable=1 'filter_glob={glob}'")
    start = len(guest.console())
    guest.run(load, seconds)
    guest.flush_console()
    return parse(guest.console()[start:])


def parse(console: str) -> dict[str, Outcome]:
    """Suites are indented once, and the runs of a case with parameters twice."""
    outcomes = {}
    suite = ""
    log: list[str] = []
    for line in console.splitlines():
        line = re.sub(r"^\[[ \d.]+\] ", "", line)
        log.append(line)
        if line.startswith("    # Subtest: "):
            suite, log = line.split()[-1], []
        elif match := RESULT.fullmatch(line.rstrip()):
            status = "failed" if match[1] == "not ok" else "skipped" if match[3] else "passed"
            outcomes[f"{suite}.{match[2]}"] = Outcome(status, "\n".join(log))
            log = []
    return outcomes
