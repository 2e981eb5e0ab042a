"""One of our open pull requests. Each fact about it is fetched when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from touchstone.config.loop import Loop
from touchstone.core.errors import Transient
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.lineage import Lineage
from touchstone.ports.forge import Check, Comment, Forge, PullRequest
from touchstone.state.store import Store
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror
from touchstone.worker.runner import Worker

_HEAD_REF = "refs/touchstone/tended"


@dataclass(frozen=True)
class Site:
    """What a repository's pull requests share."""

    worker: Worker
    may_run_code: bool = True

    @property
    def store(self) -> Store:
        return self.worker.store

    @cached_property
    def forge(self) -> Forge:
        return self.worker.adapters.forge()

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.create(self.store.repository.state.mirror)

    @cached_property
    def base_branch(self) -> str:
        return self.store.repository.forge_settings.default_branch or self.mirror.default_branch(self.forge.remote())

    @cached_property
    def base(self) -> str:
        return self.mirror.fetch_branch(self.forge.remote(), self.base_branch)

    @cached_property
    def failing_on_base(self) -> set[str]:
        return {check.name for check in self.forge.checks(self.base) if check.state == "failure"}

    def base_has_moved(self) -> bool:
        return self.mirror.remote_commit(self.forge.remote(), f"refs/heads/{self.base_branch}") != self.base

    def forget_base(self) -> None:
        """After a merge of ours, so that the next pull request is judged against its result."""
        vars(self).pop("base", None)


@dataclass(frozen=True)
class OpenPullRequest:
    site: Site
    finding: FindingRecord
    pull: PullRequest

    @property
    def loop(self) -> Loop:
        repository = self.site.store.repository
        return repository.loop(self.finding.loop)

    @property
    def untouched(self) -> bool:
        """Bringing the branch up to date, as the forge's "Update branch" does, is not an edit."""
        return self.pull.head == self.finding.head or self.lineage.is_ours

    @cached_property
    def comments(self) -> list[Comment]:
        return self.site.forge.comments(self.pull.number)

    @cached_property
    def comments_on_head(self) -> Sequence[Comment]:
        if self.untouched and not self.finding.follow_ups:
            return self.comments
        head = self.lineage.published if self.lineage.is_ours else self._fetched_head
        committed = int(self.site.mirror.git.text("log", "-1", "--format=%ct", head))
        return conversation.since_push(self.comments, head, datetime.fromtimestamp(committed, UTC))

    @cached_property
    def checks(self) -> list[Check]:
        return self.site.forge.checks(self.pull.head)

    @property
    def own_failures(self) -> list[Check]:
        """A check that fails on the base as well says nothing about this change."""
        return [c for c in self.checks if c.state == "failure" and c.name not in self.site.failing_on_base]

    @cached_property
    def conflicts(self) -> list[str]:
        if self.lineage.is_ours:
            return self.lineage.on_base[1]
        return [] if self.lineage.has_strays else self.site.mirror.merge(self.site.base, self._fetched_head)[1]

    @cached_property
    def lineage(self) -> Lineage:
        site = self.site
        return Lineage(site.mirror, site.forge.remote(), self.finding.head or "", self._fetched_head, site.base)

    @cached_property
    def changes(self) -> Changes:
        mirror, head = self.site.mirror, self._fetched_head
        return Changes(mirror, mirror.git.text("merge-base", self.site.base, head), mirror.tree_of(head))

    @cached_property
    def _fetched_head(self) -> str:
        mirror, forge, head = self.site.mirror, self.site.forge, self.pull.head
        if mirror.resolve(head) is None and mirror.fetch(forge.remote(), forge.head_ref(self.pull), _HEAD_REF) != head:
            raise Transient("head-changed", f"the branch of {self.pull.url} has just moved; try again")
        return head
