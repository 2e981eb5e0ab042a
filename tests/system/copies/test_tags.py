"""A working copy describes itself as the repository or the checkout that it was made from does."""

from types import SimpleNamespace

import pytest

from tests.support.git import commit_files, git, make_checkout, write_files
from touchstone.config.schema import ForgeSettings, Gate, Settings, Target
from touchstone.core.prepared import Installed, Step, Tools
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.installer import HEAD, Provisioning
from touchstone.registries.access import PrivateRegistries
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.copies.checkout import take_checkout
from touchstone.system.copies.contents import Origin
from touchstone.system.copies.working_copy import working_copy
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror


def described(mirror, base, tree=None):
    with working_copy(mirror, mirror.folder.parent, base, tree) as copy:
        return git(copy.path, "describe", "--tags", "--dirty")


def test_a_copy_has_the_tags_that_the_remote_has_now(tmp_path):
    checkout, mirror = make_checkout(tmp_path / "app", {"a": "1"}), Mirror.create(tmp_path / "mirror.git")
    git(checkout, "tag", "-a", "-m", "One", "v1")
    commit_files(checkout, {"a": "2"})
    git(checkout, "tag", "v2")
    assert described(mirror, mirror.fetch_branch(Remote(str(checkout)), "main")) == "v2"

    git(checkout, "tag", "-d", "v2")
    assert described(mirror, mirror.fetch_branch(Remote(str(checkout)), "main")).startswith("v1-1-g")

    git(checkout, "tag", "-f", "v1")
    assert described(mirror, mirror.fetch_branch(Remote(str(checkout)), "main")) == "v1"


@pytest.mark.parametrize("options", [(), ("--filter=blob:none",), ("--depth=2",)])
@pytest.mark.parametrize("edits", [{}, {"touchstone.toml": ""}, {"a": "edited"}])
def test_a_checkouts_uncommitted_files_add_no_commit_to_its_version(tmp_path, options, edits):
    origin, checkout = make_checkout(tmp_path / "origin", {"a": "1"}), tmp_path / "app"
    commit_files(origin, {"a": "2"})
    git(origin, "tag", "-a", "-m", "One", "v1")
    commit_files(origin, {"a": "3"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", *options, f"file://{origin}", checkout)
    origin.rename(tmp_path / "gone")
    write_files(checkout, edits)
    mirror = Mirror.create(tmp_path / "mirror.git")

    base, present = take_checkout(mirror, checkout)

    expected = git(checkout, "describe", "--tags", "--dirty")
    assert described(mirror, present) == described(mirror, base, mirror.tree_of(present)) == expected
    assert all(mirror.read_file(present, name) == text.encode() for name, text in edits.items())


def versioning(inputs):
    """An ecosystem whose install writes the version, as setuptools-scm does."""

    def build(site):
        site.run(Step(argv=("sh", "-c", "git describe --tags > version")))
        return Installed(manager="pip", folder=".")

    installer = SimpleNamespace(inputs=lambda: inputs, fetch=lambda _: None, build=build)
    return SimpleNamespace(folder_of=lambda *_: ".", installer=lambda _: installer)


@pytest.mark.parametrize(("inputs", "after_a_commit"), [([], "v1\n"), ([HEAD], "v1-1-g")])
def test_an_installed_version_is_not_kept_after_a_new_tag(tmp_path, inputs, after_a_commit):
    checkout, mirror = make_checkout(tmp_path / "app", {"a": "1"}), Mirror.create(tmp_path / "mirror.git")
    gate = Gate(argv=["true"], enabled=True, preparation="locked-install")
    targets = {"app": Target(path=".", package_managers=["pip"], validation=[gate])}
    registries = PrivateRegistries(Settings.model_construct(), ForgeSettings())
    adapters = Provisioning(lambda _: versioning(inputs), lambda *_: Tools(), registries, Origin(pytest.fail))
    sandbox = ConfinedSandbox(Unconfined(), tmp_path)

    def version():
        base = mirror.fetch_branch(Remote(str(checkout)), "main")
        prepared = prepare(targets, Workspace(mirror, sandbox), adapters, tmp_path / "installed", base)
        with Workspace(mirror, sandbox, prepared).copy(base) as copy:
            return (copy.path / "version").read_text()

    git(checkout, "tag", "v1")
    assert version() == "v1\n"
    commit_files(checkout, {"a": "2"})
    assert version().startswith(after_a_commit)
    git(checkout, "tag", "v2")
    assert version() == "v2\n"
