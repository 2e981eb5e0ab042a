"""Interpreters, compilers and servers, from conda-forge."""

import asyncio
import os
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler.exceptions import SolverError
from rattler.networking import RetryMiddleware

from touchstone.core.errors import TouchstoneError
from touchstone.system import http
from touchstone.toolchains.catalog import TOOLS
from touchstone.toolchains.sources.source import DownloadFailed, Job, Unsolvable

Result = TypeVar("Result")
_REQUEST_SECONDS = 900


def published(job: Job) -> list[str]:
    _check_reachable()
    found = _wait(_gateway(job).query([_channel()], _platforms(), TOOLS[job.need.tool].packages[:1], recursive=False))
    versions = {str(record.version) for records in found for record in records}
    return [version for version in versions if re.fullmatch(r"\d+(\.\d+)+", version)]


def install(job: Job, version: str, folder: Path) -> Path:
    tool = TOOLS[job.need.tool]
    first, *others = tool.packages
    specs = [f"{first} =={version}{' *_cp*' if first == 'python' else ''}", *others]
    machine = rattler.VirtualPackage.detect()
    records = _wait(rattler.solve([_channel()], specs, _gateway(job), _platforms(), virtual_packages=machine))
    if tool.runs_on:
        # Maven and Gradle would each bring a JDK of their own.
        records = [record for record in records if record.name.normalized == first]
    if unchecked := [record.file_name for record in records if not (record.sha256 or record.md5)]:
        raise DownloadFailed(f"the channel gives no hash for {unchecked[0]}")
    packages = job.scratch / "packages"
    _wait(rattler.install(records, folder, packages, execute_link_scripts=False, show_progress=False, client=_client()))
    places = (folder / place / tool.programs[0] for place in ("lib/dotnet", "bin"))
    return next(filter(Path.exists, places), folder / "bin" / tool.programs[0])


def _check_reachable() -> None:
    """rattler has one time limit for a whole download, so behind a firewall it would wait for many minutes."""
    address = _channel().base_url
    try:
        if address.startswith("http"):
            http.Server(dict).send("HEAD", f"{address.rstrip('/')}/noarch/repodata.json", {})
    except (http.Unreachable, TouchstoneError) as error:
        raise DownloadFailed(f"it cannot be reached: {error}") from None


def _wait(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        return asyncio.run(work)
    except SolverError as error:
        raise Unsolvable(str(error)) from None
    except Exception as error:  # rattler's errors have no class in common.
        raise DownloadFailed(str(error)) from None


def _channel() -> rattler.Channel:
    return rattler.Channel(os.environ.get("TOUCHSTONE_CONDA_FORGE_URL") or "conda-forge")


def _platforms() -> list[rattler.Subdir]:
    return [rattler.Subdir.current(), rattler.Subdir("noarch")]


def _client() -> rattler.Client:
    return rattler.Client([RetryMiddleware(2)], timeout=_REQUEST_SECONDS)


def _gateway(job: Job) -> rattler.Gateway:
    return rattler.Gateway(job.scratch / "index", client=_client())
