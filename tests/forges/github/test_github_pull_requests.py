import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.forges.github.routing import Reply, error
from tests.support.forges.hosted import OUTSIDER
from touchstone.ports.forge import MOST_DETAIL, MergeRules


@pytest.fixture
def repository(github_host, tmp_path):
    repository = github_host.create(tmp_path / "app", {"a": "1"})
    repository.open_as_stranger("topic", "A change")
    return repository


@pytest.fixture
def log_store():
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers.get("Authorization"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"noise\n" * 100_000 + b"\x1b[31m1 != 2\x1b[0m\n##[error]Exit 1\n" + b"tidying\n" * 2000)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/log", heard
        server.shutdown()


def test_each_authors_permission_is_asked_once(repository, connect_to):
    for _ in range(2):
        repository.comment(1, "Yes")
        repository.comment(1, "No", by=OUTSIDER)
    assert [comment.trusted for comment in connect_to(repository).comments(1)] == [True, False] * 2
    assert sum(request.path.endswith("/permission") for request in repository.server.requests) == 2


def test_a_failed_job_is_explained_and_its_log_is_fetched_without_the_token(repository, connect_to, log_store):
    url, heard = log_store
    annotation = {"path": "a", "start_line": 3, "message": "Wrong"}
    repository.add_check_run("test", "topic", "failure", "One failed", [annotation], url)
    _, env = repository.install_app(checks="read", statuses="read", actions="read")

    (check,) = connect_to(repository, env).checks(repository.branches()["topic"])

    assert check.detail.startswith("One failed\n\na:3: Wrong\n\n")
    assert check.detail.endswith("noise\n1 != 2\n##[error]Exit 1")
    assert len(check.detail) <= MOST_DETAIL
    assert heard == [None]


def test_checks_that_may_not_be_read_are_not_taken_for_clean(repository, connect_to):
    repository.add_check_run("test", "topic", "failure")
    _, env = repository.install_app(statuses="read")
    (check,) = connect_to(repository, env).checks(repository.branches()["topic"])
    assert (check.name, check.state) == ("check runs (the token may not read them)", "pending")


def test_a_workflow_counts_only_for_the_commit_that_it_ran_on(repository, connect_to):
    repository.add_workflow_run("ci.yml", "CI", "topic", "failure")
    repository.add_workflow_run("ci.yml", "CI", "topic", "success")
    commits = repository.branches()["topic"], repository.push({"a": "2"}, "topic")
    assert [connect_to(repository).required_check_state("CI", commit) for commit in commits] == ["success", "missing"]


def test_rulesets_classic_protection_and_settings_narrow_the_strategies(repository, connect_to):
    forge = connect_to(repository)
    repository.state.settings = {"allow_auto_merge": False, "allow_rebase_merge": False}
    repository.state.rules["main"] = [{"type": "required_linear_history"}]
    assert forge.merge_rules("main") == MergeRules(True, False, frozenset({"squash"}))

    repository.protect("main")
    repository.server.fail("GET", "/rules/", error(403, "Upgrade to GitHub Pro"))
    repository.server.fail("GET", "/protection", Reply(200, {"required_linear_history": {"enabled": True}}))
    assert forge.merge_rules("main") == MergeRules(True, False, frozenset({"squash"}))


def test_a_merge_whose_answer_is_lost_is_not_sent_again(repository, connect_to):
    repository.server.fail("PUT", "/merge", None, after_effect=True)
    connect_to(repository).merge(1, repository.branches()["topic"], "squash")
    assert repository.pull_requests()[0].state == "merged"
    assert sum(request.method == "PUT" for request in repository.server.requests) == 1


@pytest.mark.parametrize(
    ("first", "later", "later_job", "event", "seen"),
    [
        ("cancelled", "success", "success", "push", ["success"]),
        ("failure", "success", "success", "push", ["success"]),
        ("cancelled", "success", None, "push", []),
        ("cancelled", None, None, "push", ["pending"]),
        ("cancelled", "startup_failure", None, "push", ["failure"]),
        ("cancelled", "skipped", "skipped", "push", ["failure", "success"]),
        ("failure", "success", "skipped", "push", ["failure", "success"]),
        ("failure", "success", "success", "pull_request", ["failure", "success"]),
    ],
)
def test_a_failure_stands_until_its_job_has_run_again(repository, connect_to, first, later, later_job, event, seen):
    repository.add_check_run("test", "topic", first, suite=repository.add_workflow_run("ci.yml", "CI", "topic", first))
    suite = repository.add_workflow_run("ci.yml", "CI", "topic", later, event=event)
    if later_job:
        repository.add_check_run("test", "topic", later_job, suite=suite)
    forge, commit = connect_to(repository), repository.branches()["topic"]

    assert sorted(check.state for check in forge.checks(commit)) == seen
    assert forge.required_check_state("test", commit) == (seen[0] if seen else "missing")


def test_a_token_without_checks_still_learns_why_a_job_failed(repository, connect_to, log_store):
    suite = repository.add_workflow_run("ci.yml", "CI", "topic", "failure")
    repository.add_check_run("test", "topic", "failure", log_url=log_store[0], suite=suite)
    repository.server.fail(
        "GET", "/check-runs", error(403, "Resource not accessible by personal access token"), times=2
    )
    forge, commit = connect_to(repository), repository.branches()["topic"]

    others, job = forge.checks(commit)

    assert (others.state, others.readable) == ("pending", False)
    assert (job.name, job.state) == ("test", "failure") and job.detail.endswith("##[error]Exit 1")
    assert forge.required_check_state("test", commit) == "failure"
