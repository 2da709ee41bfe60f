# SPDX-License-Identifier: GPL-2.0-only
"""The manual pages have every name of the two headers, and every error of the library."""

import re
from pathlib import Path

import pytest

from scripts.rig import host

LIBRARY = host.CHECKOUT / "tools/lib"
LIBRDSX = (LIBRARY / "librdsx.3").read_text()
NAME = r"\b(?:RDSX|rdsx)_\w+"


def words(manual: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"\\f.", " ", manual)))


def code_of(source: Path) -> str:
    return re.sub(r"/\*.*?\*/", "", source.read_text(), flags=re.S)


def names_in(header: Path) -> set[str]:
    return set(re.findall(NAME, code_of(header)))


@pytest.fixture(scope="module")
def section7(tmp_path_factory: pytest.TempPathFactory) -> str:
    folder = tmp_path_factory.mktemp("man7")
    host.run(host.CHECKOUT / "packaging/make-man", folder)
    return "".join(page.read_text() for page in folder.iterdir())


def test_section_7_has_the_kernel_interface(section7: str) -> None:
    names = names_in(host.CHECKOUT / "include/uapi/linux/rdsx.h")
    assert names and not names - words(section7)
    assert not re.findall(r".*(?:`|\]\(|\*\*|^\|).*", section7, re.M), "Markdown is left"


def test_section_3_has_the_library() -> None:
    header = LIBRARY / "librdsx.h"
    names = names_in(header) - names_in(host.CHECKOUT / "include/uapi/linux/rdsx.h")
    synopsis, text = LIBRDSX.split(".Sh DESCRIPTION")
    assert names and not names - words(text)
    calls = re.findall(r"^\w[\w *]*\b(rdsx_\w+)\(", header.read_text(), re.M)
    assert sorted(calls) == sorted(re.findall(r"^\.Fn (\w+)", synopsis, re.M))

    errors = {error for path in LIBRARY.glob("*.[ch]")
              for error in re.findall(r"(?<![=!]= )-(E[A-Z]+)\b", code_of(path))}
    assert errors and not errors - words(text.split(".Sh ERRORS")[1])


def test_manual_has_no_name_that_is_gone(section7: str) -> None:
    known = names_in(LIBRARY / "librdsx.h") | names_in(host.CHECKOUT / "include/uapi/linux/rdsx.h")
    assert not {word for word in words(section7 + LIBRDSX) if re.match("RDSX_.", word)} - known
