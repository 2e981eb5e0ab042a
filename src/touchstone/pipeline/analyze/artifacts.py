"""Checks the document that a phase gives."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.config.phases import json_artifacts
else:
    json_artifacts = LazyModule("touchstone.config.phases.json_artifacts")

_LONGEST = 100_000
_FENCED = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]+(.*)$", re.MULTILINE)


def artifact_fault(text: str, headings: Sequence[str], schema: str | None) -> str | None:
    if not text.strip() or len(text) > _LONGEST:
        return f"it must have from 1 to {_LONGEST:,} characters"
    if schema is not None:
        return json_artifacts.document_fault(text, schema)
    filled = _filled_headings(_FENCED.sub("code", text))
    lacking = [heading for heading in headings if _plain(heading) not in filled]
    return f'it has nothing under a heading "{lacking[0]}"' if lacking else None


def _filled_headings(text: str) -> set[str]:
    found, filled = list(_HEADING.finditer(text)), set()
    for index, heading in enumerate(found):
        end = next((later.start() for later in found[index + 1 :] if len(later[1]) <= len(heading[1])), len(text))
        if text[heading.end() : end].strip():
            filled.add(_plain(heading[2]))
    return filled


def _plain(heading: str) -> str:
    return heading.strip("#*: \t\r").casefold()
