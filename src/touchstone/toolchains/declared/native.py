"""What a target compiles: its own C, and the well-known dependencies that come only as source."""

import re
from collections.abc import Collection
from typing import NamedTuple

from touchstone.toolchains.declared.place import Place
from touchstone.toolchains.declared.python import LOCKFILES, requirement_files

_MANIFESTS = {
    "python": ("pyproject.toml", "setup.py", "setup.cfg", *LOCKFILES),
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
        paths = [*place.upward(*_MANIFESTS[tool]), *(requirement_files(place) if tool == "python" else ())]
        words = {word for path in paths for word in _WORD.findall(_without_comments(place.read.lockfile(path)))}
        found = words & _SOURCE_ONLY[tool].keys()
        libraries.update(*(_SOURCE_ONLY[tool][name] for name in found))
        builds_rust |= bool({"maturin", "setuptools-rust"} & words and place.inside("Cargo.toml"))
        if found or (tool in _OWN_SOURCE and place.inside(*_OWN_SOURCE[tool])):
            compiling.add(tool)
    return Native(frozenset(compiling | ({"python"} if builds_rust else set())), frozenset(libraries), builds_rust)


def _without_comments(text: str) -> str:
    # Poetry's lockfile also lists the extras of each package that nobody asked for.
    return re.sub(r"(?m)^[ \t]*#.*|^\[package\.extras\]\n(?:.+\n)*", "", text).lower()
