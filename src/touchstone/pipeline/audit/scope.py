"""Decides which files a loop audits."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from touchstone.config.files import BUILTIN
from touchstone.config.loop import Loop
from touchstone.core.paths import is_under, permits
from touchstone.ports.repository_map import RepositoryMap

_NEVER_ENDINGS = (
    *(".lock", ".lockb", "-lock.json", "-lock.yaml", ".min.js", ".min.css", ".map", ".snap", ".po", ".mo", ".csv"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".ico", ".pdf", ".mp3", ".mp4", ".wav"),
    *(".woff", ".woff2", ".otf", ".ttf", ".eot", ".zip", ".gz", ".tgz", ".whl", ".jar", ".dll", ".so", ".exe", ".bin"),
)
_NEVER_FOLDERS = frozenset({"node_modules", "vendor", "third_party", ".touchstone"})
_NEVER_NAMES = frozenset({"go.sum", "touchstone.toml"}) | {
    f"{name}{ending}" for name in ("LICENSE", "CHANGELOG") for ending in ("", ".md", ".rst", ".txt")
}
_HARNESS_REVIEW, _TEST_COVERAGE = f"{BUILTIN}harness-review", f"{BUILTIN}test-coverage"
_SUBJECTS = {
    "document": re.compile(r"\b(docs?|documentation|documents?|readme|guides?|manual|tutorials?)\b", re.IGNORECASE),
    "test": re.compile(r"\btests?\b", re.IGNORECASE),
    "example": re.compile(r"\b(examples?|samples?)\b", re.IGNORECASE),
}
# The reason that the repository map gives for leaving out a file in a language that it does not know.
_UNKNOWN_LANGUAGE = "other kind of file"
_HEADING = re.compile(r"^#+ .*", re.MULTILINE)


def is_about_source(loop: Loop) -> bool:
    """Whether the brief is known to look at nothing but source code."""
    return loop.settings.brief.startswith(BUILTIN) and loop.settings.brief != _HARNESS_REVIEW


def is_worth_auditing(path: str) -> bool:
    *folders, name = path.split("/")
    return _NEVER_FOLDERS.isdisjoint(folders) and name not in _NEVER_NAMES and not name.endswith(_NEVER_ENDINGS)


def within_targets(loop: Loop, paths: Collection[str]) -> list[str]:
    folders = {os.path.normpath(target.path) for target in loop.targets.values()}
    inside = paths if "." in folders else [path for path in paths if any(is_under(path, each) for each in folders)]
    return list(filter(is_worth_auditing, inside))


def files_to_audit(loop: Loop, brief: str, paths: Sequence[str], found: RepositoryMap) -> list[str]:
    """The source among `paths`, and the other files that the brief or the loop's scope is about.

    If there are none, it is every text file that is neither generated nor vendored.
    """
    roles = {path: file.role for path in paths if (file := found.files.get(path)) and file.size}
    wanted = _roles_named(loop, brief)
    chosen = {path for path, role in roles.items() if role in wanted}
    for patterns in filter(None, (loop.settings.confine_to, loop.settings.require_change_under)):
        inside = {path for path in roles if permits(patterns, path)}
        if any(roles[path] == "source" for path in inside):
            chosen = chosen & inside or inside
        elif loop.settings.brief != _TEST_COVERAGE:
            # To require a test with each change does not make tests the subject.
            chosen |= {path for path in inside if roles[path] != "test" or patterns == loop.settings.confine_to}
    return sorted(chosen or [*roles, *(path for path in paths if found.left_out.get(path) == _UNKNOWN_LANGUAGE)])


def _roles_named(loop: Loop, brief: str) -> set[str]:
    if loop.settings.brief == _HARNESS_REVIEW:
        return {"document"}
    if is_about_source(loop):
        return {"source"}
    heading = _HEADING.search(brief)
    title = f"{loop.name} {PurePosixPath(loop.settings.brief).stem} {heading[0] if heading else ''}".replace("_", " ")
    return {"source", *(role for role, words in _SUBJECTS.items() if words.search(title))}
