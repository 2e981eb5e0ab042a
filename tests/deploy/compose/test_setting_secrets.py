"""`touchstone fleet secret set`"""

import base64
import json
import os
import pty
import stat
import subprocess

import pytest

from tests.support.cli import BIN
from touchstone.system.secrets import read_secret

AWKWARD = "canary$HOME${X} #a\"b'c\\n=`d`"
CODEX = 'overrides.engine.name = "codex"\n'


def put(operator, *args, expect=0, **options):
    result = operator.touchstone("fleet", "secret", "set", *args, cwd=operator.folder, expect=expect, **options)
    assert "canary" not in result.output
    return result


def values(operator, name="app"):
    lines = (operator.folder / f"secrets/acme-{name}.env").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))


def test_before_rendering_each_member_gets_only_what_it_uses(operator):
    operator.declare({"acme/app": "app", "acme/web": "web"}, CODEX)

    said = put(operator, "GH_TOKEN", "ANTHROPIC_API_KEY", stdin=f"\ufeffcanary-token\r\n{AWKWARD}\r\n").stdout

    assert values(operator) == {"ANTHROPIC_API_KEY": AWKWARD, "GH_TOKEN": "canary-token"}
    assert values(operator, "web") == {"OPENAI_API_KEY": "", "GH_TOKEN": "canary-token"}
    assert "touchstone fleet secret set OPENAI_API_KEY" in said and "touchstone sync --compose" in said
    modes = {stat.S_IMODE(path.stat().st_mode) for path in operator.folder.glob("secrets/*") if path.is_file()}
    assert modes == {0o600} and (operator.folder / "secrets/.gitignore").exists()
    assert "warning" not in operator.sync().stderr
    assert values(operator)["ANTHROPIC_API_KEY"] == AWKWARD


def test_compose_and_the_runner_get_a_value_whole(operator, docker, monkeypatch):
    operator.sync()
    given = {"GH_TOKEN": AWKWARD, "ANTHROPIC_API_KEY": '"canary"'}

    assert "`docker compose up -d`" in put(operator, *given, "--from-env", env=given).stdout

    read = json.loads(docker("compose", "config", "--format", "json", cwd=operator.folder).stdout)
    for name, value in given.items():
        # Compose writes its configuration so that it could be read again.
        monkeypatch.setenv(name, read["services"]["acme-app"]["environment"][name].replace("$$", "$"))
        assert read_secret(name) == value


def test_other_lines_and_other_members_stay_as_they_were(operator):
    operator.declare({"acme/app": "app", "acme/web": "web"})
    operator.sync()
    file, other = operator.folder / "secrets/acme-app.env", operator.folder / "secrets/acme-web.env"
    file.write_bytes(b"# Ours\r\nexport GH_TOKEN=old\r\nANTHROPIC_API_KEY=kept\r\nGH_TOKEN=older")
    file.chmod(0o644)
    before = other.read_bytes()

    put(operator, "GH_TOKEN", "EXTRA", "--member", "acme/app", stdin='EXTRA="canary-2"\nNO=no\nGH_TOKEN=canary-1\n')

    assert file.read_bytes() == b"# Ours\r\nGH_TOKEN=canary-1\r\nANTHROPIC_API_KEY=kept\r\nEXTRA=canary-2\r\n"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and other.read_bytes() == before


def test_an_apps_key_file_goes_on_one_line(operator):
    key = "-----BEGIN KEY-----\ncanary==\n-----END KEY-----\n"

    put(operator, "TOUCHSTONE_APP_PRIVATE_KEY", stdin=key)

    assert base64.b64decode(values(operator)["TOUCHSTONE_APP_PRIVATE_KEY"]).decode() == key


def test_a_prompt_hides_what_is_typed(operator):
    ours, theirs = pty.openpty()
    argv, env = [BIN / "touchstone", "fleet", "secret", "set", "GH_TOKEN"], operator.touchstone.env
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(argv, cwd=operator.folder, env=env, start_new_session=True, **streams) as child:
        shown = b""
        while b"(hidden): " not in shown:
            shown += os.read(ours, 1024)
        os.write(ours, b"canary-typed\n")
        assert child.wait(60) == 0
    shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)

    assert b"canary" not in shown and values(operator)["GH_TOKEN"] == "canary-typed"


@pytest.mark.parametrize(
    ("args", "stdin", "cause"),
    [
        (["GH_TOKEN", "ghp_canary"], "", "argument 2 is not a variable's name"),
        (["GH_TOKN"], "canary", "no member uses GH_TOKN"),
        (["GH_TOKEN"], "\n", "--from-env"),
        (["GH_TOKEN"], "canary\nOTHER=1\n", "line break"),
        (["GH_TOKEN", "ANTHROPIC_API_KEY"], "canary\n", "1 line for 2 names"),
        (["ANTHROPIC_API_KEY"], "canary\n", "different servers"),
    ],
)
def test_a_refusal_writes_nothing_and_repeats_no_value(operator, args, stdin, cause):
    gateway = 'overrides.engine.base_url = "https://gateway.example.invalid"\n' if "servers" in cause else ""
    operator.declare({"acme/app": "app", "acme/web": "web"}, gateway)
    before = operator.snapshot()

    assert cause in put(operator, *args, stdin=stdin, expect=2).stderr

    assert operator.snapshot() == before
