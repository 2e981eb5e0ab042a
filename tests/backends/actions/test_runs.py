"""The rendered workflow's own commands, job by job."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.actions_runner import Runner
from tests.support.github.artifacts import artifact_store
from tests.support.member import FINDING, FIX, gates
from tests.support.scripted_model import ScriptedModel
from touchstone.backends.actions.workflow import WORKFLOW_PATH

ALL = ["prepare", "analysis", "verify", "publish", "snapshot"]
ACTIONS = {"action_repository": "acme/touchstone", "action_sha": "a" * 40, "approval_environment": "release"}


@pytest.fixture
def verdict():
    return "approve"


@pytest.fixture
def model(verdict):
    steps = [{"shell": FIX}, {"final": FINDING}, {"final": {"verdict": verdict, "reason": "Read it."}}]
    with ScriptedModel(steps, token="made-up-model-key") as model:
        yield model


@pytest.fixture
def member(make_member, github_host, model):
    member = make_member(host=github_host, state_dir=None, actions=ACTIONS, target={"app": gates("grep -F + app.py")})
    # The stand-in checks an App's tokens by the real clock, so the next slot is kept far from it.
    member.configure(loop={"code": {"schedule": f"daily@{datetime.now(UTC) + timedelta(hours=12):%H:%M}"}})
    member.use_model("codex", model)("actions", "init", expect=0)
    push_configuration(member)
    return member


@pytest.fixture
def runner(member, tmp_path):
    _, app = member.repository.install_app(actions="read", checks="read", statuses="read")
    # As `actions setup` leaves it.
    member.repository.state.labels += ["touchstone:code", "touchstone:needs-review"]
    secrets = {**app, "MODEL_KEY": member.env["MODEL_KEY"], "TOUCHSTONE_STATE_KEY": "made-up-state-key-of-some-length"}
    with artifact_store(member.repository.state) as store:
        yield Runner(member, tmp_path / "jobs", store, secrets)


def push_configuration(member):
    member.repository.push({name: (member.checkout / name).read_text() for name in ("touchstone.toml", WORKFLOW_PATH)})


def assert_ran(run, succeeded, failed=()):
    assert (run.ended("success"), run.ended("failure")) == (succeeded, list(failed)), run.log


def test_a_run_opens_a_pull_request_and_later_runs_remember_it(runner, member, model):
    first = runner.run()
    assert_ran(first, ALL)
    pull = member.only_pull_request()
    assert (pull.author, pull.draft, member.changed_files(pull)) == ("acme-repairs[bot]", False, ["app.py"])
    assert first.environments["publish"] == "release"
    first_lines = re.findall(r": exit \d+\]\n(.*)", first.log)
    assert len(first_lines) == 10 and all(re.fullmatch("::stop-commands::[0-9a-f]{32}", row) for row in first_lines)
    assert not any(b"add()" in artifact.archive for artifact in runner.artifacts)

    second = runner.run()
    assert_ran(second, ["prepare", "publish", "snapshot"])
    assert second.environments["publish"] == ""

    # With the pull request gone, only the state can tell that today's audit is done.
    member.repository.merge(pull.number)
    member.configure(engine={"timeout_seconds": 900})
    push_configuration(member)
    third = runner.run()
    assert third.ended("failure") == [] and "analysis" in third.ended("skipped"), third.log
    assert len(model.requests) == 3 and len(member.pull_requests()) == 1


def test_the_next_run_finishes_a_killed_publication_without_the_model(runner, member, model, tmp_path):
    # The first push takes the lease, and the second makes the branch.
    killing = {"TEST_STEPS": str(tmp_path / "steps"), "TEST_KILL_AFTER_PUSH": "2"}
    run = runner.run(env={"publish": killing})
    assert_ran(run, ["prepare", "analysis", "verify", "snapshot"], failed=["publish"])
    assert len(member.repository.branches()) == 2 and not member.pull_requests()

    recovery = runner.run()
    assert_ran(recovery, ["prepare", "publish", "snapshot"])
    assert recovery.environments["publish"] == "release"
    assert member.changed_files(member.only_pull_request()) == ["app.py"]
    assert len(model.requests) == 3


@pytest.mark.parametrize("verdict", ["reject"])
def test_a_dispatch_approves_a_draft(runner, member):
    first = runner.run()
    assert_ran(first, ALL)
    draft, candidate = member.only_pull_request(), first.jobs["verify"]["outputs"]["candidate"]
    assert draft.draft and candidate and candidate in draft.body

    decided = runner.run(inputs={"candidate_id": candidate, "decision": "approve"})
    assert decided.ended("failure") == [] and not member.only_pull_request().draft, decided.log
