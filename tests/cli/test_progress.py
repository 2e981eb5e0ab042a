import json
import subprocess

import pytest

from tests.support.cli import BIN
from tests.support.member import gates
from tests.support.terminal import COLOUR, ESCAPE, at_a_terminal


@pytest.fixture
def member(make_member):
    return make_member(target={"app": gates("true")})


def watch(member, *args, env=None, **streams):
    environment = member.touchstone.env | member.environment(env=env)
    with at_a_terminal([BIN / "touchstone", *args], cwd=member.checkout, env=environment, **streams) as terminal:
        shown = terminal.read()
        return shown, terminal.child.communicate()[0]


def test_a_run_names_each_stage_at_a_terminal_while_its_json_goes_down_a_pipe(member):
    shown, piped = watch(member, "run", "code", "--json", stdout=subprocess.PIPE)
    for doing in ("code: admit", "code: audit by command", "gate of app: sh -c true", "code: publish"):
        assert doing in ESCAPE.sub("", shown)
    assert COLOUR.search(shown)
    assert [run["outcome"] for run in json.loads(piped)["runs"]] == ["completed"]


def test_no_color_keeps_the_progress_and_drops_its_colour(member):
    shown, _ = watch(member, "doctor", env={"NO_COLOR": "1"})
    assert "checking: isolation" in shown and "PASS  git" in shown
    assert not COLOUR.search(shown)


def test_a_log_gets_no_spinner_even_where_colour_is_forced(member):
    done = member("validate", env={"FORCE_COLOR": "1", "TERM": "xterm", "PYTHONPROFILEIMPORTTIME": "1"}, expect=0)
    assert "gate of app" in done.stderr and "touchstone.cli.progress" in done.stderr
    assert "\x1b" not in done.output and " rich" not in done.stderr
