"""Decides whether a new file belongs to a change, or was left by a tool or a test run."""

import posixpath
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import pairwise

from touchstone.core.test_paths import is_test_path

_CACHE = re.compile(
    r"(?:^|/)(?:(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|\.hypothesis|\.tox|\.nox|\.cache|\.nyc_output|\.gradle"
    r"|[^/]*\.egg-info)/|(?:node_modules|\.venv)(?:/|\Z)"
    r"|(?:nohup\.out|\.DS_Store|\.coverage(?:\.[^/]*)?|\.eslintcache|[^/]*\.(?:pyc|tsbuildinfo))\Z)"
)
_LEFTOVER = re.compile(r"^(?:scratch|tmp)/|(?:\.(?:orig|rej|bak|tmp|swp|log)|~)\Z")
_BACKUP = re.compile(r"(.*/)?(?:\.([^/]+)\.swp|([^/]+)(?:\.(?:orig|rej|bak|tmp)|~))", re.DOTALL)
_BUILD_OUTPUT = re.compile(
    r"(?:^|/)(?:_?build|dist|target|out|bin|obj|coverage|htmlcov|venv|\.next|\.nuxt|\.svelte-kit|\.turbo)/"
    r"|\.(?:o|a|so|dylib|dll|exe|class|map|gcda|gcno)\Z"
)
_DATA_FOLDER = re.compile(
    r"(?i)(?:^|/)_*(?:(?:test[_-]?)?(?:data|files)|fixtures?|samples?|examples?|goldens?|snapshots?|expected|inputs?"
    r"|resources|assets|cases|corpus|docs?)_*/"
)
_WORD = re.compile(r"[\w.@+~/-]+")


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def is_leftover(path: str) -> bool:
    """By its name: a log, a backup or a scratch file."""
    return bool(_LEFTOVER.search(path))


def is_build_output(path: str) -> bool:
    """By its name, which says so only of a file that is also ignored."""
    return bool(_BUILD_OUTPUT.search(path))


def is_test_data(path: str) -> bool:
    return is_test_path(path) and bool(_DATA_FOLDER.search(path))


def names_in(text: str) -> set[str]:
    """The file names that a text may refer to, and each `folder/module` that it may import."""
    names = set()
    for word in set(_WORD.findall(text)):
        names.add(word.rstrip(".").rpartition("/")[2])
        steps = re.split(r"[./]", word)
        names.update(map("/".join, pairwise(steps)))
    return names


def kinds_of(paths: Iterable[str]) -> set[tuple[str, str]]:
    """Each file's folder and suffix. A file with no suffix, such as `.gitkeep`, is of no kind."""
    return {(posixpath.dirname(path), suffix) for path in paths if (suffix := posixpath.splitext(path)[1])}


@dataclass(frozen=True)
class Evidence:
    """What shows that a file is meant, although it is ignored or is named like a leftover."""

    existing: Container[str]
    staged: Container[str]
    named: Container[str]
    """The result of `names_in` for what the change adds."""
    tracked_kinds: Container[tuple[str, str]]
    """The result of `kinds_of` for tracked files that are themselves ignored or named like leftovers."""
    staged_by_name: bool
    """Some of the change is not staged, so `git add --all` was not used."""
    ignore_rules_edited: bool

    def wants(self, path: str, rule: str | None) -> bool:
        """`rule` is the pattern that ignores the file, if one does."""
        if path in self.staged and rule and not self.ignore_rules_edited:
            return True  # That took `git add --force`.
        if is_cache(path) or self._is_backup(path):
            return False
        folder, name = posixpath.split(path)
        output = rule is not None and is_build_output(path)
        if self._has_tracked_kind(path, or_above=rule is not None and "*" not in rule and not output):
            return True
        if output or (rule and posixpath.basename(rule) == name):
            return False
        if name in self.named or f"{posixpath.basename(folder)}/{name.partition('.')[0]}" in self.named:
            return True
        if rule:
            # A rule such as `tests/data/*.out` was written for this very place, and `*.log` was not.
            return rule.startswith("*") and "/" not in rule.removeprefix("**/") and is_test_data(path)
        in_source = folder.partition("/")[0] not in ("", "scratch", "tmp")
        if path in self.staged:
            return in_source or self.staged_by_name
        return in_source and bool(_DATA_FOLDER.search(path))

    def _has_tracked_kind(self, path: str, *, or_above: bool) -> bool:
        folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
        while folder and (folder, suffix) not in self.tracked_kinds:
            folder = posixpath.dirname(folder) if or_above else ""
        return bool(folder)

    def _is_backup(self, path: str) -> bool:
        match = _BACKUP.fullmatch(path)
        return match is not None and (match[1] or "") + (match[2] or match[3]) in self.existing
