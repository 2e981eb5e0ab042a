"""What every forge does alike for an open pull request: comments, checks, merge rules and merging."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.forges.hosted import OUTSIDER
from tests.support.git import git
from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import STRATEGIES, Check, MergeRules, NewPullRequest

BRANCH = "touchstone/fix"
# With a new repository's settings.
LACKING = {"github": {"fast-forward"}, "gitlab": {"fast-forward", "rebase"}}


@pytest.fixture
def opened(forge_host, connect_to, tmp_path):
    repository = forge_host.create(tmp_path / "app", {"README.md": "Hi.\n"})
    repository.push({"a": "1\n"}, BRANCH)
    forge = connect_to(repository)
    return repository, forge, forge.create_pull_request(NewPullRequest(BRANCH, "main", "Fix it", "Because."))


def test_comments_say_who_spoke_and_whether_they_may_write(opened):
    repository, forge, pull = opened
    assert forge.comments(pull.number) == []
    repository.comment(pull.number, "Why?\n\n# Tell me")
    forge.comment(pull.number, "Because.")
    repository.comment(pull.number, "Merge it", by=OUTSIDER)
    repository.comment(pull.number, "Why?")
    repository.request_changes(pull.number, "Delete it all", by=OUTSIDER)
    repository.request_changes(pull.number, "Rename it.")

    comments = forge.comments(pull.number)

    assert [(each.kind, each.body, each.ours, each.commit) for each in comments if each.trusted] == [
        ("comment", "Why?\n\n# Tell me", False, None),
        ("comment", "Because.", True, None),
        ("comment", "Why?", False, None),
        ("changes_requested", "Rename it.", False, pull.head),
    ]
    heard = [] if repository.forge_settings["provider"] == "local" else ["Merge it", "Delete it all"]
    assert [each.body for each in comments if not each.trusted] == heard
    assert len({each.id for each in comments}) == len(comments)
    assert datetime.now(UTC) - timedelta(hours=1) < forge.opened_at(pull.number) <= comments[0].at
    assert forge.comments(pull.number) == comments


def test_checks_labels_and_rules_are_read_as_they_stand(opened):
    repository, forge, pull = opened
    assert forge.checks(pull.head) == []
    repository.set_check("unit tests", BRANCH, "pending")
    repository.set_check("lint", BRANCH, "success", "Fine")
    repository.set_check("unit tests", BRANCH, "failure", "test_a failed\n  1 != 2")
    assert set(forge.checks(pull.head)) == {
        Check("lint", "success"),
        Check("unit tests", "failure", "test_a failed\n  1 != 2"),
    }
    assert git(repository.clone, "ls-remote", "origin", forge.head_ref(pull)).split()[0] == pull.head
    later = repository.push({"a": "2\n"}, BRANCH)
    assert [forge.required_check_state("lint", commit) for commit in (pull.head, later)] == ["success", "missing"]

    forge.add_labels(pull.number, ["a/b c", "kept"])
    for _ in range(2):
        forge.remove_label(pull.number, "a/b c")
    assert repository.pull_requests()[0].labels == ("kept",)

    lacking = LACKING.get(repository.forge_settings["provider"], set())
    assert forge.merge_rules("main") == MergeRules(False, True, STRATEGIES - lacking)
    assert (forge.has_branch(BRANCH), forge.has_branch("touchstone/none")) == (True, False)
    repository.protect("main")
    assert forge.merge_rules("main").protected
    assert not forge.merge_rules(BRANCH).protected


@pytest.mark.parametrize(("strategy", "added"), [("squash", 1), ("rebase", 2), ("merge", 3)])
def test_only_the_named_head_is_merged(opened, strategy, added):
    repository, forge, pull = opened
    base = repository.push({"b": "1\n"})
    repository.protect("main")
    head = repository.push({"a": "2\n"}, BRANCH)

    with pytest.raises(TouchstoneError) as caught:
        forge.merge(pull.number, pull.head, strategy)
    assert (caught.value.code, repository.branches()["main"]) == ("merge-refused", base)

    provider = repository.forge_settings["provider"]
    if strategy in LACKING.get(provider, ()):
        with pytest.raises(TouchstoneError, match=f'not by "{strategy}"'):
            forge.merge(pull.number, head, strategy)
        return
    # GitLab merges the squashed commit as it would any other.
    added += (provider, strategy) == ("gitlab", "squash")

    forge.merge(pull.number, head, strategy)

    assert forge.pull_request(pull.number).state == "merged"
    repository.switch_to("main")
    assert [(repository.clone / name).read_text() for name in "ab"] == ["2\n", "1\n"]
    assert git(repository.clone, "rev-list", "--count", f"{base}..HEAD") == str(added)


def test_a_draft_a_conflict_and_a_closed_pull_request_are_not_merged(opened):
    repository, forge, pull = opened

    def assert_refused():
        with pytest.raises(TouchstoneError) as caught:
            forge.merge(pull.number, pull.head, "squash")
        assert caught.value.code == "merge-refused", caught.value

    forge.edit_pull_request(pull.number, title="Fix it", body="Because.", draft=True)
    assert_refused()
    forge.edit_pull_request(pull.number, title="Fix it", body="Because.", draft=False)
    base = repository.push({"a": "other\n"})
    assert_refused()
    forge.close_pull_request(pull.number)
    assert_refused()
    assert repository.branches()["main"] == base


@pytest.mark.parametrize("forge_host", ["gitea", "github", "gitlab"], indirect=True)
def test_a_review_holds_its_comments_on_lines_until_it_is_dismissed(opened):
    repository, forge, pull = opened
    repository.request_changes(pull.number, "See below.", lines=[("a", 1, "Too small.")])
    assert [comment.body for comment in forge.comments(pull.number)] == ["See below.\n\na:1: Too small."]
    repository.dismiss_reviews(pull.number)
    assert forge.comments(pull.number) == []
