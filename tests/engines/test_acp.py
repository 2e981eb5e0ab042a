"""The Agent Client Protocol: the real OpenCode and Gemini CLI against a scripted endpoint, and a small agent."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.engines.test_agents import CLEAN, FINDING, KEY, LOOK, Agent
from tests.support.agents.agent_settings import PLANTED, hostile_settings
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.git import git, write_files
from touchstone.app.services import make_engine
from touchstone.config.schema import Budget, EngineSettings
from touchstone.core.answers import Finding
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.pipeline.audit.reading import how_far
from touchstone.ports.engine import Record
from touchstone.ports.sandbox import Role
from touchstone.sandbox.confinements import ReadablePaths
from touchstone.sandbox.probe import probed_sandbox

SMALL_AGENT = Path(__file__).parents[1] / "support/agents/acp_agent.py"
both = pytest.mark.parametrize("name", ["opencode", "gemini"])


@pytest.fixture
def session(tmp_path, repo, monkeypatch):
    """The real sandbox, in which an agent reaches nothing but its broker."""
    monkeypatch.setenv("MODEL_KEY", KEY)
    (tmp_path / "work").mkdir()
    sandbox = probed_sandbox(tmp_path / "work", ReadablePaths([], []), 1000)
    with sandbox.session(Path(shutil.move(repo, sandbox.work / tmp_path.name)), Role.AGENT) as opened:
        yield opened


@pytest.fixture
def agent(name, session):
    if not shutil.which(name):
        pytest.skip(f'{name} is not on PATH; as root, run: eval "$(bash .ci/services start)"')
    return Agent(name, session)


def opens(agent, path):
    if agent.name == "gemini":
        return {"tool": "read_file", "input": {"file_path": path}}
    return {"tool": "read", "input": {"filePath": path}}


@both
def test_an_audit_ignores_the_repositorys_settings_and_records_what_it_read_and_used(agent):
    repo, prompt = agent.session.repo, "/修复缺陷。" * 10_000
    texts = {f"{name}.py": f"{name} = 1\n{name} += 2\n" for name in ("opened", "printed", "searched", "unread")}
    write_files(repo, texts | hostile_settings(repo, "http://127.0.0.1:9"))
    git(repo, "add", "--force", ".")
    steps = [
        opens(agent, "opened.py"),
        {"shell": "cat printed.py; grep -n 1 searched.py; ls *.py; env > env.log; exit 2"},
        {"shell": f"mkdir .{agent.name} && touch .{agent.name}/dropped"},
        {"write": "new.txt", "content": "new\n"},
        {"text": "I have forgotten the file."},
        {"final": FINDING},
    ]

    assert agent.run(steps, prompt=prompt, model="house-model") == Finding(**FINDING)

    assert git(repo, "ls-files", "--others", "--modified").split() == ["env.log", "new.txt"]
    environment = (repo / "env.log").read_text()
    assert PLANTED not in agent.sent + environment
    assert "HOME=" in environment and KEY not in environment and "=touchstone-" not in environment
    assert how_far(texts, {}, agent.record.shown) == (("opened.py", "printed.py"), {})
    assert prompt in agent.sent and all("house-model" in str(each) for each in agent.model.requests)
    usage = agent.record.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (7000, 1400, 350)
    assert "broker: refused" not in agent.record.transcript


@both
def test_the_budget_ends_it_within_one_reply_whatever_is_in_its_settings_files(agent):
    write_files(agent.session.repo, {".gemini/settings.json": "{ not JSON", "opencode.json": "{ not JSON"})

    failure = agent.failure([{**LOOK, "repeat": True}], budget=Budget(audit_tokens=2000), timeout_seconds=120)

    assert (failure.code, len(agent.model.requests), agent.record.usage.tokens) == ("budget-exceeded", 2, 2500)
    assert '"end"' not in agent.record.transcript
    assert (agent.session.repo / ".gemini/settings.json").exists()


@pytest.mark.parametrize("name", ["opencode"])
def test_opencode_speaks_the_api_that_is_chosen(agent, exhaustive):
    for wire_api in ("responses", "messages") if exhaustive else ("responses",):
        shutil.rmtree(agent.session.home)
        agent.session.home.mkdir()
        assert agent.run([LOOK, CLEAN], wire_api=wire_api, audit_effort="low").status == "none"
        assert agent.model.requests[0]["path"] == f"/v1/{wire_api}"
        assert wire_api == "messages" or '"effort": "low"' in agent.sent


@pytest.mark.parametrize("name", ["gemini"])
def test_any_agent_is_run_by_its_argv_and_gets_the_broker_and_true_reasons(agent):
    off = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    write_files(agent.session.home, {".gemini/settings.json": json.dumps(off)})
    write_files(agent.session.repo, {".gemini/settings.json": "{ not JSON"})
    agent.name = "acp"
    argv = ["gemini", "--acp", "--model", "gemini-2.5-pro"]

    failure = agent.failure([LOOK, {"status": 401}], argv=argv, wire_api="gemini", model="gemini-2.5-pro")

    assert isinstance(failure, Transient) and failure.code == "engine-auth" and "MODEL_KEY" in str(failure)
    assert agent.record.usage.tokens == 1250


def small(mode):
    return {"argv": [sys.executable, str(SMALL_AGENT), mode], "model": "any"}


def test_an_agent_is_served_no_file_and_no_terminal_and_starts_outside_the_repository(session):
    offered, results, started_in_repository = json.loads(Agent("acp", session).run([], **small("ask")).summary)

    assert "true" not in json.dumps(offered)
    assert not any(results) and not started_in_repository
    assert not (session.repo / "served.txt").exists()


def test_a_document_is_asked_for_twice_and_may_have_a_byte_order_mark(session):
    with ScriptedModel([]) as model:
        settings = EngineSettings(name="acp", base_url=model.url, api_key_env="MODEL_KEY", **small("forgetful"))
        assert json.loads(make_engine(settings).compose("Plan.", {}, session, Record())) == {"outcome": "planned"}


@pytest.mark.parametrize(
    ("mode", "code", "words"),
    [
        ("crash", "engine-failed", "exited with 1: out of order"),
        ("error", "engine-failed", "Sign in first"),
        ("refuse", "contract-inconclusive", "refusal"),
        ("link", "contract-inconclusive", "must be a regular file"),
        ("hang", "engine-timeout", "timeout_seconds"),
    ],
)
def test_each_way_of_failing_has_its_reason(session, mode, code, words):
    failure = Agent("acp", session).failure([], **small(mode), timeout_seconds=2 if mode == "hang" else 120)

    assert failure.code == code and words in str(failure)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"name": "opencode"}, "npm install --global opencode-ai@1."),
        ({"name": "gemini"}, "npm install --global @google/gemini-cli@0."),
        ({"name": "acp", "argv": ["no-such-agent"]}, "was not found"),
        ({"name": "acp", "argv": ["tools/agent"]}, "relative path"),
    ],
)
def test_a_missing_agent_is_named_with_its_fix(monkeypatch, tmp_path, settings, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("MODEL_KEY", KEY)
    with pytest.raises(TouchstoneError, match=words) as caught:
        make_engine(EngineSettings(api_key_env="MODEL_KEY", **settings))
    assert caught.value.code == "engine-missing"
