"""The branch of a fleet proposal. It holds one commit of ours, which is replaced only while it is the tip."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.upstream import Upstream
from touchstone.system.mirror import BOT, RefUpdate

TITLE = "Sync Touchstone's fleet settings"


@dataclass(frozen=True)
class Branch:
    """`head` is None while the forge has no such branch."""

    upstream: Upstream
    name: str
    head: str | None

    @classmethod
    def fetch(cls, upstream: Upstream, name: str) -> "Branch":
        return cls(upstream, name, upstream.mirror.fetch(upstream.forge.remote(), f"refs/heads/{name}", depth=2))

    def has_other_work(self) -> bool:
        """We commit only onto the default branch, and whoever amends or rebases becomes the committer."""
        if self.head is None:
            return False
        signature = self.upstream.mirror.git.text("log", "-1", "--format=%ae %ce %s", self.head)
        return signature != f"{BOT.email} {BOT.email} {TITLE}"

    def makes(self, tree: str) -> bool:
        """Whether our commit changes the same files, from and to the same content, wherever the base has moved."""
        if self.head is None:
            return False
        git = self.upstream.mirror.git
        made = git.text("diff-tree", "-r", f"{self.head}^", self.head)
        return made == git.text("diff-tree", "-r", self.upstream.commit, tree)

    def tree_for(self, wanted: Mapping[str, bytes | None]) -> str:
        return self.upstream.mirror.tree_with_files(self.upstream.commit, wanted)

    def write(self, tree: str) -> None:
        mirror = self.upstream.mirror
        message = f"{TITLE}\n\nWritten by `touchstone sync` from the fleet's project file.\n"
        commit = mirror.commit(tree, self.upstream.commit, message, datetime.now(UTC))
        if not mirror.push(self.upstream.forge.remote(), [RefUpdate(f"refs/heads/{self.name}", commit, self.head)]):
            raise self.taken()

    def delete(self) -> None:
        if self.head:
            self.upstream.mirror.delete_branch(self.upstream.forge.remote(), self.name, self.head)

    def taken(self) -> TouchstoneError:
        message = f'the branch "{self.name}" holds other changes and was left alone; merge or delete it'
        return TouchstoneError("branch-taken", message)
