"""What the Docker engine builds again after an upgrade of Touchstone."""

import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks import fixtures
from benchmarks.container import docker_engine
from benchmarks.subject import Measure, Sample, Subject
from touchstone.system.resources import PACKAGE, resource

_BUILD_SECONDS = 1800
_PROJECT = """version = 1
name = "upgraded"
[defaults.engine]
name = "claude"
[defaults.loop.code]
brief = "builtin:code-audit"
[member."acme/web"]
path = "web"
image = { packages = ["make"], dockerfile = "Dockerfile" }
"""
_FILES = {
    "touchstone-project.toml": _PROJECT,
    "Dockerfile": "FROM touchstone\nRUN node=$(echo /opt/toolchains/node-*/bin/node) && $node --version > /node\n",
    "web/package.json": '{"scripts": {"test": "node --test"}}',
    "web/package-lock.json": '{"lockfileVersion": 3, "packages": {}}',
}
_KINDS = ("apt-get install", "AGENT_CLIS", "in_image", "node --version")
_OWN = re.compile(r"runtime\.txt|compileall")


def repeated_installs(subject: Subject) -> Measure:
    """Compose builds a fleet with an agent CLI, a Debian package, a toolchain and a Dockerfile, before and after."""
    folder = subject.folder / "upgraded"
    fixtures.write(folder, _FILES)
    before = _installed_copy(subject.folder / "before")
    after = _next_release(shutil.copytree(before, subject.folder / "after"))
    with docker_engine() as client:
        present = {tag for image in client.images.list("touchstone") for tag in image.tags}
        built: list[str] = []
        try:
            _build(folder, before, built)
            log = _build(folder, after, built)
        finally:
            for image in client.images.list("touchstone"):
                for tag in set(image.tags) & set(built) - present:
                    client.api.remove_image(tag, noprune=True)
    steps = list(_commands(log))
    others = [(command, cached) for command, cached in steps if not _OWN.search(command)]
    is_complete = all(any(kind in command for command, _ in others) for kind in _KINDS)
    if not is_complete or all(cached for _, cached in steps):
        raise SystemExit(f"the upgrade was not built:\n{log}")
    repeated = Sample(sum(not cached for _, cached in others))
    return lambda: repeated


def _installed_copy(folder: Path) -> Path:
    shutil.copytree(PACKAGE, folder / "touchstone", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("images", "templates"):
        shutil.copytree(resource(name), folder / "touchstone/resources" / name, dirs_exist_ok=True)
    return folder


def _next_release(folder: Path) -> Path:
    """Changes the version, a module, the entry point and the lock, each to text that no build has cached."""
    package, note = folder / "touchstone", f"# {uuid.uuid4()}\n"
    for name in ("cli/main.py", "resources/images/entrypoint.sh", "resources/images/requirements/runtime.txt"):
        (package / name).write_text((package / name).read_text() + note)
    (package / "__init__.py").write_text('__version__ = "99.0.0"\n')
    return folder


def _build(folder: Path, release: Path, built: list[str]) -> str:
    """The builder's output. The images' names are added to `built`."""
    environment = {**os.environ, "PYTHONPATH": str(release), "DOCKER_BUILDKIT": "0"}

    def call(*command: str) -> str:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=_BUILD_SECONDS
        )
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    call(sys.executable, "-m", "touchstone", "sync", "--compose")
    services = yaml.safe_load(call("docker", "compose", "config"))["services"]
    built += [service["image"] for service in services.values()]
    return "".join(call("docker", "compose", "build", name) for name in services if "build" in services[name])


def _commands(log: str) -> Iterator[tuple[str, bool]]:
    """Each RUN step, and whether the builder took it from its cache."""
    for step in re.split(r"^Step \d+/\d+ : ", log, flags=re.MULTILINE):
        if step.startswith("RUN"):
            yield step.partition("\n")[0], "---> Using cache" in step
