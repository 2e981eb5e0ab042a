import pytest

from touchstone.config.phases.loader import load_pipeline

CLEAN = """\
timezone = "<America/New_York>"
state_dir = "<~/state>"
forge = { provider = "<gitea>", slug = "<a/b>", url = "<https://git.example>", required_workflows = ["<ci.yml>"] }
engine.command = { name = "<claude>", model = "<large>" }
loop.context = { brief = "<brief.md>", engine = "<command>", label = "<docs>", targets = ["<env>"] }
target.env = { path = "<web>", validation = [{ argv = ["make"], cwd = "<src>" }] }
"""
PIPELINE = """\
version = 1
start = "fix"
terminal_outcomes = ["proposed", "none"]
[[phases]]
name = "fix"
output = "finding"
mutation = "repository-write"
brief = "phase.md"
transitions = [{ outcome = "proposed" }, { outcome = "none" }]
"""
PIPED = 'loop.x = { brief = "brief.md", pipeline = "p.toml" }'
FILES = {"brief.md": "Look.\n", "p.toml": PIPELINE, "phase.md": "One.\nTwo.\n"}


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0", "\u200b"])
def test_spaces_around_values_change_nothing(config, space):
    clean, typed = (config(CLEAN.replace("<", s).replace(">", s), files=FILES).settings for s in ("", space))
    assert typed == clean
    assert typed.engine_of("context").model == "large"


def test_spaces_that_another_program_gets_are_kept(config):
    settings = config(
        'engine = { name = "command", argv = ["cut", "-d", " "], extra_args = ["x "] }\n'
        'loop.x = { brief = "builtin:naming", context.clause = " and more" }\n'
        'execution.ssh = { host = "h", workdir = "/w", state_dir = "/s", env.PS1 = "$ " }'
    ).settings
    assert (settings.engine.argv, settings.engine.extra_args) == (["cut", "-d", " "], ["x "])
    assert (settings.loop["x"].context, settings.execution.ssh.env) == ({"clause": " and more"}, {"PS1": "$ "})


def test_spaces_in_the_arguments_of_a_linter_and_of_a_gates_setup_are_kept(config):
    settings = config(
        'loop.x.source = { kind = "semgrep", args = ["-e", "TODO "] }\n'
        'target.a = { path = ".", validation = [{ argv = ["make"], setup = ["cut", "-d", " "] }] }'
    ).settings
    assert settings.loop["x"].source.args == ["-e", "TODO "]
    assert settings.target["a"].validation[0].setup == ["cut", "-d", " "]


@pytest.mark.parametrize(
    ("typed", "meant"), [("utc", "UTC"), ("America/New York", "America/New_York"), ("europe / berlin", "Europe/Berlin")]
)
def test_a_time_zone_ignores_letter_case_and_spaces(config, typed, meant):
    assert config(f'timezone = "{typed}"').settings.timezone == meant


def test_an_effort_and_a_capability_ignore_letter_case(config):
    gate = 'target.a = { path = ".", validation = [{ argv = ["make"], capability = "Application-Test" }] }'
    settings = config(f'engine.audit_effort = "High"\n{gate}').settings
    assert (settings.engine.audit_effort, settings.target["a"].validation[0].capability) == ("high", "application-test")


@pytest.mark.parametrize("name", ["brief.md", "review.md", "phase.md"])
def test_an_empty_brief_is_refused(problems, name):
    [problem] = problems(PIPED, files=FILES | {name: "\ufeff\r\n"})
    assert "the file is empty" in problem.message


def test_the_way_a_phases_brief_is_saved_changes_nothing(config):
    loaded = config(PIPED, files=FILES | {"phase.md": "\ufeffOne.\rTwo.\r\n\r\n"})
    assert load_pipeline(loaded.files, "p.toml").texts == {"phase.md": "One.\nTwo."}
