"""Writes YAML for Compose and Kubernetes.

The emitter is given events, since PyYAML's representer takes longer over a large fleet than all else in `sync`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import yaml
from yaml.events import Event, ScalarEvent

MERGE = object()
"""YAML's merge key, `<<`. Its value is a `Shared` mapping, whose entries the enclosing mapping inherits."""

_STRING = "tag:yaml.org,2002:str"
_MAPPING_START, _MAPPING_END = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_SEQUENCE_START, _SEQUENCE_END = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()
_WORDS = {MERGE: "<<", None: "null", True: "true", False: "false"}


@dataclass(frozen=True)
class Shared:
    """A mapping that is written once, and referred to by `name` from then on."""

    name: str
    entries: Mapping[str, object]


def dump(documents: Iterable[object], *, several: bool = False) -> str:
    events: list[Event] = [yaml.StreamStartEvent()]
    for document in documents:
        events.append(yaml.DocumentStartEvent(explicit=several))
        _add(document, events, set())
        events.append(yaml.DocumentEndEvent())
    return str(yaml.emit([*events, yaml.StreamEndEvent()], Dumper=yaml.CSafeDumper, allow_unicode=True, width=1 << 20))


def _add(value: object, events: list[Event], anchors: set[str], start: Event = _MAPPING_START) -> None:
    if isinstance(value, dict):
        events.append(start)
        for key, item in value.items():
            events.append(_scalar(key))
            if type(item) is str:
                events.append(_scalar(item))
            else:
                _add(item, events, anchors)
        events.append(_MAPPING_END)
    elif isinstance(value, list):
        events.append(_SEQUENCE_START)
        for item in value:
            _add(item, events, anchors)
        events.append(_SEQUENCE_END)
    elif not isinstance(value, Shared):
        events.append(_scalar(value))
    elif value.name in anchors:
        events.append(yaml.AliasEvent(value.name))
    else:
        anchors.add(value.name)
        _add(value.entries, events, anchors, yaml.MappingStartEvent(value.name, None, True))


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: object) -> ScalarEvent:
    if isinstance(value, str):
        style = '"' if _is_ambiguous(value) else None
        return ScalarEvent(None, _STRING, (not style, True), value, style=style)
    return ScalarEvent(None, None, (True, False), str(value) if type(value) is int else _WORDS[value])


def _is_ambiguous(text: str) -> bool:
    """Compose and kubectl read more words as numbers and booleans than PyYAML does, such as `1e3` and `y`."""
    if len(text) <= 1 or text.lstrip("+-._")[:1].isdigit():
        return True
    if "/" in text or (text[0].isalpha() and len(text) > len("false")):
        return False
    patterns = yaml.resolver.Resolver.yaml_implicit_resolvers.get(text[0])
    return bool(patterns and any(pattern.match(text) for _, pattern in patterns))
