"""Looks through a repository's history for fixes, and makes a task of each that its tests confirm."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.core.patches.code_text import language_of
from touchstone.core.patches.inline_tests import has_inline_tests
from touchstone.core.patches.test_paths import is_test_path
from touchstone.evaluation.repairs.hidden_tests import CannotRun, Choice, Unfit, find_tests, without_new_names
from touchstone.evaluation.repairs.repositories import Opened
from touchstone.evaluation.repairs.suite import Suite
from touchstone.evaluation.repairs.tasks import DESCRIPTION_CHARACTERS, KINDS, Kind, Task
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

MOST_COMMITS, MOST_FILES, MOST_SOURCE_FILES = 5_000, 30, 5
_FIX = re.compile(r"(?i)\b(?:fix|bug|regress|crash|correct|repair|prevent|avoid|handle|broken|wrong|incorrect)")
# "Fix #12: " only closes an issue, which may have asked for a feature.
_NO_FIX = re.compile(
    r"(?i)(?:(?:fix|close)\w* #\d+[:,.]? )*"
    r"(?:feat|feature|add|adds|added|implement|introduce|support|deprecate|convert|refactor|perf|chore|release|bump)\b"
)
_LOG_ENTRY = re.compile(r"\0(\w+) (\w+)\0([^\0]*)\0\0\n((?:[^\0]+\0)+)")
_TRAILER = re.compile(r"(?m)^(?:[A-Za-z]+(?:-[A-Za-z]+)+: .*|\(cherry picked from .*)$")
# These would stop every commit alike, so they end the command.
MACHINE_FAULTS = ("isolation-unavailable", "policy-unsupported", "disk-full", "git-missing", "registry-token-missing")


@dataclass(frozen=True)
class Fix:
    """A change that may make a task. `tree` holds it and its tests."""

    id: str
    base: str
    tree: str
    description: str
    kinds: tuple[Kind, ...]
    commit: str | None = None
    choose: Choice = without_new_names
    age: int = 0
    """How many commits came after it."""

    @property
    def title(self) -> str:
        return sanitize.shorten(self.description.partition("\n")[0], 70)


class PassedOver(NamedTuple):
    reason: str
    could_not_run: bool


def fixes_in(opened: Opened) -> Iterator[Fix]:
    """The commits that change a little source and some tests, newest first. Those worded as fixes come first."""
    mirror, prefix = opened.history.mirror, re.sub(r"[^A-Za-z0-9]+", "-", opened.name).strip("-")[-100:] or "task"
    log = ("log", "-z", "--no-merges", "--no-renames", "--name-only", "--format=%x00%H %P%x00%B%x00")
    fields = os.fsdecode(mirror.git.raw(*log, f"--max-count={MOST_COMMITS}", opened.history.tip))
    others = []
    for age, (commit, parent, text, listed) in enumerate(_LOG_ENTRY.findall(fields)):
        description = sanitize.shorten(_TRAILER.sub("", sanitize.printable(text)).strip(), DESCRIPTION_CHARACTERS)
        if description and _may_be_a_task(mirror, commit, listed.split("\0")[:-1]):
            is_fix = _FIX.search(description) and not _NO_FIX.match(description)
            # Nobody finds a missing feature unaided.
            fix = Fix(
                f"{prefix}-{commit[:10]}", parent, commit, description, KINDS if is_fix else KINDS[:1], commit, age=age
            )
            if is_fix:
                yield fix
            else:
                others.append(fix)
    yield from others


def _may_be_a_task(mirror: Mirror, commit: str, paths: Collection[str]) -> bool:
    source = [path for path in paths if language_of(path) and not is_test_path(path)]
    if not 0 < len(source) <= MOST_SOURCE_FILES or len(paths) > MOST_FILES:
        return False
    rust = (path for path in source if language_of(path) == "rust")
    texts = ((path, (mirror.read_file(commit, path) or b"").decode(errors="replace")) for path in rust)
    return any(map(is_test_path, paths)) or any(itertools.starmap(has_inline_tests, texts))


def checked(opened: Opened, fix: Fix) -> Task | PassedOver:
    """Runs the tests without and with the fix."""
    mirror = opened.history.mirror
    try:
        with opened.repository.state.locked():
            changes = Changes.between(mirror, fix.base, mirror.tree_of(fix.tree))
            patch = None if fix.commit else changes.patch().decode()
            suite = Suite.at(opened.repository, mirror, fix.base)
            # Only a run on the base itself leaves its build cache, without which Go compiles its library every time.
            if (install := suite.baseline.workspace.prepared.store) and install not in opened.warm:
                opened.warm.add(install)
                suite.reaching(change.path for change in changes.files).run(fix.base)
            tests = find_tests(suite, changes, fix.choose)
    except (Unfit, UnicodeDecodeError) as unfit:
        return PassedOver(str(unfit), isinstance(unfit, CannotRun))
    except TouchstoneError as error:
        if error.code in MACHINE_FAULTS:
            raise
        return PassedOver(f"{error.code}: {sanitize.gist(str(error), 400)}", could_not_run=True)
    return Task(
        id=fix.id,
        repository=opened.name,
        kinds=fix.kinds,
        description=fix.description,
        source=opened.source,
        base=fix.base,
        commit=fix.commit,
        patch=patch,
        tests=tests,
    )
