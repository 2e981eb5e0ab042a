"""What a pull request's branch holds, compared with the one commit that we published on it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from touchstone.core.identity import Identity
from touchstone.pipeline.conventions.commits import Draft, say_the_same
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

_MAX_MERGES = 50
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Lineage:
    """`published` is Touchstone's commit, `head` the branch's last, and `base` the default branch's last."""

    mirror: Mirror
    remote: Remote
    published: str
    head: str
    base: str

    @cached_property
    def is_ours(self) -> bool:
        """The branch is as we left it, or has only been brought up to date with the default branch."""
        if self.head == self.published:
            return True
        return self._merged_in is not None and all(map(self._is_on_base, self._merged_in))

    @cached_property
    def has_dropped_commits(self) -> bool:
        """Whether the branch is built on commits that the default branch no longer has, as after a force push."""
        inherited = self._merged_in or []
        if self._parent and is_ancestor(self.mirror, self._parent, self.head):
            inherited = [*inherited, self._parent]
        return not all(map(self._is_on_base, inherited))

    @property
    def has_merges(self) -> bool:
        return len(_parents(self.mirror, self.head)) > 1

    @cached_property
    def on_base(self) -> tuple[str, list[str]]:
        """The default branch plus the published change, as a tree, and the paths that conflict."""
        return self._replayed(self.base)

    @cached_property
    def merges_exactly(self) -> bool:
        """Whether a merge gives the default branch plus the published change, in the same files, and nothing else."""
        mirror, (tree, conflicts) = self.mirror, self.on_base
        if (
            conflicts
            or self.has_dropped_commits
            or not self.is_ours
            or mirror.merge(self.base, self.head) != (tree, [])
        ):
            return False
        # Git follows a rename, which may lead to a path that the change was not allowed.
        return mirror.changed_paths(self.base, tree) == mirror.changed_paths(f"{self.published}^", self.published)

    @cached_property
    def author(self) -> Identity:
        return Identity(*self.mirror.git.text("log", "-1", "--format=%an%x00%ae", self.published).split("\0"))

    def copy_with(self, tree: str, parent: str) -> Draft:
        """A commit with the published one's message, author and date."""
        when = datetime.fromtimestamp(int(self.mirror.git.text("log", "-1", "--format=%at", self.published)), UTC)
        return Draft(tree, (parent,), f"{self.mirror.message(self.published)}\n", when, self.author)

    def _replayed(self, onto: str) -> tuple[str, list[str]]:
        # This has the files of `onto` and our commit's parent, so the merge applies our commit's change alone.
        sibling = self.mirror.commit(self.mirror.tree_of(onto), self._parent, "Default branch\n", _ANY_TIME)
        return self.mirror.merge(sibling, self.published)

    @cached_property
    def _merged_in(self) -> list[str] | None:
        """The commits that were merged into the branch, or that it was rebased onto. None if anyone edited it."""
        mirror, commit = self.mirror, self.head
        taken: list[str] = []
        while commit != self.published:
            parents = _parents(mirror, commit)
            if len(parents) == 1 and self._is_copy(commit, parents[0]):
                return [*taken, parents[0]]
            if len(parents) != 2 or len(taken) == _MAX_MERGES or not self._is_plain_merge(commit, *parents):
                return None
            commit, taken = parents[0], [*taken, parents[1]]
        return taken

    def _is_copy(self, commit: str, parent: str) -> bool:
        mirror = self.mirror
        if self._parent is None or not say_the_same(mirror.message(commit), mirror.message(self.published)):
            return False
        return self._replayed(parent) == (mirror.tree_of(commit), [])

    def _is_plain_merge(self, commit: str, first: str, second: str) -> bool:
        related = self.mirror.git.optional("merge-base", first, second) is not None
        return related and self.mirror.merge(first, second) == (self.mirror.tree_of(commit), [])

    @cached_property
    def _parent(self) -> str | None:
        return fetched_parent(self.mirror, self.remote, self.published)

    def _is_on_base(self, commit: str) -> bool:
        return is_ancestor(self.mirror, commit, self.base)


def is_commit_id(text: str) -> bool:
    """Anyone can edit a pull request's marker, so check the commit that it names before passing that to git."""
    return re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text) is not None


def fetched_parent(mirror: Mirror, remote: Remote, commit: str) -> str | None:
    """The commit that one of ours was made on. After a rebase or a squash, only the forge may still have ours."""
    if not is_commit_id(commit):
        return None
    if mirror.resolve(commit) is None:
        mirror.git.signed_in(remote).attempt("fetch", "--quiet", "--no-tags", "--", remote.url, commit)
    return mirror.resolve(f"{commit}^")


def is_ancestor(mirror: Mirror, commit: str, of: str) -> bool:
    return mirror.git.attempt("merge-base", "--is-ancestor", commit, of).ok


def _parents(mirror: Mirror, commit: str) -> list[str]:
    return mirror.git.text("rev-parse", f"{commit}^@").split()
