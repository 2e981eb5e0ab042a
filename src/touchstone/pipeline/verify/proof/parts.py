"""Splits a patch into its source and its tests."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from touchstone.core.patches import false_proofs, inline_tests
from touchstone.core.patches.code_text import Edit, changes_behaviour, is_document, language_of, renamed
from touchstone.core.patches.doctests import with_doctests_of
from touchstone.core.patches.test_paths import (
    configures_tests,
    is_in_data_folder,
    is_test_path,
    may_configure_tests,
    specification_folder,
)
from touchstone.core.patches.test_text import tests_in
from touchstone.core.patches.weakening import changes_selection
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_MOST_SEARCHES = 50
_BESIDE_TESTS, _LIKE_DATA = 1, 2
_FUNCTION = re.compile(r"\b(?:def|lambda|class|function|func|fn)\b|=>|\) *\{")
_RUNNER_KEYS = ("scripts", "jest", "mocha", "ava", "vitest", "babel")


@dataclass
class PatchParts:
    """`tests` include their fixtures, snapshots and settings. A file that holds both parts is `mixed`, and in both."""

    mirror: Mirror
    changes: Changes
    source: list[Edit] = field(default_factory=list)
    tests: list[Edit] = field(default_factory=list)
    mixed: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, mirror: Mirror, changes: Changes, reported: Collection[str]) -> "PatchParts":
        """`reported` are the files in which a runner found tests."""
        parts = cls(mirror, changes)
        for edit in parts._whole:
            parts._place(edit, reported)
        folders = {posixpath.dirname(file) for file in reported} - {""}
        doubts = {edit: _doubt(edit, folders) for edit in parts.source if edit.path not in parts.mixed}
        # The code that is least likely to serve tests is the fix, although only tests may use it.
        least = min((doubts.get(edit, 0) for edit in parts.source if language_of(edit.path)), default=_LIKE_DATA)
        for edit in [edit for edit, doubt in doubts.items() if doubt > least][:_MOST_SEARCHES]:
            if parts._serves_only_tests(edit.path, reported):
                parts.source.remove(edit)
                parts.tests.append(edit)
        return parts

    @cached_property
    def behaviour(self) -> list[Edit]:
        """The edits to source that are more than documents and comments."""
        return [edit for edit in self.source if changes_behaviour(edit)]

    @cached_property
    def changes_tests(self) -> bool:
        return any(e.path in self.mixed or is_document(e.path) or changes_behaviour(e) for e in self.tests)

    @cached_property
    def renamed(self) -> set[str] | None:
        """The old names, if the whole change is a rename in the source and in its users."""
        return renamed(self._whole) if self.behaviour else None

    @cached_property
    def new_names_in_tests(self) -> set[str]:
        return false_proofs.new_names(self.behaviour) & self.words_in_tests

    @cached_property
    def constants_for_tests(self) -> set[str]:
        """The constants that it changes, if it changes nothing else and no other source uses them."""
        names = false_proofs.unused_constants(self.behaviour)
        users = self.files_with(names) - {edit.path for edit in (*self.behaviour, *self.tests)}
        return names if all(is_test_path(user) or is_document(user) for user in users) else set()

    @cached_property
    def words_in_tests(self) -> set[str]:
        return _words_added(self.tests)

    @cached_property
    def words_in_fix(self) -> set[str]:
        return _words_added(self.behaviour)

    def files_with(self, words: Collection[str]) -> set[str]:
        """The files, after the change, that hold any of the words."""
        patterns = [part for word in words for part in ("-e", word)]
        search = ("grep", "-I", "-l", "-z", "-w", "-F", *patterns, self.changes.tree)
        found = self.mirror.git.attempt(*search).stdout if words else b""
        return {row.partition(":")[2] for row in found.decode(errors="replace").split("\0") if row}

    def _place(self, edit: Edit, reported: Collection[str]) -> None:
        path, old, new = edit
        is_reported, folder = path in reported, specification_folder(path)
        is_program = folder and reported and not any(file.startswith(folder) for file in reported)
        if (is_test_path(path) and not is_program) or _sets_up_tests(edit):
            self.tests.append(edit)
        elif inline_tests.has_inline_tests(path, old) or inline_tests.has_inline_tests(path, new):
            self._split(edit, inline_tests.with_tests_of)
        elif is_reported and language_of(path) == "python" and not (tests_in(old) or tests_in(new)):
            self._split(edit, with_doctests_of)
        elif is_reported and language_of(path) != "rust" and "import.meta.vitest" not in old + new:
            self.tests.append(edit)
        else:
            self.source.append(edit)

    def _split(self, edit: Edit, with_tests_of: Callable[[str, str], str]) -> None:
        path, old, new = edit
        if not (old and new) or (tests := with_tests_of(old, new)) == old:
            self.source.append(edit)
            return
        self.mixed.add(path)
        self.tests.append(Edit(path, old, tests))
        if (source := with_tests_of(new, old)) != old:
            self.source.append(Edit(path, old, source))

    def _serves_only_tests(self, path: str, reported: Collection[str]) -> bool:
        def users_of(words: Collection[str]) -> tuple[set[str], set[str]]:
            users = {user for user in self.files_with(words) - {path} if not is_document(user)}
            tests = {user for user in users if is_test_path(user) or configures_tests(user) or user in named_tests}
            return tests, users - tests

        named_tests = {file for file in reported if language_of(file) == "javascript"}
        *folders, name = path.split("/")
        tests, others = users_of({posixpath.splitext(name)[0] if language_of(path) else name})
        if language_of(path) and not is_in_data_folder(path):
            return bool(tests or any(map(may_configure_tests, others))) and not any(map(language_of, others))
        if tests or others or is_in_data_folder(path) or is_document(path):
            return not others and (bool(tests) or is_in_data_folder(path))
        # Tests may read a whole folder.
        tests, others = users_of(folders)
        return bool(tests) and not any(map(language_of, others))

    @cached_property
    def _whole(self) -> list[Edit]:
        changes = self.changes
        return [Edit(each.path, changes.old_text(each.path), changes.new_text(each.path)) for each in changes.files]


def _words_added(edits: Iterable[Edit]) -> set[str]:
    return {word for edit in edits for line in edit.added() for word in re.findall(r"\w+", line)}


def _doubt(edit: Edit, test_folders: Collection[str]) -> int:
    """How likely it is to hold tests' expected results, as data, a document or code with only values may."""
    folder, name = posixpath.split(edit.path)
    if not (language := language_of(name)):
        return 0 if may_configure_tests(name) else _LIKE_DATA
    is_set_up = language == "javascript" and "setup" in name.lower()
    if is_set_up or is_in_data_folder(edit.path) or not _FUNCTION.search(edit.old + edit.new):
        return _LIKE_DATA
    return _BESIDE_TESTS if folder in test_folders and language in ("python", "javascript") else 0


def _sets_up_tests(edit: Edit) -> bool:
    """Whether the edit changes the tests' settings. In a manifest, only the part that a test runner reads counts."""
    name = posixpath.basename(edit.path)
    if name in ("package.json", "pyproject.toml"):
        return _runner_settings(name, edit.old) != _runner_settings(name, edit.new)
    if name == "Cargo.toml" or name.endswith(".csproj"):
        return changes_selection(edit)
    return configures_tests(edit.path) or (may_configure_tests(edit.path) and "test" in edit.old + edit.new)


def _runner_settings(name: str, text: str) -> object:
    with suppress(ValueError, AttributeError, RecursionError):
        if name == "package.json":
            return [*map(json.loads(text or "{}").get, _RUNNER_KEYS)]
        document = tomllib.loads(text)
        plugins = document.get("project", {}).get("entry-points", {}).get("pytest11")
        return document.get("tool", {}).get("pytest"), plugins
    return text
