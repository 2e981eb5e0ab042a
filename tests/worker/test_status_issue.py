"""The issue in which a repository's maintainers see its set-up faults."""

import shutil
from datetime import timedelta

import pytest

from tests.support.forges.github.routing import error
from tests.support.forges.hosted import BOT, MAINTAINER
from tests.support.forges.issues import open_issue
from tests.support.member import FINDS_NOTHING
from touchstone.app.repository import connect_forge, open_repository
from touchstone.core.outcomes import RunResult
from touchstone.state.store import open_store
from touchstone.system import clock
from touchstone.worker.status_issue import update

IMITATION = "Mine.\n\n<!-- touchstone-status engine-auth -->"


@pytest.fixture
def wake_ending(monkeypatch):
    """Records how each loop's run ended, and updates the issue as the end of a wake does."""

    def wake(member, **reasons):
        for name, value in member.env.items():
            monkeypatch.setenv(name, value)
        repository = open_repository(member.checkout / "touchstone.toml")
        with open_store(repository) as store:
            for loop, reason in reasons.items():
                run = store.ledger.start_run(loop, dry_run=False)
                store.ledger.finish_run(run, RunResult(loop, "failed", reason, f"run {run} in /srv/private"))
            update.keep_current(store, lambda: connect_forge(repository), after_a_run=bool(reasons))

    return wake


class Issues:
    """The bot's issues as a person sees and closes them."""

    def __init__(self, repository):
        self.repository, self.provider = repository, repository.forge_settings["provider"]

    def imitate(self):
        if self.provider == "github":
            self.repository.state.add_issue("Mine", body=IMITATION)
        elif self.provider == "gitea":
            open_issue(self.repository, "Mine", IMITATION)
        elif self.provider == "gitlab":
            self.repository.api("POST", "/issues", {"title": "Mine", "description": IMITATION})
        else:
            self.repository.note_on_issue(1, "Mine", IMITATION)

    def only(self):
        """Its number, whether it is open, and its text."""
        if self.provider == "local":
            text = self.repository.issue_notes(0)
            return 0, text.endswith("state: open"), text
        if self.provider == "github":
            (issue,) = (each for each in self.repository.state.issues if each.author == BOT)
            return issue.number, not issue.closed, issue.body
        if self.provider == "gitlab":
            (issue,) = (each for each in self.repository.project.issues if each.author == BOT)
            return issue.iid, issue.state == "opened", issue.description
        (issue,) = (each for each in self.repository.listing("/issues?state=all&") if each["user"]["login"] == BOT)
        return issue["number"], issue["state"] == "open", issue["body"]

    def close(self):
        number = self.only()[0]
        if self.provider == "github":
            self.repository.state.numbered(number).closed = True
        elif self.provider == "gitea":
            self.repository.api("PATCH", f"/issues/{number}", {"state": "closed"})
        elif self.provider == "gitlab":
            self.repository.api("PUT", f"/issues/{number}", {"state_event": "close"})
        else:
            self.repository.note_on_issue(number, "state: closed")


def test_one_issue_follows_the_faults_through_lost_state_and_a_persons_closing(make_member, forge_host, wake_ending):
    member = make_member(host=forge_host, loop={"quiet": {"brief": "builtin:naming", "shadow": True}})
    issues = Issues(member.repository)
    issues.imitate()

    def after(*, lost=False, **reasons):
        if lost:
            shutil.rmtree(member.state)
        wake_ending(member, **reasons)
        return issues.only()[1:]

    is_open, text = after(quiet="install-failed", code="engine-auth")
    assert is_open and "refuses the key** (`engine-auth` in `code`)" in text
    assert not any(private in text for private in ("/srv", "quiet", "install-failed"))
    assert after(lost=True, code="engine-auth") == (True, text)
    issues.close()
    assert not after(lost=True, code="engine-auth")[0]
    is_open, text = after(code="gate-cannot-run")
    assert is_open and "gate-cannot-run" in text and "engine-auth" not in text
    is_open, text = after(lost=True, code="nothing-found")
    assert not is_open and "no fault" in text
    assert after(code="gate-cannot-run")[0]


def test_the_forge_is_asked_only_for_a_change_and_less_often_while_it_refuses(
    make_member, github_host, wake_ending, monkeypatch
):
    member, requests = make_member(host=github_host, loop={"code": {"shadow": True}}), github_host.requests

    def asked(**reasons):
        before = len(requests)
        wake_ending(member, **reasons)
        return [request.method for request in requests[before:]]

    assert asked(code="engine-auth") == []
    member.configure(loop={"code": {"shadow": False}}, forge={"status_issue": False})
    assert asked() == []
    member.configure(forge={"status_issue": None})
    github_host.fail("POST", "/issues$", error(403, "Resource not accessible"))
    github_host.fail("POST", "/issues$", None, after_effect=True)
    assert [asked().count("POST") for _ in range(2)] == [1, 1] and asked() == []

    later = clock.now() + timedelta(hours=2)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert set(asked()) == {"GET"} and Issues(member.repository).only()[1]
    assert asked(code="engine-auth") == []
    assert asked(code="nothing-found").count("PATCH") == 1
    assert asked(code="nothing-found") == []


def test_a_wake_opens_and_closes_it_even_if_the_wake_fails_and_no_loop_takes_it(make_member, github_host):
    member = make_member(host=github_host, loop={"code": {"issue_label": "fix-me"}}, engine={"argv": ["no-such-agent"]})
    member("run-due")
    (issue,) = member.repository.state.issues
    assert "engine-missing" in issue.body and "no-such-agent" not in issue.body
    issue.label("fix-me", MAINTAINER)

    assert "it is Touchstone's status issue" in member.configure(FINDS_NOTHING)("run-due", expect=0).stderr
    assert issue.closed and member.audits() == 0

    assert member("run-due", "--secrets", str(member.state / "absent.env")).code != 0
    assert not issue.closed
