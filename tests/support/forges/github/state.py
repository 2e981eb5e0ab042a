"""What the stand-in knows. Branches live in real bare repositories."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tests.support.git import git


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Said:
    """A comment or, with a `state`, a review. `lines` holds a path, a line and a text for each comment on a line."""

    body: str
    author: str
    state: str | None = None
    commit: str | None = None
    lines: tuple = ()
    at: str = field(default_factory=now)


@dataclass
class Pull:
    """`fork` is None within the repository, else a fork's id or "deleted". A deleted `author` is None."""

    number: int
    branch: str
    base: str
    head: str
    title: str
    body: str | None
    author: str | None
    draft: bool = False
    state: str = "open"
    fork: int | str | None = None
    labels: list[str] = field(default_factory=list)
    comments: list[Said] = field(default_factory=list)
    reviewers: list[str] = field(default_factory=list)
    assignees: list[str] = field(default_factory=list)
    reviews: list[Said] = field(default_factory=list)
    created_at: str = field(default_factory=now)
    ended_at: str | None = None
    mergeable_state: str = "clean"
    review_decision: str | None = None
    merge_queue: dict | None = None


@dataclass
class Issue:
    """`events` are timeline items, as GraphQL gives them."""

    number: int
    title: str
    body: str = ""
    closed: bool = False
    author: str = "stranger"
    edited_at: str | None = None
    assignees: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    events: list[dict] = field(default_factory=list)
    comments: list[Said] = field(default_factory=list)

    def label(self, name, by):
        self.labels.append(name)
        event = {"__typename": "LabeledEvent", "id": f"LE_{self.number}_{len(self.events)}", "createdAt": now()}
        self.events.append({**event, "label": {"name": name}, "actor": {"__typename": "User", "login": by}})
        return self


@dataclass
class Grant:
    """What an installation token may do, and until when."""

    repos: list
    permissions: dict
    expires: float


@dataclass
class App:
    """An App with its one installation. `grants` is keyed by token, oldest first."""

    id: int
    slug: str
    public_key: object
    repos: list
    permissions: dict
    suspended: bool = False
    selection: str = "selected"
    token_seconds: float = 3600
    grants: dict[str, Grant] = field(default_factory=dict)

    @property
    def login(self):
        return f"{self.slug}[bot]"

    def expire_tokens(self):
        for grant in self.grants.values():
            grant.expires = 0


@dataclass
class Repo:
    """`statuses` is keyed by commit and context. Runs are dicts of their fields, oldest first."""

    id: int
    slug: str
    folder: Path
    former_slugs: list[str] = field(default_factory=list)
    allows_drafts: bool = True
    pulls: list[Pull] = field(default_factory=list)
    issues: list[Issue] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    statuses: dict = field(default_factory=dict)
    workflows: list[dict] = field(default_factory=list)
    workflow_runs: list[dict] = field(default_factory=list)
    check_runs: list[dict] = field(default_factory=list)
    artifacts: list = field(default_factory=list)
    annotations: dict[int, list[dict]] = field(default_factory=dict)
    logs: dict[int, str] = field(default_factory=dict)
    secrets: dict[str, bytes] = field(default_factory=dict)
    inherited_secrets: list[str] = field(default_factory=list)
    label_fields: dict[str, dict] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    protected: set[str] = field(default_factory=set)
    strict: bool = False
    rules: dict[str, list[dict]] = field(default_factory=dict)
    settings: dict = field(default_factory=lambda: {"allow_auto_merge": True})

    def tips(self):
        rows = git(self.folder, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(row.split(" ") for row in rows.splitlines())

    def follow_branches(self):
        """An open pull request tracks its branch, and closes when that is deleted."""
        tips = self.tips()
        for pull in self.pulls:
            if pull.state == "open" and pull.fork is None:
                if tips.get(pull.branch, pull.head) != pull.head:
                    pull.head = tips[pull.branch]
                    self._publish_head(pull)
                pull.state = "open" if pull.branch in tips else "closed"

    def numbered(self, number):
        """Issues and pull requests share their numbers."""
        return next((each for each in (*self.pulls, *self.issues) if str(each.number) == str(number)), None)

    def add_issue(self, title, **fields):
        self.issues.append(Issue(len(self.pulls) + len(self.issues) + 1, title, **fields))
        return self.issues[-1]

    def add_pull(self, **fields):
        self.pulls.append(Pull(number=len(self.pulls) + len(self.issues) + 1, **fields))
        self._publish_head(self.pulls[-1])
        return self.pulls[-1]

    def _publish_head(self, pull):
        """Written as a file, which is far cheaper than running git."""
        ref = self.folder / f"refs/pull/{pull.number}/head"
        ref.parent.mkdir(parents=True, exist_ok=True)
        ref.write_text(pull.head + "\n")

    def label_named(self, name):
        return next((label for label in self.labels if label.lower() == name.lower()), None)
