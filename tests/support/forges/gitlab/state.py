"""What the stand-in knows, and what GitLab does by itself. Branches live in real bare repositories."""

import itertools
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from tests.support.forges.hosted import BOT, MAINTAINER, OUTSIDER, STRANGER
from tests.support.git import ENVIRONMENT, git

REPORTER, DEVELOPER, MAINTAINING = 20, 30, 40
OTHER_BOT = "project_7_bot_4ffca2"
PEOPLE = (MAINTAINER, BOT, STRANGER, OUTSIDER, OTHER_BOT)
_DRAFT = re.compile(r"\[draft\]|\(draft\)|draft:", re.IGNORECASE)
_DRAFT_COMMIT = re.compile(rf"^(?:{_DRAFT.pattern}|fixup!|squash!)", re.IGNORECASE | re.MULTILINE)
# Found even in code, which some versions of GitLab can be misled about.
_QUICK_ACTION = re.compile(r"^/(merge|approve|close|draft|label|title)(?: (.*))?[ \t]*$\n?", re.I | re.M)
_CLOSING = re.compile(r"\b(?:clos|fix|resolv|implement)\w*:? +(?:issues? +)?(?:#|GL-|\[issue:)(\d+)", re.I)
new_id = itertools.count(1000).__next__


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def now():
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def user(name):
    return {"id": PEOPLE.index(name) + 1, "username": name, "name": name.title(), "state": "active"}


@dataclass(kw_only=True)
class Issue:
    iid: int
    title: str
    author: str
    description: str | None = None
    state: str = "opened"
    confidential: bool = False
    labels: list = field(default_factory=list)
    assignees: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    label_events: list = field(default_factory=list)
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)
    ended_at: str | None = None

    def add_note(self, body, by, **fields):
        self.updated_at = now()
        note = {"id": new_id(), "body": body, "author": user(by), "created_at": now(), "system": False, **fields}
        self.notes.append(note)
        return note

    def end(self, state):
        self.state, self.ended_at, self.updated_at = state, now(), now()


@dataclass(kw_only=True)
class MergeRequest(Issue):
    source: str
    target: str
    source_project: int | None
    versions: list = field(default_factory=list)
    reviewers: list = field(default_factory=list)
    approvers: list = field(default_factory=list)
    statuses_to_come: list = field(default_factory=list)
    """Merge statuses that it has first, one for each time that it is asked for."""

    @property
    def sha(self):
        return self.versions[-1]["head_commit_sha"] if self.versions else None

    @property
    def draft(self):
        return _DRAFT.match(self.title) is not None


@dataclass
class Project:
    slug: str
    folder: Path
    id: int = field(default_factory=new_id)
    former_slugs: list = field(default_factory=list)
    settings: dict = field(default_factory=lambda: {"visibility": "private", "merge_method": "merge"})
    roles: dict = field(
        default_factory=lambda: dict.fromkeys(PEOPLE, MAINTAINING) | {STRANGER: DEVELOPER, OUTSIDER: REPORTER}
    )
    merge_requests: list = field(default_factory=list)
    issues: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    label_fields: dict = field(default_factory=dict)
    protected: list = field(default_factory=list)
    pipelines: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    push_rule: dict | None = None
    approvals_required: int = 0
    quick_actions: list = field(default_factory=list)
    """Every one that was carried out, and by whom."""

    def tips(self):
        rows = git(self.folder, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(row.split(" ") for row in rows.splitlines())

    def is_protected(self, branch):
        return any(fnmatchcase(branch, pattern) for pattern in self.protected)

    def may_merge(self, request, by):
        return self.roles[by] >= (MAINTAINING if self.is_protected(request.target) else DEVELOPER)

    def after_push(self):
        """An open merge request tracks its branch, closes with it, and is merged once its target has its head."""
        opened = [each for each in self.merge_requests if each.state == "opened" and each.source_project == self.id]
        tips = self.tips() if opened else {}
        for request in opened:
            if request.source not in tips:
                request.end("closed")
            elif tips[request.source] != request.sha:
                known = request.sha
                self.add_version(request, tips[request.source])
                subjects = git(self.folder, "log", "--format=%s", request.sha, *([f"^{known}"] if known else []))
                if not request.draft and _DRAFT_COMMIT.search(subjects):
                    request.title = f"Draft: {request.title}"
            elif self._holds(request.target, request.sha):
                request.end("merged")

    def add_version(self, request, commit):
        request.versions.append({"id": new_id(), "head_commit_sha": commit, "created_at": now()})
        ref = self.folder / f"refs/merge-requests/{request.iid}/head"
        ref.parent.mkdir(parents=True, exist_ok=True)
        ref.write_text(f"{commit}\n")

    def interpret(self, item, text, by):
        """Carries out the quick actions, and gives the text that is left to store."""
        text = text.replace("\r", "")
        for name, argument in _QUICK_ACTION.findall(text):
            self.quick_actions.append((name.lower(), by))
            match name.lower(), isinstance(item, MergeRequest):
                case "close", _:
                    item.end("closed")
                case "label", _:
                    self.relabel(item, [argument.strip('~"')], [], by)
                case "title", _:
                    item.title = argument
                case "draft", True:
                    item.title = f"Draft: {item.title}"
                case "approve", True:
                    self.approve(item, by)
                case "merge", True if self.merge_status(item) == "mergeable":
                    self.merge(item)
        return _QUICK_ACTION.sub("", text).rstrip()

    def relabel(self, item, added, removed, by):
        for action, name in [*(("add", each) for each in added), *(("remove", each) for each in removed)]:
            if (name in item.labels) == (action == "remove"):
                self.labels += [name] if name not in self.labels else []
                item.labels = sorted({*item.labels} ^ {name})
                event = {"id": new_id(), "action": action, "user": user(by), "label": {"name": name}}
                item.label_events.append({**event, "created_at": now()})

    def approve(self, request, by):
        request.approvers.append(by)
        request.add_note("approved this merge request", by, system=True)

    def merge_status(self, request):
        if request.state != "opened" or request.draft:
            return "draft_status" if request.state == "opened" else "not_open"
        if request.sha is None:
            return "commits_status"
        if len(request.approvers) < self.approvals_required:
            return "not_approved"
        if not self._succeeds("merge-tree", "--write-tree", request.target, request.sha):
            return "conflict"
        must_be_current = self.settings["merge_method"] != "merge"
        return "need_rebase" if must_be_current and not self._holds(request.sha, request.target) else "mergeable"

    def merge(self, request, squash=False, message=None):
        """A squash is one commit on the branch's starting point, which is then merged as any other."""
        head, base = request.sha, self.tips()[request.target]
        if squash:
            start = git(self.folder, "merge-base", base, head)
            head = git(self.folder, "commit-tree", f"{head}^{{tree}}", "-p", start, "-m", message or request.title)
        if self.settings["merge_method"] != "ff":
            tree, subject = git(self.folder, "merge-tree", "--write-tree", base, head), f"Merge {request.source}"
            head = git(self.folder, "commit-tree", tree, "-p", base, "-p", head, "-m", f"{subject}\n\n{request.title}")
        git(self.folder, "update-ref", f"refs/heads/{request.target}", head, base)
        request.end("merged")
        closing = _CLOSING.findall(f"{request.description}\n{git(self.folder, 'log', '--format=%B', head, f'^{base}')}")
        for issue in (each for each in self.issues if str(each.iid) in closing):
            issue.end("closed")

    def commit(self, branch, message, author, actions):
        """`actions` holds what to do, a path, and the content or whether it is executable."""
        with tempfile.TemporaryDirectory() as clone:
            git(clone, "clone", "--quiet", "--branch", branch, self.folder, ".")
            for action, path, value in actions:
                file = Path(clone, path)
                if file.exists() == (action == "create"):
                    raise Refusal(400, f"A file with this name {'already exists' if file.exists() else 'is absent'}")
                file.parent.mkdir(parents=True, exist_ok=True)
                if action == "delete":
                    file.unlink()
                elif action == "chmod":
                    file.chmod(0o755 if value else 0o644)
                else:
                    file.write_bytes(value)
            git(clone, "add", "--all")
            git(clone, "commit", "--quiet", "--author", author, "--message", message)
            git(clone, "push", "--quiet")
        return self.tips()[branch]

    def add_pipeline(self, sha, ref, status, source="push"):
        fields = {"sha": sha, "ref": ref, "status": status, "source": source}
        self.pipelines.append({"id": new_id(), "project_id": self.id, **fields})
        return self.pipelines[-1]

    def add_job(self, pipeline, name, status, **fields):
        """With a `log` it is a job, with a `downstream_pipeline` a trigger, and otherwise another service's status."""
        self.jobs.append({"id": new_id(), "pipeline": pipeline, "name": name, "status": status, **fields})

    def _holds(self, tip, commit):
        return self._succeeds("merge-base", "--is-ancestor", commit, tip)

    def _succeeds(self, *args):
        return subprocess.run(["git", *args], cwd=self.folder, env=ENVIRONMENT, capture_output=True).returncode == 0
