# SPDX-License-Identifier: GPL-2.0-only
"""make fuzz: run libFuzzer on the wire codec, built in user space."""

import subprocess
import sys
from pathlib import Path

from .rig import BuildError, host

FUZZ = host.CHECKOUT / "tests/fuzz"
SOURCES = (FUZZ / "wire_fuzz.c", host.CHECKOUT / "net/rdsx/proto/wire.c")
FLAGS = ("-O1", "-g", "-Wall", "-Werror", "-fno-sanitize-recover=all",
         "-D__packed=__attribute__((packed))", f"-I{FUZZ}/kernel", f"-I{host.CHECKOUT}/net/rdsx")


def write_seeds(folder: Path) -> dict[Path, str]:
    """Each seed's file, and whether it is "accepted" or "refused"."""
    folder.mkdir(parents=True, exist_ok=True)
    seeds = {}
    for line in (FUZZ / "seeds.txt").read_text().splitlines():
        if not line.startswith("#"):
            verdict, name, digits = line.split(maxsplit=2)
            (folder / name).write_bytes(bytes.fromhex(digits))
            seeds[folder / name] = verdict
    return seeds


def build_replayer(program: Path) -> None:
    host.run("gcc", *FLAGS, "-DREPLAY", "-fsanitize=address,undefined", *SOURCES, "-o", program)


def main(seconds: str) -> int:
    folder = host.build_root() / "fuzz"
    write_seeds(folder / "corpus")
    host.run("clang-14", *FLAGS, "-fsanitize=fuzzer,address,undefined", *SOURCES,
             "-o", folder / "wire_fuzz")
    return subprocess.call([folder / "wire_fuzz", f"-max_total_time={seconds}", "-max_len=20000",
                            f"-artifact_prefix={folder}/", folder / "corpus"])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1]))
    except BuildError as error:
        sys.exit(f"fuzz: {error}")
