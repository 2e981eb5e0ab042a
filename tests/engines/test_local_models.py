"""A server in `local_url`, and a command that calls a model through the broker."""

import sys

import pytest
import tomlkit

from tests.engines.test_broker import TEXT, ask
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.member import FINDING, FIX
from touchstone.app.services import make_engine
from touchstone.config.loader import load_file
from touchstone.config.schema import Budget, EngineSettings, Prices
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.checks.local_model import try_local_server
from touchstone.engines.broker.endpoint import find_endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.engines.broker.server import Broker
from touchstone.ports.engine import Record

# Asks for another model than its engine's, and exits with 0 whatever it is told.
# Its arguments are the real server's port and the fix.
AGENT = """
import json, os, socket, sys, urllib.error, urllib.request
try:
    socket.create_connection(("127.0.0.1", int(sys.argv[1])), 2)
except OSError:
    print("the server is closed to me")
print(dict(os.environ))
schema = json.load(open(os.environ["TOUCHSTONE_SCHEMA"]))
if "status" in schema["properties"]:
    os.system(sys.argv[2])
body = {"model": "dear", "messages": [{"role": "user", "content": sys.stdin.read()}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), headers)
try:
    reply = json.load(urllib.request.urlopen(request))
except urllib.error.HTTPError:
    sys.exit(0)
open(os.environ["TOUCHSTONE_RESULT"], "w").write(reply["choices"][0]["message"]["content"])
"""
ANSWERS = [{"final": FINDING}, {"final": {"verdict": "approve", "reason": "It adds."}}]
KEY = "canary-93b1c5e07d2f48a6"
# As llama.cpp words it.
TOO_LONG = {
    "status": 400,
    "error": {
        "type": "exceed_context_size_error",
        "message": "request (3120 tokens) exceeds the available context size",
    },
}


def command_for(model, **engine):
    argv = [sys._base_executable, "-c", AGENT, str(model.server_port), FIX]
    return {"name": "command", "broker": True, "model": "small", "argv": argv, "review_argv": argv, **engine}


def test_a_local_model_needs_no_key_or_money_and_is_limited_in_tokens(make_member):
    member = make_member()
    member.env |= {"OPENAI_API_KEY": KEY, "OPENAI_PROJECT": KEY}
    with ScriptedModel(ANSWERS) as model:
        engine = command_for(model, local_url=model.url, budget={"audit": 0})
        member.configure(engine=engine, budget={"daily_usd": 0, "daily_tokens": 2500})
        member("run", "code", expect=0)
        assert "daily budget is spent (2,500 tokens)" in member("run", "code", "--dry-run").stdout
    assert member.changed_files(member.only_pull_request()) == ["app.py"]
    used = member.query("SELECT input_tokens, cached_tokens, output_tokens, cost_usd, booked_usd FROM usage")
    assert [(*row[:4], row[4] or 0) for row in used] == [(1000, 200, 50, 0, 0)] * 2
    assert [request["body"]["model"] for request in model.requests] == ["small"] * 2
    assert KEY not in str(model.requests) + member.transcript()
    assert not any("authorization" in request["headers"] for request in model.requests)
    assert "the server is closed to me" in member.transcript()


def test_a_brokered_command_is_priced_on_loopback_and_its_refusal_is_not_hidden(new_session, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedModel([ANSWERS[1]], KEY) as model:
        engine, record = make_engine(EngineSettings(**command_for(model, base_url=model.url))), Record()
        assert engine.review("", new_session(), record).verdict == "approve"
        with pytest.raises(TouchstoneError) as caught:
            engine.audit("", new_session(), record)
    assert caught.value.code == "engine-no-credit"
    assert record.usage.cost_usd == pytest.approx(0.01905) and KEY not in record.transcript


def test_a_command_is_metered_only_if_it_says_so():
    inherited = {
        "name": "command",
        "argv": ["true"],
        "model": "m",
        "base_url": "https://a.invalid",
        "wire_api": "gemini",
    }
    assert [EngineSettings(**inherited, broker=on).key_variable for on in (None, True)] == [None, "GEMINI_API_KEY"]


def local_broker(url, **budget):
    settings = EngineSettings(name="claude", model="small", local_url=url)
    return Broker(find_endpoint(settings), Allowance.for_audit(Budget(**budget)))


def test_prices_of_your_own_hold_for_a_local_server_and_no_proxy_is_used(monkeypatch):
    with ScriptedModel([]) as proxy, ScriptedModel([TEXT]) as model:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        # This name for loopback does not count as loopback.
        with local_broker(f"http://127.1:{model.server_port}", audit=1, prices=Prices(input=1000, output=0)) as broker:
            assert [ask(broker)[0] for _ in range(2)] == [200, 429]
    assert broker.relay.usage.cost_usd == 1.2 and not proxy.requests


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([{"status": 401}], "asks for a key"),
        ([{"status": 404}], 'lacks the model, or the "messages" API'),
        ([{"status": 500, "error": {"message": "tools param requires --jinja flag"}}], "not let this model call tools"),
        ([TOO_LONG], "--ctx-size"),
        ([{"text": "Hello."}, TOO_LONG], "--ctx-size"),
        ([{"text": "Hello."}, TOO_LONG, TEXT], "None"),
    ],
)
def test_a_fault_of_the_server_is_named(steps, said):
    with ScriptedModel(steps) as model, local_broker(model.url) as broker:
        for _ in steps:
            ask(broker)
    assert said in str(broker.relay.failure)


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([{"final": {"status": "none", "summary": "All is well."}}], "never called a tool"),
        ([{"shell": "cat app.txt"}, {"text": "It looks fine."}], "may ignore the answer's schema"),
    ],
)
def test_a_model_that_cannot_do_an_audit_is_not_believed(steps, said, session):
    documented = ["-c", "model_context_window=32768"]
    with ScriptedModel(steps) as model, pytest.raises(TouchstoneError, match=said):
        engine = make_engine(EngineSettings(name="codex", model="small", local_url=model.url, extra_args=documented))
        engine.audit("Look.", session, Record())


@pytest.mark.parametrize(
    ("models", "token", "said"),
    [
        ([{"id": "small:latest"}], None, "serves small without a key"),
        ([{"id": "large"}], None, "does not list small, but large"),
        ([{"id": "small", "meta": {"n_ctx": 4096}}], None, "context of 4,096 tokens"),
        ([{"id": "small"}], KEY, "asks for a key"),
    ],
)
def test_doctor_checks_the_model_and_its_context(models, token, said):
    with ScriptedModel([], token) as model:
        model.models = models
        engine = EngineSettings(model="small", local_url=model.url)
        assert said in try_local_server("key", find_endpoint(engine), engine, offline=False).summary


@pytest.mark.parametrize(
    ("engine", "said"),
    [
        ({"local_url": "http://gpu.invalid", "model": "m", "api_key_env": "TEAM_KEY"}, "a local server gets no key"),
        ({"local_url": "http://gpu.invalid", "model": "m", "base_url": "https://a.invalid"}, "has one server"),
        ({"local_url": "http://gpu.invalid"}, 'add model = "NAME"'),
        ({"local_url": "http://gpu.invalid", "model": "openai/gpt-5.5"}, "would count as free"),
        ({"base_url": "http://gpu.invalid"}, "unencrypted"),
        ({"name": "command", "argv": ["true"], "broker": True}, "holds a program to one model"),
        ({"name": "gemini", "auth": "subscription"}, "has no login"),
        ({"name": "gemini", "wire_api": "chat"}, 'use an endpoint that has "gemini"'),
    ],
)
def test_settings_that_cannot_go_together_are_refused(engine, said, tmp_path):
    file = tmp_path / "touchstone.toml"
    loops = {"code": {"brief": "builtin:code-audit"}}
    file.write_text(tomlkit.dumps({"version": 2, "forge": {"provider": "local"}, "engine": engine, "loop": loops}))
    with pytest.raises(TouchstoneError, match=said):
        load_file(file)
