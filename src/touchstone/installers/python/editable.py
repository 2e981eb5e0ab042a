"""Builds the repository's own projects in place, and works out which changes make such a build stale."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from touchstone.config.toml.document import Data, table
from touchstone.installers.python.steps import text_left
from touchstone.stacks.folders import ROOT, basename, follow
from touchstone.stacks.reader import strings

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "hatch.toml", "MANIFEST.in")
COMPILED = (
    *(f"*.{end}" for end in "c h cc cpp cxx hh hpp hxx m mm s S f f90 pyx pxd pxi i rs zig cu cmake proto".split()),  # noqa: SIM905
    *("CMakeLists.txt", "meson.build", "meson.options", "meson_options.txt", "Cargo.toml", "Cargo.lock"),
)
_LIBRARY = re.compile(r"(?:\.[\w-]+)?\.(?:so|pyd|dylib)$")


def rebuild_patterns(folder: str, out: Path, repo: Path, tracked: Collection[str]) -> Iterator[str]:
    """Its manifests, its compiled sources, and each tracked file that its build read, copied or compiled."""
    record: Data = {}
    with suppress(ValueError):
        record = table(json.loads(text_left(out / "record.json", out)))
    top = "/" if folder == ROOT else f"/{_literal(folder)}/"
    yield from (top + name for name in BUILD_FILES)
    made, packed = [follow(folder, path) for path in table(record.get("made"))], strings(record.get("packed"))
    yield from (f"{top}**/{pattern}" for pattern in COMPILED)
    # Cython and mypyc compile a module to a library of the same name, which Python then prefers.
    outputs = [_LIBRARY.sub(".py", path) for path in (*made, *packed)]
    outputs += [f"{path[:-3]}.po" for path in (*made, *packed) if path.endswith(".mo")]
    names = set(map(basename, outputs))
    endings = tuple(f"/{path}" for path in outputs)
    used = {path for path in tracked if basename(path) in names and f"/{path}".endswith(endings)}
    for root in (repo, repo.resolve()):
        used |= {path.removeprefix(f"{root}/") for path in strings(record.get("read"))}
    yield from (f"/{_literal(path)}" for path in sorted(used) if path in tracked)


def _literal(path: str) -> str:
    return re.sub(r"([\\*?\[\] ])", r"\\\1", path)
