"""Installs one tool into a cache. It is a process of its own, with a deadline and without the runner's credentials."""

import fcntl
import os
import pkgutil
import sys
from pathlib import Path

from pydantic import BaseModel

from touchstone.system import folders
from touchstone.toolchains import machine
from touchstone.toolchains.cache import Cache, Toolchain
from touchstone.toolchains.catalog import TOOLS
from touchstone.toolchains.need import Need
from touchstone.toolchains.sources.source import DownloadFailed, Job, Source, Unsolvable

UNPUBLISHED, FAILED = 3, 4
_MOST_TRIES = 4


class Request(BaseModel, frozen=True, defer_build=True):
    need: Need
    hosts: tuple[Toolchain, ...]
    cache: Path


def _install(request: Request) -> Toolchain:
    need, cache = request.need, Cache(request.cache)
    # The scratch folder is made only under the lock, as another install may be replacing it.
    scratch, lock = cache.root / "downloads", os.open(cache.part("."), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    cache.tidy()
    present = {each.version: each for each in cache.installed(need.tool)}
    if ready := [version for version in need.ranked(present) if present[version].serves(need)]:
        return present[ready[0]]
    folders.remove(scratch)
    scratch.mkdir(mode=0o700)
    try:
        found = _best(Job(need, request.hosts, scratch, lock), cache, present)
    finally:
        folders.remove(scratch)
    if not need.wanted.holds(found.version):
        found = found.model_copy(update={"stands_for": (*found.stands_for, str(need.wanted))})
    cache.record(found)
    return found


def _best(job: Job, cache: Cache, present: dict[str, Toolchain]) -> Toolchain:
    source: Source = pkgutil.resolve_name(f"touchstone.toolchains.sources.{TOOLS[job.need.tool].source}")
    refusal = Unsolvable("no such version is published for this machine")
    for version in job.need.ranked(source.published(job))[:_MOST_TRIES]:
        if version in present:
            return present[version]
        folder = cache.folder(job.need.tool, version)
        folders.remove(folder)
        folder.mkdir()
        try:
            return _described(job, source.install(job, version, folder), version, folder)
        except Unsolvable as error:
            refusal = error
            folders.remove(folder)
    raise refusal


def _described(job: Job, program: Path, version: str, folder: Path) -> Toolchain:
    name = job.need.tool
    if not (found := machine.examine(name, program, job.hosts) if program.exists() else None):
        raise Unsolvable(f"version {version} does not start on this machine")
    interpreter = [str((folder / "bin/python").resolve())] if TOOLS[name].source == "pypi" else []
    variables = found.variables
    if name == "libpq":
        # What is linked to it must find it again when it is loaded.
        variables = {"LDFLAGS": f"-Wl,-rpath,{folder / 'lib'}"}
    return found.model_copy(
        update={"version": version, "readable": (str(folder), *interpreter), "variables": variables}
    )


def main() -> None:
    os.umask(0o022)
    code = 0
    try:
        print(_install(Request.model_validate_json(sys.stdin.read())).model_dump_json(), flush=True)
    except (Unsolvable, DownloadFailed, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        code = UNPUBLISHED if isinstance(error, Unsolvable) else FAILED
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(code)


if __name__ == "__main__":
    main()
