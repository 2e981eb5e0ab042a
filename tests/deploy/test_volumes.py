"""A renamed fleet or member keeps its volume, or `sync` refuses and gives the line that keeps it."""

import re
import unicodedata
import uuid

import pytest
import yaml

from tests.support.git import git, make_checkout

PROJECT = "touchstone-project.toml"


def edit(operator, old, new):
    file = operator.folder / PROJECT
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def volumes(operator):
    """As Docker names them, by member."""
    compose = operator.rendered()
    return {
        service["labels"]["touchstone.member"]: f"{compose['name']}_{service['volumes'][0].removesuffix(':/state')}"
        for name, service in compose["services"].items()
        if name != "hub"
    }


def refused_untouched(operator, *args):
    before = operator.snapshot()
    refusal = operator.touchstone("sync", *args, cwd=operator.folder, expect=78).stderr
    assert operator.snapshot() == before
    return re.search(r'add (\w+ = "[^"]+")', refusal)[1]


def test_a_renamed_fleet_is_refused_until_it_names_its_compose_project(operator):
    operator.sync()
    before = volumes(operator)
    edit(operator, 'name = "fleet"', 'name = "Night shift"')

    line = refused_untouched(operator, "--compose")

    edit(operator, "version = 1", f"version = 1\n{line}")
    (operator.folder / "compose.yaml").unlink()
    operator.sync()
    assert volumes(operator) == before


def test_a_name_gives_the_same_volumes_however_its_accents_are_saved(operator):
    name = "Zoë's 한글 fleet"
    edit(operator, '"fleet"', f'"{name}"')
    operator.sync()
    before = volumes(operator)
    edit(operator, name, unicodedata.normalize("NFD", name))

    operator.sync()
    assert volumes(operator) == before
    (operator.folder / "compose.yaml").unlink()
    operator.sync()
    assert volumes(operator) == before


@pytest.mark.parametrize("checkout", ["kept", "moved", "cloned again"])
def test_a_renamed_member_is_refused_until_it_names_its_volume(operator, checkout):
    old, new = make_checkout(operator.folder / "old $ place", {"a": "a"}), operator.folder / "new"
    operator.declare({"acme/app": "repos/app", "acme/shop": old.name})
    operator.sync()
    before = volumes(operator)
    if checkout == "moved":
        old.rename(new)
    elif checkout == "cloned again":
        git(operator.folder, "clone", "--quiet", old, new)
    members = {"acme/app": "repos/app", "retail/store": old.name if checkout == "kept" else new.name}
    operator.declare(members)

    operator.declare(members, refused_untouched(operator, "--compose"))

    operator.sync()
    assert volumes(operator) == {"acme/app": before["acme/app"], "retail/store": before["acme/shop"]}
    operator.declare(members)
    assert refused_untouched(operator, "--compose") == 'volume = "touchstone-state-acme-shop"'


def test_another_repository_may_take_a_members_place(operator):
    operator.sync()
    operator.declare({"acme/other": "repos/other"})

    operator.sync()

    assert volumes(operator) == {"acme/other": "touchstone-fleet_touchstone-state-acme-other"}


def test_a_renamed_fleet_still_owns_the_containers_that_have_its_old_name(touchstone, docker):
    slug, project = f"t{uuid.uuid4().hex[:8]}/app", touchstone.home / PROJECT
    name = f"touchstone-{slug.replace('/', '-')}"
    labels = ("touchstone.fleet=Zoe\u0308", f"touchstone.member={slug}", f"com.docker.compose.project={name}")

    def is_ours(settings):
        project.write_text(f'{settings}\n[member."{slug}"]\npath = "absent"\n')
        return "belongs to the fleet" not in touchstone("fleet", "status", env=docker.env).output

    try:
        options = (f"--label={label}" for label in labels)
        docker("create", "--network=none", "--name", name, *options, docker.env["TOUCHSTONE_BASE_IMAGE"], "true")
        assert is_ours('name = "Zo\u00eb"') and is_ours(f'name = "new"\ncompose_project = "{name}"')
        assert not is_ours('name = "new"')
    finally:
        docker("rm", "--force", name, check=False)


def test_two_members_never_share_a_volume(operator):
    operator.declare({"acme/app": "repos/app", "acme/web": "repos/web"}, 'volume = "touchstone-state-acme-app"')

    assert "has the volume touchstone-state-acme-app too" in operator.sync(expect=78).stderr


def test_a_renamed_member_keeps_its_claim_in_kubernetes(operator):
    arguments = ("--kubernetes", "fleet.yaml")
    operator.touchstone("sync", *arguments, cwd=operator.folder, expect=0)
    operator.declare({"acme/renamed": "repos/app"})

    operator.declare({"acme/renamed": "repos/app"}, refused_untouched(operator, *arguments))

    operator.touchstone("sync", *arguments, cwd=operator.folder, expect=0)
    objects = {each["kind"]: each for each in yaml.safe_load_all((operator.folder / "fleet.yaml").read_text())}
    pod = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert objects["PersistentVolumeClaim"]["metadata"]["name"] == "touchstone-acme-app"
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "touchstone-acme-app"}} in pod["volumes"]
