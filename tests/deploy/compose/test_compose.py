import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.git import make_checkout
from touchstone.deploy.images.image import Image, write_contexts
from touchstone.fleet.project.loader import load_project

PROJECT = "touchstone-project.toml"
ROOT = Path(__file__).parents[3]


def test_a_member_gets_one_hardened_service(operator):
    operator.sync()

    document = operator.rendered()
    service = document["services"]["acme-app"]
    assert service["container_name"] == "touchstone-acme-app"
    assert service["init"] and service["read_only"] and service["cap_drop"] == ["ALL"]
    assert service["security_opt"] == ["no-new-privileges:true"]
    assert {"healthcheck", "mem_limit", "cpus", "pids_limit", "logging", "stop_grace_period"} <= set(service)
    assert re.fullmatch(r"touchstone:\$\{TOUCHSTONE_VERSION:-[\d.]+-claude-[0-9a-f]{12}}", service["image"])
    assert service["volumes"] == [
        "touchstone-state-acme-app:/state",
        {
            "type": "bind",
            "source": "./repos/app",
            "target": "/runner/repository",
            "read_only": True,
            "bind": {"create_host_path": False},
        },
    ]
    assert list(document["volumes"]) == ["touchstone-state-acme-app", "touchstone-hub"]


def test_the_hub_has_no_members_secret_and_each_member_only_its_own_token(operator):
    operator.sync()

    hub, member = (operator.rendered()["services"][name] for name in ("hub", "acme-app"))
    assert (hub["user"], hub["cap_drop"], hub["volumes"]) == ("65534:65534", ["ALL"], ["touchstone-hub:/hub"])
    assert not {"ports", "cap_add", "environment"} & hub.keys()
    (own,), token = (
        (operator.folder / each["path"] for each in hub["env_file"]),
        operator.folder / member["env_file"][1],
    )
    assert re.findall(r"^\w+", own.read_text(), re.MULTILINE) == ["TOUCHSTONE_HUB_KEY", "TOUCHSTONE_NOTIFY"]
    assert re.fullmatch(r"TOUCHSTONE_HUB_TOKEN=acme/app:[0-9a-f]{64}\n", token.read_text())
    assert {file.stat().st_mode & 0o777 for file in (own, token)} == {0o600}


def test_a_new_limit_or_member_changes_only_the_hub(operator):
    def of_member():
        operator.sync()
        (member,) = (m for m in load_project(operator.folder / PROJECT, None).members if m.slug == "acme/app")
        service = operator.rendered()["services"]["acme-app"]
        return member.fragment, service, (operator.folder / service["env_file"][1]).read_text()

    before = of_member()
    operator.declare(
        {"acme/app": "repos/app", "acme/web": "web"}, "[budget]\nmonthly_usd = 12.5\nmax_parallel_runs = 7\n"
    )

    assert of_member() == before
    assert {"--monthly-usd=12.5", "--max-parallel-runs=7", "acme/web"} <= {
        *operator.rendered()["services"]["hub"]["command"]
    }


def test_the_image_is_built_once_with_only_the_clis_in_use(operator):
    more = '[defaults.engine.spare]\nname = "codex"\n'
    operator.declare({f"acme/app{number}": f"repos/{number}" for number in range(3)}, more)
    operator.sync()

    services = operator.rendered()["services"].values()
    (build,) = (service["build"] for service in services if "build" in service)
    assert build["args"]["AGENT_CLIS"] == "claude"
    assert (operator.folder / build["context"] / "Dockerfile").is_file()
    assert {service["pull_policy"] for service in services} == {"never"}
    assert len({service["image"] for service in services}) == 1


def test_the_tag_follows_the_content():
    image = Image(("claude",), {"a": b"1", "b": b"2"})

    assert image.tag == Image(("claude",), {"b": b"2", "a": b"1"}).tag
    assert image.tag != Image(("claude",), {"a": b"1", "b": b"3"}).tag
    assert image.tag != Image(("claude",), {"a": b"1", "c": b"2"}).tag
    assert image.tag != Image((), image.files).tag


def test_a_new_context_replaces_the_old_one(tmp_path):
    old, new = Image((), {"a": b"1"}), Image((), {"b/c": b"2"})
    write_contexts(tmp_path, [old])
    write_contexts(tmp_path, [new])

    assert new.is_written(tmp_path) and not (tmp_path / old.context).exists()


def test_no_secret_or_reference_reaches_the_file(operator, github_host):
    # With a token, sync asks the forge how the member stands.
    forge = f'overrides.forge.url = "{github_host.url}"\n'
    operator.declare({"acme/app": "app"}, f'{forge}overrides.engine.api_key_ref = "op://vault/item/key"\n')
    operator.sync(env={"ANTHROPIC_API_KEY": "made-up-canary", "GH_TOKEN": "made-up-canary"})

    assert not re.search("canary|op://|API_KEY|TOKEN", (operator.folder / "compose.yaml").read_text())


def test_output_does_not_depend_on_the_order_of_members(operator):
    operator.declare({"acme/a": "a", "acme/b": "b"})
    operator.sync()
    operator.declare({"acme/b": "b", "acme/a": "a"})

    assert "compose.yaml: current" in operator.sync("--check").stdout


def test_check_reports_drift_and_writes_nothing(operator):
    before = operator.snapshot()
    assert "compose.yaml: absent" in operator.sync("--check", expect=3).stdout
    assert operator.snapshot() == before

    operator.sync()
    operator.declare({"acme/app": "repos/app", "acme/new": "repos/new"})
    before = operator.snapshot()
    assert "compose.yaml: drifted" in operator.sync("--check", expect=3).stdout
    assert operator.snapshot() == before


def test_a_fresh_clone_with_crlf_and_without_ignored_files_is_current(operator):
    operator.sync()
    for ignored in ("secrets", ".touchstone-image"):
        shutil.rmtree(operator.folder / ignored)
    file = operator.folder / "compose.yaml"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))

    operator.sync("--check", expect=0)


def test_an_edited_context_is_drift_and_is_restored(operator):
    operator.sync()
    next(operator.folder.glob(".touchstone-image/*/Dockerfile")).write_text("FROM scratch\n")

    operator.sync("--check", expect=3)
    operator.sync()
    operator.sync("--check", expect=0)


@pytest.mark.parametrize("theirs", ["compose.yaml", "secrets", ".touchstone-image", "secrets/.gitignore"])
def test_a_persons_file_is_never_replaced_and_nothing_is_written(operator, theirs):
    (operator.folder / theirs).parent.mkdir(exist_ok=True)
    (operator.folder / theirs).write_text("mine\n")
    before = operator.snapshot()

    assert f"touchstone: {theirs}: " in operator.sync(expect=78).stderr
    assert operator.snapshot() == before


def test_a_folder_as_the_path_is_refused(operator):
    assert "such as repos/compose.yaml" in operator.sync("repos", expect=78).stderr


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"acme/a": "re:pos/a"}, 'holds ":"'),
        ({"acme/a": "same", "acme/b": "./same"}, "give each member its own"),
    ],
)
def test_an_unusable_checkout_is_refused_by_name(operator, members, cause):
    operator.declare(members)
    before = operator.snapshot()

    refusal = operator.sync(expect=78).stderr

    assert cause in refusal and "acme/a" in refusal
    assert operator.snapshot() == before


def test_a_local_members_origin_is_mounted_writable(operator):
    make_checkout(operator.folder / "app", {"a.txt": "a\n"})
    operator.declare({"acme/app": "app"}, 'overrides.forge.provider = "local"\n')
    operator.sync("deploy/fleet.yaml")

    origin = operator.rendered("deploy/fleet.yaml")["services"]["acme-app"]["volumes"][-1]
    assert (origin["source"], origin["target"]) == ("../app.git", "/runner/origin.git")
    assert not origin["read_only"]


def test_a_local_member_without_an_origin_is_refused(operator):
    operator.declare({"acme/app": "app"}, 'overrides.forge.provider = "local"\n')

    assert 'member."acme/app": the repository has no origin' in operator.sync(expect=78).stderr


def test_a_server_on_loopback_is_pointed_out(operator):
    operator.declare({"acme/app": "app"}, 'overrides.engine.base_url = "http://localhost:8000"\n')

    assert "http://localhost:8000 is the container itself" in operator.sync().stderr


def test_compose_reads_awkward_names_and_paths_as_they_were_meant(operator, docker):
    members = {
        "a/b-c": "with space",
        "a-b/c": "cost$HOME",
        "a/my_app": "x #y",
        "a/my-app": "données",
        "1/2": "n",
    }
    operator.declare(members, 'overrides.forge.default_branch = "1e3"\n')
    operator.sync()

    read = json.loads(docker("compose", "config", "--format", "json", cwd=operator.folder).stdout)

    del read["services"]["hub"], read["volumes"]["touchstone-hub"]
    by_slug = {each["environment"]["TOUCHSTONE_FORGE_SLUG"]: each for each in read["services"].values()}
    # `config` prints a Compose file, so it doubles "$" again.
    sources = {slug: each["volumes"][1]["source"].replace("$$", "$") for slug, each in by_slug.items()}
    assert sources == {slug: str(operator.folder / path) for slug, path in members.items()}
    assert by_slug["1/2"]["environment"]["TOUCHSTONE_FORGE_DEFAULT_BRANCH"] == "1e3"
    assert len(read["volumes"]) == len(list(operator.folder.glob("secrets/*.env"))) == len(members)


def test_the_rendered_example_is_current(operator):
    """To renew it, see docs/contributing.md."""
    operator.sync("--project", ROOT / "touchstone-project.example.toml")
    fresh, kept = ((folder / "compose.yaml").read_text() for folder in (operator.folder, ROOT / "compose"))
    digest = re.compile(r"(?<=[-/])[0-9a-f]{12}(?=}?$)", re.MULTILINE)

    assert digest.sub("DIGEST", kept) == digest.sub("DIGEST", fresh)


def test_the_locks_satisfy_what_the_package_declares():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {"runtime": project["dependencies"], **project["optional-dependencies"]}
    del declared["eval"]  # No image has it.

    def pins(file):
        return dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / file).read_text(), re.MULTILINE))

    for name, requirements in declared.items():
        locked = pins(f"images/requirements/{name}.txt")
        assert all(wanted.specifier.contains(locked[wanted.name]) for wanted in map(Requirement, requirements))
        assert locked.items() <= pins("requirements/dev.txt").items()
