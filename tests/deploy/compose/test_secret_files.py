import json
import re
import stat

import pytest

from tests.support.git import git

CLEAN = "ANTHROPIC_API_KEY=canary-key\nGH_TOKEN=canary-token\n"
WORKING = [
    CLEAN.encode("utf-8-sig"),
    CLEAN.replace("\n", "\r\n").encode(),
    f"# Keys\n\n  {CLEAN}".strip().encode(),
]


def save(operator, content):
    operator.sync()
    file = operator.folder / "secrets/acme-app.env"
    file.write_bytes(content)
    return file


def test_each_file_names_exactly_what_its_member_needs(operator):
    more = """\
overrides.forge = { provider = "gitea", url = "https://git.example.invalid" }
overrides.loop.code.engine = "own"
overrides.engine.own = { name = "codex", api_key_env = "OWN_KEY" }
"""
    operator.declare({"acme/app": "app", "acme/other": "other"}, more)

    said = operator.sync().stdout

    files = sorted(operator.folder.glob("secrets/*.env"))
    named = [re.findall(r"^[^#].*", file.read_text(), re.MULTILINE) for file in files]
    assert named == [["ANTHROPIC_API_KEY=", "GH_TOKEN="], ["GITEA_TOKEN=", "OWN_KEY="]]
    assert "secrets/acme-other.env: GITEA_TOKEN, OWN_KEY" in said
    assert [stat.S_IMODE(path.stat().st_mode) for path in (files[0].parent, *files)] == [0o700, 0o600, 0o600]


def test_git_sees_neither_secrets_nor_the_context(operator):
    git(operator.folder, "init", "--quiet")
    operator.sync()

    assert git(operator.folder, "ls-files", "-o", "--exclude-standard").split() == [
        "compose.yaml",
        "touchstone-project.toml",
    ]


@pytest.mark.parametrize("content", WORKING)
def test_a_filled_file_is_left_alone_however_it_was_saved(operator, content):
    file = save(operator, content)

    assert not re.search("warning|blank|canary", operator.sync().output)
    assert file.read_bytes() == content


@pytest.mark.parametrize("content", WORKING)
def test_compose_reads_those_files_alike(operator, docker, content):
    save(operator, content)

    read = json.loads(docker("compose", "config", "--format", "json", cwd=operator.folder).stdout)

    variables = read["services"]["acme-app"]["environment"]
    assert (variables["ANTHROPIC_API_KEY"], variables["GH_TOKEN"]) == ("canary-key", "canary-token")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f"export {CLEAN}".encode(), 'acme-app.env:1: write NAME=value, with no "export"'),
        (CLEAN.replace("N=", "N = ").encode(), "acme-app.env:2: write NAME=value"),
        (f"{CLEAN}canary-on-its-own\n".encode(), "acme-app.env:3: write NAME=value"),
        (CLEAN.replace("key", "key # work").encode(), "acme-app.env:1: a comment here becomes part of"),
        (CLEAN.replace("key", "key\u200b").encode(), "acme-app.env:1: this has a curly quote or an invisible"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (b"GH_TOKEN=canary-token\n", "ANTHROPIC_API_KEY is needed and absent"),
        (b'GH_TOKEN=canary-token\nANTHROPIC_API_KEY=""\n', "acme-app.env: ANTHROPIC_API_KEY\n"),
    ],
)
def test_a_fault_is_named_without_its_value_and_nothing_is_lost(operator, content, said):
    file = save(operator, content)

    output = operator.sync().output

    assert said in output and "canary" not in output
    assert file.read_bytes() == content


def test_a_readable_file_is_pointed_out(operator):
    save(operator, CLEAN.encode()).chmod(0o644)

    assert "chmod 600" in operator.sync().stderr


@pytest.mark.parametrize(
    ("forge", "said"),
    [
        ("TOUCHSTONE_APP_ID=1\nTOUCHSTONE_APP_PRIVATE_KEY=canary\n", []),
        ("GH_TOKEN=\nTOUCHSTONE_APP_ID=1\nTOUCHSTONE_APP_PRIVATE_KEY=canary\n", []),
        ("GH_TOKEN=canary\nTOUCHSTONE_APP_ID=\nTOUCHSTONE_APP_PRIVATE_KEY=\n", []),
        (
            "GH_TOKEN=canary\nTOUCHSTONE_APP_ID=1\nTOUCHSTONE_APP_PRIVATE_KEY=\n",
            ["TOUCHSTONE_APP_PRIVATE_KEY"],
        ),
        (
            "TOUCHSTONE_APP_ID=1\nTOUCHSTONE_APP_PRIVATE_KEY=-----BEGIN-----\ncanary\n-----END-----\n",
            ["TOUCHSTONE_APP_PRIVATE_KEY must be on one line"],
        ),
    ],
)
def test_a_github_member_needs_a_token_or_an_app_and_not_both(operator, forge, said):
    operator.sync()
    assert "#TOUCHSTONE_APP_ID=\n" in (operator.folder / "secrets/acme-app.env").read_text()
    save(operator, f"ANTHROPIC_API_KEY=canary\n{forge}".encode())

    output = operator.sync().output

    assert re.findall(r"acme-app\.env\S* ([^;\n]*)", output) == said and "canary" not in output
