"""Decides whether a new file belongs to a change, or was left by a tool or a test run."""

import posixpath
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from touchstone.core.patches.test_paths import is_test_path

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
_SOURCE = re.compile(
    r"\.(?:pyi?|rb|php|go|rs|java|kt|scala|swift|cs|c|cc|cpp|h|hpp|exs?|lua|sh|vue|(?<!\.d\.)[cm]?tsx?)\Z"
)
# A build writes these too, so in a build's folder the suffix shows nothing.
_SOURCE_OR_OUTPUT = re.compile(r"\.(?:[cm]?jsx?|s?css)\Z")


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def is_leftover(path: str) -> bool:
    """Whether the path is named like a log, a backup or a scratch file."""
    return bool(_LEFTOVER.search(path))


def is_build_output(path: str) -> bool:
    """Whether the path is named like a build's output. Trust this only for a file that is also ignored."""
    return bool(_BUILD_OUTPUT.search(path))


def is_test_data(path: str) -> bool:
    return is_test_path(path) and bool(_DATA_FOLDER.search(path))


def names_in(text: str) -> set[str]:
    """The names of the files, folders and modules that a text may refer to."""
    names = set()
    for word in set(_WORD.findall(text)):
        names.add(word.rstrip(".").rpartition("/")[2])
        names.update(re.split(r"[./]", word))
    return names


def kinds_of(paths: Iterable[str]) -> set[tuple[str, str]]:
    """Each file's kind, as its folder and suffix. A file with no suffix, such as `.gitkeep`, is left out."""
    return {(posixpath.dirname(path), suffix) for path in paths if (suffix := posixpath.splitext(path)[1])}


def _is_exact(rule: str, name: str) -> bool:
    return posixpath.basename(rule) == name


@dataclass(frozen=True)
class Evidence:
    """Facts that show whether the agent meant to add a file that is ignored or named like a leftover."""

    existing: Container[str]
    existing_names: Container[str]
    """The last part of each path in `existing`."""
    staged: Container[str]
    named: Container[str]
    """The result of `names_in` for what the change adds."""
    tracked_kinds: Container[tuple[str, str]]
    """The result of `kinds_of` for tracked files that are themselves ignored or named like leftovers."""
    staged_by_name: bool
    """Some of the change is not staged, so `git add --all` was not used."""
    ignore_rules_edited: bool

    def wants(self, path: str, rule: str | None) -> bool:
        """Whether the file belongs in the change. `rule` is the pattern that ignores it, if one does."""
        if path in self.staged and rule and not self.ignore_rules_edited:
            return True  # Only `git add --force` stages an ignored file.
        if is_cache(path) or self._is_backup(path):
            return False
        folder, name = posixpath.split(path)
        output = rule is not None and is_build_output(path)
        if self._has_tracked_kind(path, or_above=rule is not None and "*" not in rule and not output):
            return True
        if rule:
            return not _is_exact(rule, name) and self._overrides(rule, path)
        if self._is_named(path):
            return True
        in_source = folder.partition("/")[0] not in ("", "scratch", "tmp")
        if path in self.staged:
            return in_source or self.staged_by_name
        return in_source and bool(_DATA_FOLDER.search(path))

    def may_be_needed(self, path: str, rule: str | None) -> bool:
        """For an ignored file that stays out: whether the change might be broken without it."""
        if rule is None or is_cache(path) or self._is_backup(path) or _is_exact(rule, posixpath.basename(path)):
            return False
        return not is_build_output(path) and (self._is_source(path) or self._is_named(path))

    def _overrides(self, rule: str, path: str) -> bool:
        """Whether the file belongs in the change although `rule` ignores it.

        Code also names the files that it writes, such as `.env.local`, so outside the tests a mention is not enough.
        """
        if "*" not in rule and self._is_source(path):
            steps = path.split("/")
            module = steps[-1].partition(".")[0]
            return steps[-2] in self.named and (module in self.named or module in ("__init__", "index", "mod"))
        # A rule such as `tests/data/*.out` was written for this very place, and `*.log` was not.
        is_general = rule.startswith("*") and "/" not in rule.removeprefix("**/") and not is_build_output(path)
        return is_general and is_test_path(path) and (is_test_data(path) or self._is_named(path))

    def _is_source(self, path: str) -> bool:
        if is_build_output(path):
            return bool(_SOURCE.search(path)) and posixpath.basename(path) not in self.existing_names
        return bool(_SOURCE.search(path) or _SOURCE_OR_OUTPUT.search(path))

    def _is_named(self, path: str) -> bool:
        """Whether the change mentions the file. A test may mention only the folder of its inputs."""
        *folders, name = path.split("/")
        return name in self.named or (len(folders) > 1 and is_test_path(path) and folders[-1] in self.named)

    def _has_tracked_kind(self, path: str, *, or_above: bool) -> bool:
        folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
        while folder and (folder, suffix) not in self.tracked_kinds:
            folder = posixpath.dirname(folder) if or_above else ""
        return bool(folder)

    def _is_backup(self, path: str) -> bool:
        match = _BACKUP.fullmatch(path)
        return match is not None and (match[1] or "") + (match[2] or match[3]) in self.existing
