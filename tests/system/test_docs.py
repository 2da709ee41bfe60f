# SPDX-License-Identifier: GPL-2.0-only
"""Documentation/settings.md has every setting of a release build, with its true range."""

import re

import pytest

from scripts.rig import CommandError, Guest, Pair, host

UNITS = {"": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000,
         "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

pytestmark = pytest.mark.parametrize("pair", ["stock"], indirect=True)


def documented() -> dict[str, str]:
    """The ranges of all tables that have them. A sysctl's table has its prefix as a heading."""
    ranges = {}
    text = (host.CHECKOUT / "Documentation/settings.md").read_text()
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *rows = ([cell.strip() for cell in line.split("|")[1:]]
                          for line in table.splitlines())
        if "Range" in head:
            prefix = head[0].strip("`") if head[0].startswith("`net.") else ""
            ranges |= {prefix + name: row[head.index("Range")]
                       for row in rows for name in re.findall(r"`(\w+)`", row[0])}
    return ranges


def number(text: str) -> int:
    """Reads "100", "0 (off)", "64 KiB" or "2^31 - 1"."""
    match = re.fullmatch(r"(\d+)(?:\^(\d+))? ?([A-Za-z]*)( ?[-−] 1)?(?: \(.*\))?", text)
    assert match and match[3] in UNITS, f"'{text}' is no bound of a range"
    return int(match[1]) ** int(match[2] or 1) * UNITS[match[3]] - bool(match[4])


def samples(text: str) -> tuple[list[str], list[str]]:
    """The values at the edges of a range, and those just outside."""
    if most := re.fullmatch(r"0 to (\d+) prefixes", text):
        prefixes = [f"10.{n}.0.0/16" for n in range(int(most[1]) + 1)]
        return ["", " ".join(prefixes[1:])], [" ".join(prefixes), "other"]
    if words := re.findall(r"`(\w+)`", text):
        return words, ["other", f"{words[0]}x"]
    bounds = re.split(" to |, ", text)
    low, high = number(bounds[0]), number(bounds[-1])
    return [str(low), str(high)], [str(low - 1), str(high + 1), "other"]


def sysctls(guest: Guest) -> list[str]:
    return guest.run("sysctl --names net.rds").stdout.split()


def test_settings_and_their_page_agree(pair: Pair) -> None:
    assert sorted(documented()) == sorted(sysctls(pair.a))
    assert not pair.a.run("modinfo -F parm rdsx").stdout


def test_each_setting_takes_its_range_and_no_more(pair: Pair) -> None:
    a, ranges = pair.a, documented()
    wrong = []
    for name in sysctls(a):
        path = f"/proc/sys/{name.replace('.', '/')}"
        inside, outside = samples(ranges[name])
        old = a.read(path)
        for value in inside + outside:
            before = a.read(path)
            try:
                a.write(path, f"{value}\n")
                taken = True
            except CommandError:
                taken = False
            expected = (True, f"{value}\n") if value in inside else (False, before)
            if (taken, a.read(path)) != expected:
                wrong.append(f"{name}={value}")
        a.write(path, old)
    assert not wrong
