"""The local forge, used as its documentation tells a person to: with git alone."""

import json
from datetime import UTC, datetime
from pathlib import Path

from tests.support.forges.hosted import MAINTAINER, OUTSIDER, STRANGER, HostedRepository, SeenPullRequest, unique_name
from tests.support.git import git


def refuse_changes(repository, reason="no"):
    """Adds a hook that refuses a branch for the files that it changes, which no trial push can foresee."""
    hook = Path(repository.origin, "hooks/update")
    hook.write_text(
        f'#!/bin/sh\ncase $1 in refs/heads/*) git diff --quiet "$3^" "$3" || {{ echo "{reason}"; exit 1; }} ;; esac\n'
    )
    hook.chmod(0o755)
    return hook


class LocalHost:
    provider = "local"

    def create(self, folder, files, branch="main"):
        origin = folder.with_name(folder.name + ".git")
        origin.mkdir(parents=True)
        git(origin, "init", "--quiet", "--bare", "--initial-branch", branch)
        repository = LocalRepository(f"acme/{unique_name()}", branch, {"provider": "local"}, {})
        return repository.check_out(folder, files, str(origin))


class LocalRepository(HostedRepository):
    def __init__(self, *details):
        super().__init__(*details)
        self._said = []

    @property
    def proposals(self):
        return Path(self.origin, "touchstone", "proposals")

    def pull_requests(self):
        records = (json.loads(path.read_text()) for path in self.proposals.glob("*.json"))
        return sorted(map(self._seen, records), key=lambda pull: pull.number)

    def comments(self, number):
        """Ours and people's, as a server lists them."""
        bodies = self._our_comments(number)
        for place, body in reversed([said[1:] for said in self._said if said[0] == number]):
            bodies.insert(place, body)
        return bodies

    def comment(self, number, body, by=MAINTAINER):
        self._said.append((number, len(self._our_comments(number)), body))
        self._note(number, body, by)

    def request_changes(self, number, body, by=MAINTAINER):
        self._note(number, f"changes: {body}", by)

    def comment_on_line(self, number, path, line, body, by=MAINTAINER):
        self.comment(number, f"{path}:{line}: {body}", by)

    def note_on_issue(self, number, *paragraphs):
        git(self.origin, "notes", "--ref", f"issues/{number}", "append", "--message", "\n\n".join(paragraphs), "main")

    def issue_notes(self, number):
        return git(self.origin, "log", "-1", "--format=%N", f"--notes=issues/{number}", "main")

    def set_visibility(self, visibility):
        git(self.origin, "config", "touchstone.visibility", visibility)

    def protect(self, branch):
        git(self.origin, "config", "--add", "touchstone.protected", branch)

    def merge(self, number):
        self.merge_with_git(self._branch_of(number))

    def close(self, number):
        self.delete_branch(self._branch_of(number))

    def open_as_stranger(self, branch, title, body="", labels=()):
        number = len(self.pull_requests()) + 1
        record = {
            **{"number": number, "state": "open", "author": STRANGER, "draft": False},
            **{"branch": branch, "base": self.default_branch, "head": self.ensure_branch(branch)},
            **{"title": title, "body": body, "labels": list(labels), "opened_at": datetime.now(UTC).isoformat()},
        }
        self.proposals.mkdir(parents=True, exist_ok=True)
        (self.proposals / f"{number}.json").write_text(json.dumps(record))
        return number

    def set_check(self, name, branch, state, detail=""):
        rows = [f"{state} {name}", *(f"> {row}" for row in detail.splitlines())]
        git(self.origin, "notes", "--ref", "checks", "append", "--message", "\n".join(rows), branch)

    def _our_comments(self, number):
        record = json.loads((self.proposals / f"{number}.json").read_text())
        return [comment["body"] for comment in record.get("comments", ())]

    def _note(self, number, text, by):
        """Someone who may only read can write notes nowhere but in their own clone."""
        head = next(pull.head for pull in self.pull_requests() if pull.number == number)
        place = self.clone if by == OUTSIDER else self.origin
        git(place, "notes", "--ref", f"proposals/{number}", "append", "--message", text, head)

    def _branch_of(self, number):
        return next(pull.branch for pull in self.pull_requests() if pull.number == number)

    def _seen(self, record):
        base = record.pop("base")
        record.pop("comments", None)
        record.pop("opened_at")
        record.pop("ended_at", None)
        if record["state"] == "open":
            tip = self.branches().get(record["branch"])
            record["head"] = tip or record["head"]
            merged = record["head"] in git(self.origin, "rev-list", base).split()
            record["state"] = "merged" if merged else "open" if tip else "closed"
        record = {key: value for key, value in record.items() if key not in ("reviewers", "assignees")}
        return SeenPullRequest(**{**record, "labels": tuple(record["labels"])})
