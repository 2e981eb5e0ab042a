"""One repository of a fleet, and its fragment: the file in it that holds the fleet's settings."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

from touchstone.config.checks.faults import Fault
from touchstone.config.files import Files
from touchstone.config.layers import Layer, Stack
from touchstone.config.loader import Resolution, resolve
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, Document, parse, table
from touchstone.config.toml.edits import toml_key, toml_value
from touchstone.config.values import canonical_schedule, canonical_time_zone
from touchstone.fleet.project.shared_files import DeliveredFiles, Delivery
from touchstone.fleet.project.toolchain import Toolchain

FRAGMENT_PATH = ".touchstone/fleet.toml"
# By the depth of a key's table, and its name.
_CANONICAL = {(0, "timezone"): canonical_time_zone, (2, "schedule"): canonical_schedule}
_HEADER = """\
# Written by `touchstone sync` from the fleet's project file; edits here are replaced.
# To change a setting for this repository alone, set it in touchstone.toml.
"""
EXTENDS_LINE = f'extends = "{FRAGMENT_PATH}"'
MINIMAL_CONFIG = f"""\
# This repository's own settings. They win over the fleet's, which are in the file that it extends.
version = 2
{EXTENDS_LINE}
""".encode()
_MINIMAL = parse(MINIMAL_CONFIG, CONFIG_NAME)


@dataclass(frozen=True)
class Member:
    """A repository with a `checkout` or a `url`. `layers` are the parts of the project file that apply to it."""

    slug: str
    checkout: Path | None
    url: str | None
    settings: Settings
    layers: tuple[Layer, ...] = field(default=(), repr=False, compare=False)
    toolchain: Toolchain = field(default_factory=Toolchain, repr=False)
    delivery: Delivery = field(default_factory=Delivery, repr=False)
    files: Files | None = field(default=None, repr=False, compare=False)
    """Its checkout's files, as they were when the project was loaded."""
    volume: str | None = None

    @cached_property
    def fragment(self) -> bytes:
        return render_fragment(Stack(self.layers).data) + self.delivery.listing()


def own_document(files: Files) -> Document | None:
    content = files.read(CONFIG_NAME)
    return None if content is None else parse(content, files.describe(CONFIG_NAME))


def extends_fragment(own: Document) -> bool:
    return posixpath.normpath(str(own.data.get("extends"))) == FRAGMENT_PATH


def resolve_member(layers: Sequence[Layer], delivery: Delivery, files: Files | None) -> Resolution:
    """What the repository in `files` would load once synced; without `files`, what a bare one would."""
    own = (own_document(files) if files else None) or _MINIMAL
    linked = own if "extends" in own.data else replace(own, data={**own.data, "extends": FRAGMENT_PATH})
    resolution = resolve(linked, CONFIG_NAME, DeliveredFiles(files, delivery) if files else None, fleet=layers)
    resolution.faults.extend(_forge_mismatches(layers, resolution.stack))
    if not extends_fragment(linked):
        message = f"the fleet's settings do not reach this member; move that file's here, and set {EXTENDS_LINE}"
        resolution.faults.append(Fault("extends-elsewhere", ("extends",), message, "warning", linked))
    return resolution


def _forge_mismatches(layers: Sequence[Layer], stack: Stack) -> Iterator[Fault]:
    """Faults where a member's own files change its forge, which would send the operator's token elsewhere."""
    merged = table(stack.data.get("forge"))
    fleet = dict(item for layer in layers for item in table(layer.data.get("forge")).items())
    for name in ("provider", "slug", "url"):
        decided = fleet.get(name)
        if name not in merged or (decided is None and name == "provider"):
            continue
        if decided is None or _plain(decided) != _plain(merged[name]):
            message = "the project file decides where a member is; set this there, and remove it here"
            yield stack.place(Fault("forge-mismatch", ("forge", name), message))


def _plain(value: object) -> str:
    return str(value).rstrip("/").lower()


def render_fragment(data: Data) -> bytes:
    """Writes checked settings as TOML. The same settings always give the same bytes."""
    return (_HEADER + "".join(_table_lines((), data))).encode()


# tomlkit takes milliseconds over a document, which is too slow for a large fleet.
def _table_lines(path: tuple[str, ...], data: Data, *, in_array: bool = False) -> Iterator[str]:
    items = sorted(data.items())
    pairs = [(name, value) for name, value in items if not _has_header(value)]
    if path and (pairs or in_array or not data):
        header = toml_key(path)
        yield f"\n[[{header}]]\n" if in_array else f"\n[{header}]\n"
    for name, value in pairs:
        canonical = _CANONICAL.get((len(path), name))
        yield f"{toml_key((name,))} = {toml_value(canonical(value) if canonical else value)}\n"
    for name, value in items:
        if isinstance(value, dict):
            yield "".join(_table_lines((*path, name), value)) if path else _top_table(name, json.dumps(value))
        elif _has_header(value):
            for entry in value:
                yield from _table_lines((*path, name), entry, in_array=True)


@lru_cache(maxsize=256)
def _top_table(name: str, as_json: str) -> str:
    """The text of a top-level table. Most members have the same ones, and JSON makes a table a cache key."""
    return "".join(_table_lines((name,), json.loads(as_json)))


def _has_header(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and bool(value) and isinstance(value[0], dict))
