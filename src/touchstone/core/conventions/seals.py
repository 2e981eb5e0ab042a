"""The trailer of a commit that proposes settings or a brief. Its digest tells whether a person has changed it."""

import hashlib
import re
from collections.abc import Sequence

ALONE = "proposal"
"""The kind of a commit that is the only one on its branch."""
TRAILER = re.compile(r"^Touchstone-Sync: (\w+) (\w+)$", re.MULTILINE)


def sealed(text: str, kind: str, tree: str, parents: Sequence[str]) -> str:
    return f"{text}Touchstone-Sync: {kind} {seal_of(tree, *parents, text)}\n"


def seal_of(*texts: str) -> str:
    return hashlib.sha256(" ".join(" ".join(texts).split()).encode(errors="replace")).hexdigest()[:12]
