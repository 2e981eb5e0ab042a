"""Gives a target the toolchains that its gates need: the machine's if they fit, or else ones that it installs."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import uv

from touchstone.config.schema import Target
from touchstone.core import container, limits, sanitize
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.core.prepared import Tools
from touchstone.ports.installer import SourceFiles
from touchstone.stacks.reader import Reader
from touchstone.stacks.tree import CommitTree
from touchstone.system import process
from touchstone.system.folders import user_cache
from touchstone.system.secrets import safe_to_show
from touchstone.toolchains import installer, machine, users
from touchstone.toolchains.cache import IN_IMAGE, Cache, Toolchain
from touchstone.toolchains.catalog import MIRROR_VARIABLES, TOOLS
from touchstone.toolchains.need import Need
from touchstone.toolchains.needs import needs_of, tools_of

log = logging.getLogger(__name__)
_SOURCES = {
    "conda": ("conda-forge", "TOUCHSTONE_CONDA_FORGE_URL"),
    "npm": ("npm's registry", "NPM_CONFIG_REGISTRY"),
    "pypi": ("PyPI", "PIP_INDEX_URL"),
}
_SHOWN_CHARACTERS = 500


def provider_for(state: Path) -> "Provider":
    """On a host, every repository shares one cache. A container can write only its state volume."""
    if container.in_container():
        return Provider(Cache(state / "toolchains"))
    return Provider(Cache(user_cache() / "toolchains"), user=state)


@dataclass
class Provider:
    cache: Cache
    image: Cache = field(default_factory=lambda: Cache(IN_IMAGE))
    user: Path | None = None
    """The state folder that it works for, if others share the cache."""
    _read: dict[str, tuple[CommitTree, Reader]] = field(default_factory=dict)
    _chosen: dict[tuple[Need, str], Toolchain | TouchstoneError] = field(default_factory=dict)

    def tools_for(self, target: Target, files: SourceFiles) -> Tools:
        if not tools_of(target):
            return Tools()
        if files.commit not in self._read:
            tree = CommitTree(files.mirror, files.commit)
            self._read = {files.commit: (tree, Reader(tree))}
        try:
            if self.user:
                users.join(self.cache.root, self.user)
            return self.provide(needs_of(target, *self._read[files.commit]).tools)
        except OSError as error:
            fix = "make it writable, or name another folder in XDG_CACHE_HOME"
            cause = f"toolchains cannot be kept in {self.cache.root} ({error.strerror})"
            raise Blocked("toolchain-unavailable", f"{cause}; {fix}") from error

    def provide(self, needs: Iterable[Need]) -> Tools:
        chosen: dict[str, Toolchain] = {}
        notes: list[str] = []
        for need in needs:
            hosts = [chosen[host]] if (host := TOOLS[need.tool].runs_on) else []
            found = self._once(need, hosts)
            if isinstance(found, Toolchain):
                chosen[need.tool] = found
            notes += _warnings(need, found)
        variables = {name: value for each in chosen.values() for name, value in each.variables.items()}
        if {"go", "cc"} <= chosen.keys() and sys.platform == "linux":
            # Go's own defaults. conda-forge's build looks for other names, and turns cgo off without them.
            variables |= {"CC": "gcc", "CXX": "g++"}
        # Last first, so that the npm that was asked for comes before Node's own.
        folders = [str(self.cache.links(each)) for each in reversed(chosen.values())]
        return Tools(
            programs=tuple(folders),
            variables=variables,
            readable=(*folders, *(path for each in chosen.values() for path in each.readable)),
            versions={name: each.version for name, each in chosen.items()},
            notes=tuple(notes),
        )

    def _once(self, need: Need, hosts: Sequence[Toolchain]) -> Toolchain | TouchstoneError:
        """A workspace's many targets need the same, and so share one answer and one warning."""
        key = need._replace(origin=""), ascii(hosts)
        if key not in self._chosen:
            try:
                self._chosen[key] = self._choose(need, hosts)
            except TouchstoneError as error:
                if not need.optional:
                    raise
                self._chosen[key] = error
            for warning in _warnings(need, self._chosen[key]):
                log.warning("%s", warning)
        return self._chosen[key]

    def _choose(self, need: Need, hosts: Sequence[Toolchain]) -> Toolchain:
        present = []
        for found in self._present(need, hosts):
            if found.serves(need) and (need.variant in found.variants if need.variant else True):
                self.cache.note_use(found)
                return found
            present.append(found)
        if need.variant == "nightly":
            return self._choose(need._replace(variant=""), hosts)
        try:
            return self._install(need, hosts)
        except TouchstoneError as error:
            by_version = {each.version: each for each in reversed(present)}
            if not (nearest := need.ranked(by_version)):
                raise
            log.warning("%s", error)
            return by_version[nearest[0]]

    def _present(self, need: Need, hosts: Sequence[Toolchain]) -> Iterator[Toolchain]:
        own = [Path(uv.find_uv_bin())] if need.tool == "uv" else []
        yield from machine.on_machine(need.tool, hosts, self.cache, first=own)
        for cache in (self.image, self.cache):
            kept = {each.version: each for each in cache.installed(need.tool)}
            yield from (kept[version] for version in need.ranked(kept))

    def _install(self, need: Need, hosts: Sequence[Toolchain]) -> Toolchain:
        source, mirror = _SOURCES[TOOLS[need.tool].source]
        log.info("installing %s from %s into %s", need, source, self.cache.root)
        passed = ("PATH", "HOME", "XDG_CONFIG_HOME", "PYTHONPATH", *process.NETWORK_VARIABLES, *MIRROR_VARIABLES)
        done = process.run(
            [sys.executable, "-P", "-m", installer.__name__],
            env={name: value for name, value in process.inherited(*passed).items() if value},
            cwd=Path("/"),
            stdin=installer.Request(need=need, hosts=tuple(hosts), cache=self.cache.root).model_dump_json().encode(),
            timeout=limits.INSTALL_SECONDS,
        )
        if done.ok:
            return Toolchain.model_validate_json(done.stdout)
        said = sanitize.shorten(" ".join(safe_to_show(done.output).split()), _SHOWN_CHARACTERS)
        cause = f"{_asked(need)} cannot be installed from {source} ({'it took too long' if done.timed_out else said})"
        by_hand = "add it to the member's image" if container.in_container() else "put it on PATH yourself"
        if done.code == installer.UNPUBLISHED:
            raise Blocked("toolchain-unavailable", f"{cause}; declare a version that is published, or {by_hand}")
        fix = f"check the network and its proxy, name a mirror in {mirror}, or {by_hand}"
        raise Transient("toolchain-unavailable", f"{cause}; {fix}")


def _asked(need: Need) -> str:
    return f"{need}, for {need.origin}," if need.origin else str(need)


def _warnings(need: Need, found: Toolchain | TouchstoneError) -> Iterator[str]:
    if isinstance(found, TouchstoneError):
        yield str(found)
        return
    if not need.wanted.holds(found.version):
        yield f"{_asked(need)} is not available, so the nearest version is used: {found.version}"
    if need.variant == "nightly" and need.variant not in found.variants:
        yield f"{need.origin} asks for a nightly Rust, which only rustup can install, so {found.version} is used"
