"""The local forge, used as its documentation tells a person to: with git alone."""

import json
from pathlib import Path

from tests.support.git import git
from tests.support.hosted import STRANGER, HostedRepository, SeenPullRequest, unique_name


class LocalHost:
    provider = "local"

    def create(self, folder, files, branch="main"):
        origin = folder.with_name(folder.name + ".git")
        origin.mkdir(parents=True)
        git(origin, "init", "--quiet", "--bare", "--initial-branch", branch)
        repository = LocalRepository(f"acme/{unique_name()}", branch, {"provider": "local"}, {})
        return repository.check_out(folder, files, str(origin))


class LocalRepository(HostedRepository):
    @property
    def proposals(self):
        return Path(self.origin, "touchstone", "proposals")

    def pull_requests(self):
        records = (json.loads(path.read_text()) for path in self.proposals.glob("*.json"))
        return sorted(map(self._seen, records), key=lambda pull: pull.number)

    def comments(self, number):
        return json.loads((self.proposals / f"{number}.json").read_text())["comments"]

    def merge(self, number):
        self.merge_with_git(self._branch_of(number))

    def close(self, number):
        self.delete_branch(self._branch_of(number))

    def open_as_stranger(self, branch, title, body="", labels=()):
        number = len(self.pull_requests()) + 1
        record = {
            **{"number": number, "state": "open", "author": STRANGER, "draft": False},
            **{"branch": branch, "base": self.default_branch, "head": self.ensure_branch(branch)},
            **{"title": title, "body": body, "labels": list(labels)},
        }
        self.proposals.mkdir(parents=True, exist_ok=True)
        (self.proposals / f"{number}.json").write_text(json.dumps(record))
        return number

    def set_check(self, name, branch, state):
        git(self.origin, "notes", "--ref", "checks", "append", "--message", f"{state} {name}", branch)

    def _branch_of(self, number):
        return next(pull.branch for pull in self.pull_requests() if pull.number == number)

    def _seen(self, record):
        base = record.pop("base")
        record.pop("comments", None)
        if record["state"] == "open":
            tip = self.branches().get(record["branch"])
            record["head"] = tip or record["head"]
            merged = record["head"] in git(self.origin, "rev-list", base).split()
            record["state"] = "merged" if merged else "open" if tip else "closed"
        return SeenPullRequest(**{**record, "labels": tuple(record["labels"])})
