import tomllib

import pytest

from tests.support.git import git, make_checkout, write_files

OWN = (
    'version = 2\ngenerated = ".touchstone/generated.toml"\n'
    'forge.provider = "local"\nloop.code.brief = "builtin:naming"\n'
)
GENERATED = ".touchstone/generated.toml"
FILES = {
    "package.json": '{"name": "top", "workspaces": ["packages/*"]}',
    "package-lock.json": "{}",
    "packages/ui/package.json": '{"name": "x-ui"}',
    "packages/web/package.json": '{"name": "x-web", "dependencies": {"x-ui": "*"}}',
    "touchstone.toml": OWN,
    GENERATED: '[loop.code]\nprotected_paths = ["infra/"]\nrequire_change_under = ["packages/"]\n',
}


@pytest.fixture
def checkout(tmp_path, touchstone):
    folder = make_checkout(tmp_path / "app", FILES)
    touchstone("profile", "refresh", "--write", cwd=folder, expect=0)
    return folder


def generated(checkout):
    return tomllib.loads((checkout / GENERATED).read_text())


def test_a_refresh_keeps_the_guards_that_a_loop_had(checkout):
    loop = generated(checkout)["loop"]["code"]

    assert (loop["protected_paths"], loop["require_change_under"]) == (["infra/"], ["packages/"])


def test_a_broken_manifest_cannot_cost_an_edge(checkout, touchstone):
    write_files(checkout, {"packages/ui/package.json": '{"name": "x-ui",,'})

    touchstone("profile", "refresh", "--write", cwd=checkout, expect=78)

    assert generated(checkout)["target"]["x-web"]["dependencies"] == ["x-ui"]


def test_a_moved_package_keeps_its_id_and_so_its_gates(checkout, touchstone):
    write_files(checkout, {"touchstone.toml": OWN + 'target.x-web.validation = [{argv = ["true"], enabled = true}]\n'})
    git(checkout, "mv", "packages/web", "packages/site")

    touchstone("profile", "refresh", "--write", cwd=checkout, expect=0)

    assert generated(checkout)["target"]["x-web"]["path"] == "packages/site"


def test_a_mistyped_target_is_told_the_detected_ones(checkout, touchstone):
    write_files(checkout, {"touchstone.toml": OWN + 'target.web.validation = [{argv = ["true"], enabled = true}]\n'})

    refusal = touchstone("config", "check", cwd=checkout, expect=78).stderr

    assert '"x-web"' in refusal
    assert "missing key" not in refusal


def test_a_refresh_does_not_follow_a_link_out_of_the_repository(checkout, touchstone, tmp_path):
    outside = (checkout / ".touchstone").rename(tmp_path / "outside")
    (checkout / ".touchstone").symlink_to(outside)
    write_files(outside, {"generated.toml": "# Another project's\n"})

    assert "symbolic link" in touchstone("profile", "refresh", "--write", cwd=checkout, expect=78).stderr

    assert (outside / "generated.toml").read_text() == "# Another project's\n"
