import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.git import git, make_checkout, write_files
from touchstone.config.schema import Settings
from touchstone.deploy.actions.workflow import JOBS, WORKFLOW_PATH, render_workflow
from touchstone.pipeline.stages import STAGES, Power

ACTION = Path(__file__).parents[3] / "action.yml"
SHA = "0123456789abcdef" * 2 + "01234567"
PINS = ("--action-repository", "acme/touchstone", "--action-sha", SHA)
CONFIG = '# Ours.\nversion = 2\n[forge]\nslug = "acme/app"\n[loop.code]\nbrief = "builtin:code-audit"\n'
EVERYTHING = {"approval_environment": "release gate", "tools_action": ".github/actions/tools", "wake_minutes": 120}
REGISTRIES = {
    "acme": {"url": "https://packages.example.invalid/npm", "token_env": "ACME_TOKEN"},
    "forge": {"url": "https://npm.pkg.github.com", "token_env": "GH_TOKEN"},
}


def rendered(registry=None, **actions):
    brief = {"brief": "builtin:code-audit"}
    settings = {
        "version": 2,
        "forge": {"slug": "acme/app"},
        "engine": {"name": "claude", "second": {"name": "codex"}, "idle": {"api_key_env": "IDLE_KEY"}},
        "loop": {"code": brief, "naming": {**brief, "engine": "second"}},
        "registry": registry or {},
        "actions": {"action_repository": "acme/touchstone", "action_sha": SHA, **actions},
    }
    return render_workflow(Settings.model_validate(settings))


def credentials_in(part):
    return set(re.findall(r"secrets\.(\w+)", str(part))) | set(re.findall(r"github\.token", str(part)))


@pytest.mark.parametrize("actions", [{}, {**EVERYTHING, "registry": REGISTRIES}])
@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--strict-collection", "."]])
def test_the_workflow_passes_the_linters(tmp_path, linter, actions):
    if not shutil.which(linter[0]):
        pytest.skip(f"{linter[0]} is not on PATH")
    git(tmp_path, "init", "--quiet")
    write_files(tmp_path, {WORKFLOW_PATH: rendered(**actions), "action.yml": ACTION.read_text()})
    done = subprocess.run(linter, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", JOBS)
def test_only_the_stages_step_has_secrets_and_only_those_of_the_stage_table(name):
    workflow, powers = yaml.safe_load(rendered(**EVERYTHING)), STAGES[JOBS[name]]
    job = workflow.pop("jobs")[name]
    (stage,) = (step for step in job["steps"] if step.get("id") == "stage")
    job["steps"].remove(stage)
    expected = {"TOUCHSTONE_STATE_KEY", "TOUCHSTONE_HUB_URL", "TOUCHSTONE_HUB_TOKEN"}
    if Power.CALL_MODEL in powers:
        expected |= {"ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
    if Power.WRITE_FORGE in powers:
        expected |= {"TOUCHSTONE_APP_ID", "TOUCHSTONE_APP_PRIVATE_KEY"}
    elif Power.READ_FORGE in powers:
        expected.add("github.token")
    assert credentials_in(stage) == expected
    assert credentials_in([workflow, job, ACTION.read_text()]) == set()
    assert workflow["permissions"] == {} and set(job["permissions"].values()) == {"read"}
    assert (list(job["permissions"]) != ["contents"]) == ("github.token" in expected)


@pytest.mark.parametrize("name", JOBS)
def test_only_the_install_step_of_a_job_that_runs_code_gets_the_registries_tokens(name):
    plain, job = (yaml.safe_load(rendered(registry))["jobs"][name] for registry in ({}, REGISTRIES))
    (install,) = (step for step in job["steps"] if step.get("uses") == f"acme/touchstone@{SHA}")
    job["steps"].remove(install)
    runs_code = Power.RUN_CODE in STAGES[JOBS[name]]
    assert credentials_in(install) == ({"ACME_TOKEN", "github.token"} if runs_code else set())
    assert credentials_in(job) == credentials_in(plain)
    assert job["permissions"] == plain["permissions"] | ({"packages": "read"} if runs_code else {})


def test_actions_are_pinned_and_no_command_is_interpolated():
    workflow = yaml.safe_load(rendered())
    assert list(workflow["on"]) == ["schedule", "workflow_dispatch"]
    steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
    for step in steps + yaml.safe_load(ACTION.read_text())["runs"]["steps"]:
        assert "${{" not in step["run"] if "run" in step else re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", step["uses"])
    installs = [step["with"] for step in steps if step.get("uses") == f"acme/touchstone@{SHA}"]
    assert [(each["job"], each["agents"]) for each in installs if "agents" in each] == [("analysis", "claude codex")]


@pytest.mark.parametrize(
    ("actions", "cron"),
    [
        ({}, r"([1-9]|1[0-4])-59/15 \* \* \* \*"),
        ({"wake_minutes": 5}, r"[1-4]-59/5 \* \* \* \*"),
        ({"visibility": "private"}, r"[1-9]\d? \* \* \* \*"),
        ({"wake_minutes": 360}, r"[1-9]\d? \*/6 \* \* \*"),
    ],
)
def test_wakes_keep_their_cadence_and_avoid_the_hour(actions, cron):
    assert re.fullmatch(cron, yaml.safe_load(rendered(**actions))["on"]["schedule"][0]["cron"])


@pytest.fixture
def checkout(tmp_path):
    return make_checkout(tmp_path / "app", {"touchstone.toml": CONFIG})


@pytest.fixture
def init(touchstone, checkout):
    return lambda *args, expect=0: touchstone("actions", "init", *args, cwd=checkout, expect=expect)


def test_init_saves_its_pins_and_check_sees_drift(init, checkout):
    file, config = checkout / WORKFLOW_PATH, checkout / "touchstone.toml"
    assert "is missing" in init("--check", *PINS, expect=3).stderr
    assert git(checkout, "status", "--porcelain") == ""
    init(*PINS)
    assert config.read_text().startswith(CONFIG)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    init("--check")
    config.write_text(config.read_text() + "wake_minutes = 30\n")
    init("--check", expect=3)
    init()
    assert "-59/30 " in file.read_text()


def test_init_saves_its_pins_above_the_next_tables_comment(init, checkout):
    before, after = "version = 2\n[actions]\nwake_minutes = 30\n", '\n# Where it lives.\n[forge]\nslug = "acme/app"\n'
    write_files(checkout, {"touchstone.toml": before + after})
    init(*PINS)
    pins = f'action_repository = "acme/touchstone"\naction_sha = "{SHA}"\n'
    assert (checkout / "touchstone.toml").read_text() == before + pins + after


def test_init_refuses_missing_pins_a_tag_and_someone_elses_workflow(init, checkout):
    assert "--action-repository OWNER/NAME" in init(expect=78).stderr
    assert "--action-sha: write a whole commit id" in init("--action-sha", "v1", expect=2).stderr
    write_files(checkout, {WORKFLOW_PATH: "name: Mine\n"})
    assert "will not replace it" in init(*PINS, expect=78).stderr
    assert (checkout / WORKFLOW_PATH).read_text() == "name: Mine\n"
    assert (checkout / "touchstone.toml").read_text() == CONFIG
