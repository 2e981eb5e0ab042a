"""Members that are alike are checked once, and none may get another's settings or escape a check of its own."""

import pytest

from touchstone.core.errors import ConfigError
from touchstone.fleet.project.loader import load_project
from touchstone.fleet.project.member import resolve_member

HEAD = 'version = 1\nname = "acme"\n[defaults.loop.code]\nbrief = "builtin:code-audit"\n'
OWN = 'version = 2\nextends = ".touchstone/fleet.toml"\n'


@pytest.fixture
def load(tmp_path):
    def load(members, files=(), shared=""):
        tables = ""
        for slug, lines in members.items():
            (tmp_path / slug).mkdir(parents=True)
            tables += f'[member."{slug}"]\npath = "{slug}"\n{lines}\n'
        for name, text in dict(files).items():
            (tmp_path / name).write_text(text)
        (tmp_path / "project.toml").write_text(HEAD + shared + tables)
        return load_project(tmp_path / "project.toml", None)

    return load


def test_each_member_gets_the_settings_that_it_would_get_alone(load):
    members = {"acme/a": "", "acme/b": "", "acme/c": "overrides.loop.code.priority = 3", "acme/d": "loops = []"}
    members |= {"acme/e": "", "acme/f": "", "acme/g": ""}
    files = {"acme/e/touchstone.toml": f'{OWN}timezone = "Europe/Paris"\n'}
    for name in "fg":
        files[f"acme/{name}/touchstone.toml"] = f'{OWN}generated = "more.toml"\n'
        files[f"acme/{name}/more.toml"] = f'[target.{name}]\npath = "."\n'

    project = load(members, files)

    assert [member.settings.forge.slug for member in project.members] == list(members)
    for member in project.members:
        assert member.settings == resolve_member(member.layers, member.delivery, member.files).settings


@pytest.mark.parametrize(
    ("second", "own", "shared", "cause"),
    [
        ("acme/group/b", OWN, "", 'written as "owner/name"'),
        ("acme/b", f'{OWN}forge.slug = "acme/a"\n', "", "the project file decides where a member is"),
        ("acme/b", OWN, '[defaults.forge]\nprovider = "gitea"\nurl = "https://git.example/acme/b"\n', "end it before"),
        ("acme/b", f'{OWN}loop.code.brief = "brief.md"\n', "", "brief.md"),
    ],
)
def test_a_fault_is_found_in_a_member_that_looks_like_a_faultless_one(load, second, own, shared, cause):
    files = {"acme/a/touchstone.toml": own, f"{second}/touchstone.toml": own, "acme/a/brief.md": "Find a defect.\n"}

    with pytest.raises(ConfigError, match=cause):
        load({"acme/a": "", second: ""}, files, shared)
