"""Copies have the content of Git LFS files, which is no change."""

import shutil

import httpx2
import pytest

from tests.support.forges.hosted import MAINTAINER
from tests.support.forges.lfs import CONTENT, FILES, OID, STORED, pointer
from tests.support.git import git, make_checkout, write_files
from tests.support.member import FIX, gates, proposes
from touchstone.core import limits
from touchstone.system.copies.checkout import take_checkout
from touchstone.system.copies.contents import Origin, fetch_contents
from touchstone.system.copies.working_copy import working_copy
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror


def fetched(folder, files, stored):
    make_checkout(folder / "app", files)
    write_files(folder / "app.git", {STORED: stored})
    remote, mirror = Remote(str(folder / "app.git")), Mirror.create(folder / "mirror.git")
    base = mirror.fetch_branch(remote, "main")
    return mirror, base, fetch_contents(mirror, base, Origin(lambda: remote), runs_code=True)


def test_content_is_no_change_and_moves_as_its_pointer(tmp_path):
    mirror, base, missing = fetched(tmp_path, FILES, CONTENT)
    with working_copy(mirror, tmp_path, base) as copy:
        git(copy.path, "reset", "--hard")
        assert (missing, (copy.path / "data.csv").read_bytes()) == ("", CONTENT)
        assert (copy.path / "sample.txt").read_text() == pointer()
        assert (git(copy.path, "status", "--porcelain"), copy.final_tree()) == ("", mirror.tree_of(base))
        (copy.path / "data.csv").rename(copy.path / "moved.csv")
        tree = copy.final_tree()
    assert mirror.read_file(tree, "moved.csv") == pointer().encode()
    assert mirror.read_file(tree, "data.csv") is None
    with working_copy(mirror, tmp_path, base, tree) as copy:
        assert (copy.path / "moved.csv").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("files", "stored", "said"),
    [
        ({}, CONTENT.replace(b"1", b"9"), "data.csv was left as a pointer"),
        ({"data.csv": pointer(limits.LFS_BYTES + 1)}, CONTENT, "over the limit of 2,048"),
        ({".lfsconfig": "[lfs]\nfetchexclude = a, *.csv\n"}, CONTENT, ""),
    ],
)
def test_what_is_damaged_too_large_or_excluded_stays_a_pointer(tmp_path, files, stored, said):
    mirror, base, missing = fetched(tmp_path, FILES | files, stored)
    assert said in missing
    assert bool(said) == bool(missing)
    with working_copy(mirror, tmp_path, base) as copy:
        assert (copy.path / "data.csv").read_text().startswith("version ")


@pytest.mark.parametrize("place", ["data.csv", f".git/{STORED}"])
def test_a_checkouts_own_content_needs_no_remote(tmp_path, place):
    checkout, mirror = make_checkout(tmp_path / "app", FILES), Mirror.create(tmp_path / "mirror.git")
    write_files(checkout, {place: CONTENT})
    base, present = take_checkout(mirror, checkout)

    assert fetch_contents(mirror, present, Origin(pytest.fail, checkout), runs_code=True) == ""

    shutil.rmtree(checkout)
    with working_copy(mirror, tmp_path, present) as copy:
        assert (base, (copy.path / "data.csv").read_bytes()) == (present, CONTENT)


def test_a_gate_gets_content_from_gitea_and_a_patch_cannot_write_it(make_member, gitea_host):
    edit = proposes(f"{FIX}; echo 5,6 >> data.csv")
    member = make_member(edit, host=gitea_host, files=FILES, target={"app": gates("grep 3,4 data.csv")})

    refused = member("run", "code", expect=3)
    assert "data.csv was left as a pointer" in refused.stdout + refused.stderr
    assert (member.last_run()[1], member.audits()) == ("lfs-unavailable", 0)

    address = f"{gitea_host.url}/{member.repository.slug}.git/info/lfs/objects/{OID}/{len(CONTENT)}"
    login = (MAINTAINER, gitea_host.tokens[MAINTAINER])
    httpx2.put(address, content=CONTENT, auth=login, trust_env=False).raise_for_status()
    refused = member("run", "code", expect=3)
    assert "data.csv is kept in Git LFS" in refused.stdout + refused.stderr

    member.configure(proposes(FIX))("run", "code", expect=0)
    (pull,) = member.repository.pull_requests()
    git(member.checkout, "fetch", "--quiet")
    assert git(member.checkout, "diff", "--name-only", "origin/main", pull.head) == "app.py"
