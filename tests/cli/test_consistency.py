"""The same thing has the same flag, words and JSON in every command."""

import json
import shlex
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from touchstone.cli import dispatch, output
from touchstone.cli.fleet import owner
from touchstone.cli.guidance import examples
from touchstone.cli.reference import arguments, walk, whole_parser
from touchstone.fleet.operations.commands import Reply

COMMANDS = {p.prog.removeprefix("touchstone "): p for p, _ in walk(whole_parser()) if not p._subparsers}
WITHOUT_JSON = {"hub", "completion", "config schema", "dashboard", "demo", "hosted", "understand mcp", "worker"}
# The help of these says what the flag does in that command.
WORDED_BY_EACH = {
    *("--check", "--write", "--dry-run", "--force", "--path", "--output", "--loop", "--command"),
    *("--engine", "--provider", "--slug", "--timezone", "--organization", "--host", "--port", "--name", "--wait"),
    *("--out", "--score-card", "--budget", "--model", "--brief", "--cadence", "--reason", "--timeout"),
}
# The first two are touchstone-agent's; the dashboard has no default project where there is none.
APART = {("sync", "--compose"), ("init", "--output"), ("actions setup", "--organization"), ("dashboard", "--project")}
# A token is one member's, and its key is beside the project file unless a Compose file is named.
APART |= {("fleet token", "--member"), ("fleet token", "--compose")}
# The first two are touchstone-dqi's. A plan's engine may be a named one, and a fleet is mined only if there is one.
APART |= {("eval report", "--out"), ("eval estimate", "--by"), ("eval mine", "--engine"), ("eval mine", "--project")}


@pytest.fixture
def call(monkeypatch, capsys):
    monkeypatch.setattr(dispatch.signal, "signal", lambda *_: None)
    monkeypatch.setattr(output, "start_logging", lambda: None)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["touchstone", *shlex.split(line)])
        try:
            code = dispatch.dispatch()
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def test_the_parsers_agree():
    spellings, wordings, with_json = defaultdict(set), defaultdict(set), set()
    for name, parser in COMMANDS.items():
        for argument in arguments(parser):
            assert argument.help and (argument.nargs == 0 or argument.metavar or argument.choices), (name, argument)
            flag = argument.option_strings[-1] if argument.option_strings else None
            if flag == "--json":
                with_json.add(name)
            if flag and (name, flag) not in APART:
                spellings[flag].add((argument.metavar, argument.nargs))
                wordings[flag].add(argument.help)
    assert set(COMMANDS) - with_json == WITHOUT_JSON
    assert {flag: found for flag, found in spellings.items() if len(found) > 1} == {}
    assert {flag: found for flag, found in wordings.items() if len(found) > 1 and flag not in WORDED_BY_EACH} == {}


def test_a_mistake_under_json_is_a_refusal_in_every_command(call):
    for line in ("stauts", "fleet", "run", *(examples(p.prog)[0].partition(" ")[2] for p in COMMANDS.values())):
        code, stdout, stderr = call(f"{line} --json --no-such-flag")
        answer = json.loads(stdout)
        (problem,) = answer.pop("problems")
        assert (code, answer, stderr) == (2, {"ok": False}, ""), line
        assert "--help`" in problem.pop("message")
        assert problem == {"code": "bad-arguments", "severity": "error", "path": None, "line": None}


def test_a_mistake_without_json_reads_like_any_other_error(call):
    code, stdout, stderr = call("usage --days 0")
    assert (code, stdout) == (2, "")
    assert stderr.splitlines()[-1].startswith("touchstone: argument --days: give a whole number from 1 to ")


def test_config_may_follow_a_subcommand(call, tmp_path):
    code, stdout, _ = call(f"config check --json --config {tmp_path}/absent.toml")
    assert code == 78 and "absent.toml" in stdout


def test_each_answer_is_one_object_whose_ok_follows_the_exit_code(call, make_member, monkeypatch, tmp_path):
    member = make_member()
    monkeypatch.chdir(member.checkout)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))

    def ask(line, expect=0):
        code, stdout, _ = call(f"{line} --json")
        answer = json.loads(stdout)
        assert (code, answer["ok"]) == (expect, expect == 0), answer
        return answer

    assert ask("pause code")["loops"] == [{"name": "code", "paused": True}]
    assert ask("run code", 3)["runs"][0]["reason"] == "paused"
    assert ask("unpause code")["loops"] == [{"name": "code", "paused": False}]
    (rehearsal,) = ask("run code --dry-run")["runs"]
    kept = rehearsal["finding"]
    assert ask(f"context export {kept} ../run.json")["changed"] == ["../run.json"]
    assert ask("context import ../run.json")["id"] == ask(f"inspect {kept}")["id"]
    assert ask(f"publish {kept}")["runs"][0]["outcome"] == "completed"
    assert ask(f"resume {kept} close")["id"].startswith(kept)
    assert ask("backup ../saved")["changed"] == ["../saved"]
    assert ask("restore ../saved")["backups"]
    for line in ("status", "inbox", "usage", "reconcile", "memory list", f"trace {kept}", "graph", "config check"):
        ask(line)
    assert ask("init --engine claude --force")["backups"] == ["touchstone.toml.bak"]
    (member.checkout / "pyproject.toml").write_text('[project]\nname = "app"\n')
    assert "python" in ask("profile diff", 3)["diff"]
    assert ask("profile refresh --write")["changed"] == [".touchstone/generated.toml"]
    assert ask("fleet init")["changed"] == ["touchstone-project.toml"]


@pytest.mark.parametrize("command", ["trace", "accept", "decline"])
def test_a_member_s_refusal_is_passed_on_in_words(call, monkeypatch, tmp_path, command):
    monkeypatch.chdir(tmp_path)
    refusal = {"ok": False, "problems": [{"code": "unknown-finding", "message": "there is no such finding"}]}
    Path("touchstone-project.toml").write_text('[member."acme/api"]\npath = "absent"\n')
    monkeypatch.setenv("DOCKER_HOST", f"unix://{Path('absent.sock').absolute()}")
    monkeypatch.setattr(owner, "ask", lambda *_: [Reply("acme/api", 2, json.dumps(refusal), "")])
    (problem,) = json.loads(call(f"fleet {command} 3f9a --json")[1])["problems"]
    assert problem["message"] == "acme/api: there is no such finding"


def test_an_idle_wake_answers_under_json_every_time(make_member):
    member = make_member(loop={"code": {"schedule": None}})
    assert [member("run-due", "--json", expect=0).json() for _ in range(3)] == [{"ok": True, "runs": []}] * 3
