"""Builds the trees, with and without the fix, on which a finding's tests are run."""

import posixpath
import re
from typing import NamedTuple

from touchstone.core.answers import Defect, Finding
from touchstone.core.patches.risk import ABSENT, EXECUTABLE, FILE
from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.patches.weakening import holds_tests
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_DEFECT_CHARACTERS = 400
_MODE_CHANGE = re.compile(rb"^old mode \d+\nnew mode \d+\n", re.MULTILINE)


class Unproven(Exception):
    """Why a finding's tests prove nothing, as a sentence that may be published."""


class ProofTrees(NamedTuple):
    """The tests pass on the tree `before`, fail on `red` and pass on `green`. `red` lacks the files `left_out`."""

    before: str
    red: str
    green: str
    left_out: tuple[str, ...]
    by_defect: bool


def named_tests(finding: Finding) -> list[str]:
    """The paths of the finding's tests. Agents also write `./file` and `file::test`."""
    return list(dict.fromkeys(_tidy(name.partition("::")[0]) for name in finding.tests if name.strip()))


def check_named(tests: list[str], changes: Changes) -> None:
    written = {change.path for change in changes.files if change.new_mode != ABSENT}
    for test in tests:
        if test not in written or not is_test_path(test):
            raise Unproven(f"The finding names {test}, which is not a test file that this change adds or edits.")


def trees_of(mirror: Mirror, changes: Changes, finding: Finding) -> ProofTrees:
    named, base = named_tests(finding), changes.base
    paths = [change.path for change in changes.files]
    kept = [path for path in paths if path in named or _supports_tests(path, changes)]
    with_tests = mirror.tree_with_patch(base, changes.patch_of(kept))
    left_out = tuple(path for path in paths if path not in kept)
    if not all(map(is_test_path, paths)):
        return ProofTrees(mirror.tree_of(base), with_tests, changes.tree, left_out, by_defect=False)
    if finding.defect is None:
        raise Unproven("The change holds only tests, and came with no deliberate defect for them to catch.")
    patch = _patch_of(finding.defect, mirror, base)
    before, red = (mirror.tree_with_patch(tree, patch) for tree in (base, with_tests))
    return ProofTrees(before, red, changes.tree, left_out, by_defect=True)


def holds_defect(changes: Changes, defect: Defect) -> bool:
    """Whether the agent left its deliberate defect in the patch."""
    path = _tidy(defect.path)
    if is_test_path(path) or all(change.path != path for change in changes.files):
        return False
    old, new = (text.replace("\r\n", "\n") for text in (changes.old_text(path), changes.new_text(path)))
    find, replace = (text.replace("\r\n", "\n") for text in (defect.find, defect.replace))
    return find in old and replace in new and (new.count(find) < old.count(find) or replace not in old)


def _tidy(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/"))


def _supports_tests(path: str, changes: Changes) -> bool:
    """Whether a changed file is a helper or data of tests. Other tests are not, as their failures would mislead."""
    if not is_test_path(path):
        return False
    text = changes.new_text(path)
    return not text or not holds_tests(path, text)


def _patch_of(defect: Defect, mirror: Mirror, base: str) -> bytes:
    path = _tidy(defect.path)
    if is_test_path(path):
        raise Unproven("The deliberate defect is in a test file.")
    if max(len(defect.find), len(defect.replace)) > _DEFECT_CHARACTERS:
        raise Unproven(f"The deliberate defect is longer than {_DEFECT_CHARACTERS} characters.")
    if not mirror.files(base).get(path, "").startswith((FILE, EXECUTABLE)):
        raise Unproven("The deliberate defect is not in a file of the repository.")
    content = mirror.read_file(base, path) or b""
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    find, replace = (ending.join(re.split(rb"\r?\n", text.encode())) for text in (defect.find, defect.replace))
    if not find or content.count(find) != 1:
        raise Unproven("The text that the deliberate defect replaces is not in its file exactly once.")
    if find == replace:
        raise Unproven("The deliberate defect changes nothing.")
    faulty = mirror.tree_with_files(base, {path: content.replace(find, replace)})
    # A script must stay executable, or the tests would fail for that.
    return _MODE_CHANGE.sub(b"", Changes(mirror, base, faulty).patch())
