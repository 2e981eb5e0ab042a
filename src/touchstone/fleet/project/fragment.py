"""Writes a member's fragment. The same settings always give the same bytes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from touchstone.config.toml.document import Data
from touchstone.config.values import canonical_schedule, canonical_time_zone, is_slug
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    import tomlkit
else:
    tomlkit = LazyModule("tomlkit")

FRAGMENT_PATH = ".touchstone/fleet.toml"
# By the depth of a key's table, and its name.
_CANONICAL = {(0, "timezone"): canonical_time_zone, (2, "schedule"): canonical_schedule}
_HEADER = """\
# Written by `touchstone sync` from the fleet's project file; edits here are replaced.
# To change a setting for this repository alone, set it in touchstone.toml.
"""


def render_fragment(data: Data) -> bytes:
    """`data` has passed the schema."""
    return (_HEADER + "".join(_table_lines((), data))).encode()


# tomlkit takes milliseconds over a document, so it writes only keys and values, and each of those once.
def _table_lines(path: tuple[str, ...], data: Data, *, in_array: bool = False) -> Iterator[str]:
    items = sorted(data.items())
    pairs = [(name, value) for name, value in items if not _has_header(value)]
    if path and (pairs or in_array or not data):
        header = ".".join(map(_key, path))
        yield f"\n[[{header}]]\n" if in_array else f"\n[{header}]\n"
    for name, value in pairs:
        canonical = _CANONICAL.get((len(path), name))
        yield f"{_key(name)} = {_value(canonical(value) if canonical else value)}\n"
    for name, value in items:
        if isinstance(value, dict):
            yield from _table_lines((*path, name), value)
        elif _has_header(value):
            for entry in value:
                yield from _table_lines((*path, name), entry, in_array=True)


def _has_header(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and bool(value) and isinstance(value[0], dict))


def _value(value: object) -> str:
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else _scalar(value)


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | float | bool) -> str:
    """Every member has its own slug, which needs no escapes."""
    return f'"{value}"' if isinstance(value, str) and is_slug(value) else tomlkit.item(value).as_string()


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return tomlkit.key(name).as_string()
