import json
import os
import pty
import re
import subprocess
import tomllib

import pytest

from tests.support.cli import BIN
from tests.support.git import commit_files, git, make_checkout, write_files
from touchstone.config.loader import load_file

GENERATED = ".touchstone/generated.toml"
PACKAGE = {"name": "web", "scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "3.0.0"}}
WEB = {"package.json": json.dumps(PACKAGE), "package-lock.json": "{}"}
UNSURE = {**WEB, "package.json": json.dumps({**PACKAGE, "dependencies": {"react": "latest"}})}
FRAGMENT = '[forge]\nslug = "acme/web"\n[engine]\nname = "claude"\n[loop.naming]\nbrief = "builtin:naming"\n'


@pytest.fixture
def checkout(tmp_path):
    return make_checkout(tmp_path / "my web", WEB)


@pytest.fixture
def init(touchstone, checkout):
    return lambda *flags, expect=0: touchstone("init", *flags, cwd=checkout, expect=expect)


def settings_of(checkout):
    return load_file(checkout / "touchstone.toml").settings


def contents(checkout):
    return {path: path.read_bytes() for path in checkout.rglob("*") if path.is_file()}


def pasteable(text):
    return "\n".join(re.findall(r"\[\[target.*\n.*\n.*\n", text))


def test_an_engine_is_enough_and_the_lines_shown_turn_a_gate_off(init, touchstone, checkout):
    git(checkout, "remote", "set-url", "origin", "https://me:hunter2@github.com/acme/web.git")
    result = init("--non-interactive", "--engine", "claude")
    file = checkout / "touchstone.toml"
    settings = settings_of(checkout)
    assert (settings.forge.slug, settings.engine.name, settings.harness.mode) == ("acme/web", "claude", None)
    assert settings.loop["code"].schedule and "actions" not in tomllib.loads(file.read_text())
    assert "hunter2" not in result.output + file.read_text() and file.stat().st_mode & 0o777 == 0o644
    assert [gate.enabled for gate in settings.target["web"].validation] == [True, True]

    file.write_text(file.read_text() + pasteable(result.stdout))
    test = settings_of(checkout).target["web"].validation[-1]
    assert (test.argv, test.enabled, test.preparation) == (["npm", "run", "test"], False, "locked-install")
    touchstone("profile", "refresh", "--check", cwd=checkout, expect=0)


def test_from_init_to_a_pull_request(touchstone, forge_host, tmp_path):
    repository = forge_host.create(tmp_path / "app", {"AGENTS.md": "Be brief.\n", "a.txt": "teh\n"}, branch="trunk")
    flags = ("--provider", forge_host.provider, "--command", "sed -i 's/teh/the \"end\"/' a.txt")
    # Only the flag tells the path that this server is under from a group.
    flags += ("--forge-url", forge_host.url) if forge_host.provider == "gitlab" else ()
    for command in (("init", *flags), ("setup",), ("doctor",), ("run", "code")):
        touchstone(*command, cwd=repository.checkout, env=repository.env, expect=0)
    assert settings_of(repository.checkout).harness.entrypoint == "AGENTS.md"
    assert "touchstone:code" in repository.pull_requests()[0].labels


def test_doctor_sees_that_a_new_package_has_tests(init, touchstone, checkout):
    commit_files(checkout, {"package.json": "{}"})
    init("--command", "true")

    def warns():
        git(checkout, "push", "--quiet", "origin", "HEAD")
        return "gates.tests" in {check["id"] for check in touchstone("doctor", "--json", cwd=checkout).json()["checks"]}

    assert warns()
    commit_files(checkout, {"requirements.txt": "", "test_it.py": "import unittest\n"})
    assert not warns()


def test_without_a_terminal_each_open_choice_names_its_flag_and_nothing_is_written(init, checkout):
    write_files(checkout, {**UNSURE, "yarn.lock": ""})
    before = contents(checkout)
    refusal = init(expect=78).stderr
    assert "--engine claude" in refusal and "--package-manager npm or --package-manager yarn" in refusal
    flags = ("--engine", "codex", "--package-manager", "yarn")
    assert "--profile react or --no-profile react" in init(*flags, expect=78).stderr
    assert contents(checkout) == before
    assert "Left out: react" in init(*flags, "--no-profile", "react").stdout
    assert settings_of(checkout).target["web"].package_managers == ["yarn"]


def test_at_a_terminal_they_are_questions_and_a_bad_answer_is_asked_again(touchstone, checkout):
    write_files(checkout, {**UNSURE, "yarn.lock": ""})
    git(checkout, "remote", "set-url", "origin", "ssh://git@git.example.invalid:2222/acme/web.git")
    answers = ["Gitea", "", "claud", "claude", "", "daily@25:00", "Daily@ 4:00", "Asia/Tokyo", "npm", "y", "\x04"]
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as screen, os.fdopen(terminal) as streams:
        screen.write("\n".join(answers).encode())
        options = {"stdin": streams, "stdout": streams, "stderr": streams, "timeout": 120}
        assert subprocess.run([BIN / "touchstone", "init"], cwd=checkout, env=touchstone.env, **options).returncode == 0
        assert b'did you mean "claude"' in screen.read(4096)
    settings = settings_of(checkout)
    assert (settings.forge.provider, settings.forge.url) == ("gitea", "https://git.example.invalid")
    assert (settings.engine.model, settings.loop["code"].schedule, settings.timezone) == (
        None,
        "daily@04:00",
        "Asia/Tokyo",
    )
    assert "react" in settings.target["web"].profiles and settings.target["web"].package_managers == ["npm"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--engine", "claude", "--timezone", "Europe/Berln"), '--timezone: unknown time zone "Europe/Berln"'),
        (("--engine", "claude", "--model", "sk-ant-" + "a" * 30), "looks like a credential"),
        (("--engine", "command"), "--command"),
        (("--command", "fix && lint"), "sh -c"),
        (("--engine", "claude", "--output", "sub/touchstone.toml"), "repository's root"),
        (("--engine", "claude", "--backend", "actions", "--workflow", "ci.yml"), "needs a repository on GitHub"),
    ],
)
def test_a_bad_flag_writes_nothing(init, checkout, flags, complaint):
    before = contents(checkout)
    refusal = init(*flags, expect=78).stderr
    assert complaint in refusal and "sk-ant-a" not in refusal and contents(checkout) == before


def test_the_actions_backend_needs_a_workflow(init, checkout):
    git(checkout, "remote", "set-url", "origin", "git@github.com:acme/web.git")
    write_files(checkout, {".github/workflows/ci.yml": ""})
    flags = ("--engine", "codex", "--backend", "actions", "--visibility", "private")
    assert "--workflow FILE (there are ci.yml)" in init(*flags, expect=78).stderr
    init(*flags, "--workflow", "ci.yml")
    settings = settings_of(checkout)
    assert (settings.forge.required_workflows, settings.actions.wake_minutes) == (["ci.yml"], 60)


def test_force_keeps_every_earlier_file(init, checkout):
    write_files(checkout, {"touchstone.toml": "not toml", "touchstone.toml.bak": "older", GENERATED: "# mine"})
    assert "--force" in init("--engine", "claude", expect=78).stderr
    init("--engine", "claude", "--force")
    kept = ("touchstone.toml.bak", "touchstone.toml.1.bak", f"{GENERATED}.bak")
    assert [(checkout / name).read_text() for name in kept] == ["older", "not toml", "# mine"]
    assert "web" in settings_of(checkout).target


def test_a_link_does_not_lead_a_write_out_of_the_repository(init, checkout, tmp_path):
    (tmp_path / "outside").mkdir()
    (checkout / ".touchstone").symlink_to(tmp_path / "outside")
    init("--engine", "claude", expect=78)
    assert not list((tmp_path / "outside").iterdir()) and not (checkout / "touchstone.toml").exists()


def test_a_new_repository_with_no_origin_is_initialized_from_a_subfolder(touchstone, tmp_path):
    write_files(tmp_path / "new", {"docs/a.md": ""})
    git(tmp_path / "new", "init", "--quiet")
    result = touchstone("init", "--engine", "codex", "--path", tmp_path / "new/docs", expect=0)
    assert "git clone --bare" in result.stderr and settings_of(tmp_path / "new").forge.provider == "local"


def test_in_a_member_nothing_shadows_the_fleet(init, checkout):
    write_files(checkout, {".touchstone/fleet.toml": FRAGMENT, "AGENTS.md": ""})
    assert "not used: --engine, --schedule" in init("--engine", "codex", "--schedule", "hourly").stderr
    assert tomllib.loads((checkout / "touchstone.toml").read_text()).keys() == {"version", "generated", "extends"}
    settings = settings_of(checkout)
    assert (settings.engine.name, list(settings.loop), list(settings.target)) == ("claude", ["naming"], ["web"])
    assert "up to date" in init().stdout


def test_a_members_own_file_gains_two_lines_and_keeps_every_other_byte(init, checkout):
    head, tail = "\ufeff# Ours\r\nversion = 2 # two\r\n", '\r\n[target.site] # all\r\npath = "."\r\n'
    write_files(checkout, {".touchstone/fleet.toml": FRAGMENT, "touchstone.toml": head + tail})
    init()
    links = f'generated = "{GENERATED}"\r\nextends = ".touchstone/fleet.toml"\r\n'
    assert (checkout / "touchstone.toml").read_bytes() == (head + links + tail).encode()
    assert list(settings_of(checkout).target) == ["site"]
