import os
import stat
from pathlib import Path

import pytest

from tests.support.forges.github.host import GitHub
from tests.support.git import commit_files, git, make_checkout, write_files
from touchstone.app.repository import open_repository, remotes_beside
from touchstone.config import harnesses
from touchstone.context.harness.resolve import resolve_harness
from touchstone.core import container
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.run_state import Harness
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

LOCAL = '[forge]\nprovider = "local"\n'


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def rules(tmp_path):
    return make_checkout(tmp_path / "acme/rules", {"rules/index.md": "first"})


@pytest.fixture
def app(tmp_path):
    return make_checkout(tmp_path / "acme/app", {"AGENTS.md": "ours"})


def resolve(app, harness, forge=LOCAL):
    write_files(app, {"touchstone.toml": f"version = 2\n{forge}\n[harness]\n{harness}"})
    repository = open_repository(app / "touchstone.toml")
    mirror = Mirror.create(repository.state.mirror)
    base = mirror.fetch(Remote(str(app)), "refs/heads/main")
    return resolve_harness(repository, remotes_beside(repository), mirror, base)


def embedded(entrypoint):
    return f'mode = "embedded"\nentrypoint = "{entrypoint}"'


def external(ref="origin/main", source="acme/rules", entrypoint="rules/index.md"):
    return f'mode = "external"\nsource = "{source}"\nref = "{ref}"\nentrypoint = "{entrypoint}"'


def refusal(*args):
    with pytest.raises(Blocked) as caught:
        resolve(*args)
    return caught.value


def push(checkout, files):
    commit = commit_files(checkout, files)
    git(checkout, "push", "--quiet")
    return commit


def text(harness):
    return Path(harness.entrypoint).read_text()


def test_without_a_harness_there_is_nothing_to_resolve(app):
    assert resolve(app, "") is None


def test_an_embedded_entry_point_is_a_file_of_the_base_commit(app):
    (app / "CLAUDE.md").symlink_to("AGENTS.md")
    (app / "outside.md").symlink_to("../rules.md")
    base = commit_files(app, {"docs/a.md": ""})
    write_files(app, {"draft.md": "", "../rules.md": ""})
    assert resolve(app, embedded("./CLAUDE.md")) == Harness(entrypoint="CLAUDE.md", folder=None, revision=base)
    for entrypoint in ("draft.md", "docs", "outside.md"):
        assert refusal(app, embedded(entrypoint)).code == "harness-entrypoint-missing"


def test_a_snapshot_is_of_the_remote_and_the_registered_checkout_is_untouched(app, rules, tmp_path):
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--quiet", f"{rules}.git", clone)
    pushed = push(rules, {"rules/index.md": "pushed"})
    commit_files(clone, {"rules/index.md": "unpushed"})
    write_files(clone, {"rules/index.md": "uncommitted", "notes.md": ""})
    before = {path: path.stat().st_mtime_ns for path in clone.rglob("*")}
    harnesses.register("ACME/rules", clone)
    harness = resolve(app, external())
    assert (text(harness), harness.revision) == ("pushed", pushed)
    assert [path.name for path in Path(harness.folder).iterdir()] == ["rules"]
    assert {path: path.stat().st_mtime_ns for path in clone.rglob("*")} == before
    assert Harness.model_validate_json(harness.model_dump_json()) == harness


def test_a_snapshot_is_read_only_in_a_private_folder_and_has_no_link_that_leaves_it(app, rules):
    links = {"in": "rules/index.md", "up": "..", "absolute": app / "AGENTS.md", "chain": "absolute", "loop": "loop"}
    for name, target in links.items():
        (rules / name).symlink_to(target)
    push(rules, {})
    umask = os.umask(0o077)
    try:
        folder = Path(resolve(app, external(entrypoint="in")).folder)
    finally:
        os.umask(umask)
    assert sorted(path.name for path in folder.iterdir()) == ["in", "rules"]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder.parent, folder, folder / "rules", folder / "in")]
    assert modes == [0o700, 0o555, 0o555, 0o444]
    assert refusal(app, external(entrypoint="absolute")).code == "harness-entrypoint-missing"


def test_a_ref_is_a_branch_a_tag_or_a_commit(app, rules):
    first = git(rules, "rev-parse", "HEAD")
    git(rules, "tag", "--annotate", "--message", "One", "v1")
    git(rules, "push", "--quiet", "--tags")
    second, third = (push(rules, {"rules/index.md": word}) for word in ("second", "third"))
    expected = {"v1": first, "refs/tags/v1": first, second: second, "main": third, "origin/HEAD": third}
    assert {ref: resolve(app, external(ref)).revision for ref in expected} == expected
    for ref in ("origin/v1", "nope", second[:8], "1" * 40):
        assert refusal(app, external(ref)).code == "harness-ref-missing"


def test_old_snapshots_and_abandoned_ones_are_pruned(app, rules):
    store = Path(resolve(app, external()).folder).parent
    write_files(store, {"unfinished-mirror.git/HEAD.lock": ""})
    commits = []
    for number in range(3):
        commits.append(push(rules, {"rules/index.md": str(number)}))
        resolve(app, external())
    assert {path.name for path in store.iterdir()} == set(commits)


def test_the_remote_that_the_ref_names_must_be_the_source(app, rules):
    harnesses.register("acme/rules", rules)
    git(rules, "remote", "rename", "origin", "upstream")
    git(rules, "remote", "add", "origin", f"{app}.git")
    assert refusal(app, external()).code == "harness-identity-mismatch"
    assert text(resolve(app, external("upstream/main"))) == "first"
    harnesses.register("acme/rules", rules / "rules")
    assert refusal(app, external()).code == "harness-checkout-missing"


def test_a_source_that_the_local_forge_lacks_says_where_to_put_it(app):
    error = refusal(app, external())
    assert error.code == "harness-source-missing" and str(app.parent / "rules.git") in str(error)


@pytest.fixture(params=["gitea", "github"])
def hosted(request, tmp_path, monkeypatch):
    host = request.getfixturevalue(f"{request.param}_host")
    rules = host.create(tmp_path / "hosted", {"rules/index.md": "private"})
    for name, value in rules.env.items():
        monkeypatch.setenv(name, value)
    return rules


def test_a_private_harness_comes_from_the_forge_with_its_token(app, hosted, monkeypatch):
    harness, forge = external(source=hosted.slug), hosted.forge_toml.replace(hosted.slug, "acme/app")
    assert text(resolve(app, harness, forge)) == "private"
    assert refusal(app, external(source="acme/absent"), forge).code == "harness-denied"

    git(hosted.checkout, "remote", "set-url", "origin", f"git@127.0.0.1:{hosted.slug}.git")
    harnesses.register(hosted.slug, hosted.checkout)
    hosted.push({"rules/index.md": "registered"})
    assert text(resolve(app, harness, forge)) == "registered"

    harnesses.register(hosted.slug, app)
    monkeypatch.setenv(container.MARKER_VARIABLE, "1")
    assert text(resolve(app, harness, forge)) == "registered"

    for name in hosted.env:
        monkeypatch.setenv(name, "made-up-and-wrong")
    assert refusal(app, harness, forge).code == "harness-denied"


def test_another_server_gets_neither_the_token_nor_the_address_s_password(app, rules, github_host, monkeypatch):
    private = github_host.create(app.parent / "private", {"rules/index.md": ""})
    monkeypatch.setenv("GH_TOKEN", token := private.env["GH_TOKEN"])
    git(rules, "remote", "set-url", "origin", private.origin.replace("://", f"://someone:{token}@"))
    harnesses.register(private.slug, rules)
    elsewhere = '[forge]\nslug = "acme/app"\nurl = "https://forge.invalid"\n'
    assert refusal(app, external(source=private.slug), elsewhere).code == "harness-denied"


def test_an_outage_postpones_the_run(app, tmp_path, monkeypatch):
    with GitHub(tmp_path) as stopped:
        rules = stopped.create(tmp_path / "hosted", {"rules/index.md": ""})
    monkeypatch.setenv("GH_TOKEN", rules.env["GH_TOKEN"])
    error = refusal(app, external(source=rules.slug), rules.forge_toml)
    assert isinstance(error, Postponed) and error.code == "harness-unavailable"
