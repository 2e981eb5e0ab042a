"""Copies have their submodules, and `.gitmodules` cannot turn the runner against its owner."""

import shutil

import pytest

from tests.support.git import add_submodule, commit_files, git, make_checkout, write_files
from tests.support.member import FIX, gates, proposes
from touchstone.core.errors import Blocked
from touchstone.system.copies.addresses import Unavailable, remote_for
from touchstone.system.copies.checkout import take_checkout
from touchstone.system.copies.contents import Origin, fetch_contents
from touchstone.system.copies.working_copy import working_copy
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

FORGE = Remote("https://forge.example/git/team/app.git", "Basic secret")


def nested(folder):
    """An app whose `lib` has moved on since it was recorded, and has a submodule of its own."""
    inner = make_checkout(folder / "inner", {"deep.txt": "deep\n"})
    lib = make_checkout(folder / "lib", {"helper.py": "X = 1\n", ".gitignore": "*.o\n"})
    recorded = add_submodule(lib, "vendor/inner", "../inner.git", git(inner, "rev-parse", "HEAD"))
    git(lib, "tag", "v3")
    commit_files(lib, {"helper.py": "X = 2\n"})
    git(lib, "push", "--quiet", "--tags", "origin", "main")
    app = make_checkout(folder / "app", {"app.py": "A = 1\n"})
    add_submodule(app, "lib", "../lib", recorded)
    return app


def fetched(folder, remote, **options):
    mirror = Mirror.create(folder / "mirror.git")
    base = mirror.fetch_branch(remote, "main")
    fetch_contents(mirror, base, Origin(lambda: remote), **{"runs_code": True, **options})
    return mirror, base


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    return fetched(folder, Remote(f"{nested(folder)}.git"))


def test_submodules_are_at_their_recorded_commits_and_are_no_change(app, tmp_path):
    mirror, base = app
    with working_copy(mirror, tmp_path, base) as copy:
        assert (copy.path / "lib/helper.py").read_text() == "X = 1\n"
        assert (copy.path / "lib/vendor/inner/deep.txt").read_text() == "deep\n"
        assert git(copy.path / "lib", "describe", "--tags") == "v3"
        git(copy.path, "submodule", "update", "--init", "--recursive")
        assert git(copy.path, "status", "--porcelain") == ""
        write_files(copy.path, {"lib/build.o": "", "lib/__pycache__/helper.pyc": ""})
        assert copy.final_tree() == mirror.tree_of(base)


@pytest.mark.parametrize("path", ["lib/helper.py", "lib/new.py", "lib/vendor/inner/deep.txt"])
def test_a_write_inside_a_submodule_is_refused_by_name(app, tmp_path, path):
    with working_copy(app[0], tmp_path, app[1]) as copy:
        write_files(copy.path, {path: "changed\n"})
        with pytest.raises(Blocked, match=f"{path} is inside the submodule {path.rpartition('/')[0]},"):
            copy.final_tree()


def test_a_checkouts_own_submodules_need_no_remote(tmp_path):
    checkout = nested(tmp_path)
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    shutil.rmtree(tmp_path / "lib.git")
    mirror = Mirror.create(tmp_path / "mirror.git")
    base, present = take_checkout(mirror, checkout)

    fetch_contents(mirror, present, Origin(pytest.fail, checkout), runs_code=True)

    assert base == present
    with working_copy(mirror, tmp_path, present) as copy:
        assert (copy.path / "lib/vendor/inner/deep.txt").exists()


@pytest.mark.parametrize(
    ("address", "url", "has_token"),
    [
        ("../lib.git", "https://forge.example/git/team/lib.git", True),
        ("../../other/lib", "https://forge.example/git/other/lib", True),
        ("git@forge.example:team/lib.git", "https://forge.example/git/team/lib.git", True),
        ("ssh://git@FORGE.example:2222/team/lib.git", "https://forge.example/git/team/lib.git", True),
        ("https://me@forge.example:443/git/team/lib", "https://forge.example:443/git/team/lib", True),
        ("../../../wiki/lib", "https://forge.example/wiki/lib", False),
        ("https://forge.example/git/%2e%2e/wiki", "https://forge.example/git/%2e%2e/wiki", False),
        ("https://forge.example:8443/git/team/lib", "https://forge.example:8443/git/team/lib", False),
        ("https://forge.example@other.example/git/a/b", "https://other.example/git/a/b", False),
        ("https://forge.example.other.example/git/a/b", "https://forge.example.other.example/git/a/b", False),
        ("http://other.example/a/b", "https://other.example/a/b", False),
        ("git@other.example:a/b.git", "https://other.example/a/b.git", False),
    ],
)
def test_the_token_goes_only_to_the_forge(address, url, has_token):
    remote = remote_for(address, FORGE, FORGE)
    assert (remote.url, remote.authorization is not None, remote.may_push) == (url, has_token, False)


@pytest.mark.parametrize(
    "address",
    ["ext::sh -c id", "fd::3", "--upload-pack=id", "-oProxyCommand=id:a", "/srv/lib.git", "file:///srv/lib.git", "lib"],
)
def test_an_address_that_would_run_or_read_something_here_is_refused(address):
    with pytest.raises(Unavailable):
        remote_for(address, FORGE, FORGE)


def test_a_local_repository_cannot_name_a_persons_checkout(tmp_path):
    private, forge = make_checkout(tmp_path / "private", {"a": ""}), Remote(str(tmp_path / "app.git"))
    with pytest.raises(Unavailable, match="not a bare repository"):
        remote_for(f"{private}/.git", forge, forge)


@pytest.mark.parametrize(("extra", "runs_code"), [("", False), ("update = none", True)])
def test_a_submodule_that_no_gate_needs_may_be_missing(tmp_path, extra, runs_code):
    add_submodule(make_checkout(tmp_path / "app", {"a": ""}), "lib", "../gone.git", "1" * 40, extra)
    mirror, base = fetched(tmp_path, Remote(str(tmp_path / "app.git")), runs_code=runs_code)
    with working_copy(mirror, tmp_path, base) as copy:
        assert not any((copy.path / "lib").iterdir())


def test_a_private_submodule_on_the_forge_is_named_before_the_audit_until_it_can_be_read(
    make_member, gitea_host, tmp_path
):
    library = gitea_host.create(tmp_path / "library", {"helper.py": "X = 1\n"})
    member = make_member(proposes(FIX), host=gitea_host, target={"app": gates("git -C lib log && grep X lib/*.py")})
    unpushed = commit_files(library.checkout, {"more.py": ""})
    add_submodule(member.checkout, "lib", f"git@127.0.0.1:{library.slug}.git", unpushed)

    refused = member("run", "code", expect=3)
    assert "the submodule lib cannot be fetched" in refused.stdout + refused.stderr
    assert (member.last_run()[1], member.audits()) == ("submodule-unavailable", 0)

    git(library.checkout, "push", "--quiet")
    member("run", "code", expect=0)
    assert len(member.repository.pull_requests()) == 1
