import pytest

from tests.support.git import make_checkout, write_files
from touchstone.state.repository import CONFIGURATION_REF
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

FILES = {
    "touchstone.toml": """\
version = 2
generated = "generated.toml"
extends = "fleet.toml"
engine.model = "large"
engine.spare.api_key_env = "SPARE_KEY"
harness = { mode = "embedded", entrypoint = "AGENTS.md" }
[[target.api.validation]]
argv = ["make", "test"]
enabled = true
""",
    "fleet.toml": 'forge.slug = "acme/api"\nengine.model = "small"\nloop."v1.x".brief = "builtin:naming"',
    "generated.toml": 'target.api = { path = ".", validation = [{ argv = ["make", "test"], timeout_seconds = 9 }] }',
    "AGENTS.md": "Rules.",
}


@pytest.fixture
def plain(tmp_path, touchstone):
    """`touchstone config`, in a folder that is no git checkout."""
    write_files(tmp_path / "plain", FILES)
    return lambda *args, expect=0, env=None: touchstone("config", *args, cwd=tmp_path / "plain", expect=expect, env=env)


def test_show_gives_each_value_its_source(plain):
    shown = plain("show", "--effective", "--json", env={"TOUCHSTONE_TIMEOUT": "60"}).json()
    expected = {
        "engine.model": ("large", "touchstone.toml"),
        "forge.slug": ("acme/api", "fleet.toml"),
        "target.api.path": (".", "generated.toml"),
        "engine.timeout_seconds": (60, "environment:TOUCHSTONE_TIMEOUT"),
        "engine.budget.audit_tokens": (20_000_000, "default"),
        'loop."v1.x".label': ("touchstone:v1.x", "default"),
        "engine.spare.api_key_env": ("<redacted>", "touchstone.toml"),
    }
    assert {field: shown[field] for field in expected} == {
        field: {"value": value, "source": source} for field, (value, source) in expected.items()
    }
    written = plain("show").stdout
    assert 'engine.model = "large"  # touchstone.toml:4, over fleet.toml:2\n' in written and "timezone" not in written


def test_explain_reaches_into_a_merged_gate_and_suggests_a_field(plain):
    field = "target.api.validation[0].timeout_seconds"
    assert plain("explain", field, "--json").json() == {"field": field, "value": 9, "source": "generated.toml"}
    [problem] = plain("explain", "engine.modle", "--json", expect=78).json()["problems"]
    assert problem["code"] == "unknown-field" and '"engine.model"' in problem["message"]


def test_path_and_check_need_no_checkout_and_write_nothing(plain, tmp_path, touchstone):
    assert plain("path", "--json").json() == {
        "project": str(tmp_path / "plain/touchstone.toml"),
        "generated": str(tmp_path / "plain/generated.toml"),
        "fleet": str(tmp_path / "plain/fleet.toml"),
        "harness_registry": str(touchstone.home / ".config/touchstone/harnesses.toml"),
    }
    checked = plain("check", "--json")
    assert checked.json()["status"] == "ok" and "not in a git checkout" in checked.stderr
    (tmp_path / "plain/AGENTS.md").unlink()
    blocked = plain("check", "--json", expect=3).json()
    assert (blocked["status"], blocked["reason"]) == ("blocked", "harness-entrypoint-missing")
    assert not list(touchstone.home.iterdir())


def test_a_container_shows_the_default_branch_and_the_forge_that_it_was_given(tmp_path, touchstone):
    mirror = Mirror.create(tmp_path / "state/mirror.git")
    commit = mirror.fetch(Remote(str(make_checkout(tmp_path / "api", FILES))), "HEAD", into=CONFIGURATION_REF)
    env = {
        "TOUCHSTONE_CONTAINER": "1",
        "TOUCHSTONE_STATE": str(tmp_path / "state"),
        "TOUCHSTONE_FORGE_SLUG": "acme/renamed",
        "TOUCHSTONE_MODEL": "ignored",
    }
    shown = touchstone("config", "show", "--json", env=env, expect=0).json()
    assert shown["engine.model"] == {"value": "large", "source": "touchstone.toml"}
    assert shown["forge.slug"] == {"value": "acme/renamed", "source": "environment:TOUCHSTONE_FORGE_SLUG"}
    assert commit[:12] in touchstone("config", "check", env=env, expect=0).stdout
