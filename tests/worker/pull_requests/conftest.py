import shutil
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.member import FILES
from touchstone.app.repository import connect_forge, open_repository
from touchstone.app.worker import open_worker
from touchstone.ports.forge import NewPullRequest
from touchstone.ports.marker import Marker, finding_record
from touchstone.state.store import open_store
from touchstone.system import clock
from touchstone.system.mirror import Mirror, RefUpdate
from touchstone.worker.pull_requests.reconcile import reconcile

FIXED = FILES["app.py"].replace("a - b", "a + b")


class PullRequests:
    """A member whose pull requests are opened through the real forge, without the cost of a run."""

    def __init__(self, member):
        self.member, self.repository = member, member.repository

    @contextmanager
    def worker(self):
        with open_worker(open_repository(self.member.checkout / "touchstone.toml")) as worker:
            yield worker

    def open(self, finding="abc123", *, draft=False, files=None, branch=None, **record):
        with self.worker() as worker:
            forge, mirror = connect_forge(worker.store.repository), Mirror.create(worker.store.repository.state.mirror)
            base = mirror.fetch_branch(forge.remote(), "main")
            tree = mirror.tree_with_files(base, files or {"app.py": FIXED.encode()})
            message = f"Fix {finding}\n\nTouchstone-Finding: {finding}\n"
            head = mirror.commit(tree, base, message, clock.now() - timedelta(minutes=5))
            branch = branch or f"touchstone/fix-{finding}"
            mirror.push(forge.remote(), [RefUpdate(f"refs/heads/{branch}", head)])
            marker = Marker(loop="code", finding=finding, risk="low", commit=head)
            pull = forge.create_pull_request(NewPullRequest(branch, "main", "Make add() add", f"{marker}\n", draft))
            forge.add_labels(pull.number, ["touchstone:code", *(["touchstone:needs-review"] if draft else [])])
            worker.store.ledger.save_finding(
                replace(finding_record(pull, marker), **{"mergeable_commit": head, **record})
            )
        return pull

    def reconcile(self, **options):
        with self.worker() as worker:
            return reconcile(worker, **options)

    def finding(self, name="abc123"):
        with open_store(open_repository(self.member.checkout / "touchstone.toml")) as store:
            return store.ledger.finding(name)

    def lose_state(self):
        shutil.rmtree(self.member.state)

    def replies(self, pull):
        return [body for body in self.repository.comments(pull.number) if "touchstone-note" in body]


@pytest.fixture
def make_pulls(make_member, monkeypatch):
    def make(**options):
        member = make_member(**options)
        for name, value in member.env.items():
            monkeypatch.setenv(name, value)
        return PullRequests(member)

    return make


@pytest.fixture
def hours_pass(monkeypatch):
    def advance(hours):
        later = clock.now() + timedelta(hours=hours)
        monkeypatch.setattr(clock, "now", lambda: later)

    return advance
