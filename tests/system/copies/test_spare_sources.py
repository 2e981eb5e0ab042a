"""A copy that reuses an earlier copy's tracked files is the same as a new checkout."""

import mmap
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.support.git import write_files
from touchstone.core.prepared import Prepared
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.copies import spare_sources
from touchstone.system.mirror import Mirror

FOLDERS = ("", "a/", "a/b/", "a/b/c/", "a/d/", "e/", "f/g/")
SOURCES = {f"{folder}{name}": f"{folder}{name}\n".encode() for folder in FOLDERS for name in ("x.txt", "y.txt")}
CHANGES = [
    {},
    {"a/b/x.txt": b"patched\n"},
    {"a/d/x.txt": None, "a/d/y.txt": None},
    {"a/b/new.txt": b"new\n", "h/i/new.txt": b"new\n"},
    {"a/b/new.txt": b""},
    {"e/x.txt": None, "e/y.txt": None, "e": b"now a file\n"},
    {"a/.gitattributes": b"*.txt eol=crlf\n"},
]
WHEN = datetime(2020, 1, 1, tzinfo=UTC)


class WithNoCommands(Unconfined):
    """These tests start no command that could outlive a copy."""

    ends_everything = True


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(spare_sources, "LEAST_FILES", 10)
    sandbox = ConfinedSandbox(WithNoCommands(), tmp_path)
    return Workspace(Mirror.create(tmp_path / "mirror.git"), sandbox, spare=tmp_path / "spare")


def committed(workspace, changes):
    mirror = workspace.mirror
    tree = mirror.tree_with_files(None, {path: text for path, text in (SOURCES | changes).items() if text is not None})
    return mirror.commit(tree, None, "Start\n", WHEN)


def with_install(workspace, base, store):
    store.mkdir()
    with workspace.copy(base, installed=False) as copy:
        write_files(copy.path, {"a/d/node_modules/p.js": "package", "f/g/x.txt": "rewritten by the install"})
        paths = tuple(copy.take_installed(store))
    return replace(workspace, prepared=Prepared(commit=base, store=str(store), paths=paths))


def entries(copy):
    return sorted(path for path in copy.path.rglob("*") if not path.is_relative_to(copy.path / ".git"))


def described(copy):
    def facts(path):
        found = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return found.st_mode, found.st_nlink, found.st_uid, os.listxattr(path, follow_symlinks=False), content

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=copy.path, capture_output=True, check=True).stdout

    by_git = git("diff-index", "--name-status", "HEAD"), git("ls-files", "-vs"), git("status", "--porcelain")
    own = sorted(path.name for path in (copy.path / ".git").iterdir())
    return {path: facts(path) for path in entries(copy)}, by_git, own, copy.changed_tracked_files(), copy.final_tree()


@contextmanager
def times_kept(path):
    before = path.lstat()
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns), follow_symlinks=False)


def tamper(rng, path, outside):
    choice = rng.randrange(6)
    if choice == 0:
        with times_kept(path.parent):
            path.rename(path.with_name(f"moved{rng.random()}"))
            path.symlink_to(outside)
    elif choice == 1:
        path.chmod(0o500)
    elif choice == 2:
        os.setxattr(path, "user.note", b"planted")
    elif path.is_dir():
        with times_kept(path):
            write_files(path, {".git/config": "planted"}) if choice == 3 else os.mkfifo(path / "pipe")
    elif choice == 3:
        os.link(path, outside.with_name(f"link{rng.random()}"))
    else:
        with times_kept(path), path.open("r+b") as file, mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] += 1


@pytest.mark.parametrize("installs", [False, True])
def test_nothing_that_an_agent_or_a_patch_wrote_reaches_a_later_copy(workspace, tmp_path, installs):
    rng, outside, commits = random.Random(2), tmp_path / "outside", [committed(workspace, each) for each in CHANGES]
    write_files(outside, {"x.txt": "a person's file"})
    if installs:
        workspace = with_install(workspace, commits[0], tmp_path / "store")
    # The fourth is patched with a new file, which the fifth has committed, empty.
    turns = [(commits[0], each) for each in commits[:4]] + [(commits[4], None)]
    turns += [(rng.choice(commits), rng.choice([None, *commits])) for _ in range(10)]
    for turn, (base, tree) in enumerate(turns):
        with replace(workspace, spare=None).copy(base, tree) as copy:
            expected = described(copy)
        with workspace.copy(base, tree) as copy:
            assert described(copy) == expected, turn
            assert installs or len({path.lstat().st_mtime_ns for path in entries(copy)}) == 1
            subprocess.run(["git", "update-index", "--skip-worktree", "a/x.txt"], cwd=copy.path, check=True)
            write_files(copy.path, {".git/planted": ""})
            for path in sorted(rng.sample([each for each in entries(copy) if each.stat().st_size], 4), reverse=True):
                tamper(rng, path, outside)
            if turn == 9:
                copy.path.rename(copy.path.with_name("old"))
                copy.path.symlink_to(outside)
    assert [path.read_text() for path in outside.iterdir()] == ["a person's file"]


def is_reused(workspace, between=lambda: None):
    base = committed(workspace, {})
    with workspace.copy(base) as copy:
        held = (copy.path / "a/b/c/x.txt").open()
        write_files(copy.path, {"a/b/c/y.txt": "changed", "a/b/added.txt": "added"})
    between()
    with held, workspace.copy(base, committed(workspace, CHANGES[1])) as copy:
        assert (copy.path / "a/b/c/y.txt").read_bytes() == SOURCES["a/b/c/y.txt"]
        return os.path.samestat(os.fstat(held.fileno()), (copy.path / "a/b/c/x.txt").stat())


def test_untouched_files_are_not_written_again(workspace, tmp_path):
    assert is_reused(workspace)
    assert is_reused(with_install(workspace, committed(workspace, {}), tmp_path / "store"))


def test_no_file_is_reused_where_a_process_could_outlive_its_command(workspace, tmp_path):
    assert not is_reused(replace(workspace, sandbox=ConfinedSandbox(Unconfined(), tmp_path)))


def test_damage_to_the_kept_files_costs_only_a_new_checkout(workspace):
    assert not is_reused(workspace, lambda: os.truncate(workspace.spare / "record", 100))
    assert not is_reused(workspace, lambda: shutil.rmtree(workspace.spare / "files"))
    assert is_reused(workspace)
