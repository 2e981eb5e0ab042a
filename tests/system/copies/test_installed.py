"""Every copy gets what was installed and built, and nothing that an earlier agent or patch wrote."""

import mmap
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from tests.support.git import write_files
from touchstone.core import limits
from touchstone.core.prepared import Installed, Prepared, Step
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

LOCK = "".join(f"line {number}\n" for number in range(9))
SOURCES = {"src/a.c": b"one\n", "src/b.c": b"two\n", "lock": LOCK.encode()}
PACKAGES = {f"node_modules/{package}/{name}": name for package in "abc" for name in ("x.js", "y.js", "lib/z.js")}


def installed(folder, install, *installs):
    mirror, store = Mirror.create(folder / "mirror.git"), folder / "store"
    base = mirror.commit(mirror.tree_with_files(None, SOURCES), None, "Start\n", datetime(2020, 1, 1, tzinfo=UTC))
    store.mkdir()
    sandbox = ConfinedSandbox(Unconfined(), folder)
    with Workspace(mirror, sandbox).copy(base, installed=False) as copy:
        install(copy)
        paths = tuple(copy.take_installed(store))
    return Workspace(mirror, sandbox, Prepared(installs=installs, commit=base, store=str(store), paths=paths)), base


def with_packages(copy):
    write_files(copy.path, PACKAGES)
    (copy.path / "node_modules/link").symlink_to("a")
    os.link(copy.path / "node_modules/a/x.js", copy.path / "node_modules/b/same.js")
    write_files(copy.tools, {"bin/tool": "tool"})
    write_files(copy.cache, {"built/x.o": "object"})


def everything(copy):
    return sorted(path for root in (copy.path / "node_modules", copy.tools, copy.cache) for path in root.rglob("*"))


def described(copy):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: (path.lstat().st_mode, path.lstat().st_mtime_ns, content(path)) for path in everything(copy)}


@contextmanager
def times_kept(path):
    before = path.lstat()
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns), follow_symlinks=False)


def tamper(rng, path, outside):
    choice = rng.randrange(4)
    if path.is_symlink() or choice == 0:
        with times_kept(path.parent):
            path.rename(path.with_name(f"moved{rng.random()}"))
            path.symlink_to(outside)
    elif choice == 1:
        path.chmod(0o500)
    elif path.is_dir():
        with times_kept(path):
            write_files(path, {"planted/evil.js": "evil"}) if choice == 2 else os.mkfifo(path / "pipe")
    else:
        with times_kept(path), path.open("r+b") as file, mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] += 1


def test_no_write_reaches_a_later_copy(tmp_path):
    (workspace, base), outside, rng = installed(tmp_path, with_packages), tmp_path / "outside", random.Random(1)
    write_files(outside, {"x.js": "a person's file"})
    with workspace.copy(base) as copy:
        expected = described(copy)
    for turn in range(12):
        with workspace.copy(base) as copy:
            assert described(copy) == expected
            for path in sorted(rng.sample(everything(copy), 4), reverse=True):
                tamper(rng, path, outside)
            if os.geteuid() == 0:
                copy.give_to(10001 + turn % 2)
            if turn == 5:
                (copy.path / "node_modules").rename(copy.path / "old")
                (copy.path / "node_modules").symlink_to(outside)
    assert [path.read_text() for path in outside.iterdir()] == ["a person's file"]


def test_untouched_dependencies_are_not_copied_again_even_for_another_user(tmp_path):
    workspace, base = installed(tmp_path, with_packages)
    with workspace.copy(base) as copy:
        held = (copy.path / "node_modules/c/x.js").open()
        copy.give_to(10001 if os.geteuid() == 0 else os.geteuid())
        write_files(copy.path, {"node_modules/c/y.js": "changed"})
    with held, workspace.copy(base) as copy:
        assert os.path.samestat(os.fstat(held.fileno()), (copy.path / "node_modules/c/x.js").stat())


def test_what_an_install_wrote_among_the_sources_is_kept_out_of_the_patch(tmp_path):
    written = {"src/_version.py": "1.0", "lock": LOCK.replace("line 0", "installed")}
    workspace, base = installed(tmp_path, lambda copy: write_files(copy.path, written))
    mirror = workspace.mirror
    with workspace.copy(base) as copy:
        assert {path: (copy.path / path).read_text() for path in written} == written
        assert (copy.changed_tracked_files(), copy.final_tree()) == ([], mirror.tree_of(base))
        write_files(copy.path, {"lock": written["lock"].replace("line 8", "edited")})
        tree = copy.final_tree()
    assert mirror.read_file(tree, "lock").decode() == LOCK.replace("line 8", "edited")
    with workspace.copy(base, tree) as copy:
        assert (copy.path / "lock").read_bytes() == mirror.read_file(tree, "lock")


def test_an_agent_gets_the_project_built_and_its_patch_only_its_edits(tmp_path):
    step = Step(argv=("sh", "-c", "mkdir out; cat src/*.c > out/all; echo built >> lock"))
    build = Installed(manager="make", folder=".", rebuild=(step,), rebuild_on=("*.c",))
    workspace, base = installed(tmp_path, lambda _: None, build)
    start = workspace.mirror.tree_with_files(base, {"src/a.c": b"first\n"})
    with workspace.built_copy(base, start) as copy:
        assert (copy.path / "out/all").read_text() == "first\ntwo\n"
        write_files(copy.path, {"src/b.c": "second\n"})
        assert [change.path for change in Changes(workspace.mirror, start, copy.final_tree()).files] == ["src/b.c"]


def make(copy):
    """Builds as Cargo does, by modification times. Gives the sources that were out of date, and the result."""
    script = 'for s in a b; do o="$1/$s.o"; [ "$o" -nt src/$s.c ] || { sleep 0.02; cp src/$s.c "$o"; echo $s; }; done'
    done = subprocess.run(["bash", "-c", script, "sh", copy.cache], cwd=copy.path, capture_output=True, text=True)
    return done.stdout.split(), (copy.cache / "a.o").read_text()


def test_the_bases_build_is_reused_and_a_patchs_is_not(tmp_path):
    workspace, base = installed(tmp_path, lambda _: None)
    patched = workspace.mirror.tree_with_files(base, {"src/a.c": b"bad\n"})

    def built(tree, **options):
        with workspace.copy(base, tree, **options) as copy:
            return make(copy)

    assert built(base, keep_cache=True) == (["a", "b"], "one\n")
    assert built(patched) == (["a"], "bad\n")
    assert built(base) == ([], "one\n")
    # The default branch moves, and is then reverted.
    assert built(patched, keep_cache=True) == (["a"], "bad\n")
    assert built(base) == (["a"], "one\n")


def test_later_copies_get_the_build_cache_as_the_base_left_it_and_only_its_changes_are_copied(tmp_path):
    built = {f"{folder}/{name}.o": "old" for folder in ("kept", "deep/er", "gone") for name in "ab"}
    workspace, base = installed(tmp_path, lambda copy: write_files(copy.cache, built))
    with workspace.copy(base) as copy:
        held = (copy.cache / "deep/er/b.o").open()
        write_files(copy.cache, {"kept/a.o": "bad"})
    with workspace.copy(base, keep_cache=True) as copy:
        with times_kept(copy.cache / "deep/er/a.o"):
            write_files(copy.cache, {"deep/er/a.o": "new", "deep/added/c.o": "new"})
        shutil.rmtree(copy.cache / "gone")
        expected = described(copy)
    with held, workspace.copy(base) as copy:
        assert described(copy) == expected
        assert os.path.samestat(os.fstat(held.fileno()), (copy.cache / "deep/er/b.o").stat())


@pytest.mark.parametrize("spoil", ["too large", "a link"])
def test_a_build_cache_that_cannot_be_kept_starts_again_empty(tmp_path, spoil):
    workspace, base = installed(tmp_path, with_packages)
    with workspace.copy(base, keep_cache=True) as copy:
        if spoil == "a link":
            shutil.rmtree(copy.cache)
            copy.cache.symlink_to(copy.tools)
        else:
            os.truncate(copy.cache / "built/x.o", limits.BUILD_CACHE_BYTES + 1)
    with workspace.copy(base) as copy:
        assert not any(copy.cache.iterdir())
