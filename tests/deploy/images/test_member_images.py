import json
import tomllib

import pytest

from touchstone.core.errors import ConfigError
from touchstone.deploy.compose.render import sync_compose
from touchstone.deploy.images.member_images import missing_toolchains, plan_images
from touchstone.fleet.project.loader import load_project

DOCKERFILE = "FROM touchstone\nCOPY files/tool.sh /usr/local/bin/\n"
OWN = 'image = { dockerfile = "Dockerfile", files = ["tool.sh"] }'


def image_references(project):
    return plan_images(project).references(project.registry)


@pytest.fixture
def load(operator, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (operator.folder / "Dockerfile").write_text(DOCKERFILE)
    (operator.folder / "tool.sh").write_text("true\n")

    def load(shared="", **members):
        tables = (f'[member."acme/{name}"]\npath = "{name}"\n{lines}\n' for name, lines in members.items())
        operator.declare({}, "".join(tables) + shared)
        return load_project(operator.folder / "touchstone-project.toml", None)

    return load


def test_members_with_one_toolchain_share_an_image_that_is_built_once(operator, load):
    project = load(
        a='image.packages = ["make", "jq"]',
        b='image.packages = ["jq", "make", "jq"]',
        c="",
        d=OWN,
        e='image.name = "registry.example:5000/team/tools:1"',
    )

    sync_compose(project, operator.folder / "compose.yaml", check=False)

    services = operator.rendered()["services"]
    assert services["acme-a"]["image"] == services["acme-b"]["image"]
    assert len({service["image"] for service in services.values()}) == 4
    builders = {name: service.get("depends_on") for name, service in services.items() if "build" in service}
    assert builders == {"base": None, "acme-a": ["base"], "acme-d": ["base"]}
    assert (operator.folder / services["acme-d"]["build"]["context"] / "files/tool.sh").read_text() == "true\n"
    assert services["acme-e"]["entrypoint"][-1] == "/etc/touchstone/entrypoint.sh"


def test_the_fleets_image_reaches_every_member_and_no_fragment(load):
    shared = '[image]\npackages = ["make"]\nregistry = "registry.example/team/"\n'
    project = load(shared, a="", b='image.packages = ["jq"]', c='image.name = "tools:1"')

    assert [member.toolchain.packages for member in project.members] == [("make",), ("jq", "make"), ()]
    assert not any("image" in tomllib.loads(member.fragment.decode()) for member in project.members)
    references = image_references(project)
    assert references["acme/a"].startswith("registry.example/team/touchstone:")
    assert references["acme/c"] == "tools:1"


def test_a_tag_follows_the_dockerfile_and_its_files_and_nothing_else(operator, load):
    def tag():
        return image_references(load(a=OWN))["acme/a"]

    first = tag()
    (operator.folder / "unlisted.txt").write_text("x")
    (operator.folder / "Dockerfile").write_text(DOCKERFILE, encoding="utf-8-sig", newline="\r\n")
    assert tag() == first
    (operator.folder / "tool.sh").write_text("false\n")
    second = tag()
    (operator.folder / "Dockerfile").write_text(DOCKERFILE + "RUN true\n")
    assert len({first, second, tag()}) == 3


def test_a_fleet_of_prebuilt_images_builds_nothing(load):
    assert plan_images(load('[image]\nname = "tools:1"\n', a="")).in_use == []


@pytest.mark.parametrize("package", ["make; id", "$(id)", "-o", "make\nUSER x", "git-", "make gcc", "./a.deb", ""])
def test_a_package_name_stays_a_name(load, package):
    with pytest.raises(ConfigError, match=r"toml:\d+: .*packages\[0\]: .* is not one Debian package"):
        load(a=f"image.packages = [{json.dumps(package)}]")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('image.dockerfile = "absent"', "is not a file"),
        ('image.dockerfile = "tool.sh"', '"FROM touchstone"'),
        ('image.dockerfile = "elsewhere"', '"FROM touchstone"'),
        ('image.dockerfile = "unfinished"', "ends in a backslash"),
        ('image.dockerfile = "../Dockerfile"', "must be inside"),
        ('image = { dockerfile = "Dockerfile", files = ["secrets/a.env"] }', "secrets folder"),
        ('image = { dockerfile = "Dockerfile", files = ["link"] }', "secrets folder"),
        ('image.files = ["tool.sh"]', 'set "dockerfile"'),
        ('image = { name = "tools", packages = ["make"] }', "keep either"),
        ('image.name = "${HOME}"', "is not an image's name"),
        ('image.pakages = ["make"]', 'did you mean "packages"'),
        ('[image]\nregistry = "https://registry.example"', "is not a registry"),
        ('[defaults.image]\npackages = ["make"]', "move this to [image]"),
    ],
)
def test_a_faulty_image_is_refused_with_its_cause(operator, load, lines, cause):
    (operator.folder / "secrets").mkdir()
    (operator.folder / "secrets/a.env").write_text("KEY=made-up\n")
    (operator.folder / "link").symlink_to("secrets/a.env")
    (operator.folder / "elsewhere").write_text("FROM touchstone\nFROM debian\n")
    (operator.folder / "unfinished").write_text("FROM touchstone\nRUN true \\\n")

    with pytest.raises(ConfigError) as refusal:
        load(a=lines)

    assert cause in str(refusal.value)


def test_a_missing_toolchain_is_named_with_its_package(operator, load):
    gates = '[{ argv = ["ruby", "check.rb"], enabled = true }, { argv = ["make"] }]'
    (operator.folder / "a").mkdir()
    (operator.folder / "a/touchstone.toml").write_text(f'version = 2\n[target.app]\npath = "."\nvalidation = {gates}\n')

    warnings = sync_compose(load(a=""), operator.folder / "compose.yaml", check=False).warnings

    (hint,) = (warning.message for warning in warnings if warning.code == "missing-toolchain")
    assert 'acme/a needs "ruby"' in hint and 'add "ruby"' in hint
    assert not list(missing_toolchains(load(a='image.packages = ["ruby"]')))


def test_building_without_docker_says_so_and_listing_needs_none(operator, touchstone, tmp_path):
    where = {"cwd": operator.folder, "env": {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}}

    assert "Docker cannot be reached" in touchstone("image", "build", expect=1, **where).stderr
    (listed,) = json.loads(touchstone("image", "list", "--json", **where).stdout)["members"]
    assert listed["member"] == "acme/app"
