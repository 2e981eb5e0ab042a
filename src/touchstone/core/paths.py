"""Path patterns. A pattern that protects is matched loosely, and one that permits is matched strictly."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    import pathspec
else:
    pathspec = LazyModule("pathspec")


def protects(patterns: Iterable[str], path: str) -> bool:
    """Ignores case, as some checkouts do, and takes a pattern as gitignore, shell glob or literal path."""
    name = _folded(path)
    return any(
        is_under(name, pattern) or (_may_match(pattern, name) and _matches(pattern, name))
        for pattern in (_tidy(_folded(pattern)) for pattern in patterns)
    )


def permits(patterns: Iterable[str], path: str) -> bool:
    """A pattern starts at the repository's root, unless it is a bare glob such as `*.md`."""
    return any(
        is_under(path, pattern) or _gitignore(pattern if _is_bare_glob(pattern) else f"/{pattern.lstrip('/')}", path)
        for pattern in map(_tidy, patterns)
    )


def is_under(path: str, folder: str) -> bool:
    root = folder.strip("/")
    return root in ("", ".") or path == root or path.startswith(f"{root}/")


def within(folder: str, pattern: str) -> str:
    """A pattern that is relative to `folder`, made relative to the repository."""
    if folder.strip("/") in ("", "."):
        return pattern
    depth = "**/" if _is_bare_glob(pattern) else ""
    return f"{_tidy(folder).strip('/')}/{depth}{_tidy(pattern).lstrip('/')}"


def _may_match(pattern: str, path: str) -> bool:
    """Avoids compiling most patterns: a path can match only if it contains all of the pattern's literal parts."""
    return all(part in path for part in re.split(r"(?s)\[.*|[*?/]", pattern))


def _matches(pattern: str, path: str) -> bool:
    return fnmatchcase(path, pattern) or _gitignore(pattern, path)


def _is_bare_glob(pattern: str) -> bool:
    return "*" in pattern and "/" not in pattern


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _tidy(pattern: str) -> str:
    return pattern.strip().replace("\\", "/").removeprefix("./")


def _gitignore(pattern: str, path: str) -> bool:
    return _spec(pattern).match_file(path)


@cache
def _spec(pattern: str) -> "pathspec.GitIgnoreSpec":
    # One pattern at a time, and with "!" and "#" as plain characters, so none can cancel another.
    return pathspec.GitIgnoreSpec.from_lines([f"\\{pattern}" if pattern.startswith(("!", "#")) else pattern])
