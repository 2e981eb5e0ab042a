"""What recent commits say about each file: how often it changed, and how often to fix something."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from touchstone.core import limits
from touchstone.system.mirror import Mirror

COMMITS = 1000
# A commit that touches more is a reformatting or an import, and says little about any one file.
_MOST_FILES = 50
_FIX = re.compile(
    r"\b(?:(?:bug|hot)?fix(?:e[sd]|ing)?|bugs?|regression|crash(?:es)?|panic|leak|incorrect(?:ly)?|wrong|broken"
    r"|prevent|avoid|handle|correct(?:ly)?|revert)\b|修复|修正",
    re.IGNORECASE,
)
_COSMETIC = re.compile(
    r"\b(?:typos?|spelling|lint\w*|format(?:ting)?|style|docs?|docstrings?|comments?)\b", re.IGNORECASE
)


class Touch(NamedTuple):
    """One commit's change to a file. `age` counts the commits since, so no clock is read."""

    age: int
    is_fix: bool
    files: int


def touches(mirror: Mirror, commit: str) -> dict[str, list[Touch]]:
    """The changes to each file, newest first, under the path that it has at `commit`."""
    found: dict[str, list[Touch]] = defaultdict(list)
    today: dict[str, str] = {}
    for age, (subject, changed, moved) in enumerate(_commits(mirror, commit)):
        if len(changed) <= _MOST_FILES:
            touch = Touch(age, bool(_FIX.search(subject)) and not _COSMETIC.search(subject), len(changed))
            for path in changed:
                found[today.get(path, path)].append(touch)
        today |= {old: today.get(new, new) for old, new in moved.items()}
    return dict(found)


def _commits(mirror: Mirror, commit: str) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Each commit's subject, the paths that it changed, and where it moved files to."""
    # Exact renames are found without reading any file. The first commit of a shallow clone seems to add everything.
    options = ("-z", f"-{COMMITS}", "--no-merges", "--name-status", "--find-renames=100%", "--format=%x00%x00%s")
    done = mirror.git.attempt("-c", "log.showRoot=false", "log", *options, commit, "--", max_output=64 * limits.MIB)
    for entry in os.fsdecode(done.stdout).split("\0\0\0"):
        subject, _, rest = entry.lstrip("\0").partition("\0")
        fields, changed, moved = iter(rest.split("\0")), [], {}
        for status in fields:
            if (path := next(fields, "")) and status.lstrip("\n").startswith("R"):
                moved[path] = next(fields, "")
            elif path:
                changed.append(path)
        yield subject, changed, moved
