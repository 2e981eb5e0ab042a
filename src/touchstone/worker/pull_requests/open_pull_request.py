"""One of Touchstone's open pull requests. Each fact about it is fetched when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from touchstone.config.loop import Loop
from touchstone.core.errors import Transient
from touchstone.core.events import Decided
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.conversation import Action, Note
from touchstone.pipeline.history.lineage import Lineage
from touchstone.ports.executor import Executor
from touchstone.ports.forge import Check, Comment, Forge, ForgeReader, PullRequest
from touchstone.state.repository import Repository
from touchstone.state.store import Store
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

HEAD_REF = "refs/touchstone/tended"
ExecutorFor = Callable[[Loop], Executor]


class DefaultBranch:
    """The repository's default branch. Each fact about it is fetched once, and shared by all the pull requests."""

    def __init__(self, repository: Repository, forge: ForgeReader) -> None:
        self._configured_name, self._forge = repository.forge_settings.default_branch, forge
        self.mirror = Mirror.create(repository.state.mirror)

    @cached_property
    def name(self) -> str:
        return self._configured_name or self.mirror.default_branch(self._forge.remote())

    @cached_property
    def commit(self) -> str:
        return self.mirror.fetch_branch(self._forge.remote(), self.name)

    @cached_property
    def failing_checks(self) -> set[str]:
        return {check.name for check in self._forge.checks(self.commit) if check.state == "failure"}

    def has_moved(self) -> bool:
        return self.mirror.remote_commit(self._forge.remote(), f"refs/heads/{self.name}") != self.commit

    def forget_commit(self) -> None:
        """Call this after a merge, so that the next pull request is compared with the merge's result."""
        vars(self).pop("commit", None)


@dataclass(frozen=True)
class PullRequestView:
    """An open pull request, for reading only."""

    store: Store
    forge: ForgeReader
    base: DefaultBranch
    finding: FindingRecord
    pull: PullRequest

    @property
    def mirror(self) -> Mirror:
        return self.base.mirror

    @property
    def loop(self) -> Loop:
        return self.store.repository.loop(self.finding.loop)

    @property
    def untouched(self) -> bool:
        """Whether nobody has edited the branch. The forge's "Update branch" does not count as an edit."""
        return self.pull.head == self.finding.head or self.lineage.is_ours

    @cached_property
    def comments(self) -> list[Comment]:
        return self.forge.comments(self.pull.number)

    @cached_property
    def comments_on_head(self) -> Sequence[Comment]:
        if self.untouched and not self.finding.follow_ups:
            return self.comments
        head = self.lineage.published if self.lineage.is_ours else self._fetched_head
        committed = int(self.mirror.git.text("log", "-1", "--format=%ct", head))
        return conversation.since_push(self.comments, head, datetime.fromtimestamp(committed, UTC))

    @cached_property
    def checks(self) -> list[Check]:
        return self.forge.checks(self.pull.head)

    @property
    def own_failures(self) -> list[Check]:
        """The checks that fail here but not on the default branch."""
        return [c for c in self.checks if c.state == "failure" and c.name not in self.base.failing_checks]

    @cached_property
    def conflicts(self) -> list[str]:
        if self.lineage.is_ours:
            return self.lineage.on_base[1]
        return [] if self.lineage.has_dropped_commits else self.mirror.merge(self.base.commit, self._fetched_head)[1]

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.mirror, self.forge.remote(), self.finding.head or "", self._fetched_head, self.base.commit)

    @cached_property
    def changes(self) -> Changes:
        mirror, head = self.mirror, self._fetched_head
        return Changes(mirror, mirror.git.text("merge-base", self.base.commit, head), mirror.tree_of(head))

    @cached_property
    def _fetched_head(self) -> str:
        mirror, forge, head = self.mirror, self.forge, self.pull.head
        if mirror.resolve(head) is None and mirror.fetch(forge.remote(), forge.head_ref(self.pull), HEAD_REF) != head:
            raise Transient("head-changed", f"the branch of {self.pull.url} has just moved; try again")
        return head


@dataclass(frozen=True)
class OpenPullRequest(PullRequestView):
    """An open pull request that may be changed. `executor_for` is None in a process that may not run the gates."""

    forge: Forge
    executor_for: ExecutorFor | None

    def record_decision(self, decision: str) -> None:
        self.store.ledger.append(Decided(self.finding.loop, self.finding.id, decision))

    def reply(self, text: str, did: Action, answers: str | None) -> None:
        conversation.say(self.forge, self.pull.number, text, Note(did=did, head=self.pull.head, answers=answers))
