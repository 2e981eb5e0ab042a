"""A bare repository as the forge. People merge with git, and reject by deleting the branch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from touchstone.config.clone_address import path_of
from touchstone.config.schema import ForgeSettings
from touchstone.core.conventions.branches import is_our_branch
from touchstone.core.errors import TouchstoneError
from touchstone.core.identity import Identity
from touchstone.forges.local import pull_requests
from touchstone.forges.local.issues import LocalIssues
from touchstone.forges.local.schema import OUR_NAME, Proposal, ProposalStore, StoredComment
from touchstone.ports.forge import (
    MOST_DETAIL,
    STRATEGIES,
    Audience,
    Check,
    CheckState,
    Comment,
    DescriptionRules,
    MergeRules,
    NewPullRequest,
    PullRequest,
    PushRules,
    Visibility,
)
from touchstone.ports.probes import FilesProbe, Probe, Watched
from touchstone.system import clock
from touchstone.system.git import Git, Remote
from touchstone.system.mirror import BOT

_TEMPLATES = tuple(f"{folder}pull_request_template.md" for folder in (".github/", ".gitea/", "", "docs/"))
_LONGEST_DESCRIPTION = 65_500
_CHECK_STATES: dict[str, CheckState] = {"success": "success", "failure": "failure", "pending": "pending"}
_VISIBILITIES: dict[str, Visibility] = {"public": "public", "internal": "internal", "private": "private"}


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "LocalForge":
    fix = 'with forge.provider = "local", origin must be the absolute path of a bare repository'
    if not origin:
        raise TouchstoneError("origin-unusable", f"the repository has no origin; {fix}")
    path = Path(path_of(origin))
    if not path.is_absolute():
        # Not echoed: a URL may hold a password.
        raise TouchstoneError("origin-unusable", f"origin is a URL or a relative path; {fix}")
    if _git(path).optional("rev-parse", "--is-bare-repository") != "true" or (path / ".git").exists():
        raise TouchstoneError("origin-unusable", f"{path} is not a bare repository; {fix}")
    return LocalForge(path, settings.slug.partition("/")[0] if settings.slug else str(path.parent))


class LocalForge(LocalIssues):
    def __init__(self, repository: Path, owner: str) -> None:
        self._repository, self._owner = repository, owner
        self._git = _git(repository)
        self._store = ProposalStore(repository)

    def remote(self) -> Remote:
        return Remote(str(self._repository))

    def probes(self, watched: Watched) -> list[Probe]:
        names = ("HEAD", "config", "packed-refs", "refs", "reftable", "touchstone")
        return [FilesProbe([str(self._repository / name) for name in names])]

    def audience(self) -> Audience:
        word = self._git.optional("config", "--local", "touchstone.visibility") or "private"
        if word not in _VISIBILITIES:
            fix = f"set it to one of {', '.join(_VISIBILITIES)}"
            raise TouchstoneError("origin-unusable", f'{self._repository} has touchstone.visibility "{word}"; {fix}')
        return Audience(_VISIBILITIES[word], f"local/{self._owner}".lower())

    def open_pull_requests(self) -> list[PullRequest]:
        with self._proposals() as proposals:
            return [self._view(proposal) for proposal in proposals if proposal.state == "open"]

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        with self._proposals() as proposals:
            return map(self._view, proposals)

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        with self._proposals() as proposals:
            return [self._view(proposal) for proposal in proposals if proposal.branch == branch]

    def pull_request(self, number: int) -> PullRequest:
        with self._proposal(number) as proposal:
            return self._view(proposal)

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        with self._proposals() as proposals:
            for proposal in proposals:
                if proposal.state == "open" and proposal.branch == new.branch:
                    return self._view(proposal)
            number = proposals[0].number + 1 if proposals else 1
            proposal = Proposal(number=number, head=self._head_to_propose(new), opened_at=_now(), **asdict(new))
            self._store.write(proposal)
            return self._view(proposal)

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        with self._proposal(number) as proposal:
            self._store.write(proposal.model_copy(update={"title": title, "body": body, "draft": draft}))

    def close_pull_request(self, number: int) -> None:
        with self._proposal(number) as proposal:
            if proposal.state == "open":
                self._store.write(proposal.model_copy(update={"state": "closed", "ended_at": clock.now()}))

    def comment(self, number: int, body: str) -> None:
        with self._proposal(number) as proposal:
            notes = pull_requests.note_comments(self._git, number)
            comment = StoredComment(body=body, at=_now(), notes_before=len(notes))
            self._store.write(proposal.model_copy(update={"comments": (*proposal.comments, comment)}))

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        with self._proposal(number) as proposal:
            combined = tuple(dict.fromkeys([*proposal.labels, *labels]))
            self._store.write(proposal.model_copy(update={"labels": combined}))

    def check_state(self, name: str, branch: str) -> CheckState:
        """This forge runs no checks. A CI system can record results in a git note on the branch's last commit."""
        return self.required_check_state(name, f"refs/heads/{branch}")

    def opened_at(self, number: int) -> datetime:
        return self._store.read_one(number).opened_at

    def head_ref(self, pull: PullRequest) -> str:
        return f"refs/heads/{pull.branch}"

    def comments(self, number: int) -> list[Comment]:
        return pull_requests.comments(self._git, self._store.read_one(number))

    def closed_with_news(self, cursor: str | None) -> tuple[list[PullRequest], str]:
        edits, seen = pull_requests.last_edits(self._git), set((cursor or "").split())
        noted = (number for edit, number in edits.items() if edit not in seen and self._store.path(number).exists())
        news = [self._view(self._store.read_one(number)) for number in noted]
        # The notes of an open one are left unseen, to be read once it is closed.
        still_open = {pull.number for pull in news if pull.state == "open"}
        following = " ".join(edit for edit, number in edits.items() if number not in still_open)
        return [pull for pull in news if pull.state == "closed"], following

    def has_branch(self, branch: str) -> bool:
        return branch in self._tips()

    def checks(self, commit: str) -> list[Check]:
        """Reads the commit's git note. A row is `STATE NAME`, and rows under it that start with `>` are details."""
        found: dict[str, tuple[CheckState, list[str]]] = {}
        detail: list[str] = []
        for row in (self._git.optional("notes", "--ref", "refs/notes/checks", "show", commit) or "").splitlines():
            state, _, name = row.strip().partition(" ")
            if state.startswith(">"):
                detail.append(row.lstrip().removeprefix(">").removeprefix(" "))
            elif name:
                detail = []
                found[name.strip()] = _CHECK_STATES.get(state.lower(), "failure"), detail
        return [
            Check(name, state, "\n".join(rows)[-MOST_DETAIL:] if state == "failure" else "")
            for name, (state, rows) in found.items()
        ]

    def required_check_state(self, name: str, commit: str) -> CheckState:
        return next((check.state for check in self.checks(commit) if check.name == name), "missing")

    def merge_rules(self, branch: str) -> MergeRules:
        protected = self._git.optional("config", "--local", "--get-all", "touchstone.protected") or ""
        return MergeRules(branch in protected.split(), allows_auto_merge=True, strategies=STRATEGIES)

    def merge(self, number: int, head: str, strategy: str, message: str = "") -> None:
        with self._proposal(number) as proposal:
            if proposal.state != "open" or proposal.draft:
                status = "a draft" if proposal.state == "open" else proposal.state
                raise TouchstoneError("merge-refused", f"proposal {number} is {status}")
            if proposal.head != head:
                raise TouchstoneError("merge-refused", f"the head of proposal {number} is no longer {head}")
            pull_requests.merge(self._git, proposal, strategy, message)
            self._store.write(proposal.model_copy(update={"state": "merged", "ended_at": clock.now()}))

    def remove_label(self, number: int, label: str) -> None:
        with self._proposal(number) as proposal:
            kept = tuple(name for name in proposal.labels if name != label)
            self._store.write(proposal.model_copy(update={"labels": kept}))

    def add_people(self, number: int, reviewers: Sequence[str], assignees: Sequence[str]) -> list[str]:
        with self._proposal(number) as proposal:
            people = {
                "reviewers": tuple(dict.fromkeys([*proposal.reviewers, *reviewers])),
                "assignees": tuple(dict.fromkeys([*proposal.assignees, *assignees])),
            }
            self._store.write(proposal.model_copy(update=people))
        return []

    def identity(self) -> Identity:
        """This forge has no accounts."""
        return BOT

    def push_rules(self, branch: str, base: str) -> PushRules:
        """Its only rules are its hooks, which a trial push runs."""
        return PushRules()

    def description_rules(self) -> DescriptionRules:
        return DescriptionRules(_TEMPLATES, _LONGEST_DESCRIPTION)

    def account(self) -> str:
        return OUR_NAME

    def check_can_push(self) -> None:
        for folder in (self._repository, self._repository / "objects", self._repository / "refs"):
            if not os.access(folder, os.W_OK | os.X_OK):
                raise TouchstoneError("forge-denied", f"{folder} cannot be written; make it writable for this user")

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        """A proposal may carry any label."""
        return []

    def create_label(self, name: str) -> None:
        """There is no list of labels to add it to."""

    @contextmanager
    def _proposals(self) -> Iterator[list[Proposal]]:
        with self._store.locked():
            stored = self._store.read()
            tips = self._tips() if any(proposal.state == "open" for proposal in stored) else {}
            yield [self._refreshed(proposal, tips) for proposal in stored]

    @contextmanager
    def _proposal(self, number: int) -> Iterator[Proposal]:
        with self._store.locked():
            stored = self._store.read_one(number)
            yield self._refreshed(stored, self._tips()) if stored.state == "open" else stored

    def _refreshed(self, proposal: Proposal, tips: dict[str, str]) -> Proposal:
        """Updates it from the branches. A merge or close is saved, so a new branch of that name cannot reopen it."""
        if proposal.state != "open":
            return proposal
        head = tips.get(proposal.branch, proposal.head)
        state = "open" if proposal.branch in tips else "closed"
        # As on a server, a proposal follows its base when that is renamed.
        base = proposal.base if proposal.base in tips else self._default_branch(tips) or proposal.base
        if self._contains(base, head):
            state = "merged"
        ended_at = None if state == "open" else clock.now()
        current = proposal.model_copy(update={"head": head, "base": base, "state": state, "ended_at": ended_at})
        if current != proposal:
            self._store.write(current)
        return current

    def _default_branch(self, tips: dict[str, str]) -> str | None:
        branch = (self._git.optional("symbolic-ref", "HEAD") or "").removeprefix("refs/heads/")
        return branch if branch in tips else None

    def _contains(self, base: str, head: str) -> bool:
        """Whether the base has every commit of `head`, or a copy such as a rebase makes."""
        listing = self._git.optional("cherry", f"refs/heads/{base}", head)
        return listing is not None and "+" not in listing

    def _tips(self) -> dict[str, str]:
        rows = self._git.text("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return {row.split(" ")[0]: row.split(" ")[1] for row in rows.splitlines()}

    def _head_to_propose(self, new: NewPullRequest) -> str:
        tips = self._tips()
        for branch in (new.branch, new.base):
            if branch not in tips:
                raise TouchstoneError("forge-rejected", f'{self._repository} has no branch "{branch}"')
        if self._contains(new.base, tips[new.branch]):
            raise TouchstoneError("forge-rejected", f'"{new.branch}" has nothing that "{new.base}" lacks')
        return tips[new.branch]

    def _view(self, proposal: Proposal) -> PullRequest:
        return PullRequest(
            url=self._store.path(proposal.number).as_uri(),
            ours=proposal.author == OUR_NAME and is_our_branch(proposal.branch),
            internal=True,
            **proposal.model_dump(exclude={"comments", "opened_at", "reviewers", "assignees"}),
        )


def _git(repository: Path) -> Git:
    return Git(repository).with_variables(GIT_DIR=repository)


def _now() -> datetime:
    """To the second, as the dates of notes are."""
    return datetime.now(UTC).replace(microsecond=0)
