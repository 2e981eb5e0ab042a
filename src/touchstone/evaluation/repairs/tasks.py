"""A benchmark's tasks, and the file that holds one on each line."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.documents import describe
from touchstone.evaluation.problems import MOST_FAULTS, Diagnostic, Refused
from touchstone.pipeline.runners.report import CaseId

TASKS = "tasks.jsonl"
MAX_BYTES = 256 << 20
DESCRIPTION_CHARACTERS = 40_000
Kind = Literal["described", "unaided"]
KINDS: tuple[Kind, ...] = ("described", "unaided")
Commit = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
TaskId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Source(Strict):
    """Where a repository and its settings are: a checkout, or a fleet's project file. Paths start at this file."""

    checkout: str | None = None
    config: str | None = None
    project: str | None = None
    checkouts: str | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.checkout) == bool(self.project):
            raise ValueError('give either "checkout" or "project"')
        return self

    def resolved(self, folder: Path) -> "Source":
        return Source(**{key: str((folder / path).resolve()) for key, path in self if path})

    def seen_from(self, folder: Path) -> "Source":
        return Source(**{key: os.path.relpath(path, folder.resolve()) for key, path in self if path})


class HiddenTests(Strict):
    files: tuple[str, ...]
    """The files of the real fix that are laid over a system's change."""
    inline: tuple[str, ...] = ()
    """Those of them that hold source too, of which only the tests are taken."""
    fail_to_pass: Annotated[tuple[CaseId, ...], Field(min_length=1)]
    pass_to_pass: tuple[CaseId, ...] = ()


class Task(Strict):
    """The real fix, with its tests, is either a `commit` or a `patch`."""

    id: TaskId
    repository: Annotated[str, StringConstraints(min_length=1, max_length=200)]
    kinds: Annotated[tuple[Kind, ...], Field(min_length=1)]
    description: Annotated[str, StringConstraints(min_length=1, max_length=DESCRIPTION_CHARACTERS)]
    source: Source
    base: Commit
    commit: Commit | None = None
    patch: str | None = None
    tests: HiddenTests

    @model_validator(mode="after")
    def _has_one_fix(self) -> Self:
        if bool(self.commit) == bool(self.patch):
            raise ValueError('give either "commit" or "patch"')
        return self


def read_lines(path: Path, code: str) -> list[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    content = Folder(path.resolve().parent).read(path.resolve().name, code, MAX_BYTES)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Refused(Diagnostic(code, "is UTF-16; save it as UTF-8", path=str(path)))
    lines = (line.removeprefix(codecs.BOM_UTF8) for line in content.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def line_faults(error: ValidationError, model: type[BaseModel], code: str, path: Path, line: int) -> list[Diagnostic]:
    return [Diagnostic(code, describe(fault, model), "error", str(path), line) for fault in error.errors()]


def read_tasks(path: Path, home: Path | None = None) -> list[Task]:
    """Their sources are made absolute. For a copy of the file, `home` is the original's folder."""
    tasks: dict[str, Task] = {}
    faults: list[Diagnostic] = []
    for number, line in read_lines(path, "task_error"):
        try:
            task = Task.model_validate_json(line)
        except ValidationError as error:
            faults += line_faults(error, Task, "task_error", path, number)
        else:
            if task.id in tasks:
                message = f'the id "{task.id}" is there twice; remove one of the lines'
                faults.append(Diagnostic("task_duplicate", message, "error", str(path), number))
            tasks[task.id] = task.model_copy(update={"source": task.source.resolved(home or path.parent)})
        if len(faults) >= MOST_FAULTS:
            break
    if faults:
        raise Refused(*faults[:MOST_FAULTS])
    return list(tasks.values())


def as_lines(tasks: Iterable[Task], folder: Path) -> bytes:
    """The content of a file in `folder`."""
    moved = (task.model_copy(update={"source": task.source.seen_from(folder)}) for task in tasks)
    return "".join(f"{task.model_dump_json(exclude_defaults=True)}\n" for task in moved).encode()
