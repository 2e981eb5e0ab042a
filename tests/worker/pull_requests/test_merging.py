from dataclasses import replace
from datetime import datetime

import pytest

from tests.support.git import git
from tests.support.waiting import wait_until
from touchstone.forges.local.client import LocalForge
from touchstone.worker.pull_requests.merge_policy import MergeFacts, MergePolicy, RepositoryFacts, merge_blockers

AUTOMATIC = {"forge": {"required_workflows": ["ci"]}, "loop": {"code": {"auto_merge": True}}}
POLICY = MergePolicy("squash", ["MON-THU,09:00-17:00", "FRI,09:00-12:00"], max_files=2)
REPOSITORY = RepositoryFacts(["ci"], protected=True, allows_auto_merge=True, strategies=frozenset({"squash"}))
ELIGIBLE = MergeFacts(
    repository=REPOSITORY,
    **{
        "head": "a",
        "published": "a",
        "mergeable_commit": "a",
        "risk": "low",
        "draft": False,
        "files": 2,
        "conflicts": False,
    },
    **{"required": {"ci": "success"}, "checks": [("ci", "success")], "changes_requested": False},
    now=datetime(2026, 1, 9, 9, 0),
)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"published": "b"}, "someone else"),
        ({"mergeable_commit": None}, "verified"),
        ({"risk": "medium"}, "risk is medium"),
        ({"draft": True}, "draft"),
        ({"files": 3}, "3 files"),
        ({"conflicts": True}, "conflicts"),
        ({"changes_requested": True}, "asked for changes"),
        ({"now": datetime(2026, 1, 9, 12, 0)}, "window"),
        ({"now": datetime(2026, 1, 10, 10, 0)}, "window"),
        ({"required": {"ci": "missing"}}, '"ci" has not run'),
        ({"checks": [("lint", "pending")]}, '"lint" is still running'),
        ({"checks": [("lint", "failure")]}, '"lint" is failing'),
        ({"repository": replace(REPOSITORY, required_workflows=[])}, "no required workflow"),
        ({"repository": replace(REPOSITORY, protected=False)}, "not protected"),
        ({"repository": replace(REPOSITORY, allows_auto_merge=False)}, "auto-merge"),
        ({"repository": replace(REPOSITORY, strategies=frozenset({"merge"}))}, "squash"),
    ],
)
def test_each_condition_alone_keeps_a_change_waiting(change, words):
    (reason,) = merge_blockers(POLICY, replace(ELIGIBLE, **change))
    assert words in reason


def test_on_gitea_an_eligible_change_merges_once_its_check_passes(make_pulls, gitea_host):
    pulls = make_pulls(host=gitea_host, **AUTOMATIC)
    pulls.repository.set_check("ci", "main", "success")
    pulls.member("run", "code", expect=0)
    assert '"ci" has not run' in pulls.member("reconcile", expect=0).stdout

    pulls.repository.protect("main")
    pulls.repository.set_check("ci", pulls.member.only_pull_request().branch, "success")
    wait_until(lambda: pulls.reconcile().has("merged"), seconds=30)

    assert pulls.member.only_pull_request().state == "merged"
    assert list(pulls.repository.branches()) == ["main"]
    pulls.repository.switch_to("main")
    assert "a + b" in git(pulls.repository.clone, "show", "HEAD:app.py")


def test_on_gitea_a_commit_pushed_after_the_review_is_not_merged(make_pulls, gitea_host):
    pulls = make_pulls(host=gitea_host, **AUTOMATIC)
    pulls.repository.protect("main")
    pull = pulls.open()
    theirs = pulls.repository.push({"theirs.txt": "unread\n"}, pull.branch)
    wait_until(lambda: pulls.member.only_pull_request().head == theirs)
    pulls.repository.set_check("ci", pull.branch, "success")

    pulls.reconcile()

    assert pulls.member.only_pull_request().state == "open"
    assert "someone else has pushed" in pulls.finding().waiting_for


@pytest.fixture
def eligible(make_pulls):
    pulls = make_pulls(**AUTOMATIC)
    pulls.repository.protect("main")
    pulls.repository.set_check("ci", pulls.open().branch, "success")
    return pulls


def test_a_push_just_before_the_merge_is_refused_and_recorded(eligible, monkeypatch):
    merge = LocalForge.merge

    def overtaken(*arguments):
        eligible.repository.push({"theirs.txt": "unread\n"}, "touchstone/fix-abc123")
        merge(*arguments)

    monkeypatch.setattr(LocalForge, "merge", overtaken)
    eligible.reconcile()

    assert eligible.member.only_pull_request().state == "open"
    assert eligible.finding().waiting_for.startswith("the forge refused the merge")


def test_the_branch_can_be_kept(eligible):
    eligible.member.configure(loop={"code": {"auto_merge_delete_branch": False}})

    assert eligible.reconcile().has("merged")
    assert "touchstone/fix-abc123" in eligible.repository.branches()


def test_a_path_that_has_since_been_protected_is_not_merged(eligible):
    eligible.member.configure(loop={"code": {"protected_paths": ["*.py"]}})

    assert not eligible.reconcile().has("merged")
    assert eligible.finding().waiting_for == "its risk is high"


def test_nothing_is_merged_on_the_forges_word_alone(eligible):
    eligible.lose_state()

    assert not eligible.reconcile(discover=True).has("merged")
    assert "verified" in eligible.finding().waiting_for


def test_doctor_names_what_would_keep_every_change_waiting(make_member):
    report = make_member(loop=AUTOMATIC["loop"])("doctor").stdout

    assert "no required workflow is declared; the base branch is not protected" in report
