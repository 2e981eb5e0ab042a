"""Read-only copies of an external harness's commits, each in a folder named for its commit."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from touchstone.context.harness.source import HarnessSource
from touchstone.core import limits
from touchstone.core.errors import Blocked
from touchstone.system import folders, process
from touchstone.system.git import Git
from touchstone.system.mirror import Mirror

# An unfinished run may still name an earlier one.
_KEPT = 3
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_UNFINISHED = "unfinished-"


def take_snapshot(source: HarnessSource, ref: str, store: Path) -> Path:
    """The snapshot of the commit that `ref` names on the remote now."""
    with _locked(store):
        try:
            snapshot = _find_or_fetch(source, ref, store)
            snapshot.chmod(0o555)
            os.utime(snapshot)
        finally:
            _prune(store)
    return snapshot


def _find_or_fetch(source: HarnessSource, ref: str, store: Path) -> Path:
    mirror = Mirror.create(store / f"{_UNFINISHED}mirror.git")
    mirror.git = mirror.git.with_variables(**process.inherited("SSH_AUTH_SOCK"))
    name, commit = _advertised(mirror, source, ref)
    if (store / commit).is_dir():
        return store / commit
    fetched = mirror.fetch(source.remote, name, into="refs/touchstone/harness", depth=1)
    if fetched is None:
        raise _ref_missing(source, ref)
    if not (store / fetched).is_dir():
        # No link can name a random folder, so none can leave the snapshot and seem to come back.
        unfinished = Path(tempfile.mkdtemp(dir=store, prefix=_UNFINISHED)).resolve()
        _check_out(mirror, fetched, unfinished)
        _seal(unfinished)
        unfinished.rename(store / fetched)
    return store / fetched


def _advertised(mirror: Mirror, source: HarnessSource, ref: str) -> tuple[str, str]:
    """The name to fetch, and its commit."""
    if _COMMIT.fullmatch(ref.lower()):
        return ref.lower(), ref.lower()
    for name in source.refs:
        if found := mirror.remote_commit(source.remote, name):
            tagged = mirror.remote_commit(source.remote, f"{name}^{{}}") if name.startswith("refs/tags/") else None
            return name, tagged or found
    raise _ref_missing(source, ref)


def _ref_missing(source: HarnessSource, ref: str) -> Blocked:
    fix = "set harness.ref to a pushed branch, a tag or a whole commit id"
    return Blocked("harness-ref-missing", f'{source.remote.url} has no "{ref}"; {fix}')


def _check_out(mirror: Mirror, commit: str, folder: Path) -> None:
    sizes = (entry.split()[3] for entry in mirror.git.paths("ls-tree", "-r", "-l", "-z", commit))
    if sum(int(size) for size in sizes if size.isdecimal()) > limits.CHANGED_BYTES:
        size = f"more than {limits.CHANGED_BYTES // limits.MIB} MiB"
        raise Blocked("harness-too-large", f"the harness holds {size}; give its rules a repository of their own")
    Git(folder).with_variables(GIT_DIR=mirror.folder, GIT_WORK_TREE=folder).raw("read-tree", "--reset", "-u", commit)


def _seal(folder: Path) -> None:
    paths = [Path(parent, name) for parent, inner, files in os.walk(folder) for name in (*inner, *files)]
    for link in [path for path in paths if path.is_symlink() and not _leads_into(folder, path)]:
        link.unlink()
    for path in paths:
        if path.exists() and not path.is_symlink():
            path.chmod(0o555 if path.stat().st_mode & 0o100 else 0o444)


def _leads_into(folder: Path, link: Path) -> bool:
    try:
        return Path(os.path.realpath(link, strict=True)).is_relative_to(folder)
    except OSError:
        return False


def _prune(store: Path) -> None:
    snapshots = [path for path in store.iterdir() if _COMMIT.fullmatch(path.name)]
    snapshots.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    for path in (*snapshots[_KEPT:], *store.glob(f"{_UNFINISHED}*")):
        folders.remove(path)


@contextmanager
def _locked(store: Path) -> Iterator[None]:
    """`harness resolve` may come during a run, so this is not the runner's lock."""
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    store.mkdir(exist_ok=True)
    store.chmod(folders.private_mode())
    with folders.locked(store):
        _prune(store)
        yield
