"""Fetches what a commit only points to: its submodules, and the content of its Git LFS files."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core import limits, sanitize
from touchstone.core.errors import Blocked, Transient
from touchstone.core.lazy import LazyModule
from touchstone.core.paths import permits
from touchstone.system import folders
from touchstone.system.copies import lfs, submodules
from touchstone.system.copies.addresses import Unavailable, is_local, is_on, remote_for
from touchstone.system.copies.lfs import Objects, Pointer
from touchstone.system.copies.submodules import Submodule
from touchstone.system.git import Git, Remote, complaint, remote_error
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

if TYPE_CHECKING:
    from touchstone.system.copies import lfs_download
else:
    lfs_download = LazyModule("touchstone.system.copies.lfs_download")

log = logging.getLogger(__name__)
_EXCLUDE = "list what no gate needs as lfs.fetchexclude in .lfsconfig"


@dataclass(frozen=True)
class Origin:
    """`forge` is asked for its remote only if something is missing that the `checkout` lacks too."""

    forge: Callable[[], Remote]
    checkout: Path | None = None


@dataclass(frozen=True)
class _Part:
    """The repository, or a submodule whose paths start with `prefix`."""

    prefix: str
    mirror: Mirror
    commit: str
    remote: Callable[[], Remote]
    checkout: Path | None


def fetch_contents(mirror: Mirror, commit: str, origin: Origin, *, runs_code: bool) -> str:
    """Says what Git LFS content could not be had, and the fix. If gates run code, a missing submodule raises."""
    root = _Part("", mirror, commit, origin.forge, origin.checkout)
    parts = [root]
    for part in parts:
        parts += _submodules_of(part, root, required=runs_code, room=limits.SUBMODULES + 1 - len(parts))
    in_use = {part.mirror.folder for part in parts}
    for folder in set(submodules.folder_in(mirror).glob("*")) - in_use:
        folders.remove(folder)
    if not runs_code:
        return ""
    if missing := _shown(_fetch_lfs(parts, origin)):
        log.warning("%s", missing)
    return missing


def _submodules_of(parent: _Part, root: _Part, *, required: bool, room: int) -> list[_Part]:
    found: list[_Part] = []
    declared = None
    for path, commit in submodules.recorded(parent.mirror, parent.commit).items():
        submodule = Submodule.of(root.mirror, parent.prefix + path, commit)
        try:
            declared = submodules.declared(parent.mirror, parent.commit) if declared is None else declared
            settings = declared.get(path, {})
            # Git leaves these empty too.
            if "url" not in settings or settings.get("update") == "none":
                continue
            if len(found) >= room:
                raise Unavailable(f"the repository has more than {limits.SUBMODULES} submodules")
            remote = partial(_remote_of, settings["url"], parent, root)
            part = _Part(f"{submodule.path}/", submodule.mirror, commit, remote, _checkout_of(parent, path))
            _fetch_submodule(submodule, part, root, shallow=settings.get("shallow") == "true")
            found.append(part)
        except (Unavailable, Transient) as error:
            message = _shown(f"the submodule {submodule.path} cannot be fetched: {error}")
            if not required:
                log.warning("%s; it stays empty", message)
            elif isinstance(error, Transient):
                raise
            else:
                fix = "correct its url in .gitmodules, let the forge's token read it, or check it out in the checkout"
                fix += "; if no gate needs it, set `update = none` for it in .gitmodules"
                raise Blocked("submodule-unavailable", f"{message}; {fix}") from None
    return found


def _remote_of(address: str, parent: _Part, root: _Part) -> Remote:
    return remote_for(address, parent.remote(), root.remote())


def _checkout_of(parent: _Part, path: str) -> Path | None:
    place = parent.checkout.resolve() / path if parent.checkout else None
    return place if place and place.resolve() == place and (place / ".git").exists() else None


def _fetch_submodule(submodule: Submodule, part: _Part, root: _Part, *, shallow: bool) -> None:
    submodules.open_mirror(submodule)
    if submodule.is_fetched():
        return
    log.info("fetching the submodule %s", _shown(submodule.path))
    if part.checkout and submodules.fetch(submodule, Remote(str(part.checkout)), shallow=shallow).ok:
        return
    remote = part.remote()
    done = submodules.fetch(submodule, remote, shallow=shallow)
    if done.ok and submodule.is_fetched():
        return
    if done.ok or re.search(rb"not our ref|unadvertised object|couldn't find remote ref", done.stderr):
        raise Unavailable(f"{remote.url} does not have the commit {submodule.commit}, which may never have been pushed")
    is_redirected = re.search(rb"returned error: 30\d", done.stderr)
    error = remote_error(done, remote)
    if isinstance(error, Transient) and is_on(root.remote(), remote.url) and not is_redirected:
        raise error
    raise Unavailable(f"{remote.url} {'has moved' if is_redirected else 'did not give it'} ({complaint(done)})")


def _fetch_lfs(parts: Sequence[_Part], origin: Origin) -> str:
    objects = Objects(parts[0].mirror.folder)
    try:
        wanted = [(part, _wanted(part)) for part in parts]
    except Unavailable as error:
        return f"no Git LFS content was fetched, as {error}; correct that file"
    every = [pointer for _, pointers in wanted for pointer in pointers.values()]
    if (size := sum(pointer.size for pointer in every)) > limits.LFS_BYTES:
        objects.keep_only(())
        over = f"{size // limits.MIB:,} MiB, over the limit of {limits.LFS_BYTES // limits.MIB:,}"
        return f"the Git LFS files were left as pointers, as they hold {over}; {_EXCLUDE}"
    objects.keep_only(every)
    faults = [fault for part, pointers in wanted for fault in _fetch_objects(part, pointers, objects, origin)]
    if objects.incoming.exists():
        folders.remove(objects.incoming)
    if not faults:
        return ""
    more = f" (and {len(faults) - 1:,} more)" if faults[1:] else ""
    fix = f"run `git lfs push --all`, let the forge's token read it, or {_EXCLUDE}"
    return f"the Git LFS file {faults[0][0]}{more} was left as a pointer: {faults[0][1]}; {fix}"


def _wanted(part: _Part) -> dict[str, Pointer]:
    found = lfs.pointers(part.mirror, part.commit)
    settings = submodules.settings_in(part.mirror, part.commit, ".lfsconfig") if found else {}
    included, excluded = (
        [each.strip() for each in settings.get(key, "").split(",") if each.strip()]
        for key in ("lfs.fetchinclude", "lfs.fetchexclude")
    )
    return {
        path: each for path, each in found.items() if permits(included or ["*"], path) and not permits(excluded, path)
    }


def _fetch_objects(
    part: _Part, pointers: Mapping[str, Pointer], objects: Objects, origin: Origin
) -> Iterator[tuple[str, str]]:
    """Yields each path whose content could not be had, with the cause."""
    lacking = {pointer: path for path, pointer in pointers.items() if not objects.has(pointer)}
    own = Git(part.checkout).optional("rev-parse", "--git-common-dir") if lacking and part.checkout else None
    for pointer, path in list(lacking.items()):
        near = [_in_repository(part.checkout / own, pointer), part.checkout / path] if part.checkout and own else []
        if objects.take(pointer, [objects.incoming / pointer.oid, *near]):
            del lacking[pointer]
    if lacking:
        try:
            faults = _download(part, list(lacking), objects, origin)
        except Unavailable as error:
            faults = dict.fromkeys(lacking, str(error))
        yield from ((part.prefix + path, faults[pointer]) for pointer, path in lacking.items() if pointer in faults)


def _download(part: _Part, wanted: Sequence[Pointer], objects: Objects, origin: Origin) -> dict[Pointer, str]:
    remote = part.remote()
    settings = submodules.settings_in(part.mirror, part.commit, ".lfsconfig")
    if address := settings.get("lfs.url") or settings.get("remote.origin.lfsurl"):
        endpoint = remote_for(address, remote, origin.forge())
    else:
        endpoint = (
            remote if is_local(remote) else replace(remote, url=f"{remote.url.removesuffix('.git')}.git/info/lfs")
        )
    if is_local(endpoint):
        left = [each for each in wanted if not objects.take(each, [_in_repository(Path(endpoint.url), each)])]
        return dict.fromkeys(left, f"{endpoint.url} does not have it")
    log.info("downloading %s MiB of Git LFS content", f"{sum(each.size for each in wanted) / limits.MIB:,.1f}")
    return lfs_download.download(endpoint, origin.forge(), wanted, objects)


def _in_repository(git_folder: Path, pointer: Pointer) -> Path:
    return git_folder / "lfs/objects" / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid


def _shown(text: str) -> str:
    return sanitize.line(safe_to_show(text.encode(errors="replace").decode()), 1_500)
