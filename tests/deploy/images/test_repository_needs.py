import json

import pytest

from tests.support.git import git, write_files

RECORD = "touchstone-project.toolchains.json"
SCRIPT = {"scripts": {"test": "node --test"}}
LOCK = '{"lockfileVersion": 3, "packages": {}}'
NPM = {"package.json": json.dumps(SCRIPT), "package-lock.json": LOCK}
PNPM = {
    "package.json": json.dumps({**SCRIPT, "packageManager": "pnpm@9.15.0"}),
    "pnpm-lock.yaml": "lockfileVersion: '9.0'\n",
}
PIP = {"requirements.txt": "pytest\n", "tests/test_app.py": "def test_it(): pass\n"}


@pytest.fixture
def publish(operator, tmp_path):
    """Pushes files to a repository on the local forge, and gives its member's table."""

    def publish(name, files, more=""):
        work, bare = tmp_path / name, tmp_path / f"{name}.git"
        if not bare.exists():
            git(tmp_path, "init", "--bare", "--initial-branch=main", str(bare))
            git(tmp_path, "init", "--initial-branch=main", str(work))
        write_files(work, files)
        git(work, "add", "--all")
        git(work, "commit", "--message", "Change")
        git(work, "push", str(bare), "main")
        return f'[member."acme/{name}"]\nurl = "{bare}"\noverrides.forge.provider = "local"\n{more}\n'

    return publish


def steps(operator, member):
    """The lines that a member's Dockerfile adds to the base's."""
    services = operator.rendered()["services"]
    image = services[f"acme-{member}"]["image"]
    (builder,) = (each for each in services.values() if each["image"] == image and "build" in each)
    text = (operator.folder / builder["build"]["context"] / "Dockerfile").read_text()
    return text.partition("FROM touchstone-base AS touchstone\n")[2].partition("\n# Touchstone's own layers")[0]


def test_each_image_gets_what_its_repository_needs_before_any_settings_are_merged(operator, publish):
    members = [
        publish("old", {**NPM, "package.json": json.dumps({**SCRIPT, "engines": {"node": ">=14"}})}),
        publish("new", {**NPM, ".nvmrc": "v24\n"}),
        publish("pnpm", PNPM),
        publish("plain", PIP),
        publish("native", {**PIP, "requirements.txt": "pytest\npsycopg2\n"}),
        publish("own", NPM, 'image.packages = ["npm"]'),
        publish("off", NPM, "image.toolchains = false"),
    ]
    operator.declare({}, "".join(members))

    operator.sync()

    images = {name.removeprefix("acme-"): each["image"] for name, each in operator.rendered()["services"].items()}
    assert images["old"] == images["new"] and images["plain"] == images["off"] == images["base"]
    assert '"node@24"]' in steps(operator, "old")
    assert steps(operator, "pnpm").startswith(steps(operator, "old")) and '"pnpm@9.15.0"]' in steps(operator, "pnpm")
    assert {"gcc", "libpq-dev", "python3-dev"} <= set(steps(operator, "native").split())
    assert "node@" not in steps(operator, "own")


def test_a_check_follows_the_default_branch_and_falls_back_on_the_record(operator, publish, tmp_path):
    operator.declare({}, publish("app", {**NPM, ".nvmrc": "22\n"}))
    operator.sync()
    publish("app", {"README.md": "Words.\n"})
    before = operator.snapshot()
    operator.sync("--check")

    publish("app", {".nvmrc": "20\n"})
    operator.sync("--check", expect=3)
    listed = operator.touchstone("image", "list", cwd=operator.folder, expect=0)
    assert "node@20" in listed.stdout and "changed since the last sync" in listed.stderr

    git(tmp_path / "app.git", "update-ref", "-d", "refs/heads/main")
    unread = operator.sync("--check", env={"XDG_CACHE_HOME": str(tmp_path / "another machine")})
    assert "acme/app could not be read, so the image keeps the toolchains of the last sync" in unread.stderr
    assert operator.snapshot() == before


def test_without_a_token_members_are_named_once_and_keep_what_was_recorded(operator):
    tables = (f'[member."acme/{name}"]\nurl = "https://github.com/acme/{name}.git"\n' for name in "abc")
    operator.declare({}, "".join(tables))
    (operator.folder / RECORD).write_text(json.dumps({"members": {"acme/a": {"toolchains": ['go@1.24"; id']}}}))

    said = operator.sync().stderr

    assert "acme/b, acme/c could not be read, so the image gets no toolchain of its own" in said
    assert steps(operator, "a").endswith('"go"]\n')


def test_a_checkout_is_read_again_when_its_declaration_changes(operator):
    write_files(operator.folder / "repos/app", NPM)
    operator.sync()
    (operator.folder / "repos/app/.node-version").write_text("20.11.1\n")

    operator.sync()

    assert '"node@20.11.1"]' in steps(operator, "app")


def test_a_record_that_names_no_package_is_refused(operator):
    (operator.folder / RECORD).write_text(json.dumps({"members": {"acme/app": {"packages": ["make; id"]}}}))

    assert f"{RECORD}: this is not as `touchstone sync` wrote it" in operator.sync(expect=78).stderr


def test_all_that_an_upgrade_changes_is_copied_after_what_a_member_adds(operator, publish):
    (operator.folder / "Dockerfile").write_text("FROM touchstone\nRUN echo mine\n")
    operator.declare({}, publish("app", NPM, 'image = { packages = ["jq"], dockerfile = "Dockerfile" }'))

    operator.sync()

    context = operator.folder / operator.rendered()["services"]["acme-app"]["build"]["context"]
    before, _, after = (context / "Dockerfile").read_text().partition("RUN echo mine")
    assert " jq " in before and '"node@24"' in before
    for source in ("COPY touchstone ", "COPY entrypoint.sh", "COPY launcher.py", "COPY requirements/runtime.txt"):
        assert source in after and source not in before
