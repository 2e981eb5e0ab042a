"""Fetches the open pull requests into a scratch mirror, and merges each into its base there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import ForgeReader, PullRequest
from touchstone.system import mirror_repair
from touchstone.system.mirror import Mirror

_REFS_AT_ONCE = 500
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_FOLDER = "040000"


@dataclass(frozen=True)
class Change:
    """What merging a pull request does to `base`. `fault` says why that is unknown."""

    pull: PullRequest
    base: str = ""
    tree: str = ""
    files: frozenset[str] = frozenset()
    removed_folders: frozenset[str] = frozenset()
    conflicts: tuple[str, ...] = ()
    fault: str | None = None

    @property
    def merges(self) -> bool:
        return not (self.fault or self.conflicts)


@contextmanager
def scratch_mirror(own: Path) -> Iterator[Mirror]:
    """A temporary mirror that borrows the objects of the runner's, so it fetches little and needs no lock."""
    with TemporaryDirectory(prefix="touchstone-merge-order-") as scratch:
        mirror_repair.make(folder := Path(scratch, "mirror.git"), mirror_repair.object_format_of(own))
        if (own / "objects").is_dir() and not (own / "shallow").exists():
            (folder / "objects/info").mkdir(exist_ok=True)
            (folder / "objects/info/alternates").write_bytes(bytes(own.resolve() / "objects") + b"\n")
        yield Mirror(folder)


def read_changes(forge: ForgeReader, mirror: Mirror, pulls: Sequence[PullRequest]) -> list[Change]:
    names = enumerate(sorted({pull.base for pull in pulls}))
    bases = {name: mirror.fetch(forge.remote(), f"refs/heads/{name}", f"refs/bases/{place}") for place, name in names}
    refs = [forge.head_ref(pull) for pull in pulls]
    for start in range(0, len(refs), _REFS_AT_ONCE):
        mirror.fetch_objects(forge.remote(), refs[start : start + _REFS_AT_ONCE])
    lacking = mirror.lacks([pull.head for pull in pulls if pull.head])
    return [_change(mirror, pull, bases[pull.base], pull.head in lacking or not pull.head) for pull in pulls]


def merge_commit(mirror: Mirror, tree: str, onto: str, change: Change) -> str:
    return mirror.commit(tree, (onto, change.pull.head), "Merge\n", _ANY_TIME)


def _change(mirror: Mirror, pull: PullRequest, base: str | None, is_missing: bool) -> Change:
    if base is None or is_missing:
        return Change(pull, fault="its branch is gone, or was just rewritten" if base else "its base branch is gone")
    try:
        tree, conflicts = mirror.merge(base, pull.head)
    except TouchstoneError:
        if mirror.git.optional("merge-base", base, pull.head):
            raise
        return Change(pull, fault="it shares no history with its base branch")
    fields = mirror.git.paths("diff-tree", "-r", "-t", "-z", "--no-renames", base, tree)
    files, removed = set(conflicts), set()
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old, new, *_, status = facts[1:].split()
        if _FOLDER not in (old, new):
            files.add(path)
        elif status == "D":
            removed.add(path)
    return Change(pull, base, tree, frozenset(files), frozenset(removed), tuple(conflicts))
