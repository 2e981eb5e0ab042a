"""Made-up logins, with a scripted server in each vendor's place."""

import base64
import importlib.metadata
import importlib.util
import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.engines.test_broker import TEXT, ask, post
from tests.support.agents import scripted_model
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.member import FINDING, FIX
from tests.support.waiting import wait_until
from touchstone.config.schema import Budget, EngineSettings
from touchstone.core.catalog import LOGINS
from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.endpoint import find_endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.engines.broker.server import Broker
from touchstone.engines.claude.login import ClaudeLogin
from touchstone.engines.codex.login import CodexLogin
from touchstone.system import secrets

PACKAGES = {"claude": "claude_agent_sdk", "codex": "codex_cli_bin"}
REFRESH = "canary-refresh-5be07a"
REDIRECTION = """
from touchstone.engines.codex.login import CodexLogin
from touchstone.engines.claude.login import ClaudeLogin
ClaudeLogin.url = CodexLogin.url = CodexLogin.renewal_url = "{url}/v1"
"""


def jwt(name, seconds=86_400, account="acme"):
    claims = {"sub": "me", "exp": int(time.time()) + seconds, "jti": name}
    claims["https://api.openai.com/auth"] = {"chatgpt_account_id": account}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.canary"


LIVE, STALE, NEW = jwt("live"), jwt("stale", 60), jwt("new")
RENEWED = {"access_token": NEW, "refresh_token": "canary-refresh-second"}


def sign_in(folder, engine, token=LIVE, seconds=86_400):
    folder.mkdir(exist_ok=True)
    if engine == "claude":
        login = {"accessToken": token, "refreshToken": REFRESH, "expiresAt": (time.time() + seconds) * 1000}
        file, document = folder / ".credentials.json", {"claudeAiOauth": login}
    else:
        tokens = {"access_token": token, "id_token": jwt("id"), "refresh_token": REFRESH, "account_id": "acme"}
        file, document = folder / "auth.json", {"auth_mode": "chatgpt", "tokens": tokens}
    file.write_text(json.dumps(document))
    return file


class VendorHandler(scripted_model.Handler):
    def do_POST(self):
        if self.path != "/oauth/token":
            return self.answer()
        self.server.renewals.append(self.record()[1])
        return self.reply(*self.server.renew())


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "login"


@pytest.fixture(autouse=True)
def vendor(monkeypatch):
    with ScriptedModel([TEXT], NEW) as server:
        server.RequestHandlerClass, server.renewals, server.renew = VendorHandler, [], lambda: (200, RENEWED)
        for login in (ClaudeLogin, CodexLogin):
            monkeypatch.setattr(login, "url", f"{server.url}/v1")
        monkeypatch.setattr(CodexLogin, "renewal_url", f"{server.url}/oauth/token")
        yield server


def endpoint(engine, auth="subscription"):
    return find_endpoint(EngineSettings(name=engine, auth=auth))


def call(engine="codex", times=1):
    """The failure that stopped the broker, if any."""
    with Broker(endpoint(engine), Allowance.for_audit(Budget())) as broker:
        for _ in range(times):
            ask(broker)
    return broker.relay.stop_reason


def refusal(*args):
    with pytest.raises(TouchstoneError) as caught:
        endpoint(*args)
    return caught.value


@pytest.fixture
def run_signed_in(make_member, tmp_path, folder):
    """A whole run in the real sandbox, which has been told that the login's folder is readable."""

    def run(engine, script, expect):
        if not importlib.util.find_spec(PACKAGES[engine]):
            pytest.skip(f"the {engine} extra is not installed")
        steps = [{"shell": script}, {"final": FINDING}, {"final": {"verdict": "approve", "reason": "Right."}}]
        settings = {"name": engine, "auth": "subscription", "argv": None, "review_argv": None}
        member = make_member().configure(engine=settings, sandbox={"readable_paths": [str(folder)]})
        with ScriptedModel(steps, LIVE) as model:
            (tmp_path / "sitecustomize.py").write_text(REDIRECTION.format(url=model.url))
            places = dict.fromkeys(("CODEX_HOME", "CLAUDE_CONFIG_DIR"), str(folder))
            # Should the redirection fail, the proxy keeps the request on this machine.
            env = {"PYTHONPATH": str(tmp_path), "HTTPS_PROXY": model.url, **places}
            member("run", "code", env=env, expect=expect)
        return member, model.requests

    return run


@pytest.mark.parametrize("engine", LOGINS)
def test_a_signed_in_cli_opens_a_pull_request_and_never_sees_the_login(engine, run_signed_in, folder):
    file = sign_in(folder, engine)
    (folder / "notes.txt").write_text("a readable neighbour")
    before = file.read_bytes()
    look = f'cat {folder}/notes.txt {file}; env; grep -rhs canary "$HOME"/.c*/*.json "$HOME"/.claude/.cred*'

    member, requests = run_signed_in(engine, f"{look}; {FIX}", expect=0)

    assert not member.only_pull_request().draft and file.read_bytes() == before
    seen = json.dumps([request["body"] for request in requests])
    assert "a readable neighbour" in seen and LIVE not in seen and REFRESH not in seen
    headers = requests[0]["headers"]
    assert headers["authorization"] == f"Bearer {LIVE}" and "x-api-key" not in headers
    assert "oauth" in headers["anthropic-beta"] if engine == "claude" else headers["chatgpt-account-id"] == "acme"
    assert engine == "claude" or headers["version"] == importlib.metadata.version("openai-codex-cli-bin")
    assert member.query("SELECT count(*) FROM usage WHERE cost_usd BETWEEN 0.001 AND 0.019") == [(2,)]
    assert member.query("SELECT output_tokens FROM usage WHERE phase = 'audit'") == [(100,)]


def test_a_value_of_the_login_is_neither_pushed_nor_logged(run_signed_in, folder):
    sign_in(folder, "codex")

    member, _ = run_signed_in("codex", f"echo '# {REFRESH}' | tee -a app.py", expect=3)

    assert member.last_run() == ("blocked", "credential-found") and member.pushed_nothing()
    assert "# <redacted>" in member.transcript() and REFRESH not in member.transcript()


def test_claudes_variable_wins_over_its_file_and_over_any_key_or_endpoint(folder, vendor, monkeypatch):
    sign_in(folder, "claude")
    with ScriptedModel([]) as rival:
        ambient = {"ANTHROPIC_API_KEY": "made-up-key", "ANTHROPIC_BASE_URL": rival.url}
        for name, value in {**ambient, "CLAUDE_CODE_OAUTH_TOKEN": f'"{NEW}"'}.items():
            monkeypatch.setenv(name, value)
        assert call("claude") is None
    assert len(vendor.requests) == 1 and not rival.requests


@pytest.mark.parametrize("token", [STALE, LIVE], ids=["about to expire", "refused"])
def test_a_renewed_login_goes_back_into_its_file_through_a_link(folder, vendor, tmp_path, token):
    file = sign_in(tmp_path / "dotfiles", "codex", token)
    before = json.loads(file.read_text())
    folder.mkdir()
    (folder / "auth.json").symlink_to(file)

    assert call() is None

    after = json.loads(file.read_text())
    assert after.pop("last_refresh") and after == {**before, "tokens": before["tokens"] | RENEWED}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and list(file.parent.iterdir()) == [file]
    assert [each["refresh_token"] for each in vendor.renewals] == [REFRESH]
    assert secrets.safe_to_show(RENEWED["refresh_token"]) == "<redacted>"


def test_simultaneous_runs_spend_the_refresh_token_once(folder, vendor):
    sign_in(folder, "codex", STALE)
    vendor.renew = lambda: time.sleep(0.3) or (200, RENEWED)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, ["codex"] * 4)) == [None] * 4
    assert len(vendor.renewals) == 1


@pytest.mark.parametrize(
    ("status", "answer", "code"),
    [
        (200, "<html>", "engine-login-unusable"),
        (200, {"refresh_token": "another"}, "engine-login-unusable"),
        (200, {**RENEWED, "access_token": "cut-short"}, "engine-login-unusable"),
        (200, {**RENEWED, "refresh_token": ""}, "engine-login-unusable"),
        (200, {**RENEWED, "id_token": jwt("id", account="theirs")}, "engine-login-unusable"),
        (401, RENEWED, "engine-login-unusable"),
        (503, {}, "engine-unavailable"),
    ],
)
def test_a_failed_damaged_or_foreign_renewal_leaves_the_file_alone(folder, vendor, status, answer, code):
    file = sign_in(folder, "codex", STALE)
    before, vendor.renew = file.read_bytes(), lambda: (status, answer)
    assert call().code == code
    assert file.read_bytes() == before and len(vendor.requests) == 1


def test_a_call_that_ends_during_a_renewal_keeps_the_new_login(folder, vendor):
    file = sign_in(folder, "codex", STALE)
    vendor.renew = lambda: time.sleep(0.5) or (200, RENEWED)
    with Broker(endpoint("codex"), Allowance.for_audit(Budget())) as broker, closing(post(broker)):
        wait_until(lambda: vendor.renewals)
    assert json.loads(file.read_text())["tokens"]["refresh_token"] == RENEWED["refresh_token"]


def test_a_login_made_during_a_renewal_is_kept(folder, vendor):
    file = sign_in(folder, "codex", STALE)
    vendor.token, vendor.renew = LIVE, lambda: sign_in(folder, "codex") and (200, RENEWED)
    assert call() is None
    assert json.loads(file.read_text())["tokens"]["access_token"] == LIVE


def test_the_refresh_token_is_not_spent_when_the_result_cannot_be_saved(folder, vendor):
    sign_in(folder, "codex", STALE)
    (folder / ".touchstone-write-test").mkdir()  # Unlike a mode, this stops root too.
    assert "cannot be written" in str(call()) and not vendor.renewals


@pytest.mark.parametrize(("engine", "fix"), [("claude", "claude setup-token"), ("codex", "codex login")])
def test_a_login_that_stays_refused_is_renewed_at_most_once_and_names_the_fix(folder, vendor, engine, fix):
    sign_in(folder, engine)
    vendor.token = "something else"
    failure = call(engine, times=3)
    assert failure.code == "engine-auth" and fix in str(failure)
    assert len(vendor.renewals) == (engine == "codex")


@pytest.mark.parametrize("content", [None, "", "[]", '{"OPENAI_API_KEY": "made-up", "tokens": null}'])
@pytest.mark.parametrize("engine", LOGINS)
def test_a_file_without_a_login_is_named(folder, engine, content):
    file = sign_in(folder, engine)
    file.unlink() if content is None else file.write_text(content)
    failure = refusal(engine)
    assert failure.code == "engine-login-unusable" and str(file) in str(failure)


def test_claudes_expired_login_is_named(folder):
    sign_in(folder, "claude", seconds=-1)
    assert "expired" in str(refusal("claude"))


@pytest.mark.parametrize("engine", LOGINS)
def test_only_a_host_offers_and_accepts_a_login(folder, engine, monkeypatch):
    sign_in(folder, engine)
    assert 'auth = "subscription"' in str(refusal(engine, "api-key"))
    monkeypatch.setenv("TOUCHSTONE_CONTAINER", "1")
    assert "subscription" not in str(refusal(engine, "api-key"))
    assert "only on a host" in str(refusal(engine))
