"""Finds our branches on a forge. The name is not enough: a branch's commits must show that it is ours alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from pydantic import TypeAdapter

from touchstone.config.files import CommitFiles
from touchstone.config.loop import authors
from touchstone.config.schema import Settings
from touchstone.core.answers import Value
from touchstone.core.conventions.branches import LEASE_BRANCH, is_branch_of, is_our_branch
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.fleet.sync.upstream import Branch, Upstream
from touchstone.pipeline.history.lineage import Lineage, is_ancestor, is_commit_id
from touchstone.ports.forge import Forge, PullRequest
from touchstone.ports.marker import marker_in
from touchstone.state.store import Store
from touchstone.system.mirror import BOT, Mirror

REMOVAL_TRAILER = "Touchstone-Removal"
_NAMED_BY_DIGEST = re.compile(r"(?:^touchstone/|touchstone-)(fleet|brief|remove|signing)-[0-9a-f]{12}$")
_FINDING = re.compile(r"^Touchstone-Finding: (\w+)$", re.MULTILINE)
_PULL_REQUESTS_SEARCHED = 5000
_PLAN = "branch-plan"


class Found(Value):
    """A branch with one of our names. `why` says why it is ours alone, or why not."""

    name: str
    commit: str
    is_ours: bool
    why: str


_FOUND = TypeAdapter(list[Found])


def kind_of(branch: str) -> str | None:
    return found[1] if (found := _NAMED_BY_DIGEST.search(branch)) else None


@dataclass(frozen=True)
class Repo:
    """A repository on its forge. Each fact is read once, when it is first needed."""

    forge: Forge
    mirror: Mirror
    settings: Settings

    @cached_property
    def heads(self) -> dict[str, str]:
        return self.mirror.remote_branches(self.forge.remote())

    @cached_property
    def default_branch(self) -> str:
        return self.settings.forge.default_branch or self.mirror.default_branch(self.forge.remote())

    @cached_property
    def named_like_ours(self) -> list[str]:
        names = (name for name in self.heads if is_our_branch(name) or kind_of(name))
        return sorted(name for name in names if name != self.default_branch and not LEASE_BRANCH.search(name))

    @cached_property
    def upstream(self) -> Upstream:
        commit = self.mirror.fetch_branch(self.forge.remote(), self.default_branch)
        files = CommitFiles(self.mirror, commit)
        return Upstream(self.forge, self.mirror, self.default_branch, commit, files, self.settings)

    @cached_property
    def open_pulls(self) -> list[PullRequest]:
        return self.forge.open_pull_requests()

    def users_of(self, branch: str) -> list[PullRequest]:
        return [pull for pull in self.open_pulls if pull.base == branch or (pull.internal and pull.branch == branch)]

    def examine(self) -> Iterator[Found]:
        if self.named_like_ours:
            _ = self.upstream  # Fetching the default branch first leaves less to fetch below.
        if lacking := self.mirror.lacks([self.heads[name] for name in self.named_like_ours]):
            refs = [f"refs/heads/{name}" for name in self.named_like_ours if self.heads[name] in lacking]
            self.mirror.fetch_objects(self.forge.remote(), refs)
        for name in self.named_like_ours:
            tip = self.heads[name]
            is_ours, why = self._judge(name, tip) if self.mirror.resolve(tip) else (False, "it has just changed")
            yield Found(name=name, commit=tip, is_ours=is_ours, why=why)

    def delete(self, branch: Found) -> None:
        if not self.mirror.delete_branch(self.forge.remote(), branch.name, branch.commit):
            raise Blocked("branch-taken", f"someone has just pushed to {branch.name}, so it is kept")

    @cached_property
    def _marked_pulls(self) -> dict[str, PullRequest]:
        """Each branch's last pull request with a finding's marker. Another of our accounts may have opened it."""
        wanted, found = {name for name in self.named_like_ours if not kind_of(name)}, dict[str, PullRequest]()
        for pull in islice(self.forge.newest_pull_requests(), _PULL_REQUESTS_SEARCHED):
            if pull.internal and pull.branch in wanted and marker_in(pull.body):
                found.setdefault(pull.branch, pull)
            if len(found) == len(wanted):
                break
        return found

    def _judge(self, name: str, tip: str) -> tuple[bool, str]:
        kind, message = kind_of(name), self.mirror.message(tip)
        if kind == "remove":
            is_ours = f"{REMOVAL_TRAILER}: {self.mirror.tree_of(tip)}" in message and self._is_untouched(tip)
        elif kind == "signing":
            is_ours = is_ancestor(self.mirror, tip, self.upstream.commit) or self._is_untouched(tip)
        elif kind:
            is_ours = not Branch(self.upstream, name, tip).has_other_work()
        elif pull := self._marked_pulls.get(name):
            if self._is_as_published(pull, tip):
                return True, f"its pull request is {pull.state}: {pull.url}"
            return False, f"a person has pushed to it since {pull.url} was opened"
        else:
            is_ours = self._has_finding(tip, name) and self._is_untouched(tip)
        return is_ours, "it holds only Touchstone's work" if is_ours else "its last commit is not Touchstone's"

    def _is_as_published(self, pull: PullRequest, tip: str) -> bool:
        marker, base = marker_in(pull.body), self.upstream.commit
        if marker is None or not is_commit_id(marker.commit):
            return False
        lineage = Lineage(self.mirror, self.forge.remote(), marker.commit, tip, base)
        # Anyone who may write can edit the marker, so its commit has to be ours too.
        if not (lineage.is_ours and self._has_finding(marker.commit, pull.branch)):
            return False
        since = self.mirror.git.text("log", "--first-parent", "--format=%ce", tip, f"^{marker.commit}", f"^{base}")
        return set(since.splitlines()) <= self._addresses and (bool(since) or tip == marker.commit)

    def _has_finding(self, commit: str, branch: str) -> bool:
        return any(is_branch_of(branch, finding) for finding in _FINDING.findall(self.mirror.message(commit)))

    def _is_untouched(self, commit: str) -> bool:
        """Whether it is one commit of ours on the default branch. Amending it changes its committer or its date."""
        facts = self.mirror.git.text("log", "-1", "--format=%at%x00%ct%x00%ce%x00%P", commit)
        written, committed, address, parents = facts.split("\0")
        return (
            written == committed
            and address in self._addresses
            and len(parents.split()) == 1
            and is_ancestor(self.mirror, parents, self.upstream.commit)
        )

    @cached_property
    def _addresses(self) -> set[str]:
        return {BOT.email, self.forge.identity().email, authors(self.settings.git)[0].email}


def _leftovers(repo: Repo, store: Store) -> Iterator[Found]:
    """Here `is_ours` is true only of the branches that may be deleted."""
    pending = [each.publication.finding for each in store.jobs.publications()]
    for branch in repo.examine():
        why = next((f"an open pull request uses it: {pull.url}" for pull in repo.users_of(branch.name)), None)
        if any(is_branch_of(branch.name, finding) for finding in pending):
            why = why or "the next wake opens its pull request"
        yield branch.model_copy(update={"is_ours": False, "why": why}) if why else branch


def plan(repo: Repo, store: Store) -> list[Found]:
    """Saves the branches that may be deleted, each with its commit, in place of any earlier plan."""
    found = list(_leftovers(repo, store))
    _save(store, [branch for branch in found if branch.is_ours])
    return found


def apply(repo: Repo, store: Store) -> list[Found]:
    """Deletes the planned branches that are unchanged and still unused. `is_ours` is true of those that are gone."""
    saved = store.ledger.fact(_PLAN)
    if saved is None:
        raise Blocked("plan-missing", "there is no plan to apply; run `touchstone branches plan`, and read it")
    now = {branch.name: branch for branch in _leftovers(repo, store)}
    results = [_applied(repo, planned, now.get(planned.name)) for planned in _FOUND.validate_json(saved)]
    store.ledger.drop_fact(_PLAN)
    return results


def _applied(repo: Repo, planned: Found, now: Found | None) -> Found:
    if planned.name not in repo.heads:
        return planned.model_copy(update={"why": "it was gone already"})
    if now is None or now.commit != planned.commit:
        return planned.model_copy(update={"is_ours": False, "why": "it has changed since the plan"})
    try:
        if now.is_ours:
            repo.delete(planned)
    except TouchstoneError as error:
        if error.code not in ("push-rejected", "branch-taken"):
            raise
        return planned.model_copy(update={"is_ours": False, "why": str(error)})
    return now


def _save(store: Store, branches: Sequence[Found]) -> None:
    store.ledger.set_fact(_PLAN, _FOUND.dump_json(list(branches)).decode())
