"""Updates a proposal that a person has committed to. Their commits stay, and ours go on top."""

from collections.abc import Mapping
from dataclasses import dataclass

from touchstone.config.files import CommitFiles
from touchstone.core.sanitize import first_few
from touchstone.fleet.project.member import FRAGMENT_PATH, Member
from touchstone.fleet.sync.drift import changes
from touchstone.fleet.sync.upstream import Branch

_NAMED = 3


@dataclass(frozen=True)
class Addition:
    """The commit that an edited branch needs. `tree` is None if it needs none."""

    tree: str | None
    merging: bool
    conflicts: list[str]
    """The files that a person and the default branch have both changed, which only a person can resolve."""
    edited: set[str]


def plan_addition(
    member: Member, branch: Branch, proposed: Mapping[str, bytes | None], *, outdated: bool, catch_up: bool = False
) -> Addition:
    """`proposed` is what a new proposal would write. The branch is `outdated` if it is for other settings."""
    assert branch.head
    upstream, mirror = branch.upstream, branch.upstream.mirror
    tree, conflicts = branch.merged()
    edited = branch.edited_paths()
    replaced = {FRAGMENT_PATH, *member.delivery.contents} if outdated else set()
    theirs = [path for path in conflicts if path in edited - replaced]
    merging = not theirs and bool(conflicts or outdated or catch_up) and branch.is_behind()
    if merging:
        tree = mirror.tree_with_files(tree, {path: proposed.get(path, upstream.files.read(path)) for path in conflicts})
    else:
        tree = mirror.tree_of(branch.head)
    files = CommitFiles(mirror, tree)
    wanted = changes(member, files) if outdated else {}
    return Addition(branch.tree_for(wanted, files) if wanted or merging else None, merging, theirs, edited)


def conflict_advice(conflicts: list[str], base: str) -> str:
    return f"a maintainer's commit conflicts with {base} in {first_few(conflicts, _NAMED)}; resolve that on its branch"
