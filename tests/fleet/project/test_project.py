import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.git import write_files
from touchstone.config.loader import load_file
from touchstone.core.errors import ConfigError
from touchstone.fleet.project.loader import load_project
from touchstone.fleet.project.member import render_fragment

HEAD = """\
version = 1
name = "acme"
[defaults]
engine.name = "claude"
loop.code = { brief = "builtin:code-audit", protected_paths = ["infra/"] }
loop.names = { brief = "builtin:naming", priority = 5 }
"""
API = '[member."acme/api"]\npath = "api"\n'


@pytest.fixture
def project(tmp_path):
    def write_and_load(text, files=None, checkouts=None):
        write_files(tmp_path, {"project.toml": HEAD + text, "api/keep": "", "web/keep": "", **(files or {})})
        return load_project(tmp_path / "project.toml", checkouts and tmp_path / checkouts)

    return write_and_load


@pytest.fixture
def problems(project):
    def refused(*args, **kwargs):
        with pytest.raises(ConfigError) as refusal:
            project(*args, **kwargs)
        return refusal.value.problems

    return refused


def test_the_example_has_one_member_for_each_engine_and_needs_no_checkout():
    example = load_project(Path(__file__).parents[3] / "touchstone-project.example.toml", None)
    assert [(member.slug, member.settings.engine.name, member.checkout) for member in example.members] == [
        ("example-org/api", "claude", None),
        ("example-org/handbook", "command", None),
        ("example-org/web", "codex", None),
    ]


def test_a_members_settings_are_what_it_loads_once_the_fragment_is_in_place(project, tmp_path):
    own = 'version = 2\ngenerated = "g.toml"\nloop.code.protected_paths = ["own/"]\n'
    files = {"api/touchstone.toml": own, "api/g.toml": 'target.core.path = "core"'}
    overrides = 'overrides.loop.code = { protected_paths = ["db/"], targets = ["core"] }'
    [member] = project(f"{API}loops = []\n{overrides}", files).members
    assert member.settings.loop.keys() == {"code"}
    assert member.settings.loop["code"].protected_paths == ["infra/", "db/", "own/"]
    synced = {
        ".touchstone/fleet.toml": member.fragment,
        "touchstone.toml": own + 'extends = ".touchstone/fleet.toml"',
    }
    write_files(member.checkout, synced)
    assert load_file(tmp_path / "api/touchstone.toml").settings == member.settings


def test_a_named_checkout_comes_from_the_checkouts_file(project, problems, tmp_path):
    text = '[member."acme/api"]\ncheckout = "token"'
    assert "--checkouts" in problems(text)[0].message
    assert "absolute" in problems(text, {"c.toml": 'checkouts.token = "web"'}, "c.toml")[0].message
    [member] = project(text, {"c.toml": f'checkouts.token = "{tmp_path}/web"'}, "c.toml").members
    assert member.checkout == tmp_path / "web"


def test_a_project_as_typed_gives_the_clean_ones_members(project, tmp_path):
    (tmp_path / "mon d\u00e9p\u00f4t").symlink_to("api")
    [clean] = project(f'timezone = "Europe/Berlin"\n{API}overrides.engine.model = "large"').members
    typed = API.replace('"api"', '" ./mon d\u00e9p\u00f4t/ "')
    [member] = project(f'timezone = "europe/berlin"\n{typed}overrides.engine.model = "large "').members
    assert (member.checkout, member.fragment) == (tmp_path / "api", clean.fragment)


def test_a_missing_folder_is_a_warning(project):
    assert [each.code for each in project('[member."acme/api"]\npath = "gone"').warnings] == ["checkout-missing"]


@pytest.mark.parametrize(
    ("forge", "url", "server"),
    [
        ("{}", "https://github.com/Acme/API", None),
        ("{}", "ssh://git@ssh.github.com:443/acme/api.git", None),
        ("{}", "git@ghe.example:acme/api.git", "https://ghe.example"),
        (
            '{ provider = "gitea" }',
            "http://git.example:3000/sub/acme/api.git/",
            "http://git.example:3000/sub",
        ),
        (
            '{ url = "https://git.example:8443/" }',
            "ssh://git@git.example:22/acme/api",
            "https://git.example:8443",
        ),
    ],
)
def test_the_server_follows_from_a_members_address(project, forge, url, server):
    [member] = project(f'forge = {forge}\n[member."acme/api"]\nurl = "{url}"').members
    assert (member.url, member.checkout, member.settings.forge.url) == (url, None, server)
    assert ("url" in tomllib.loads(member.fragment.decode())["forge"]) == bool(server)


def test_a_local_address_starts_at_the_project_file(project, tmp_path):
    [member] = project('forge.provider = "local"\n[member."acme/api"]\nurl = "api.git"').members
    assert member.url == str(tmp_path / "api.git")


@pytest.mark.parametrize(
    ("forge", "url"),
    [
        ("{}", "https://github.com/acme/web"),
        ("{}", "../api.git"),
        ("{}", "ftp://github.com/acme/api"),
        ('{ url = "https://ghe.example" }', "https://github.com/acme/api"),
        ('{ url = "https://ghe.example" }', "git@other.example:acme/api"),
        ('{ provider = "local" }', "https://github.com/acme/api"),
    ],
)
def test_an_address_that_disagrees_with_the_slug_or_the_forge_is_refused(problems, forge, url):
    [problem] = problems(f'forge = {forge}\n[member."acme/api"]\nurl = "{url}"')
    assert (problem.code, problem.line) == ("url-mismatch", 9)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "missing-key"),
        ('[member."acme/api"]', "member-place"),
        (API + 'url = "https://github.com/acme/api"', "member-place"),
        ('[member."acme/api"]\npath = 3', "wrong-type"),
        ('[[member]]\npath = "api"', "wrong-type"),
        (API + 'loops = ["cod"]', "unknown-loop"),
        (API + "overrides.loop.gone.priority = 1", "missing-key"),
        (API + '[member."Acme/API"]\npath = "web"', "duplicate-member"),
        ('sandbox.mode = "none"\n' + API, "forbidden-key"),
        (API + 'overrides.state_dir = "x"', "forbidden-key"),
        ('loop.unused.brief = "builtin:nope"\n' + API + "loops = []", "unknown-brief"),
    ],
)
def test_a_faulty_project_is_refused(problems, text, code):
    assert [each.code for each in problems(text)] == [code]


def test_a_fault_that_a_members_own_file_hides_is_still_refused(problems):
    own = 'version = 2\nloop.code.schedule = "hourly"'
    [problem] = problems(API + 'overrides.loop.code.schedule = "never"', {"api/touchstone.toml": own})
    assert problem.line == 9


def test_a_default_that_fails_for_some_members_names_them_once(problems):
    members = API + '[member."acme/web"]\npath = "web"\n[member."acme/far"]\nurl = "git@github.com:acme/far"'
    [problem] = problems('loop.docs.brief = "docs.md"\n' + members, {"api/docs.md": "Look."})
    assert problem.line == 7 and problem.message.endswith("(for acme/web)")


def test_faults_in_members_own_files_are_reported_together(problems, tmp_path):
    files = {"api/touchstone.toml": "version = ", "web/touchstone.toml": "version = 2\ntimezon = 1"}
    found = problems(API + '[member."acme/web"]\npath = "web"', files)
    assert [(each.path, each.line) for each in found] == [
        (str(tmp_path / "api/touchstone.toml"), 1),
        (str(tmp_path / "web/touchstone.toml"), 2),
    ]


@pytest.mark.parametrize("line", ['forge.url = "https://elsewhere.example"', 'forge.slug = "acme/other"'])
def test_a_member_cannot_send_the_operators_token_elsewhere(problems, line):
    [problem] = problems(API, {"api/touchstone.toml": f"version = 2\n{line}"})
    assert (problem.code, problem.line) == ("forge-mismatch", 2)


@given(st.dictionaries(st.text(), st.text()), st.lists(st.text(), min_size=1), st.floats(0, 1e20))
def test_any_text_in_a_fragment_reads_back_unchanged(context, command, budget):
    data = {
        "engine": {"budget": {"audit": budget}, "empty": {}},
        "loop": {"a.b": {"context": context | {"schedule": "\x1b"}, "attachment": [{"command": command}] * 2}},
    }
    assert tomllib.loads(render_fragment(data).decode()) == data
