"""Reads SWE-bench instances as fixes that may make tasks."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from touchstone.core import sanitize
from touchstone.evaluation.problems import MOST_FAULTS, Diagnostic, Refused
from touchstone.evaluation.repairs.hidden_tests import Unfit, with_files_of
from touchstone.evaluation.repairs.mining import Fix
from touchstone.evaluation.repairs.tasks import DESCRIPTION_CHARACTERS, KINDS, Commit, TaskId, line_faults, read_lines
from touchstone.pipeline.runners.report import CaseId
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_CODE = "instance_error"
# The data sets hold each list as JSON inside a string.
Names = Annotated[list[str], BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)]


class Instance(BaseModel, defer_build=True):
    instance_id: TaskId
    repo: str
    base_commit: Commit
    problem_statement: str = Field(pattern=r"\S")
    patch: str
    test_patch: str
    fail_to_pass: Names = Field(default=[], alias="FAIL_TO_PASS")

    def as_fix(self, mirror: Mirror) -> Fix:
        """Raises `Unfit`. Each patch is applied by itself, as some fixes hold their tests too."""
        base = self.base_commit
        fixed, tested = (_applied(mirror, base, patch) for patch in (self.patch, self.test_patch))
        tree = with_files_of(mirror, fixed, tested, [each.path for each in Changes(mirror, base, tested).files])
        description = sanitize.shorten(sanitize.printable(self.problem_statement).strip(), DESCRIPTION_CHARACTERS)
        return Fix(self.instance_id, base, tree, description, KINDS[:1], choose=self._listed)

    def _listed(self, failing: Collection[CaseId], _: Callable[[CaseId], bool]) -> list[CaseId]:
        """Those that the instance names. Some runners' names are written another way there, and then all count."""
        names = [_letters(name) for name in self.fail_to_pass]
        return [test for test in failing if any(name.endswith(_letters(test.name)) for name in names)] or list(failing)


def read_instances(path: Path) -> list[Instance]:
    """A JSON file with a list or with one instance, or a file with one on each line."""
    lines = read_lines(path, _CODE)
    faults: list[Diagnostic] = []
    instances: dict[str, Instance] = {}
    for number, text in _documents(lines):
        try:
            is_list = text.lstrip().startswith(b"[")
            found = TypeAdapter(list[Instance]).validate_json(text) if is_list else [Instance.model_validate_json(text)]
            instances |= {each.instance_id: each for each in found}
        except ValidationError as error:
            faults += line_faults(error, Instance, _CODE, path, number)
        if len(faults) >= MOST_FAULTS:
            break
    if faults or not instances:
        raise Refused(*faults[:MOST_FAULTS] or [Diagnostic(_CODE, "holds no instance", path=str(path))])
    return list(instances.values())


def _documents(lines: list[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    if lines and not (lines[0][1].lstrip().startswith(b"{") and lines[0][1].rstrip().endswith(b"}")):
        yield lines[0][0], b"\n".join(line for _, line in lines)
    else:
        yield from lines


def _applied(mirror: Mirror, base: str, patch: str) -> str:
    content = (patch if patch.endswith("\n") else f"{patch}\n").encode()
    if not patch.strip():
        return mirror.tree_of(base)
    if not mirror.applies(base, content):
        raise Unfit("its patch does not apply to its base commit")
    return mirror.tree_with_patch(base, content)


def _letters(name: str) -> str:
    return re.sub(r"\W+", "", name)
