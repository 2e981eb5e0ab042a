"""The rendered workflow's own commands, job by job."""

import re
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.forges.actions_runner import Runner, Stop
from tests.support.forges.github import apps
from tests.support.forges.github.artifacts import artifact_store
from tests.support.forges.github.routing import error
from tests.support.forges.hosted import MAINTAINER
from tests.support.git import git
from tests.support.member import APPROVES, FINDING, FINDS_NOTHING, FIX, gates, proposes
from touchstone.core.reporting.reasons import REASONS
from touchstone.core.reporting.report import Repair
from touchstone.deploy.actions.steps import next_step
from touchstone.deploy.actions.workflow import WORKFLOW_PATH

ALL = ["prepare", "analysis", "verify", "publish", "snapshot"]
RECONCILING = ["prepare", "publish", "snapshot"]
ACTIONS = {"action_repository": "acme/touchstone", "action_sha": "a" * 40, "approval_environment": "release"}


@pytest.fixture
def verdict():
    return "approve"


@pytest.fixture
def steps(verdict):
    return [{"shell": FIX}, {"final": FINDING}, {"final": {"verdict": verdict, "reason": "Read it."}}]


@pytest.fixture
def model(steps):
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
def runner(member, tmp_path, monkeypatch):
    _, app = member.repository.install_app(actions="read", checks="read", statuses="read", issues="write")
    # As `actions setup` leaves it.
    member.repository.state.labels += ["touchstone:code", "touchstone:needs-review"]
    secrets = {**app, "MODEL_KEY": member.env["MODEL_KEY"], "TOUCHSTONE_STATE_KEY": "made-up-state-key-of-some-length"}
    monkeypatch.setenv("TOUCHSTONE_STATE_KEY", secrets["TOUCHSTONE_STATE_KEY"])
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
    first_lines = re.findall(r"(?:stage|dependencies): exit \d+\]\n(.*)", first.log)
    assert len(first_lines) == 10 and all(re.fullmatch("::stop-commands::[0-9a-f]{32}", row) for row in first_lines)
    assert not any(b"add()" in artifact.archive for artifact in runner.artifacts)
    allowed = r"\[1-(\w+): .*\nsudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0\n.*dependencies"
    assert re.findall(allowed, first.log) == ["analysis", "verify"]

    stored = len(runner.artifacts)
    assert_ran(runner.run(), ["prepare"])
    assert len(runner.artifacts) == stored

    member.repository.comment(pull.number, "/touchstone dance")
    answering = runner.run()
    assert_ran(answering, RECONCILING)
    assert answering.environments["publish"] == "" and "not a command" in member.repository.comments(pull.number)[-1]

    # With the pull request gone, only the state can tell that today's audit is done.
    member.repository.merge(pull.number)
    member.configure(engine={"timeout_seconds": 900})
    push_configuration(member)
    third = runner.run()
    assert third.ended("failure") == [] and "analysis" in third.ended("skipped"), third.log
    assert len(model.requests) == 3 and len(member.pull_requests()) == 1


def test_the_next_run_finishes_a_killed_publication_without_the_model(runner, member, model, tmp_path, hub):
    slug = member.repository.slug
    hub.start([slug], max_open_pull_requests=1)
    runner.secrets |= {"TOUCHSTONE_HUB_URL": hub.url, "TOUCHSTONE_HUB_TOKEN": hub.token(slug)}
    # The first push takes the lease, and the second makes the branch.
    killing = {"TEST_STEPS": str(tmp_path / "steps"), "TEST_KILL_AFTER_PUSH": "2"}
    run = runner.run(env={"publish": killing})
    assert_ran(run, ["prepare", "analysis", "verify", "snapshot"], failed=["publish"])
    assert len(member.repository.branches()) == 2 and not member.pull_requests()
    assert (hub.use()["open_pull_requests"], hub.use()["running"]) == (1, [])

    recovery = runner.run()
    assert_ran(recovery, RECONCILING)
    assert recovery.environments["publish"] == "release"
    assert member.changed_files(member.only_pull_request()) == ["app.py"]
    assert len(model.requests) == 3
    status = hub.fleet("status", "--json").json()
    (seen,), use = status["members"], status["fleet"]
    assert (seen["open_pull_requests"], use["open_pull_requests"], use["running"]) == (1, 1, [])
    assert use["spent_usd"] == seen["spend"]["cost_usd"] > 0


@pytest.mark.parametrize("verdict", ["reject"])
def test_a_dispatch_approves_a_draft(runner, member):
    first = runner.run()
    assert_ran(first, ALL)
    draft, candidate = member.only_pull_request(), first.jobs["verify"]["outputs"]["candidate"]
    assert draft.draft and candidate and candidate in draft.body

    decided = runner.run(inputs={"candidate_id": candidate, "decision": "approve"})
    assert decided.ended("failure") == [] and not member.only_pull_request().draft, decided.log


def test_a_rewritten_base_and_a_comment_on_a_closed_pull_request_are_dealt_with(runner, member):
    repository = member.repository
    repository.push({"keys.pem": "by mistake\n"})
    assert_ran(runner.run(), ALL)
    git(repository.clone, "push", "--quiet", "--force", "origin", "HEAD~1:refs/heads/main")

    assert_ran(runner.run(), RECONCILING)
    assert_ran(runner.run(), ["prepare", "verify", "publish", "snapshot"])
    assert member.show(member.only_pull_request(), "--no-patch", "--format=%P") == repository.branches()["main"]

    repository.close(1)
    assert_ran(runner.run(), RECONCILING)
    repository.comment(1, "/touchstone reanalyze")
    assert_ran(runner.run(), RECONCILING)
    assert "will look again" in repository.comments(1)[-1]


THINKS = [{"text": "Hm.", "hold": threading.Event(), "repeat": True}]
SPENT = "SELECT coalesce(booked_usd, cost_usd) FROM usage ORDER BY rowid"


def stopping(model, how):
    asked = len(model.requests)
    return Stop("analysis", how, lambda: len(model.requests) > asked)


@pytest.mark.parametrize("steps", [THINKS])
def test_an_analysis_job_that_is_lost_uses_a_try_and_all_that_it_was_allowed(runner, member, model):
    member.configure(engine={"budget": {"audit": 2, "review": 0.5}}, budget={"monthly_usd": 7})
    push_configuration(member)

    # An audit, its repair and a review; and then what is left of the month's budget.
    assert_ran(runner.run(stop=stopping(model, "killed")), ["prepare", "snapshot"], failed=["analysis"])
    assert_ran(runner.run(stop=stopping(model, "force-cancelled")), ["prepare"], failed=["analysis"])
    assert (runner.query(SPENT), runner.query("SELECT tries FROM slots")) == ([(4.5,), (2.5,)], [(2,)])

    last = runner.run()
    assert "analysis" in last.ended("skipped") and "budget is spent" in last.log
    assert len(model.requests) == 2


@pytest.mark.parametrize("steps", [THINKS])
def test_an_analysis_job_whose_cost_is_known_uses_a_try_and_that_cost(runner, model):
    unsaved = runner.run(failing=("prepare", "Keep the state"))
    assert "analysis" in unsaved.ended("failure") and not model.requests

    runner.run(failing=("analysis", "Install Node.js"))
    runner.run(stop=stopping(model, "cancelled"))
    ((dollars,),) = runner.query(SPENT)
    assert 0 < dollars < 1 and runner.query("SELECT tries FROM slots") == [(2,)]


@pytest.fixture
def opened(runner, member):
    """Opens a pull request with scripts for agents, which start sooner."""

    def open_with(**settings):
        scripts = {"name": "command", **dict.fromkeys(("model", "base_url", "api_key_env"))}
        member.configure(proposes(), APPROVES, engine=scripts, **settings)("actions", "init", expect=0)
        push_configuration(member)
        member.repository.set_check("ci", "main", "success")
        assert_ran(runner.run(), ALL)
        return member.only_pull_request()

    return open_with


def test_a_follow_up_whose_job_is_lost_is_not_repeated(runner, member, opened):
    pull = opened(loop={"code": {"max_follow_ups": 1}})
    member.repository.request_changes(pull.number, "Add a docstring.")
    assert_ran(runner.run(), RECONCILING)

    assert "analysis" in runner.run(stop=Stop("analysis", "force-cancelled", lambda: True)).ended("failure")

    assert_ran(runner.run(), RECONCILING)
    assert "Nothing was changed, as the run was stopped" in member.repository.comments(pull.number)[-1]
    assert runner.query("SELECT * FROM requests") == []


def test_an_issue_is_given_up_or_becomes_a_draft(runner, member):
    state = member.repository.state
    unclear, clear = (state.add_issue(title).label("fix-me", MAINTAINER) for title in ("Unclear", "add() subtracts"))
    scripts = {"name": "command", **dict.fromkeys(("model", "base_url", "api_key_env"))}
    agent = f"if grep -q Unclear; then {FINDS_NOTHING}; exit; fi\n{proposes()}"
    member.configure(agent, APPROVES, engine=scripts, loop={"code": {"issue_label": "fix-me", "schedule": "hourly"}})
    member("actions", "init", expect=0)
    push_configuration(member)

    assert_ran(runner.run(), ["prepare", "analysis", "publish", "snapshot"])
    # Another schedule makes the loop due again.
    member.configure(loop={"code": {"schedule": "daily@00:00"}})
    push_configuration(member)
    assert_ran(runner.run(), ALL)

    assert [(said.author, "could not do this" in said.body) for said in unclear.comments] == [
        ("acme-repairs[bot]", True)
    ]
    assert f"Closes #{clear.number}." in member.only_pull_request().body


def test_a_change_merges_when_its_window_opens_though_nothing_else_has_changed(runner, member, opened, monkeypatch):
    later = (datetime.now(UTC) + timedelta(hours=3)).replace(minute=10)
    merging = {"auto_merge": True, "auto_merge_window": [f"MON-SUN,{later:%H}:00-{later:%H}:59"]}
    pull = opened(forge={"required_workflows": ["ci"]}, loop={"code": merging})
    member.repository.protect("main")
    member.repository.set_check("ci", pull.branch, "success")
    assert_ran(runner.run(), RECONCILING)
    assert_ran(runner.run(at=later - timedelta(hours=1)), ["prepare"])

    monkeypatch.setattr(apps, "time", SimpleNamespace(**{**vars(time), "time": lambda: later.timestamp() + 60}))
    assert_ran(runner.run(at=later), RECONCILING)
    assert member.only_pull_request().state == "merged"


def test_a_state_that_stays_the_same_is_saved_again_before_it_can_expire(runner, member):
    member.configure(loop={"code": {"schedule": None}})
    push_configuration(member)
    saved = []
    for hours in (0, 11, 13):
        assert_ran(runner.run(at=datetime.now(UTC) + timedelta(hours=hours)), ["prepare"])
        saved.append(sum(artifact.name == "touchstone-state" for artifact in runner.artifacts))
    assert saved == [1, 1, 2]


def test_what_needs_a_person_fails_every_run_until_it_is_mended(runner, member, github_host):
    key, runner.secrets["MODEL_KEY"] = runner.secrets["MODEL_KEY"], "made-up-revoked-key"
    assert_ran(runner.run(), ["prepare", "publish"], failed=["analysis", "snapshot"])
    assert_ran(runner.run(), [], failed=["prepare"])
    (status,) = member.repository.state.issues
    assert not status.closed and "engine-auth" in status.body and "gh secret set" in status.body
    summary = (runner.folder / "2-summary.md").read_text()
    assert "engine-auth" in summary and "MODEL_KEY" in summary and "gh secret set" in summary

    runner.secrets["MODEL_KEY"] = key
    assert_ran(runner.run(inputs={"candidate_id": ""}), ALL)
    assert status.closed

    member.repository.comment(member.only_pull_request().number, "/touchstone dance")
    github_host.fail("POST", f"{member.repository.slug}/issues/\\d+/comments", error(403, "Resource not accessible"))
    denied = runner.run()
    assert_ran(denied, ["prepare", "publish"], failed=["snapshot"])
    assert "Repair: forge-denied" in denied.log
    assert_ran(runner.run(), RECONCILING)


def test_every_next_step_can_be_followed_on_actions():
    steps = [next_step(Repair(reason=code, problem="", next="", finding="abc")) for code in REASONS]
    assert not [step for step in steps if re.search("{|touchstone (?!actions|fleet token)", step)]
