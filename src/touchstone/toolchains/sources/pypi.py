"""Python's package managers, from their makers' wheels, each in an environment of its own."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import uv

from touchstone.toolchains.need import Need
from touchstone.toolchains.ranges import dotted, parse
from touchstone.toolchains.sources import conda
from touchstone.toolchains.sources.source import DownloadFailed, Job, Unsolvable

_OLDER_PYTHON = parse("3.10")


def published(job: Job) -> list[str]:
    """uv lists no versions, so this is the newest of the first range that has any."""
    need = job.need
    for low, high in (*(need.pin & need.wanted).spans, *need.wanted.spans[::-1], *need.acceptable.spans[::-1]):
        try:
            return re.findall(
                r"==([\d.]+)", _resolve(job, _own_python(), f">={dotted(low)},<{dotted(high)}", "--no-deps")
            )
        except Unsolvable:
            continue
    return []


def install(job: Job, version: str, folder: Path) -> Path:
    python = _own_python()
    try:
        locked = _resolve(job, python, f"=={version}", "--generate-hashes")
    except Unsolvable:
        # An old release has dependencies with no wheels for a new Python, and so gets one of its own.
        older = replace(job, need=Need("python", _OLDER_PYTHON))
        for newest in older.need.ranked(conda.published(older))[:1]:
            python = str(conda.install(older, newest, folder / "python"))
        locked = _resolve(job, python, f"=={version}", "--generate-hashes")
    _uv(job, "venv", "--allow-existing", "--python", python, str(folder))
    options = ("--require-hashes", "--only-binary", ":all:", "--compile-bytecode", "--link-mode", "copy")
    _uv(job, "pip", "install", "--python", str(folder / "bin/python"), *options, "-r", "-", stdin=locked)
    return folder / "bin" / job.need.tool


def _resolve(job: Job, python: str, versions: str, option: str) -> str:
    options = ("--python", python, "--only-binary", ":all:", "--no-header", "--no-annotate", option)
    try:
        return _uv(job, "pip", "compile", *options, "-", stdin=job.need.tool + versions)
    except DownloadFailed as error:
        if "No solution found" in str(error):
            raise Unsolvable(str(error)) from None
        raise


def _own_python() -> str:
    return os.path.realpath(sys.executable)


def _uv(job: Job, *arguments: str, stdin: str = "") -> str:
    env = {"UV_CACHE_DIR": str(job.scratch / "uv"), "UV_PYTHON_DOWNLOADS": "never", "UV_NATIVE_TLS": "true"}
    if index := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("PIP_INDEX_URL"):
        env["UV_DEFAULT_INDEX"] = index
    return job.run([uv.find_uv_bin(), "--quiet", *arguments], env, stdin)
