"""A fault of the mirror, or a setting of the repository, is mended or named, and never blamed on the forge."""

import hashlib
import os
import shutil

import pytest

from tests.support.forges.local_forge import refuse_changes
from tests.support.forges.sha256 import convert_to_sha256
from tests.support.git import git, make_checkout
from tests.support.member import FILES, FINDS_NOTHING, proposes
from touchstone.system import mirror_repair
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror, MirrorDamaged


def object_file(folder, name):
    found = git(folder, "rev-parse", name)
    return folder / "objects" / found[:2] / found[2:]


def pack_file(folder, suffix):
    git(folder, "gc", "--quiet")
    Mirror.create(folder)
    return next(folder.glob(f"objects/pack/*.{suffix}"))


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.chmod(0o644)
    file.write_bytes(content)


def replace_with_a_file(folder):
    shutil.rmtree(folder)
    folder.write_text("x")


AROUND_THE_OBJECTS = {
    "no HEAD": lambda folder: (folder / "HEAD").unlink(),
    "no refs": lambda folder: shutil.rmtree(folder / "refs"),
    "no config": lambda folder: (folder / "config").unlink(),
    "zeroed config": lambda folder: (folder / "config").write_bytes(bytes(90)),
    "zeroed ref": lambda folder: (folder / "refs/heads/main").write_bytes(bytes(41)),
    "ref to nothing": lambda folder: (folder / "refs/heads/old").write_text("3" * 40 + "\n"),
    "cut packed-refs": lambda folder: (folder / "packed-refs").write_text("1234"),
    "cut record": lambda folder: (folder / "checked-objects.json").write_text('{"a'),
}
OF_THE_OBJECTS = {
    "flipped blob": lambda folder: flip_a_byte(object_file(folder, "main:app.py")),
    "lost blob": lambda folder: object_file(folder, "main:app.py").unlink(),
    "lost tree": lambda folder: object_file(folder, "main^{tree}").unlink(),
    "flipped pack": lambda folder: flip_a_byte(pack_file(folder, "pack")),
    "lost pack index": lambda folder: pack_file(folder, "idx").unlink(),
    "no objects": lambda folder: shutil.rmtree(folder / "objects"),
    "bad shallow": lambda folder: (folder / "shallow").write_text("what\n"),
    "unknown version": lambda folder: git(folder, "config", "core.repositoryformatversion", "9"),
    "a file": replace_with_a_file,
}


@pytest.fixture
def fetched(tmp_path):
    remote, mirror = Remote(str(make_checkout(tmp_path / "app", FILES))), Mirror.create(tmp_path / "mirror.git")
    mirror.fetch_branch(remote, "main")
    return mirror, remote


@pytest.mark.parametrize("damage", [*AROUND_THE_OBJECTS, *OF_THE_OBJECTS])
def test_a_damaged_mirror_is_repaired_when_it_is_opened(fetched, damage):
    mirror, remote = fetched
    unpushed = mirror.write_objects({"kept": b"Only here.\n"})["kept"]
    (AROUND_THE_OBJECTS | OF_THE_OBJECTS)[damage](mirror.folder)

    mirror = Mirror.create(mirror.folder)

    assert mirror.read_file(mirror.fetch_branch(remote, "main"), "app.py") == FILES["app.py"].encode()
    git(mirror.folder, "fsck", "--full")
    assert damage in OF_THE_OBJECTS or not mirror.lacks([unpushed])


def test_damage_during_a_run_is_named_and_is_not_taken_for_a_missing_file(fetched):
    mirror, _ = fetched
    flip_a_byte(object_file(mirror.folder, "main:app.py"))

    with pytest.raises(MirrorDamaged, match="is corrupt"):
        mirror.read_file("main", "app.py")

    assert mirror_repair.find_damage(Mirror.create(mirror.folder).folder) is None


def test_a_ref_of_an_earlier_default_branch_makes_way(fetched):
    mirror, remote = fetched
    for name in ("main/2", "main"):
        git(remote.url, "branch", "--move", name)
        assert mirror.fetch_branch(remote, name) == git(remote.url, "rev-parse", "HEAD")


def test_an_unpublished_change_outlives_the_mirror_and_doctor_names_the_damage(make_member):
    member = make_member()
    hook = refuse_changes(member.repository)
    assert "push-rejected" in member("run", "code", expect=1).stdout
    hook.unlink()
    mirror = member.state / "mirror.git"
    flip_a_byte(object_file(mirror, "main:README.md"))
    for lock in ("refs/heads/main.lock", "packed-refs.lock", "objects/maintenance.lock"):
        (mirror / lock).touch()
    assert "mirror.git is damaged" in member("doctor", expect=0).stdout

    member("run-due", expect=0)

    assert (member.changed_files(member.only_pull_request()), member.audits()) == (["app.py"], 1)
    assert not list(mirror.rglob("*.lock"))


def test_a_branch_with_the_name_of_our_prefix_is_named_before_any_engine_is_called(make_member, forge_host):
    member = make_member(host=forge_host)
    member.repository.ensure_branch("touchstone")

    assert 'a branch named "touchstone"' in member("doctor", expect=1).stdout
    member("run-due", expect=1)
    assert (member.last_run(), member.audits()) == (("failed", "branch-in-the-way"), 0)

    member.repository.delete_branch("touchstone")
    member("run", "code", expect=0)
    assert member.only_pull_request()


def test_a_repository_that_moves_to_sha256_goes_on_working(make_member):
    member = make_member(FINDS_NOTHING)
    member("run", "code", expect=0)
    convert_to_sha256(member)
    member.configure(proposes("git mv app.py app.bak; echo 'Sums.' > README.md"))

    member("doctor", expect=0)
    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert member.changed_files(pull) == ["README.md", "app.bak", "app.py"]
    member.repository.merge(pull.number)
    member.configure(FINDS_NOTHING)("run", "code", expect=0)
    assert [finding["state"] for finding in member.status()["findings"]] == ["merged"]


def test_a_fetch_deletes_old_unused_objects_once_there_are_many(tmp_path):
    remote, mirror = Remote(str(make_checkout(tmp_path / "app", FILES))), Mirror.create(tmp_path / "mirror.git")
    # Git estimates the number of loose objects from this one folder.
    texts = (f"{number:05}".encode() for number in range(10_000))
    counted = [text for text in texts if hashlib.sha1(b"blob 5\0" + text).hexdigest().startswith("17")]
    mirror.write_objects({text.decode(): text for text in counted})
    for file in mirror.folder.glob("objects/17/*"):
        os.utime(file, (0, 0))

    commit = mirror.fetch_branch(remote, "main")

    assert len(counted) > 27 and not list(mirror.folder.glob("objects/17/*"))
    assert Mirror.create(mirror.folder).resolve("main") == commit
