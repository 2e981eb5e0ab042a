"""Files as they would be after a change, so that it can be loaded before it is written."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from touchstone.config.files import Files
from touchstone.config.toml.document import decode, encode
from touchstone.config.toml.edits import Set


@dataclass(frozen=True)
class StagedFiles:
    beneath: Files
    changes: Mapping[str, bytes]

    def read(self, path: str) -> bytes | None:
        name = posixpath.normpath(path)
        return self.changes[name] if name in self.changes else self.beneath.read(path)

    def describe(self, path: str) -> str:
        return self.beneath.describe(path)


def with_link(content: bytes, key: str, layer: str) -> bytes:
    """A valid configuration with one line more, under `version`. Every other byte stays as it was."""
    text = Set((key,), layer, after="version").rewrite(decode(content, layer))
    return encode(text, like=content)
