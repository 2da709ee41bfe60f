# SPDX-License-Identifier: GPL-2.0-only
"""Build the programs that guests find on their PATH."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import host
from .errors import BuildError

PROGRAMS = host.CHECKOUT / "tests/programs"
EXAMPLES = host.CHECKOUT / "Documentation/examples"
LIBRDSX = sorted((host.CHECKOUT / "tools/lib").glob("*.c"))
AGENT = Path(__file__).with_name("guest") / "agent.c"
CFLAGS = ("-O2", "-g", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", "-D_GNU_SOURCE=",
          "-Iinclude/uapi", "-Itests/programs", "-Itests/programs/lib", "-Itools/lib")
LIBS = ("-Wl,--as-needed", "-lpthread", "-lrdmacm", "-libverbs", "-luring", "-lmnl", "-lm")

# Printed by what stands in for a program that did not build. See Job.wait().
NOT_BUILT = "rig: this program did not build"


def agent() -> bytes:
    with host.locked(_folder()):
        return _link("rig-agent", [_compile(AGENT)], ())


def tools() -> dict[str, bytes]:
    """The rdsx command."""
    try:
        with host.locked(host.build_root() / "tools"):
            host.run("make", "-C", host.CHECKOUT / "tools", f"-j{host.CPUS}",
                     doing="building the tools")
            return {"rdsx": (host.CHECKOUT / "tools/rdsx/rdsx").read_bytes()}
    except BuildError as error:
        return {"rdsx": _not_built([error])}


def test_programs() -> dict[str, bytes]:
    """Every test program and example. A broken one fails only those who run it."""
    programs = {path.stem: [path] for path in (*PROGRAMS.glob("*.c"), *EXAMPLES.glob("*.c"))}
    for path in sorted(PROGRAMS.glob("*/*.c")):
        programs.setdefault(path.parent.name, []).append(path)
    helpers = [*programs.pop("lib", []), *LIBRDSX]
    objects: dict[Path, Path] = {}
    errors: dict[Path, BuildError] = {}

    def compile_one(source: Path) -> None:
        try:
            objects[source] = _compile(source)
        except BuildError as error:
            errors[source] = error

    def link_one(name: str) -> bytes:
        sources = programs[name]
        if errors.keys() & sources:
            return _not_built([errors[path] for path in sources if path in errors])
        try:
            return _link(name, [objects[path] for path in sources] + [library], LIBS)
        except BuildError as error:
            return _not_built([error, *(errors[path] for path in helpers if path in errors)])

    with host.locked(_folder()), ThreadPoolExecutor(host.CPUS) as pool:
        list(pool.map(compile_one, sum(programs.values(), helpers)))
        library = _archive(sorted(objects[path] for path in helpers if path in objects))
        return dict(zip(programs, pool.map(link_one, programs)))


def host_library(source: Path) -> Path:
    """A shared object for the host, made of one source and the headers beside it."""
    target = _folder() / f"{source.stem}.so"
    with host.locked(_folder()):
        return _make(target, [source, *source.parent.glob("*.h")],
                     "gcc", *CFLAGS, "-shared", "-fPIC", source, "-o", target)


def _folder() -> Path:
    return host.build_root() / "programs"


def _make(target: Path, inputs: list[Path], *command: str | Path) -> Path:
    """Run `command` unless `target` came from the same one and is newer than its inputs."""
    stamp = Path(f"{target}.command")
    try:
        built = target.stat().st_mtime_ns
        if (stamp.read_text() == repr(command)
                and all(path.stat().st_mtime_ns <= built for path in inputs)):
            return target
    except FileNotFoundError:
        pass
    target.parent.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    target.unlink(missing_ok=True)
    host.run(*command, cwd=host.CHECKOUT)
    stamp.write_text(repr(command))
    return target


def _compile(source: Path) -> Path:
    name = source.relative_to(host.CHECKOUT)
    target = _folder() / name.with_suffix(".o")
    rule = target.with_suffix(".d")
    inputs = [source]
    if rule.exists():
        names = rule.read_text().replace("\\\n", " ").partition(": ")[2]
        inputs += [host.CHECKOUT / word for word in names.split()]
    return _make(target, inputs, "gcc", *CFLAGS, "-MMD", "-c", name, "-o", target)


def _archive(objects: list[Path]) -> Path:
    target = _folder() / "libhelpers.a"
    return _make(target, objects, "ar", "rcs", target, *objects)


def _link(name: str, objects: list[Path], libs: tuple[str, ...]) -> bytes:
    target = _folder() / "bin" / name
    return _make(target, objects, "gcc", *objects, *libs, "-o", target).read_bytes()


def _not_built(errors: list[BuildError]) -> bytes:
    text = "\n".join([NOT_BUILT, *map(str, errors)])
    return f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(text)} >&2\nexit 125\n".encode()
