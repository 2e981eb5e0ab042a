"""What every forge does alike."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.forges.hosted import BOT
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.ports.forge import NewPullRequest
from touchstone.system.mirror import Mirror, RefUpdate

BRANCH = "touchstone/fix"


@pytest.fixture
def repository(forge_host, tmp_path):
    return forge_host.create(tmp_path / "app", {"README.md": "An app.\n"})


@pytest.fixture
def forge(repository, connect_to):
    return connect_to(repository)


def proposal(branch=BRANCH, title="Fix it", body="Because.", draft=False):
    return NewPullRequest(branch, "main", title, body, draft)


def test_a_commit_pushed_to_the_remote_becomes_our_pull_request(repository, forge, tmp_path):
    mirror = Mirror.create(tmp_path / "mirror.git")
    base = mirror.fetch_branch(forge.remote(), mirror.default_branch(forge.remote()))
    commit = mirror.commit(mirror.tree_with_files(base, {"a": b"1"}), base, "Fix", datetime.now(UTC))
    assert mirror.push(forge.remote(), [RefUpdate(f"refs/heads/{BRANCH}", commit)])

    pull = forge.create_pull_request(proposal(title='Fix "é" & 漢字', body="One.\n\n`Two` 🙂"))

    [seen] = repository.pull_requests()
    for view in (pull, seen):
        assert (view.number, view.state, view.branch, view.head) == (1, "open", BRANCH, commit)
        assert (view.title, view.body, view.draft) == ('Fix "é" & 漢字', "One.\n\n`Two` 🙂", False)
    assert pull.ours and seen.author == BOT
    assert forge.open_pull_requests() == forge.pull_requests_from(BRANCH) == [forge.pull_request(1)] == [pull]


def test_creating_again_gives_the_same_pull_request(repository, forge):
    repository.push({"a": "1"}, BRANCH)
    first = forge.create_pull_request(proposal(body=""))

    assert forge.create_pull_request(proposal(title="Reworded")) == first
    assert first.body == ""
    assert len(repository.pull_requests()) == 1


def test_a_title_comes_back_as_given_and_only_draft_makes_a_draft(repository, forge):
    cases = [("Fix it", True), ("WIP: limits", False), ("[wip] limits", False), ("WIP: limits", True)]
    for index, (title, draft) in enumerate(cases):
        repository.push({"a": str(index)}, f"{BRANCH}-{index}")
        forge.create_pull_request(proposal(f"{BRANCH}-{index}", title, draft=draft))

    # Four of them also fill more than one page on the servers.
    pulls = sorted(forge.open_pull_requests(), key=lambda pull: pull.number)
    assert [(pull.title, pull.draft) for pull in pulls] == cases
    assert [pull.draft for pull in repository.pull_requests()] == [draft for _, draft in cases]
    assert [pull.number for pull in forge.pull_requests_from(f"{BRANCH}-0")] == [1]


def test_a_merged_pull_request_is_still_found_after_its_branch_is_deleted(repository, forge):
    repository.push({"a": "1"}, BRANCH)
    number = forge.create_pull_request(proposal()).number
    head = repository.push({"a": "2"}, BRANCH)
    assert forge.pull_request(number).head == head

    repository.merge(number)
    repository.delete_branch(BRANCH)

    [pull] = forge.pull_requests_from(BRANCH)
    assert (pull.state, pull.branch, pull.ours) == ("merged", BRANCH, True)
    assert repository.pull_requests()[0].state == "merged"
    assert forge.open_pull_requests() == []


def test_a_closed_pull_request_stays_closed_when_its_branch_is_proposed_again(repository, forge):
    repository.push({"a": "1"}, BRANCH)
    repository.close(forge.create_pull_request(proposal()).number)
    assert forge.open_pull_requests() == []

    repository.push({"a": "2"}, BRANCH)
    forge.create_pull_request(proposal())

    pulls = forge.pull_requests_from(BRANCH)
    assert [(pull.number, pull.state) for pull in pulls] == [(2, "open"), (1, "closed")]


def test_labels_are_created_once_and_added_to_those_already_there(repository, forge):
    repository.open_as_stranger("feature", "A feature", labels=["bug"])
    repository.push({"a": "1"}, BRANCH)
    number = forge.create_pull_request(proposal()).number

    for labels in (["touchstone:audit", "bug"], [], ["touchstone:audit", "área/ui #1?", "área/ui #1?"]):
        forge.add_labels(number, labels)

    expected = ["bug", "touchstone:audit", "área/ui #1?"]
    assert sorted(repository.pull_requests()[-1].labels) == expected
    assert sorted(forge.pull_request(number).labels) == expected


def test_only_our_account_on_our_prefix_is_ours(repository, forge):
    repository.open_as_stranger(BRANCH, "Fix it", "<!-- touchstone -->", ["touchstone:audit"])
    repository.push({"a": "1"}, "feature")
    forge.create_pull_request(proposal("feature"))

    assert {pull.branch: pull.ours for pull in forge.open_pull_requests()} == {
        BRANCH: False,
        "feature": False,
    }
    assert not forge.create_pull_request(proposal()).ours


def test_a_check_has_its_latest_state_on_the_last_commit_of_the_branch(repository, forge):
    repository.push({"a": "1"}, "release/1.0")
    assert forge.check_state("unit tests", "main") == "missing"
    for other in ("a", "b", "c"):
        repository.set_check(other, "main", "failure")
    for state in ("pending", "failure", "success"):
        repository.set_check("unit tests", "main", state)
        assert forge.check_state("unit tests", "main") == state

    assert forge.check_state("a", "main") == "failure"
    assert forge.check_state("unit", "main") == forge.check_state("unit tests", "release/1.0") == "missing"
    assert forge.check_state("unit tests", "no-such-branch") == "missing"
    repository.set_check("unit tests", "release/1.0", "failure")
    assert forge.check_state("unit tests", "release/1.0") == "failure"
    repository.push({"a": "2"})
    assert forge.check_state("unit tests", "main") == "missing"


def test_what_does_not_exist_is_an_error_that_waiting_will_not_cure(repository, forge):
    for attempt in (lambda: forge.create_pull_request(proposal()), lambda: forge.pull_request(7)):
        with pytest.raises(TouchstoneError) as caught:
            attempt()
        assert caught.value.code in ("forge-denied", "forge-rejected")
        assert not isinstance(caught.value, Transient)
    assert repository.pull_requests() == []


def test_simultaneous_proposals_of_different_branches_all_open(repository, connect_to):
    branches = [f"{BRANCH}-{index}" for index in range(3)]
    for branch in branches:
        repository.push({"a": branch}, branch)
    forges = [connect_to(repository) for _ in branches]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda forge, branch: forge.create_pull_request(proposal(branch)), forges, branches))

    assert sorted(pull.branch for pull in repository.pull_requests()) == branches


def test_editing_rewords_a_pull_request_and_turns_it_into_a_draft_and_back(repository, forge):
    repository.push({"a": "1"}, BRANCH)
    number = forge.create_pull_request(proposal(draft=True)).number
    for title, body, draft in [
        ("WIP: é", "Two 🙂", False),
        ("Again", "", True),
        ("Again", "3", True),
        ("Ok", "4", False),
    ]:
        forge.edit_pull_request(number, title=title, body=body, draft=draft)
        pull, [seen] = forge.pull_request(number), repository.pull_requests()
        assert (pull.title, pull.body, pull.draft, seen.body, seen.draft) == (title, body, draft, body, draft)


def test_closing_keeps_the_branch_and_the_comments_and_never_undoes_a_merge(repository, forge):
    for branch in (BRANCH, f"{BRANCH}-merged"):
        repository.push({"a": branch}, branch)
        forge.create_pull_request(proposal(branch))
    repository.merge(2)
    forge.comment(1, "One é")
    for number in (1, 1, 2):
        forge.close_pull_request(number)
    forge.comment(1, "Two")

    assert [pull.state for pull in repository.pull_requests()] == ["closed", "merged"]
    assert repository.comments(1) == ["One é", "Two"] and BRANCH in repository.branches()
    with pytest.raises(TouchstoneError):
        forge.close_pull_request(9)


def test_a_branch_is_deleted_only_where_it_was_last_seen(repository, forge, tmp_path):
    mirror = Mirror.create(tmp_path / "mirror.git")
    seen, moved = (repository.push({"a": text}, BRANCH) for text in "12")

    assert not mirror.delete_branch(forge.remote(), BRANCH, seen)
    assert repository.branches()[BRANCH] == moved
    assert mirror.delete_branch(forge.remote(), BRANCH, moved) and mirror.delete_branch(forge.remote(), BRANCH, moved)
    assert BRANCH not in repository.branches()
