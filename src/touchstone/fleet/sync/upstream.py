"""A member's repository on its forge: the default branch, and the branch of a proposal. No checkout is touched."""

import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from http import HTTPStatus
from pathlib import Path

from touchstone.config.checks.faults import settle
from touchstone.config.clone_address import is_githubs_own, is_on_disk
from touchstone.config.files import CommitFiles
from touchstone.config.locate import CONFIG_NAME, GENERATED_PATH
from touchstone.config.loop import authors
from touchstone.config.schema import Settings
from touchstone.config.toml.document import table
from touchstone.core.catalog import list_hosted_forges
from touchstone.core.conventions.branches import own_branch
from touchstone.core.conventions.seals import ALONE, TRAILER, seal_of, sealed
from touchstone.core.errors import Problem, TouchstoneError, UsageError
from touchstone.core.patches.risk import CI_DEFINITIONS
from touchstone.core.paths import protects
from touchstone.fleet.project.member import Member, resolve_member
from touchstone.forges.connect import connect
from touchstone.pipeline.conventions.commits import Committer, Draft
from touchstone.pipeline.conventions.wording import COMMITS_READ, Wording
from touchstone.ports.forge import Forge, Refused
from touchstone.system.git import TIMEOUT_SECONDS, origin_url
from touchstone.system.mirror import BOT, Mirror, RefUpdate

# A commit on top of a person's is of another kind, so that the branch is never taken for ours alone.
_ADDED = "addition"
_TITLES = {ALONE: "Sync Touchstone's fleet settings", _ADDED: "Update Touchstone's fleet settings"}
_WHY = "Written by `touchstone sync` from the fleet's project file."
_WHOLE_HISTORY = 2**31 - 1


@dataclass(frozen=True)
class Upstream:
    """A member's default branch, fetched into a temporary mirror."""

    forge: Forge
    mirror: Mirror
    branch: str
    commit: str
    files: CommitFiles
    settings: Settings
    """What the branch would load once it was synced."""

    @cached_property
    def committer(self) -> Committer:
        return Committer(self.settings.git, self.forge, self.mirror)

    @cached_property
    def wording(self) -> Wording:
        # If the whole history has been fetched, a fetch with a depth would shorten it again.
        if self.mirror.git.text("rev-parse", "--is-shallow-repository") == "true":
            self.mirror.fetch(self.forge.remote(), f"refs/heads/{self.branch}", depth=COMMITS_READ + 1)
        return Wording(self.settings.git, self.mirror, self.commit, [CONFIG_NAME], "fleet", "chore")

    @property
    def title(self) -> str:
        return self.wording.title(_TITLES[ALONE], self.wording.subject(_TITLES[ALONE]))

    def branch_for(self, digest: str) -> str:
        return own_branch(self.settings.git.branch_prefix, f"fleet-{digest}")


@contextmanager
def open_upstream(member: Member, git_seconds: float = TIMEOUT_SECONDS) -> Iterator[Upstream]:
    """Fetches the default branch. Raises ConfigError if its files would not load once they were synced."""
    settings = member.settings.forge
    forge = forge_of(member)
    remote = forge.remote()
    with tempfile.TemporaryDirectory(prefix="touchstone-sync-") as scratch:
        mirror = Mirror.create(Path(scratch, "mirror.git"), git_seconds)
        branch = settings.default_branch or mirror.default_branch(remote)
        files = CommitFiles(mirror, mirror.fetch_branch(remote, branch, depth=1))
        resolution = resolve_member(member.layers, member.delivery, files)
        settle(resolution.faults)
        assert resolution.settings
        yield Upstream(forge, mirror, branch, files.commit, files, resolution.settings)


def forge_of(member: Member) -> Forge:
    """Connects to the member's forge. A server known only from a clone address gets no token, so that raises."""
    settings = member.settings.forge
    stated = {
        key
        for layer in member.layers
        if layer.prefix != ("member", member.slug)
        for key in table(layer.data.get("forge"))
    }
    if settings.url and not is_githubs_own(settings.url) and not stated & {"provider", "url"}:
        fix = "set forge.provider to " + list_hosted_forges('"{name}"') + " in the project file"
        raise TouchstoneError("provider-assumed", f"no token was sent to {settings.url}, as its kind is unknown; {fix}")
    if settings.spec.hosted:
        return connect(settings, None)
    return connect(settings, checkout_origin(member.checkout) if member.checkout else member.url)


def checkout_origin(checkout: Path) -> str | None:
    # In a plain folder, git would answer for whatever repository is around it.
    origin = origin_url(checkout) if (checkout / ".git").exists() else None
    if origin and is_on_disk(origin) and not origin.startswith("file://"):
        return str((checkout / origin).resolve())
    return origin


def confirm_exists(member: Member) -> list[Problem]:
    """Raises if the forge has no such repository. Gives a warning if the forge cannot be reached."""
    settings = member.settings.forge
    try:
        forge_of(member).account()
    except TouchstoneError as error:
        if isinstance(error, Refused) and error.status == HTTPStatus.NOT_FOUND:
            message = (
                f"{member.slug} does not exist on {settings.server_url}, or your token may not "
                "see it; correct the name, or give the token access. Nothing was added"
            )
            raise UsageError("member-unknown", message) from None
        return [Problem("member-unchecked", f"could not check that {member.slug} exists: {error}", "warning")]
    return []


@dataclass(frozen=True)
class Branch:
    """A proposal's branch. An update replaces our one commit, or adds a commit if a person has committed there.

    `head` is None while the forge has no such branch.
    """

    upstream: Upstream
    name: str
    head: str | None

    @classmethod
    def fetch(cls, upstream: Upstream, name: str) -> "Branch":
        return cls(upstream, name, upstream.mirror.fetch(upstream.forge.remote(), f"refs/heads/{name}", depth=2))

    def has_other_work(self) -> bool:
        """Whether a person has added to or rewritten our commit."""
        return self.head is not None and self._kind_of(self.head) != ALONE

    def _kind_of(self, commit: str) -> str | None:
        """None for a person's commit. Our address may be theirs too, so a digest tells whether ours is unchanged."""
        git = self.upstream.mirror.git
        header, _, message = git.text("cat-file", "commit", commit).partition("\n\n")
        if found := TRAILER.search(message):
            objects = re.findall(r"^(?:tree|parent) (\w+)$", header, re.MULTILINE)
            return found[1] if found[2] == seal_of(*objects, message[: found.start()]) else None
        # Commits from before the trailer have one address, which amending or rebasing changes.
        if git.text("log", "-1", "--format=%ae %ce", commit) != f"{BOT.email} {BOT.email}":
            return None
        return ALONE if message.partition("\n")[0] == _TITLES[ALONE] else _ADDED

    def _draft(self, tree: str, parents: tuple[str, ...], kind: str) -> Draft:
        text = f"{self.upstream.wording.subject(_TITLES[kind])}\n\n{_WHY}\n\n"
        message = sealed(text, kind, tree, parents)
        return Draft(tree, parents, message, datetime.now(UTC), authors(self.upstream.settings.git)[0])

    def makes(self, tree: str) -> bool:
        """Whether our commit changes the same files, from and to the same content, wherever the base has moved."""
        if self.head is None:
            return False
        return self._changes(f"{self.head}^", self.head) == self._changes(self.upstream.commit, tree)

    def _changes(self, before: str, after: str) -> dict[str, list[str]]:
        """Each changed file's modes and objects. The generated layer's content is left out, as it may be stale."""
        fields = self.upstream.mirror.git.paths("diff-tree", "-r", "-z", before, after)
        changed = {path: facts.split() for facts, path in zip(fields[::2], fields[1::2], strict=True)}
        if generated := changed.get(self.upstream.files.real_path(GENERATED_PATH)):
            del generated[3]
        return changed

    def merged(self) -> tuple[str, list[str]]:
        """The tree that merging it into the default branch gives, and the paths that conflict."""
        assert self.head
        upstream = self.upstream
        upstream.mirror.fetch(upstream.forge.remote(), f"refs/heads/{upstream.branch}", depth=_WHOLE_HISTORY)
        upstream.mirror.fetch(upstream.forge.remote(), f"refs/heads/{self.name}", depth=_WHOLE_HISTORY)
        return upstream.mirror.merge(upstream.commit, self.head)

    def is_behind(self) -> bool:
        """Whether it lacks the default branch's last commit. For a person's branch, call `merged` first."""
        return not self.upstream.mirror.git.attempt(
            "merge-base", "--is-ancestor", self.upstream.commit, str(self.head)
        ).ok

    def edited_paths(self) -> set[str]:
        """The files that people's commits have changed. Call `merged` first."""
        git, paths = self.upstream.mirror.git, set[str]()
        for commit in git.text("rev-list", f"{self.upstream.commit}..{self.head}").split():
            if self._kind_of(commit) is None:
                paths.update(git.paths("diff-tree", "-r", "-z", "-c", "--name-only", "--no-commit-id", commit))
        return paths

    def tree_for(self, wanted: Mapping[str, bytes | None], onto: CommitFiles | None = None) -> str:
        """`onto`, or the default branch, with these files. Writes follow links; removing a link leaves its target."""
        files, placed = onto or self.upstream.files, dict[str, bytes | None]()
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
        return self.upstream.mirror.tree_with_files(files.commit, placed)

    def _is_off_limits(self, path: str, real: str) -> bool:
        """Whether writing through the link would replace an unrelated file. touchstone.toml is only added to."""
        renamed = posixpath.basename(real) != posixpath.basename(path)
        is_another = path != CONFIG_NAME and (renamed or real == self.upstream.files.real_path(CONFIG_NAME))
        return is_another or protects(CI_DEFINITIONS, real)

    def write(self, tree: str) -> None:
        committer, draft = self.upstream.committer, self._draft(tree, (self.upstream.commit,), ALONE)
        if self.head is None:
            if committer.make_branch(draft, self.name, None, self._push):
                return
        elif self._push(RefUpdate(f"refs/heads/{self.name}", committer.make(draft), self.head)):
            return
        # Another sync may have just pushed the same change, which is no error.
        now = Branch.fetch(self.upstream, self.name)
        if now.has_other_work() or not now.makes(tree):
            raise self._moved()

    def add(self, tree: str, *, merging: bool) -> None:
        """Adds a commit on top of a person's. With `merging`, the default branch is its second parent."""
        parents = (str(self.head), *((self.upstream.commit,) if merging else ()))
        commit = self.upstream.committer.make(self._draft(tree, parents, _ADDED))
        if not self._push(RefUpdate(f"refs/heads/{self.name}", commit, self.head)):
            raise self._moved()

    def delete(self) -> None:
        if self.head:
            self.upstream.mirror.delete_branch(self.upstream.forge.remote(), self.name, self.head)

    def _push(self, update: RefUpdate) -> bool:
        return self.upstream.mirror.push(self.upstream.forge.remote(), [update])

    def _moved(self) -> TouchstoneError:
        message = f'a person or another sync has just changed the branch "{self.name}"; sync again'
        return TouchstoneError("branch-taken", message)
