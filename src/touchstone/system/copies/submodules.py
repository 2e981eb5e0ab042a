"""Keeps each submodule in a mirror of its own, inside the repository's."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from touchstone.core.patches.risk import SUBMODULE
from touchstone.system import folders, mirror_repair
from touchstone.system.copies.addresses import Unavailable, is_local
from touchstone.system.git import Remote, complaint
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed


class Submodule(NamedTuple):
    """`path` starts at the root of the outermost repository."""

    path: str
    mirror: Mirror
    commit: str

    @classmethod
    def of(cls, outermost: Mirror, path: str, commit: str) -> "Submodule":
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        return cls(path, Mirror(folder_in(outermost) / f"{name}.git"), commit)

    @property
    def ref(self) -> str:
        """Exists once the commit has been fetched whole."""
        return f"refs/touchstone/recorded/{self.commit}"

    def is_fetched(self) -> bool:
        return self.mirror.folder.exists() and self.mirror.resolve(self.ref) == self.commit


def folder_in(mirror: Mirror) -> Path:
    return mirror.folder / "modules"


def recorded(mirror: Mirror, tree: str) -> dict[str, str]:
    """The commit of each of a tree's own submodules, by path."""
    return {path: entry.split()[1] for path, entry in mirror.files(tree).items() if entry.startswith(SUBMODULE)}


def fetched(mirror: Mirror, tree: str) -> Iterator[Submodule]:
    """The tree's submodules that have been fetched, each before its own."""
    pending = [("", mirror, tree)] if folder_in(mirror).exists() else []
    while pending:
        prefix, parent, commit = pending.pop()
        for path, wanted in recorded(parent, commit).items():
            if (submodule := Submodule.of(mirror, prefix + path, wanted)).is_fetched():
                yield submodule
                pending.append((f"{submodule.path}/", submodule.mirror, wanted))


def settings_in(mirror: Mirror, commit: str, file: str) -> dict[str, str]:
    """The settings in a file of git's format, with no include followed. Raises if git cannot read them."""
    if not mirror.files(commit).get(file, "").startswith("100"):
        return {}
    done = mirror.git.attempt("config", "--no-includes", "-z", "--list", f"--blob={commit}:{file}")
    if not done.ok:
        raise Unavailable(f"git cannot read {file} ({complaint(done)})")
    rows = (row.partition("\n") for row in os.fsdecode(done.stdout).split("\0")[:-1])
    return {key: value for key, _, value in rows}


def declared(mirror: Mirror, commit: str) -> dict[str, Mapping[str, str]]:
    """The settings of each submodule in `.gitmodules`, by path."""
    by_name: dict[str, dict[str, str]] = {}
    for key, value in settings_in(mirror, commit, ".gitmodules").items():
        section, _, setting = key.rpartition(".")
        by_name.setdefault(section, {})[setting] = value
    return {each["path"].rstrip("/"): each for each in by_name.values() if "path" in each}


def open_mirror(submodule: Submodule) -> None:
    """Makes or repairs the submodule's mirror."""
    folder = submodule.mirror.folder
    if folder.exists():
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock"), *folder.glob("tmp_index*")]:
            folders.remove(lock)
        mirror_repair.repair(folder)
    else:
        mirror_repair.make(folder, mirror_repair.SHA256 if len(submodule.commit) == 64 else mirror_repair.SHA1)
        folder.parent.chmod(folders.private_mode())


def fetch(submodule: Submodule, remote: Remote, *, shallow: bool) -> Completed:
    """Takes the recorded commit, its history and the tags in that, and nothing else that the remote holds."""
    options = ("--depth=1",) if shallow else ("--update-shallow",)
    refspec = f"+{submodule.commit}:{submodule.ref}"
    done = _fetch(submodule.mirror, remote, options, refspec)
    if b"unadvertised object" in done.stderr:
        # An old server gives only whole branches, which agents must not see.
        with mirror_repair.scratch_in(submodule.mirror.folder) as scratch:
            whole = Mirror(Path(scratch, "whole.git"))
            mirror_repair.make(whole.folder, mirror_repair.object_format_of(submodule.mirror.folder))
            if (done := _fetch(whole, remote, (), "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")).ok:
                done = _fetch(submodule.mirror, Remote(str(whole.folder)), options, refspec)
    mirror_repair.record_objects(submodule.mirror.folder)
    return done


def _fetch(mirror: Mirror, remote: Remote, options: tuple[str, ...], *refspecs: str) -> Completed:
    protocols = "file" if is_local(remote) else "https" if remote.url.startswith("https:") else "http:https"
    git = mirror.git.with_variables(GIT_ALLOW_PROTOCOL=protocols, GIT_NO_LAZY_FETCH="1")
    arguments = ("fetch", "--quiet", "--no-recurse-submodules", *options, "--", remote.url, *refspecs)
    if remote.authorization is None:
        return git.attempt(*arguments)
    # After a redirect git would send the token to the new address too, so a moved repository is asked without it.
    done = replace(git, settings={"http.followRedirects": "false"}).signed_in(remote).attempt(*arguments)
    if done.ok or done.timed_out:
        return done
    return public if (public := git.attempt(*arguments)).ok else done
