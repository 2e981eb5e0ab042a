"""What a target compiles: its own C, and the well-known dependencies that come only as source."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from touchstone.stacks.reader import Reader
from touchstone.toolchains.declared import python
from touchstone.toolchains.declared.place import SHARED_FILES, Place

_MANIFESTS = {
    "python": ("pyproject.toml", "setup.py", "setup.cfg", *python.LOCKFILES),
    "node": ("package.json",),
    "rust": ("Cargo.toml", "Cargo.lock"),
    "go": ("go.mod",),
}
# The Debian packages that each needs beside a compiler.
_SOURCE_ONLY: dict[str, dict[str, tuple[str, ...]]] = {
    "python": {
        **dict.fromkeys(("psycopg2", "psycopg-c", "psycopg[c]"), ("libpq-dev",)),
        **dict.fromkeys(("uwsgi", "netifaces", "cython", "meson-python", "scikit-build-core"), ()),
        "mysqlclient": ("default-libmysqlclient-dev",),
        "python-ldap": ("libldap-dev", "libsasl2-dev"),
        "pycairo": ("libcairo2-dev",),
        "pygraphviz": ("libgraphviz-dev",),
        "pyaudio": ("portaudio19-dev",),
        "pyicu": ("libicu-dev",),
        "gssapi": ("libkrb5-dev",),
        "pykerberos": ("libkrb5-dev",),
    },
    "node": {
        **dict.fromkeys(("node-gyp", "better-sqlite3", "sqlite3", "bcrypt", "node-pty", "re2", "nan"), ()),
        **dict.fromkeys(("pg-native", "libpq"), ("libpq-dev",)),
    },
    "rust": {"openssl-sys": ("libssl-dev",), "pq-sys": ("libpq-dev",), "libsqlite3-sys": ("libsqlite3-dev",)},
    "go": {"go-sqlite3": (), "confluent-kafka-go": ()},
}
_OWN_SOURCE = {"python": (".c", ".cc", ".cpp", ".pyx"), "node": ("binding.gyp",), "go": (".c", ".h")}
_RUST_BUILDERS = {"maturin", "setuptools-rust"}
_BINARY_PSYCOPG = "psycopg2-binary"
_WORD = re.compile(r"psycopg\[c\]|[\w-]+")


class Native(NamedTuple):
    compiling: frozenset[str]
    """The tools whose packages are compiled."""
    libraries: frozenset[str]
    """Debian's names for the libraries that they link to."""
    builds_rust: bool


def native(place: Place, tools: Collection[str]) -> Native:
    compiling, libraries, builds_rust = {"rust"} & set(tools), set[str](), False
    for tool in _MANIFESTS.keys() & set(tools):
        paths = [*place.upward(*_MANIFESTS[tool]), *(python.requirement_files(place) if tool == "python" else ())]
        words = {word for path in paths for word in _known_words(place.read, path)}
        found = words & _SOURCE_ONLY[tool].keys()
        libraries.update(*(_SOURCE_ONLY[tool][name] for name in found))
        builds_rust |= bool(_RUST_BUILDERS & words and place.inside("Cargo.toml"))
        if tool == "python" and python.lacks_wheels(place, python.python(place)):
            compiling.add(tool)
            libraries.update(["libpq-dev"] if _BINARY_PSYCOPG in words else [])
        if found or _has_own_source(place, tool):
            compiling.add(tool)
    return Native(frozenset(compiling | ({"python"} if builds_rust else set())), frozenset(libraries), builds_rust)


def _has_own_source(place: Place, tool: str) -> bool:
    if tool == "python" and not place.tree.has(place.folder, "setup.py", "build.py", "meson.build", "CMakeLists.txt"):
        return "ext-modules" in place.read.text(place.nearest("pyproject.toml"))
    return tool in _OWN_SOURCE and bool(place.inside(*_OWN_SOURCE[tool]))


@lru_cache(maxsize=SHARED_FILES)
def _known_words(read: Reader, path: str) -> set[str]:
    # Poetry's lockfile also lists the extras of each package that nobody asked for.
    text = re.sub(r"(?m)^[ \t]*#.*|^\[package\.extras\]\n(?:.+\n)*", "", read.lockfile(path)).lower()
    known = {_BINARY_PSYCOPG, *_RUST_BUILDERS, *(name for names in _SOURCE_ONLY.values() for name in names)}
    return known.intersection(_WORD.findall(text))
