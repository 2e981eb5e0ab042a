"""Finds the repository of an external harness, and keeps read-only snapshots of its commits."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from touchstone.config.clone_address import is_on_disk, path_of
from touchstone.config.harnesses import registered_checkout
from touchstone.config.schema import ForgeSettings
from touchstone.core import limits
from touchstone.core.container import LOCAL_HARNESS, in_container
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.state.repository import Repository
from touchstone.system import folders, process
from touchstone.system.git import Git, Remote, work_tree_root
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
RemoteOf = Callable[[str | None], Remote]
"""Gives the git address, with its credential, of another repository on the forge; with no slug, of our own."""
SNAPSHOTS = "harness-snapshots"
# An unfinished run may still need an earlier snapshot.
_SNAPSHOTS_KEPT = 3
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_UNFINISHED = "unfinished-"


class HarnessSource(NamedTuple):
    """`refs` are what `harness.ref` may mean on the remote, likeliest first."""

    remote: Remote
    refs: tuple[str, ...]


def find_source(repository: Repository, slug: str, ref: str, remote_of: RemoteOf) -> HarnessSource:
    """Where to fetch the harness from. A registered checkout is only read, for the address of its remote."""
    forge = repository.forge_settings
    checkout = None if in_container() else registered_checkout(slug)
    if checkout is None:
        remote = (
            _on_server(forge, slug, remote_of) if forge.spec.hosted else _on_local_forge(repository, slug, remote_of)
        )
        return HarnessSource(remote, _possible_refs(ref, "origin"))
    remotes = remotes_of(checkout)
    first = ref.removeprefix("refs/remotes/").partition("/")[0]
    name = first if first in remotes and "/" in ref else "origin"
    if name not in remotes or not is_address_of(remotes[name], slug):
        fix = f"register a clone of it with `touchstone harness register {slug} --path FOLDER`"
        raise Blocked("harness-identity-mismatch", f'the remote "{name}" of {checkout} is not {slug}; {fix}')
    return HarnessSource(_at_address(remotes[name], checkout, forge, slug, remote_of), _possible_refs(ref, name))


def remotes_of(checkout: Path) -> dict[str, str]:
    if work_tree_root(checkout) != checkout.resolve():
        message = f"{checkout} is not the top of a git checkout; register a clone of the harness"
        raise Blocked("harness-checkout-missing", message)
    listing = Git(checkout).optional("config", "--get-regexp", r"^remote\..*\.url$") or ""
    rows = (row.partition(" ") for row in reversed(listing.splitlines()))
    return {key.removeprefix("remote.").removesuffix(".url"): url for key, _, url in rows}


def is_address_of(url: str, slug: str) -> bool:
    parts = slug.lower().split("/")
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-len(parts) :] == parts


def beside_origin(origin: Path, slug: str) -> Path:
    """A repository on the local forge, which keeps them side by side or in a folder for each owner."""
    places = (origin.parent.parent / f"{slug}.git", origin.parent / f"{slug.rpartition('/')[2]}.git")
    for place in places:
        if place.is_dir():
            return place
    message = f"the harness {slug} is not on the local forge; put its bare repository at {places[1]} or {places[0]}"
    raise Blocked("harness-source-missing", message)


def _possible_refs(ref: str, remote: str) -> tuple[str, ...]:
    name = ref.removeprefix("refs/remotes/")
    short = name.removeprefix(f"{remote}/")
    if short == "HEAD" or short.startswith("refs/"):
        return (short,)
    # As in git, a tag wins over a branch of the same name.
    return (f"refs/tags/{short}", f"refs/heads/{short}") if short == name else (f"refs/heads/{short}",)


def _on_local_forge(repository: Repository, slug: str, remote_of: RemoteOf) -> Remote:
    if in_container() and Path(LOCAL_HARNESS).is_dir():
        return Remote(LOCAL_HARNESS)
    if in_container() or repository.checkout is None:
        fix = "run `touchstone sync --compose` again" if in_container() else "register a clone of it"
        raise Blocked("harness-source-missing", f"the harness {slug} is out of reach; {fix}")
    return Remote(str(beside_origin(Path(remote_of(None).url), slug)))


def _on_server(forge: ForgeSettings, slug: str, remote_of: RemoteOf) -> Remote:
    try:
        return remote_of(slug)
    except Transient:
        raise
    except TouchstoneError as error:
        log.info("the harness %s is fetched without a token, which works if it is public: %s", slug, error)
        return Remote(f"{forge.site_url}/{slug}.git")


def _at_address(url: str, checkout: Path, forge: ForgeSettings, slug: str, remote_of: RemoteOf) -> Remote:
    """The remote for a checkout's URL. The forge's token is sent only to the forge, and a password is removed."""
    if is_on_disk(url):
        return Remote(os.path.normpath(checkout / path_of(url)))
    over_web = url.lower().startswith(("http://", "https://"))
    parts, ours = urlsplit(url if "://" in url else f"ssh://{url.replace(':', '/', 1)}"), urlsplit(forge.site_url)
    if forge.spec.hosted and parts.hostname == ours.hostname and (not over_web or parts.port == ours.port):
        return _on_server(forge, slug, remote_of)
    return Remote(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if over_web else url)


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
    name, commit = _resolve_ref(mirror, source, ref)
    if (store / commit).is_dir():
        return store / commit
    fetched = mirror.fetch(source.remote, name, into="refs/touchstone/harness", depth=1)
    if fetched is None:
        raise _ref_missing(source, ref)
    if not (store / fetched).is_dir():
        # The name is random, so no symlink can lead out of the snapshot and back in by that name.
        unfinished = Path(tempfile.mkdtemp(dir=store, prefix=_UNFINISHED)).resolve()
        _check_out(mirror, fetched, unfinished)
        _make_read_only(unfinished)
        unfinished.rename(store / fetched)
    return store / fetched


def _resolve_ref(mirror: Mirror, source: HarnessSource, ref: str) -> tuple[str, str]:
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


def _make_read_only(folder: Path) -> None:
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
    for path in (*snapshots[_SNAPSHOTS_KEPT:], *store.glob(f"{_UNFINISHED}*")):
        folders.remove(path)


@contextmanager
def _locked(store: Path) -> Iterator[None]:
    """Lock the snapshots. They have their own lock, as `touchstone harness resolve` may be used during a run."""
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    store.mkdir(exist_ok=True)
    store.chmod(folders.private_mode())
    with folders.locked(store):
        _prune(store)
        yield
