"""What a sync changes in effect: the settings that a member loads now, against those it would load."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from touchstone.config.checks.faults import dotted
from touchstone.config.files import Files
from touchstone.config.loader import resolve
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import Settings
from touchstone.config.toml.lines import Key
from touchstone.core.errors import ConfigError
from touchstone.fleet.project.member import own_document

_as_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Difference:
    """None stands for a setting that has no value."""

    field: str
    before: object
    after: object


def differences(files: Files, synced: Settings) -> list[Difference]:
    """A table that comes or goes, such as a loop, is shown without the values that it leaves to their defaults."""
    present = _loaded(files)
    written = _values(present, only_written=True) | _values(synced, only_written=True)
    before, after = (_values(present), _values(synced)) if present else ({}, written)
    keys = sorted((before.keys() & after.keys()) | written.keys(), key=dotted)
    found = (Difference(dotted(key), before.get(key), after.get(key)) for key in keys)
    return [each for each in found if each.before != each.after and each.field != "version"]


def diff_lines(found: Sequence[Difference]) -> list[str]:
    return [
        f"{sign} {each.field} = {_as_json(value)}"
        for each in found
        for sign, value in (("-", each.before), ("+", each.after))
        if value is not None
    ]


def _loaded(files: Files) -> Settings | None:
    """Nothing is in effect where the files are absent or do not load."""
    try:
        own = own_document(files)
        return resolve(own, CONFIG_NAME, files).settings if own else None
    except ConfigError:
        return None


def _values(settings: Settings | None, *, only_written: bool = False) -> dict[Key, object]:
    if settings is None:
        return {}
    data = settings.model_dump(mode="json", exclude_unset=only_written, exclude={"extends", "generated"})
    return dict(_leaves(data, ()))


def _leaves(node: object, key: Key) -> Iterator[tuple[Key, object]]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _leaves(child, (*key, name))
    elif isinstance(node, list) and node and isinstance(node[0], dict):
        for index, child in enumerate(node):
            yield from _leaves(child, (*key, index))
    else:
        yield key, node
