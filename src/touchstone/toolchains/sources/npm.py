"""JavaScript's package managers, from their makers' packages. npm fetches them, and so follows the user's .npmrc."""

import json
import os
import platform
import re
import ssl
import sys
from pathlib import Path

from touchstone.toolchains.catalog import TOOLS
from touchstone.toolchains.ranges import release
from touchstone.toolchains.sources.source import DownloadFailed, Job

_SILENT_SECONDS = 60
_BERRY = "@yarnpkg/cli-dist"


def published(job: Job) -> list[str]:
    listed = json.loads(_npm(job, "view", _package(job.need.tool, job.need.pin.spans[0][0][0]), "versions", "--json"))
    # npm gives a single version without a list.
    return re.findall(r'"(\d+\.\d+\.\d+)"', json.dumps(listed))


def install(job: Job, version: str, folder: Path) -> Path:
    name = job.need.tool
    package = _package(name, release(version)[0])
    (folder / "package.json").write_text("{}")
    options = ("--ignore-scripts", "--no-audit", "--no-fund", "--engine-strict=false", "--global=false", "--bin-links")
    _npm(job, "install", "--prefix", str(folder), *options, f"{package}@{version}")
    modules = folder / "node_modules"
    if name == "bun":
        (modules / ".bin").mkdir(exist_ok=True)
        for program in (*TOOLS[name].programs, *TOOLS[name].also):
            (modules / ".bin" / program).unlink(missing_ok=True)
            (modules / ".bin" / program).symlink_to(modules / package / "bin/bun")
    # From version 12, pnpm's install script would put the machine's own program in place.
    for native in modules.glob("@pnpm/exe.*/pnpm"):
        if "musl" not in native.parent.name:
            native.replace(modules / "pnpm/pnpm")
    return modules / ".bin" / name


def _package(name: str, major: int) -> str:
    if name == "bun":
        is_arm = platform.machine() in ("arm64", "aarch64")
        return f"@oven/bun-{sys.platform}-{'aarch64' if is_arm else 'x64-baseline'}"
    return _BERRY if name == "yarn" and major > 1 else name


def _npm(job: Job, *arguments: str) -> str:
    (node,) = job.hosts
    if "npm" not in node.programs:
        raise DownloadFailed(f"{node.programs['node']} has no npm beside it")
    path = os.pathsep.join([str(Path(node.programs["node"]).parent), *os.get_exec_path()])
    settings = {"cache": str(job.scratch / "npm"), "update_notifier": "false", "fetch_retries": "1", "umask": "022"}
    settings["fetch_timeout"] = str(_SILENT_SECONDS * 1000)
    env = {"PATH": path} | {f"npm_config_{key}": value for key, value in settings.items()}
    if certificates := os.environ.get("NODE_EXTRA_CA_CERTS") or ssl.get_default_verify_paths().cafile:
        # Node alone would not trust an authority that the system does.
        env["NODE_EXTRA_CA_CERTS"] = certificates
    return job.run([node.programs["npm"], *arguments], env)
