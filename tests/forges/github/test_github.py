from dataclasses import replace

import pytest

from tests.support.forges.github.artifacts import Artifact, artifact_store
from tests.support.forges.github.routing import Reply, error
from tests.support.forges.hosted import BOT
from tests.support.git import git
from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.connect import repositories_of
from touchstone.forges.github import client
from touchstone.ports.forge import NewPullRequest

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


def test_an_app_makes_a_label_only_with_issues_and_applies_one_without(repository, connect_to):
    number = repository.open_as_stranger("feature", "Theirs")
    app, env = repository.install_app()
    with pytest.raises(TouchstoneError, match=r'the label "new" is missing.*`touchstone setup`'):
        connect_to(repository, env).add_labels(number, ["new"])

    app.permissions["issues"] = "write"
    repository.state.labels.append("old")
    connect_to(repository, env).add_labels(number, ["old"])
    assert not any("issues" in grant.permissions for grant in app.grants.values())
    connect_to(repository, env).add_labels(number, ["new"])
    assert repository.pull_requests()[0].labels == ("old", "new")


@pytest.mark.parametrize("kind", ["RATE_LIMITED", "RATE_LIMIT"])
def test_a_graphql_limit_is_a_reason_to_try_later(repository, connect_to, kind):
    repository.server.fail("POST", "/graphql", Reply(200, {"errors": [{"type": kind, "message": "Exceeded"}]}))
    with pytest.raises(Transient, match="Exceeded"):
        connect_to(repository).issue(1, "fix")


def test_a_comma_in_a_label_does_not_make_it_two(repository, connect_to):
    repository.state.add_issue("Both halves").label("small", BOT).label("safe", BOT)
    wanted = repository.state.add_issue("Whole").label("small,safe", BOT)
    assert connect_to(repository).labelled_issues("small,safe") == [wanted.number]


def test_a_persons_private_repositories_are_listed(github_host, repository, tmp_path, monkeypatch):
    private, foreign = (github_host.create(tmp_path / name, {"a": "1"}) for name in ("private", "foreign"))
    foreign.rename()
    repository.state.settings["owner"] = {"type": "User"}
    private.state.settings["private"] = foreign.state.settings["private"] = True
    monkeypatch.setenv("GH_TOKEN", repository.env["GH_TOKEN"])
    assert repositories_of(ForgeSettings(url=github_host.url), "acme").usable == sorted([repository.slug, private.slug])


def test_an_empty_repository_is_not_listed(github_host, repository, tmp_path, monkeypatch):
    empty = github_host.create(tmp_path / "empty", {"a": "1"})
    git(empty.state.folder, "update-ref", "-d", "refs/heads/main")
    monkeypatch.setenv("GH_TOKEN", repository.env["GH_TOKEN"])
    assert repositories_of(ForgeSettings(url=github_host.url), "acme").usable == [repository.slug]


@pytest.mark.parametrize(("seconds", "newest", "pages"), [(range(20), 20, 2), (range(20, 0, -1), 1, 7)])
def test_the_newest_artifact_is_found_by_its_time_without_reading_on_in_vain(
    repository, connect_to, monkeypatch, seconds, newest, pages
):
    monkeypatch.setattr(client, "_ENOUGH_OLDER", 4)
    with artifact_store(repository.state) as store:
        for number, second in enumerate(seconds, 1):
            run = {"id": number, "head_branch": "main", "repository_id": 1, "head_repository_id": 1}
            time = f"2026-01-01T00:00:{second:02}Z"
            repository.state.artifacts.append(Artifact(number, "state", b"%d" % number, run, store, created_at=time))
        assert connect_to(repository).newest_artifact("state", "main") == (newest, b"%d" % newest)
    assert sum(request.path.endswith("/artifacts") for request in repository.server.requests) == pages
