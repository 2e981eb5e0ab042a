"""Splits a patch into its source and its tests, and builds the trees that have one without the other."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from touchstone.core.patches import false_proofs, inline_tests
from touchstone.core.patches.code_text import Edit, changes_behaviour, is_document, language_of, renamed
from touchstone.core.patches.doctests import with_doctests_of
from touchstone.core.patches.risk import ABSENT, EXECUTABLE, FILE
from touchstone.core.patches.test_paths import (
    configures_tests,
    is_in_data_folder,
    is_test_path,
    may_configure_tests,
)
from touchstone.core.patches.test_text import tests_in
from touchstone.core.patches.weakening import changes_selection
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_MOST_SEARCHES = 50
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
    def of(cls, mirror: Mirror, changes: Changes, reported: Container[str]) -> "PatchParts":
        """`reported` are the files in which a runner found tests."""
        parts = cls(mirror, changes)
        for edit in parts._whole:
            parts._place(edit, edit.path in reported)
        # With no other source, such a file is itself the fix.
        if any(language_of(edit.path) and not _is_set_up(edit.path) for edit in parts.source):
            doubtful = [edit for edit in parts.source if _may_serve_tests(edit.path)][:_MOST_SEARCHES]
            for edit in (edit for edit in doubtful if parts._serves_only_tests(edit.path)):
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
        written = {word for edit in self.tests for line in edit.added() for word in re.findall(r"\w+", line)}
        return false_proofs.new_names(self.behaviour) & written

    def files_with(self, words: Collection[str]) -> set[str]:
        """The files, after the change, that hold any of the words."""
        patterns = [part for word in words for part in ("-e", word)]
        search = ("grep", "-I", "-l", "-z", "-w", "-F", *patterns, self.changes.tree)
        found = self.mirror.git.attempt(*search).stdout if words else b""
        return {row.partition(":")[2] for row in found.decode(errors="replace").split("\0") if row}

    def with_old_tests(self) -> str:
        return self._base_with(self.source)

    def with_old_source(self, *, decoys: bool = False) -> str:
        """With `decoys`, the fix's lines stand there as comments, so a test that searches for them passes."""
        tree = self._base_with(self.tests)
        return (
            self._rewritten(tree, lambda e, old: old + false_proofs.as_comments(e.path, e.added())) if decoys else tree
        )

    def disguised(self, names: set[str], *, decoys: bool) -> str:
        """The whole change, behaving as it does, but with other `names` and the lines that it removed as comments."""

        def rewrite(edit: Edit, content: bytes) -> bytes:
            comments = false_proofs.as_comments(edit.path, edit.removed() if decoys else ())
            return false_proofs.with_other_names(content, names) + comments

        return self._rewritten(self.changes.tree, rewrite)

    def _place(self, edit: Edit, is_reported: bool) -> None:
        path, old, new = edit
        if is_test_path(path) or _sets_up_tests(edit):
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

    def _serves_only_tests(self, path: str) -> bool:
        name = posixpath.basename(path)
        word = posixpath.splitext(name)[0] if language_of(path) else name
        users = {user for user in self.files_with({word}) - {path} if not is_document(user)}
        tests = {user for user in users if is_test_path(user) or configures_tests(user)}
        if language_of(path) and not is_in_data_folder(path):
            return any(map(may_configure_tests, users)) and not any(map(language_of, users - tests))
        return users == tests and (bool(tests) or is_in_data_folder(path))

    def _base_with(self, edits: Iterable[Edit]) -> str:
        files, texts = self._patched_files, {edit.path: edit.new for edit in edits}
        objects = self.mirror.write_objects({path: text.encode() for path, text in texts.items() if path in self.mixed})
        absent = f"{ABSENT} {'0' * len(self.changes.tree)}"
        entries = {path: files.get(path, absent).partition(" ") for path in texts}
        chosen = {path: (mode, objects.get(path, name)) for path, (mode, _, name) in entries.items()}
        return self.mirror.tree_with_entries(self.changes.base, chosen)

    def _rewritten(self, tree: str, rewrite: Callable[[Edit, bytes], bytes]) -> str:
        files = self.mirror.files(tree)
        code = [
            e for e in self.behaviour if language_of(e.path) and files.get(e.path, "").startswith((FILE, EXECUTABLE))
        ]
        entries = {edit.path: files[edit.path].split() for edit in code}
        contents = self.mirror.read_objects({name for _, name in entries.values()})
        objects = self.mirror.write_objects({e.path: rewrite(e, contents[entries[e.path][1]]) for e in code})
        return self.mirror.tree_with_entries(tree, {path: (entries[path][0], name) for path, name in objects.items()})

    @cached_property
    def _whole(self) -> list[Edit]:
        changes = self.changes
        return [Edit(each.path, changes.old_text(each.path), changes.new_text(each.path)) for each in changes.files]

    @cached_property
    def _patched_files(self) -> Mapping[str, str]:
        return self.mirror.files(self.changes.tree)


def _is_set_up(path: str) -> bool:
    return language_of(path) == "javascript" and "setup" in posixpath.basename(path).lower()


def _may_serve_tests(path: str) -> bool:
    is_data = not (language_of(path) or may_configure_tests(path) or is_document(path))
    return is_data or is_in_data_folder(path) or _is_set_up(path)


def _sets_up_tests(edit: Edit) -> bool:
    """Of a manifest, whether the part that a test runner reads has changed."""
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
        return document.get("tool", {}).get("pytest"), document.get("project", {}).get("entry-points", {}).get(
            "pytest11"
        )
    return text
