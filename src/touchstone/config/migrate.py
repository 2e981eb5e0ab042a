"""Plans a file's migration and checks its result, and only then writes it."""

import hashlib
import itertools
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone import __version__
from touchstone.config import versions
from touchstone.config.checks.faults import Fault, credential_faults, settle
from touchstone.config.files import FolderFiles
from touchstone.config.loader import resolve, version_fault
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.toml.document import Document, encode, parse
from touchstone.config.toml.edits import Edit, Set, edited_data, edited_text
from touchstone.core.errors import ConfigError, Problem
from touchstone.system import folders

_GENERATED = """\
# Written by `touchstone config migrate-v2`. Your own settings belong in the file that names this one.

[metadata]
package_version = "{version}"
source_digest = "sha256:{digest}"

[target.repository]
path = "."
profiles = ["generic"]

[[target.repository.validation]]
argv = ["git", "diff", "--check"]
enabled = true
"""


@dataclass(frozen=True)
class Migration:
    file: Path
    version: int
    """The version that the file has now; 0 when it has none."""
    before: bytes
    after: bytes
    notes: list[Problem]
    generated: bytes | None = None

    @property
    def generated_file(self) -> Path:
        return self.file.parent / GENERATED_PATH

    def write(self) -> Path:
        """Writes it, and gives the backup's path. The file is replaced last, so an interrupted write can be redone."""
        backup = self._backup_place()
        folders.replace(backup, self.before, like=self.file)
        if self.generated:
            self.generated_file.parent.mkdir(exist_ok=True)
            folders.replace(self.generated_file, self.generated, like=self.file)
        folders.replace(self.file, self.after)
        return backup

    def _backup_place(self) -> Path:
        numbers = (f".{number}" if number else "" for number in itertools.count())
        places = (self.file.with_name(f"{self.file.name}.v{self.version}{number}.bak") for number in numbers)
        return next(place for place in places if not os.path.lexists(place))


def plan_version_1(file: Path) -> Migration:
    content, document = _read(file)
    if not versions.is_unversioned(document):
        fix = "from version 1, use `touchstone config migrate-v2`" if "version" in document.data else "add version = 2"
        _refuse(document, "version", f"this file is not in the unversioned format, which has repo_path; {fix}")
    if not isinstance(path := document.data["repo_path"], str) or not path.strip():
        _refuse(document, "repo_path", 'write the checkout\'s path, such as "."', "invalid-value")
    edits = list(versions.to_version_1(document.data, FolderFiles(file.parent)))
    _check(file, replace(document, data=edited_data(document.data, edits)), document)
    return _migration(file, 0, content, document, edits)


def plan_version_2(file: Path, timezone: str, hourly_minute: int) -> Migration:
    content, document = _read(file)
    if versions.is_version(document, 2):
        _refuse(document, "version", "this file is at version 2 already; there is nothing to migrate")
    if not versions.is_version(document, 1):
        settle(filter(None, [versions.outdated(document) or version_fault(document, 1)]))
    _check(file, document, document)
    edits = [
        *versions.to_version_2(document.data),
        Set(("generated",), GENERATED_PATH, after="version"),
        Set(("timezone",), timezone, after="generated"),
        *versions.anchored_schedules(document.data, hourly_minute),
    ]
    generated = _GENERATED.format(version=__version__, digest=hashlib.sha256(content).hexdigest()).encode()
    migration = replace(_migration(file, 1, content, document, edits), generated=generated)
    if os.path.lexists(migration.generated_file) and FolderFiles(file.parent).read(GENERATED_PATH) != generated:
        message = "the migration would replace this file; move it away first"
        raise ConfigError([Problem("generated-exists", message, path=str(migration.generated_file))])
    return migration


def _read(file: Path) -> tuple[bytes, Document]:
    content = FolderFiles(file.parent).read(f"./{file.name}")
    if content is None:
        raise ConfigError([Problem("config-missing", "there is no such file; correct the path", path=str(file))])
    return content, parse(content, str(file))


def _refuse(document: Document, key: str, message: str, code: str = "unsupported-version") -> None:
    raise ConfigError([Problem(code, message, path=document.path, line=document.line_of((key,)))])


def _check(file: Path, version_1: Document, written: Document) -> None:
    """Raises if the result would not load, or if a key holds a credential, even one that would become a comment."""
    faults: list[Fault] = [*credential_faults(written), *resolve(version_1, file.name, FolderFiles(file.parent)).faults]
    settle(faults)


def _migration(file: Path, version: int, content: bytes, document: Document, edits: Sequence[Edit]) -> Migration:
    text = edited_text(document.text, edits)
    assert tomllib.loads(text) == edited_data(tomllib.loads(document.text), edits)
    notes = [
        Problem("migration-note", edit.note, "warning", document.path, document.line_of(edit.key))
        for edit in edits
        if edit.note
    ]
    after = encode(text, like=content)
    return Migration(file, version, content, after, notes)
