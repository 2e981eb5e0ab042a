import pytest

from touchstone.app.services import make_engine
from touchstone.config.schema import EngineSettings
from touchstone.core.catalog import AGENTS, LOGINS
from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.endpoint import find_endpoint


@pytest.fixture(autouse=True)
def vendor_keys(no_ambient_endpoint, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-anthropic")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-openai")
    monkeypatch.setenv("GEMINI_API_KEY", "made-up-gemini")


def endpoint(name, **settings):
    return find_endpoint(EngineSettings(name=name, **settings))


@pytest.mark.parametrize(
    ("name", "typed", "root"),
    [
        *((name, typed, "/v1") for name in (*LOGINS, "opencode") for typed in ("", "/", "/v1", "/v1//")),
        *((name, typed, "/team/v1") for name in LOGINS for typed in ("/team/", "/team/v1")),
        ("claude", "/v1/messages", "/v1"),
        ("claude", "/v1/account/anthropic", "/v1/account/anthropic/v1"),
        ("gemini", "", "/v1beta"),
        ("gemini", "/team/v1/", "/team/v1"),
        ("opencode", "/v1/chat/completions", "/v1"),
        ("codex", "/v1/responses", "/v1"),
        ("codex", "/v1/account/openai", "/v1/account/openai"),
        ("codex", "/api/v4/", "/api/v4"),
    ],
)
def test_a_base_url_may_be_typed_either_way(name, typed, root):
    assert endpoint(name, base_url=f"https://v2.invalid:8443{typed}").url == f"https://v2.invalid:8443{root}"


def test_the_vendors_url_variable_applies_only_to_the_vendors_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://[::1]:4000")
    monkeypatch.setenv("TEAM_KEY", ' "made-up-team" ')
    assert endpoint("claude").url == "http://[::1]:4000/v1"
    assert endpoint("claude", base_url="https://own.invalid").url == "https://own.invalid/v1"
    member = endpoint("claude", api_key_env="TEAM_KEY")
    assert (member.url, member.key) == ("https://api.anthropic.com/v1", "made-up-team")


@pytest.mark.parametrize(
    "url",
    [
        "http://a.invalid",
        "http://127.0.0.1.invalid",
        "https://me:pw@a.invalid",
        "https://a.invalid?k=pw",
        "a:b:c",
    ],
)
def test_an_unsafe_url_variable_is_refused_without_being_echoed(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(TouchstoneError, match="OPENAI_BASE_URL must be an https URL") as caught:
        endpoint("codex")
    assert url not in str(caught.value)


@pytest.mark.parametrize("value", ["", "made-up\nkey", "“made-up”"])
@pytest.mark.parametrize("name", AGENTS)
def test_a_member_without_a_usable_key_never_borrows_the_vendors(name, value, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", value)
    with pytest.raises(TouchstoneError, match="TEAM_KEY") as caught:
        make_engine(EngineSettings(name=name, api_key_env="TEAM_KEY"))
    assert caught.value.code == "engine-key-missing" and "made-up" not in str(caught.value)
