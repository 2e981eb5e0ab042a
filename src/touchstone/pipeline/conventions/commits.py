"""Makes every commit that we push: with the bot's address, and signed and signed off as the settings say."""

import logging
import re
import secrets
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from touchstone.config.schema import GitSettings
from touchstone.core.conventions.branches import own_branch
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.identity import Identity
from touchstone.core.lazy import LazyModule
from touchstone.ports.forge import CommitMaker, FileChange, ForgeReader, NewCommit
from touchstone.system.mirror import BOT, Mirror, RefUpdate

if TYPE_CHECKING:
    from touchstone.system import signing
else:
    signing = LazyModule("touchstone.system.signing")

log = logging.getLogger(__name__)
Push = Callable[[RefUpdate], bool]
USE_A_KEY = 'set git.sign = "ssh"'
_CREDIT = re.compile(r"^(?:Signed-off-by|Co-authored-by): .*", re.MULTILINE | re.IGNORECASE)
_FILE_MODES = ("100644", "100755")


class Draft(NamedTuple):
    """A commit that is yet to be made. `BOT`, as its author or co-author, stands for our account on the forge."""

    tree: str
    parents: tuple[str, ...]
    message: str
    when: datetime
    author: Identity = BOT


class Committer:
    def __init__(self, settings: GitSettings, forge: ForgeReader, mirror: Mirror) -> None:
        self.settings, self.forge, self.mirror = settings, forge, mirror

    @cached_property
    def account(self) -> Identity:
        return self.forge.identity()

    @cached_property
    def key(self) -> "signing.SigningKey | None":
        return signing.read_key() if self.settings.sign == "ssh" else None

    @property
    def maker(self) -> CommitMaker:
        if not isinstance(self.forge, CommitMaker):
            raise TouchstoneError("signing-failed", f"this forge signs no commits; {USE_A_KEY}")
        return self.forge

    def author(self, draft: Draft) -> Identity:
        return self.account if draft.author == BOT else draft.author

    def committer(self, draft: Draft) -> Identity:
        """With an SSH key it is our account, as a forge looks for the key in the committer's account."""
        return self.account if self.settings.sign == "ssh" else self.author(draft)

    def message(self, draft: Draft) -> str:
        message, credit = draft.message, f"\nCo-authored-by: {BOT}\n"
        if credit in message:
            message = message.replace(credit, f"\nCo-authored-by: {self.account}\n")
        if self.settings.sign_off and (line := f"Signed-off-by: {self.author(draft)}") not in message.splitlines():
            has_trailers = re.search(r"\n\n(?:[\w-]+: .*\n)+\Z", message)
            message += f"{line}\n" if has_trailers else f"\n{line}\n"
        return message

    def make_here(self, draft: Draft) -> str:
        """The commit as it is made without the forge's help."""
        return self.mirror.commit(
            draft.tree,
            draft.parents,
            self.message(draft),
            draft.when,
            self.author(draft),
            committer=self.committer(draft),
            sign=self.key.sign if self.key else None,
        )

    def make(self, draft: Draft) -> str:
        """The commit, in the mirror and on no branch."""
        if self.settings.sign != "forge":
            return self.make_here(draft)
        branch = own_branch(self.settings.branch_prefix, f"signing-{secrets.token_hex(6)}")
        new = self._for_the_forge(draft, branch)
        self.mirror.push(self.forge.remote(), [RefUpdate(f"refs/heads/{branch}", new.parent)])
        try:
            return self._make_there(draft, new)
        finally:
            self._remove(branch)

    def make_branch(self, draft: Draft, branch: str, tip: str | None, push: Push) -> str | None:
        """Gives the commit once `branch` holds it, or None if other work is there. Safe to repeat after a kill."""
        ref = f"refs/heads/{branch}"
        if tip and (made := self.made_on(draft, branch, tip)):
            return made
        if self.settings.sign != "forge":
            return commit if tip is None and push(RefUpdate(ref, commit := self.make_here(draft))) else None
        # Made on the branch itself, since a protected branch cannot be deleted.
        new = self._for_the_forge(draft, branch)
        if tip not in (None, new.parent) or not push(RefUpdate(ref, new.parent, tip)):
            return None
        try:
            return self._make_there(draft, new)
        except TouchstoneError as error:
            if not isinstance(error, Transient):
                self._remove(branch)
            raise

    def made_on(self, draft: Draft, branch: str, tip: str) -> str | None:
        """The branch's `tip`, if an earlier try made it from this draft."""
        if self.mirror.resolve(tip) is None:
            self.mirror.fetch_objects(self.forge.remote(), [f"refs/heads/{branch}"])
        return tip if self.is_made_from(draft, tip) and (self.settings.sign == "none" or self._is_signed(tip)) else None

    def is_made_from(self, draft: Draft, commit: str) -> bool:
        """Compares by content, as a forge's commit, another key and another address each give another id."""
        if self.mirror.resolve(commit) is None:
            return False
        facts, _, message = self.mirror.git.text("log", "-1", "--format=%at %T %P%n%B", commit).partition("\n")
        date, *objects = facts.split()
        is_timely = self.settings.sign == "forge" or int(date) == int(draft.when.timestamp())
        return is_timely and objects == [draft.tree, *draft.parents] and say_the_same(message, draft.message)

    def _is_signed(self, commit: str) -> bool:
        return b"\ngpgsig" in self.mirror.git.raw("cat-file", "commit", commit).partition(b"\n\n")[0]

    def _for_the_forge(self, draft: Draft, branch: str) -> NewCommit:
        if len(draft.parents) != 1:
            raise TouchstoneError("signing-failed", f"the forge's API makes no merge commit; {USE_A_KEY}")
        fields = self.mirror.git.paths("diff-tree", "-r", "-z", "--no-renames", draft.parents[0], draft.tree)
        rows = {path: facts[1:].split() for facts, path in zip(fields[::2], fields[1::2], strict=True)}
        for path, (_, mode, *_, status) in rows.items():
            if status != "D" and mode not in _FILE_MODES:
                raise TouchstoneError(
                    "signing-failed",
                    f"{path} is a link or a submodule, which the forge's API cannot commit; {USE_A_KEY}",
                )
        contents = self.mirror.read_objects({new for *_, new, status in rows.values() if status != "D"})
        files = tuple(
            FileChange(
                path,
                None if status == "A" else old_mode,
                None if status == "D" else mode,
                contents.get(new, b""),
                "" if status == "A" else old,
            )
            for path, (old_mode, mode, old, new, status) in rows.items()
        )
        return NewCommit(branch, draft.parents[0], self.message(draft), self.author(draft), files)

    def _make_there(self, draft: Draft, new: NewCommit) -> str:
        self.maker.make_commit(new)
        commit = self.mirror.fetch(self.forge.remote(), f"refs/heads/{new.branch}", "refs/touchstone/signed")
        if commit is None or not self.is_made_from(draft, commit):
            cause = "the forge's commit differs from the verified change, as it does when a file's mode changes"
            raise TouchstoneError("signing-failed", f"{cause}; {USE_A_KEY}")
        if not self._is_signed(commit):
            fix = f"have its administrator turn on signing for commits made through the API, or {USE_A_KEY}"
            raise TouchstoneError("signing-failed", f"the forge did not sign the commit that it made; {fix}")
        return commit

    def _remove(self, branch: str) -> None:
        try:
            if tip := self.mirror.remote_commit(remote := self.forge.remote(), f"refs/heads/{branch}"):
                self.mirror.delete_branch(remote, branch, tip)
        except TouchstoneError as error:
            log.warning("the branch %s is no longer needed, and could not be deleted: %s", branch, error)


def say_the_same(one: str, other: str) -> bool:
    """Whether two commit messages differ only in their spacing, and in whom they credit."""
    return _CREDIT.sub("", one).split() == _CREDIT.sub("", other).split()
