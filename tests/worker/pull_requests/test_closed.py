"""What a closed pull request still means."""

import shutil

import pytest

from tests.support.forges.github.routing import error
from tests.support.forges.hosted import MAINTAINER, OUTSIDER
from tests.support.member import FINDS_NOTHING
from touchstone.forges.local import schema

MANUAL = {"code": {"schedule": None}}


@pytest.fixture
def declined(make_member):
    def make(**options):
        member = make_member(loop=MANUAL, **options)
        member("run", "code", expect=0)
        member.repository.close(1)
        member("run-due", expect=0)
        return member

    return make


def states(member):
    return [pull.state for pull in member.pull_requests()]


def test_resume_reanalyzes_a_closed_pull_request_and_not_a_merged_one(declined):
    member = declined()
    name = member.status()["findings"][0]["id"]

    member("resume", name, "reanalyze", expect=0)
    assert states(member) == ["closed", "open"]

    member.repository.merge(2)
    assert "is merged" in member("resume", name, "reanalyze", expect=3).stderr


def test_a_maintainers_comment_reanalyzes_a_closed_pull_request_once(declined, forge_host):
    member = declined(host=forge_host)
    member.repository.comment(1, "/touchstone reanalyze", by=OUTSIDER)
    assert member("run-due", expect=0).stdout == ""

    member.repository.comment(1, "/touchstone reanalyze we were wrong")
    for _ in range(2):
        member("run-due", expect=0)

    assert (states(member), member.audits()) == (["closed", "open"], 2)
    assert str(member.repository.comments(1)).count("will look again") == 1


def test_a_request_whose_answer_is_refused_is_still_met_only_once(declined, github_host):
    member = declined(host=github_host).configure(FINDS_NOTHING)
    member.repository.comment(1, "/touchstone reanalyze")
    github_host.fail("POST", "/comments$", error(403, "Unable to create comment because issue is locked."), times=9)

    for _ in range(2):
        member("run-due")

    assert member.audits() == 2


@pytest.mark.parametrize("forge_host", ["gitea", "github"], indirect=True)
def test_a_new_account_with_new_state_does_not_repeat_what_was_declined(make_member, forge_host):
    member = make_member(host=forge_host, loop=MANUAL)
    member("run", "code", expect=0)
    shutil.rmtree(member.state)
    member.env = dict.fromkeys(member.env, forge_host.tokens[MAINTAINER])
    member("reconcile", expect=0)
    assert member.status()["findings"] == []
    member.repository.comment(1, "We like it wrong.")
    member.repository.close(1)

    assert "already-proposed" in member("run", "code", expect=0).stdout

    assert states(member) == ["closed"]
    assert member.status()["findings"][0]["rejection"] == "We like it wrong."


@pytest.mark.parametrize("fork", [False, True])
def test_a_copied_marker_on_other_work_suppresses_nothing(make_member, github_host, fork):
    member = make_member(host=github_host, loop=MANUAL)
    member("run", "code", expect=0)
    real = member.only_pull_request()
    member.repository.state.pulls.clear()
    member.repository.delete_branch(real.branch)
    shutil.rmtree(member.state)
    member.repository.close(member.repository.open_as_stranger(real.branch, real.title, real.body, fork=fork))

    member("run", "code", expect=0)

    assert states(member) == ["closed", "open"]


def test_syncing_on_the_local_forge_reads_each_proposal_a_fixed_number_of_times(make_pulls, monkeypatch):
    pulls = make_pulls()
    pulls.repository.close(pulls.open().number)
    pulls.reconcile()
    first = (pulls.repository.proposals / "1.json").read_text()
    for number in range(2, 41):
        copy = first.replace('"number": 1', f'"number": {number}').replace("abc123", f"{number:06}")
        (pulls.repository.proposals / f"{number}.json").write_text(copy)
    pulls.lose_state()
    read, parse = [], schema._parse
    monkeypatch.setattr(schema, "_parse", lambda path: read.append(path) or parse(path))

    pulls.reconcile(discover=True)

    assert pulls.finding("000040").state == "closed"
    assert len(read) <= 4 * 40
