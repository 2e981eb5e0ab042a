import codecs

import pytest

from tests.support.git import write_files
from touchstone.fleet.project.loader import load_project

PROJECT = """\
version = 1
name = "café"
[defaults]
timezone = "Europe/Berlin"
[defaults.engine]
name = "claude"
model = "large"
[defaults.loop.code]
brief = "builtin:code-audit"
schedule = "weekly@SUN,04:00"
[defaults.loop.naming]
brief = "builtin:naming"
engine = "default"
[member."acme/api"]
path = "repos/api"
[member."acme/web"]
path = "repos/web"
"""
OWN = 'version = 2\nextends = ".touchstone/fleet.toml"\n'
FRAGMENT = ".touchstone/fleet.toml"


@pytest.fixture
def fleet(touchstone):
    """A project in the working directory whose members are current."""
    folder = touchstone.home
    write_files(folder, {"touchstone-project.toml": PROJECT})
    for member in load_project(folder / "touchstone-project.toml", None).members:
        write_files(member.checkout, {"touchstone.toml": OWN, FRAGMENT: member.fragment})
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def standings(result):
    return [line for line in result.stdout.splitlines() if not line.startswith(" ")]


def rewrite(fleet, replacements):
    text = PROJECT
    for old, new in replacements.items():
        text = text.replace(old, new)
    write_files(fleet, {"touchstone-project.toml": text})


def test_every_fault_is_reported_once_and_nothing_is_written(touchstone, fleet):
    mistakes = {
        "Berlin": "Berln",
        '"claude"': '"claud"',
        "model": "modle",
        "code-audit": "code-audt",
        "weekly@SUN,04:00": "daily@25:00",
        'engine = "default"': 'engine = "defualt"\nshedule = "hourly"',
        '"acme/web"': '"https://github.com/acme/web"',
    }
    rewrite(fleet, mistakes)
    before = contents(fleet)
    result = touchstone("sync", "--compose", expect=78)
    assert result.stderr.replace("touchstone: touchstone-project.toml:", "").splitlines() == [
        '4: defaults.timezone: unknown time zone "Europe/Berln" (did you mean "Europe/Berlin"?)',
        '6: defaults.engine.name: unknown value "claud" (did you mean "claude"?)',
        '7: defaults.engine: unknown key "modle" (did you mean "model"?)',
        '9: defaults.loop.code.brief: unknown brief "builtin:code-audt" (did you mean "builtin:code-audit"?)',
        '10: defaults.loop.code.schedule: "daily@25:00" has hour 25; use 00 to 23',
        '13: defaults.loop.naming.engine: unknown engine "defualt" (did you mean "default"?)',
        '14: defaults.loop.naming: unknown key "shedule" (did you mean "schedule"?)',
        '17: member."https://github.com/acme/web": a repository is written as "owner/name" (did you mean "acme/web"?)',
    ]
    assert (result.stdout, contents(fleet)) == ("", before)


def test_loops_written_as_an_array_of_tables_are_refused(touchstone, fleet):
    rewrite(fleet, {"[defaults.loop.code]": "[[defaults.loop]]", "[defaults.loop.naming]": "[[defaults.loop]]"})
    [line] = touchstone("sync", expect=78).stderr.splitlines()
    assert "touchstone-project.toml:8: defaults.loop: expected a table" in line and "single brackets" in line


@pytest.mark.parametrize(
    "line",
    [
        'api_key = "hunter2"',
        'overrides.loop.code.context = { api_key = "hunter2" }',
        "api_key = hunter2",
        '[member."a/b"]\nurl = "https://me:hunter2@github.com/a/b"',
    ],
)
def test_a_pasted_key_is_refused_and_not_echoed(touchstone, fleet, line):
    write_files(fleet, {"touchstone-project.toml": PROJECT + line})
    result = touchstone("sync", expect=78)
    assert f"touchstone-project.toml:{18 + line.count(chr(10))}:" in result.stderr
    assert "hunter2" not in result.output


def test_a_file_as_windows_saves_it_gives_the_same_fragments(touchstone, fleet):
    text = PROJECT.replace("weekly@SUN,04:00", "weekly@sun, 4:00").replace("\n", "\r\n")
    write_files(fleet, {"touchstone-project.toml": codecs.BOM_UTF8 + text.encode()})
    fragment = fleet / "repos/api" / FRAGMENT
    fragment.write_bytes(fragment.read_bytes().replace(b"\n", b"\r\n"))
    assert touchstone("sync", "--check", expect=0).stdout == "acme/api: current\nacme/web: current\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_told_to_save_as_utf8(touchstone, fleet, encoding):
    write_files(fleet, {"touchstone-project.toml": PROJECT.encode(encoding)})
    assert "save it as UTF-8" in touchstone("sync", expect=78).stderr


def test_two_members_on_one_checkout_are_refused(touchstone, fleet):
    (fleet / "link").symlink_to("repos/api")
    rewrite(fleet, {"repos/web": "link/"})
    assert ':17: member."acme/web".path: "acme/api" is at' in touchstone("sync", expect=78).stderr


@pytest.mark.parametrize("mode", [(), ("--check",), ("--check", "--pr")])
def test_checking_reports_drift_and_writes_nothing(touchstone, fleet, mode):
    rewrite(fleet, {"large": "small"})
    (fleet / "repos/web" / FRAGMENT).unlink()
    before = contents(fleet)
    api = 'acme/api: drifted\n  - engine.model = "large"\n  + engine.model = "small"\n'
    assert touchstone("sync", *mode, expect=3).output.startswith(f"{api}acme/web: absent\n  + ")
    assert contents(fleet) == before


def test_a_member_that_lacks_extends_is_drifted(touchstone, fleet):
    write_files(fleet, {"repos/api/touchstone.toml": "version = 2"})
    (fleet / "repos/web/touchstone.toml").unlink()
    assert standings(touchstone("sync", expect=3)) == ["acme/api: drifted", "acme/web: drifted"]


def test_a_member_still_loads_when_the_fleet_drops_its_loops(touchstone, fleet):
    own = OWN + 'generated = "g.toml"\nloop.naming.priority = 1'
    write_files(fleet / "repos/api", {"touchstone.toml": own, "g.toml": 'loop.code.confine_to = ["src/"]'})
    rewrite(fleet, {'"repos/api"': '"repos/api"\nloops = []'})
    result = touchstone("sync", expect=3)
    assert standings(result) == ["acme/api: drifted", "acme/web: current"]
    warning, _limits = result.stderr.splitlines()
    assert warning.startswith("touchstone: warning: ") and "touchstone.toml:4: loop.naming: ignored" in warning


def test_compose_wins_over_pr_and_exits_3_only_when_checking(touchstone, fleet):
    touchstone("sync", "--compose", "--check", expect=3)
    touchstone("sync", "--compose", "--dry-run", expect=3)
    touchstone("sync", "--compose", "--member", "acme/api", expect=2)
    assert not (fleet / "compose.yaml").exists()
    assert "--pr is ignored" in touchstone("sync", "--pr", "--compose", expect=0).stderr
    touchstone("sync", "--compose", "compose.yaml", "--check", expect=0)


def test_a_missing_project_file_names_the_option(touchstone):
    assert "--project" in touchstone("sync", expect=78).stderr


def test_the_diff_is_of_settings_in_effect(touchstone, fleet):
    write_files(fleet, {"repos/api/touchstone.toml": OWN + 'engine.model = "own"'})
    rewrite(fleet, {"large": "small", 'timezone = "Europe/Berlin"': "", "weekly@SUN,04:00": "Weekly@sun, 4:00"})
    api, web = touchstone("sync", "--json", expect=3).json()["members"]
    assert api["changes"] == [{"field": "timezone", "before": "Europe/Berlin", "after": "UTC"}]
    assert [change["field"] for change in web["changes"]] == ["engine.model", "timezone"]


def test_a_mistyped_gitea_address_is_one_fault(touchstone):
    member = 'member."acme/api".url = "https://git.example/acme/apy.git"'
    write_files(touchstone.home, {"p.toml": f'version = 1\nname = "a"\ndefaults.forge.provider = "gitea"\n{member}'})

    problems = touchstone("sync", "--project", "p.toml", "--json", expect=78).json()["problems"]

    assert [problem["code"] for problem in problems] == ["url-mismatch"]


def test_members_are_chosen_by_name_or_pattern(touchstone, fleet):
    assert touchstone("sync", "--member", "Acme/w*", expect=0).stdout == "acme/web: current\n"
    assert 'did you mean "acme/api"' in touchstone("sync", "--member", "acme/apy", expect=2).stderr


@pytest.mark.parametrize(
    ("host", "provider", "warnings"),
    [("git.example.invalid", "", 1), ("git.example.invalid", 'forge.provider = "github"', 0), ("github.com", "", 0)],
)
def test_a_server_that_is_taken_for_github_enterprise_is_warned_of_once(fleet, host, provider, warnings):
    rewrite(fleet, {'path = "repos/': f'url = "https://{host}/acme/', "[defaults]": f"[defaults]\n{provider}"})
    found = load_project(fleet / "touchstone-project.toml", None).warnings
    assert [warning.code for warning in found] == ["provider-assumed"] * warnings
