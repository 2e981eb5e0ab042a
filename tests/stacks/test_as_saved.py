import unicodedata

import pytest


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_an_id_drops_accents_however_they_are_stored(scan, form):
    folder = unicodedata.normalize(form, "d\u00e9p\u00f4t")
    assert scan({f"{folder}/go.mod": "module example.com/x\n"})[folder].id == "depot"


def test_a_folder_that_ends_in_a_space_is_no_target_as_its_path_would_be_trimmed(scan):
    assert "cannot be written" in scan({"tool /go.mod": "module example.com/x\n"}).excluded["tool "]


def test_pips_options_take_paths_in_quotes(scan):
    files = {
        "app/requirements.txt": "-e \"../my lib\"\n-r 'web deps.txt'\n",
        "app/web deps.txt": "django==5.0\n",
        "my lib/pyproject.toml": '[project]\nname = "lib"\n',
    }
    found = scan(files)
    assert found.edges == {("app", "my lib")}
    assert found.verdict("django", "app") == ("confirmed", "5.0")


def test_msbuilds_items_ignore_letter_case(scan):
    project = '<Project><ItemGroup><packagereference Include="xunit" version="2.9.0" /></ItemGroup></Project>'
    assert scan({"App.csproj": project}).gates() == ["dotnet test --no-restore"]


def test_a_workspaces_exclusion_may_have_braces(scan):
    members = {f"apps/{name}/package.json": {"name": name} for name in "abc"}
    assert scan({"package.json": {"workspaces": ["apps/*", "!apps/{a,b}"]}, **members}).targets.keys() == {
        ".",
        "apps/c",
    }


def test_spaces_around_a_local_profiles_values_change_nothing(scan):
    profile = 'name = "mine "\nversion = "1"\ncategory = "base"\ndetect = [{ kind = "file", path = " Makefile" }]\n'
    assert "mine" in scan({".touchstone/profiles/mine.toml": profile, "Makefile": ""})["."].profiles
