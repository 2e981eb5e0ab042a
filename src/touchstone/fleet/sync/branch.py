"""The branch of a fleet proposal. It holds one commit of ours, which is replaced only while it is the tip."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from touchstone.config.locate import CONFIG_NAME
from touchstone.core.errors import TouchstoneError
from touchstone.core.patches.risk import CI_DEFINITIONS
from touchstone.core.paths import protects
from touchstone.fleet.sync.upstream import Upstream
from touchstone.ports.forge import BRANCH_PREFIX
from touchstone.system.mirror import BOT, RefUpdate

PREFIX = f"{BRANCH_PREFIX}fleet-"
TITLE = "Sync Touchstone's fleet settings"


@dataclass(frozen=True)
class Branch:
    """A proposal's branch on the forge. `head` is None while there is no such branch."""

    upstream: Upstream
    name: str
    head: str | None

    @classmethod
    def fetch(cls, upstream: Upstream, name: str) -> "Branch":
        return cls(upstream, name, upstream.mirror.fetch(upstream.forge.remote(), f"refs/heads/{name}", depth=2))

    def has_other_work(self) -> bool:
        """Whether a person has added to or rewritten our commit. Amending or rebasing changes the committer."""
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
        """The default branch's tree with these files. Writes follow links; removing a link leaves its target."""
        files, placed = self.upstream.files, dict[str, bytes | None]()
        for path, content in wanted.items():
            if content is None:
                folder, name = posixpath.split(path)
                placed.setdefault(posixpath.normpath(posixpath.join(files.real_path(folder), name)), None)
                continue
            real = files.real_path(path)
            if real != path and (real in wanted or placed.get(real) or self._is_off_limits(path, real)):
                message = f'a symbolic link leads from here to "{real}", which has another use; remove the link'
                raise TouchstoneError("config-link", message, path=path)
            placed[real] = content
        return self.upstream.mirror.tree_with_files(self.upstream.commit, placed)

    def _is_off_limits(self, path: str, real: str) -> bool:
        """Whether writing through the link would replace an unrelated file. touchstone.toml is only added to."""
        renamed = posixpath.basename(real) != posixpath.basename(path)
        is_another = path != CONFIG_NAME and (renamed or real == self.upstream.files.real_path(CONFIG_NAME))
        return is_another or protects(CI_DEFINITIONS, real)

    def write(self, tree: str) -> None:
        mirror = self.upstream.mirror
        message = f"{TITLE}\n\nWritten by `touchstone sync` from the fleet's project file.\n"
        commit = mirror.commit(tree, self.upstream.commit, message, datetime.now(UTC))
        if mirror.push(self.upstream.forge.remote(), [RefUpdate(f"refs/heads/{self.name}", commit, self.head)]):
            return
        # Another sync that was first with the same change has done this one's work.
        now = Branch.fetch(self.upstream, self.name)
        if now.has_other_work():
            raise self.taken()
        if not now.makes(tree):
            message = f'another sync has just changed the branch "{self.name}"; check the project file, and sync again'
            raise TouchstoneError("branch-taken", message)

    def delete(self) -> None:
        if self.head:
            self.upstream.mirror.delete_branch(self.upstream.forge.remote(), self.name, self.head)

    def taken(self) -> TouchstoneError:
        message = f'the branch "{self.name}" holds other changes and was left alone; merge or delete it'
        return TouchstoneError("branch-taken", message)
