"""The fleet's files that one member is sent. Its fragment lists them, so a changed file is a changed fragment."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.config.briefs import review_brief_path
from touchstone.config.files import Files

FOLDER = ".touchstone/fleet/"
_LISTED = re.compile(r"^# Comes with (.+) \([0-9a-f]{12}\)$", re.MULTILINE)


@dataclass(frozen=True)
class Delivery:
    """`contents` are by their path in the member, and `source` is the project's folder."""

    contents: Mapping[str, bytes] = field(default_factory=dict)
    source: Path = Path()

    def listing(self) -> bytes:
        """The fragment's last lines."""
        digests = ((path, hashlib.sha256(content).hexdigest()[:12]) for path, content in sorted(self.contents.items()))
        lines = "".join(f"# Comes with {path} ({digest})\n" for path, digest in digests)
        return f"\n{lines}".encode() if lines else b""

    def leftovers(self, fragment: bytes) -> set[str]:
        """What an earlier fragment came with, and any reviewer's brief that would pass for the fleet's."""
        listed = map(posixpath.normpath, _LISTED.findall(fragment.decode(errors="replace")))
        paths = {*listed, *filter(None, map(review_brief_path, self.contents))}
        return {path for path in paths if path.startswith(FOLDER) and path not in self.contents}


@dataclass(frozen=True)
class DeliveredFiles:
    """A member's files as they are once it is synced. Messages name the operator's copy."""

    beneath: Files
    delivery: Delivery

    def read(self, path: str) -> bytes | None:
        name = posixpath.normpath(path)
        return self.delivery.contents.get(name) if name.startswith(FOLDER) else self.beneath.read(path)

    def describe(self, path: str) -> str:
        if path in self.delivery.contents:
            return str(self.delivery.source / path.removeprefix(FOLDER))
        return self.beneath.describe(path)
