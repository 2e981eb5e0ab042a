from dataclasses import replace

import pytest

from tests.support.github.routing import error
from tests.support.hosted import BOT
from touchstone.core.errors import TouchstoneError
from touchstone.forges.base import NewPullRequest

NEW = NewPullRequest("touchstone/fix", "main", "Fix it", "Because.")


@pytest.fixture
def repository(github_host, tmp_path):
    repository = github_host.create(tmp_path / "app", {"README.md": "An app.\n"})
    repository.push({"a": "1"}, NEW.branch)
    return repository


def test_an_app_knows_its_own_pull_requests_from_those_of_a_person_of_its_name(repository, connect_to):
    repository.push({"a": "2"}, "touchstone/other")
    connect_to(repository).create_pull_request(replace(NEW, branch="touchstone/other"))
    app = connect_to(repository, {"GH_TOKEN": repository.server.mint_token(f"{BOT}[bot]")})

    app.create_pull_request(NEW)

    assert [(pull.number, pull.ours) for pull in app.open_pull_requests()] == [(2, True), (1, False)]


def test_without_drafts_the_title_says_that_it_is_one(repository, connect_to):
    repository.state.allows_drafts = False
    forge = connect_to(repository)

    forge.create_pull_request(replace(NEW, draft=True))

    assert [pull.title for pull in repository.pull_requests()] == ["WIP: Fix it"]
    assert [(pull.title, pull.draft) for pull in forge.open_pull_requests()] == [("Fix it", True)]


def test_a_pull_request_without_an_author_is_not_ours(repository, connect_to):
    repository.open_as_stranger(NEW.branch, "Theirs")
    repository.state.pulls[0].author = None

    assert [(pull.body, pull.ours) for pull in connect_to(repository).open_pull_requests()] == [("", False)]


def test_a_label_that_another_runner_has_just_created_is_used(github_host, repository, connect_to):
    number = repository.open_as_stranger("feature", "Theirs")
    repository.state.labels.append("audit")
    github_host.fail("GET", "/labels/audit", error(404, "Not Found"))

    connect_to(repository).add_labels(number, ["audit"])

    assert repository.pull_requests()[0].labels == ("audit",)


def test_a_workflow_has_the_state_of_its_latest_run_by_file_or_name(repository, connect_to):
    forge = connect_to(repository)
    for other in "abc":
        repository.add_workflow_run(f"{other}.yml", other, "main", "failure")
    for conclusion, state in [("timed_out", "failure"), (None, "pending"), ("success", "success")]:
        repository.add_workflow_run("ci.yml", "Build", "main", conclusion)
        for name in ("ci.yml", ".github/workflows/ci.yml", "Build"):
            assert forge.check_state(name, "main") == state
    assert forge.check_state("ci.yml", NEW.branch) == "missing"


def test_a_skipped_run_or_a_forks_run_does_not_hide_a_failure(repository, connect_to):
    repository.add_workflow_run("ci.yml", "Build", "main", "failure")
    repository.add_workflow_run("ci.yml", "Build", "main", "skipped")
    repository.add_workflow_run("ci.yml", "Build", NEW.branch, "success")
    for _ in range(3):
        repository.add_workflow_run("ci.yml", "Build", "main", "success", fork=True)

    assert connect_to(repository).check_state("ci.yml", "main") == "failure"


def test_a_check_run_is_found_by_name(repository, connect_to):
    forge = connect_to(repository)
    repository.add_check_run("lint", "main", "failure")
    for conclusion, state in [(None, "pending"), ("cancelled", "failure"), ("neutral", "success")]:
        repository.add_check_run("test (3.12)", "main", conclusion)
        assert forge.check_state("test (3.12)", "main") == state


def test_a_source_that_the_token_cannot_read_matters_only_if_no_other_knows(repository, connect_to):
    repository.server.fail("GET", "/actions/", error(403, "Resource not accessible"), times=2)
    repository.set_check("buildkite", "main", "success")
    forge = connect_to(repository)

    assert forge.check_state("buildkite", "main") == "success"
    with pytest.raises(TouchstoneError, match="read access to Actions"):
        forge.check_state("ci.yml", "main")


def test_editing_marks_a_draft_in_its_title_where_there_are_no_drafts(github_host, connect_to, tmp_path):
    repository = github_host.create(tmp_path / "plain", {"README.md": ""})
    repository.state.allows_drafts = False
    number = repository.open_as_stranger("fix", "Fix it")
    forge = connect_to(repository)
    for draft, shown in ((True, "WIP: Fix it"), (False, "Fix it")):
        forge.edit_pull_request(number, title="Fix it", body="", draft=draft)
        assert (forge.pull_request(number).draft, repository.pull_requests()[0].title) == (draft, shown)
