"""The deliberate defect that a change to tests alone claims to catch."""

import posixpath
import re

from touchstone.core.answers import Defect
from touchstone.core.patches.risk import EXECUTABLE, FILE
from touchstone.core.patches.test_paths import is_test_path
from touchstone.pipeline.verify.proof.claim import Unproven
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_DEFECT_CHARACTERS = 400
_MODE_CHANGE = re.compile(rb"^old mode \d+\nnew mode \d+\n", re.MULTILINE)


def holds_defect(changes: Changes, defect: Defect) -> bool:
    """Whether the agent left its deliberate defect in the patch."""
    path = git_path(defect.path)
    if is_test_path(path) or all(change.path != path for change in changes.files):
        return False
    old, new = (text.replace("\r\n", "\n") for text in (changes.old_text(path), changes.new_text(path)))
    find, replace = (text.replace("\r\n", "\n") for text in (defect.find, defect.replace))
    return find in old and replace in new and (new.count(find) < old.count(find) or replace not in old)


def git_path(path: str) -> str:
    """A path as an agent wrote it, in git's form."""
    return posixpath.normpath(path.strip().replace("\\", "/"))


def patch_of(defect: Defect, mirror: Mirror, base: str) -> bytes:
    path = git_path(defect.path)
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
