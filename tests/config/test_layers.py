from pathlib import Path

import pytest

from tests.support.git import git, make_checkout
from touchstone.config.files import CommitFiles
from touchstone.config.loader import load, load_file
from touchstone.system.mirror import Mirror

LOOP = '[loop.code]\nbrief = "builtin:code-audit"\n'
TARGET = '[target.api]\npath = "."\n'


def gate(argv, *lines):
    return "\n".join(["[[target.api.validation]]", f"argv = {argv}", *lines, ""])


def test_each_layer_wins_over_the_one_before_and_is_named_as_the_source(config):
    loaded = config(
        '[engine]\nmodel = "own"\nreview_effort = "own"',
        generated='[engine]\nsandbox = "generated"\naudit_effort = "generated"',
        fragment='[engine]\naudit_effort = "fleet"\nreview_effort = "fleet"',
        environment={"TOUCHSTONE_MODEL": "variable", "TOUCHSTONE_EFFORT": " "},
    )
    found = {
        key: (getattr(loaded.settings.engine, key), loaded.layer_of("engine", key).name)
        for key in ("sandbox", "audit_effort", "review_effort", "model")
    }
    assert found == {
        "sandbox": ("generated", "generated.toml"),
        "audit_effort": ("fleet", "fleet.toml"),
        "review_effort": ("own", "touchstone.toml"),
        "model": ("variable", "environment:TOUCHSTONE_MODEL"),
    }
    assert loaded.layer_of("engine", "timeout_seconds") is None


def test_paths_in_the_environment_start_at_the_working_directory(config, tmp_path, monkeypatch):
    config()
    monkeypatch.chdir(tmp_path.parent)
    for name, value in {"REPO": "repo", "STATE": "state", "TIMEOUT": "60"}.items():
        monkeypatch.setenv(f"TOUCHSTONE_{name}", value)
    settings = load_file(tmp_path / "touchstone.toml").settings
    assert settings.project.path == str(tmp_path.parent / "repo")
    assert settings.state_dir == str(tmp_path.parent / "state")
    assert settings.engine.timeout_seconds == 60


def test_a_bad_variable_is_named(problems):
    [problem] = problems(environment={"TOUCHSTONE_TIMEOUT": "soon"})
    assert (problem.path, problem.line) == ("environment:TOUCHSTONE_TIMEOUT", None)


def test_arrays_add_up_without_duplicates(config):
    loaded = config('[loop.code]\nconfine_to = ["b", "c"]', fragment=LOOP + 'confine_to = ["a", "b"]')
    assert loaded.settings.loop["code"].confine_to == ["a", "b", "c"]


def test_a_command_line_is_replaced(config):
    loaded = config('engine.argv = ["b", "-x"]', fragment='[engine]\nname = "command"\nargv = ["a", "-x"]')
    assert loaded.settings.engine.argv == ["b", "-x"]


def test_a_command_engine_can_be_overridden_with_a_model(config):
    loaded = config('engine.name = "claude"', fragment='[engine]\nname = "command"\nargv = ["a"]')
    assert (loaded.settings.engine.name, loaded.settings.engine.argv) == ("claude", None)


@pytest.mark.parametrize(("own", "merged"), [(["-c", "b"], ["-c", "a", "-c", "b"]), (["-c", "a"], ["-c", "a"])])
def test_extra_arguments_keep_a_repeated_flag(config, own, merged):
    loaded = config(f"engine.extra_args = {own}", fragment='engine.extra_args = ["-c", "a"]')
    assert loaded.settings.engine.extra_args == merged


def test_a_named_engine_inherits_nothing(config):
    loaded = config(f'[engine]\nname = "claude"\nmodel = "big"\n[engine.cheap]\n{LOOP}engine = "cheap"')
    engine = loaded.settings.engine_of("code")
    assert (engine.name, engine.model) == ("codex", None)


def test_the_repository_turns_a_generated_gate_off_by_its_argv(config):
    loaded = config(
        gate(["lint"]) + gate(["test"], "enabled = false"),
        generated=TARGET + gate(["test"], "timeout_seconds = 9", "enabled = true"),
    )
    gates = loaded.settings.target["api"].validation
    assert [(g.argv, g.enabled, g.timeout_seconds) for g in gates] == [
        (["test"], False, 9),
        (["lint"], True, 300),
    ]
    assert loaded.warnings == []


def test_the_generated_layer_gives_no_gate_the_network(config):
    allowed = ("enabled = true", "network = true")
    loaded = config(generated=TARGET + gate(["git", "diff", "--check"], *allowed) + gate(["make"], *allowed))
    assert [(g.enabled, g.network) for g in loaded.settings.target["api"].validation] == [
        (True, False),
        (True, False),
    ]
    assert [(each.code, each.line) for each in loaded.warnings] == [("gate-not-allowed", n) for n in (6, 10)]


@pytest.mark.parametrize(
    ("layer", "text"),
    [("fragment", 'sandbox.mode = "none"'), ("generated", 'sandbox.mode = "none"'), ("fragment", TARGET)],
)
def test_only_the_repository_decides_its_sandbox_and_gates(config, problems, layer, text):
    assert [problem.code for problem in problems(**{layer: text})] == ["forbidden-key"]
    assert config(text).warnings == []


def test_a_fault_in_a_merged_array_is_reported_in_its_own_layer(problems):
    found = problems(gate(["b"], "enabld = true"), generated=TARGET + gate(["a"]) + gate(["b"], "timeout_seconds = 0"))
    assert [(Path(each.path).name, each.line, each.message.split(":")[0]) for each in found] == [
        ("generated.toml", 7, "target.api.validation[1].timeout_seconds"),
        ("touchstone.toml", 6, "target.api.validation[0]"),
    ]


def test_what_is_left_of_a_dropped_loop_is_ignored(config):
    loaded = config("[loop.mine]\npriority = 1", fragment="", generated='[loop.old]\nconfine_to = ["a"]')
    assert loaded.settings.loop == {}
    assert [(each.code, each.line) for each in loaded.warnings] == [("loop-dropped", 5)]


def test_a_loop_without_a_brief_is_a_fault_when_no_fleet_could_have_dropped_it(problems):
    assert [each.code for each in problems("[loop.mine]\npriority = 1")] == ["missing-key"]
    assert "unknown-key" in [each.code for each in problems('[loop.mine]\nbreif = "x"', fragment="")]


def test_a_missing_layer_is_the_only_fault_that_it_causes(problems):
    [problem] = problems('extends = "gone.toml"\n[loop.code]\nengine = "fleets"')
    assert (problem.code, problem.line) == ("layer-missing", 4)


def test_a_commit_loads_like_a_folder(tmp_path):
    own = 'version = 2\nextends = "./a/fleet.toml"\n[loop.x]\nbrief = "./x.md"'
    files = {"touchstone.toml": own, "a/fleet.toml": 'forge.slug = "acme/api"', "x.md": "Look."}
    checkout = make_checkout(tmp_path / "api", files)
    commit = CommitFiles(Mirror(tmp_path / "api.git"), git(checkout, "rev-parse", "HEAD"))
    assert load(commit).settings == load_file(checkout / "touchstone.toml").settings


@pytest.mark.parametrize("layer", ["fragment", "generated"])
@pytest.mark.parametrize("engine", ["engine", "engine.mine"])
def test_only_the_repository_may_use_a_subscription(config, problems, layer, engine):
    text = f'[{engine}]\nauth = "subscription"'
    assert [(each.code, each.line) for each in problems(**{layer: text})] == [("forbidden-key", 2)]
    assert config(text).warnings == []


@pytest.mark.parametrize(
    "fleet", ['base_url = "https://a.invalid"', 'api_key_env = "KEY"', 'name = "command"\nargv = ["a"]']
)
def test_a_subscription_goes_with_no_other_endpoint_key_or_program(problems, fleet):
    found = problems('engine.auth = "subscription"', fragment=f"[engine]\n{fleet}")
    assert [(each.code, Path(each.path).name) for each in found] == [("conflicting-keys", "touchstone.toml")]
