"""An image: a build context made from the installed package, and named by its content."""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from touchstone import __version__
from touchstone.core.catalog import AGENTS
from touchstone.core.errors import Problem
from touchstone.deploy.generated import IGNORE_EVERYTHING, refuse_foreign
from touchstone.deploy.images.installer_source import installer_files
from touchstone.system.resources import PACKAGE, resource

NAME = "touchstone"
CONTEXTS = ".touchstone-image"
NETWORK_VARIABLE = "TOUCHSTONE_BUILD_NETWORK"
_DIGEST_LENGTH = 12
_CONTEXT_NAME = re.compile(rf"[0-9a-f]{{{_DIGEST_LENGTH}}}(\.new)?")
_IGNORED = {"__pycache__", ".DS_Store"}


@dataclass(frozen=True)
class Image:
    """The agent CLIs to install, and the build context's files by path."""

    agent_clis: tuple[str, ...]
    files: Mapping[str, bytes]
    installs_toolchains: bool = False

    @classmethod
    def of_installed_package(cls, agent_clis: Iterable[str]) -> "Image":
        images = resource("images")
        files = {
            **_read_tree(images),
            **_read_tree(PACKAGE, "touchstone/"),
            **_read_tree(images, "touchstone/resources/images/"),
            **_read_tree(resource("templates"), "touchstone/resources/templates/"),
        }
        return cls(tuple(sorted(set(agent_clis))), files)

    @property
    def build_arguments(self) -> dict[str, str]:
        """The CLIs from npm have an argument of their own, so that adding one keeps the layer of the others."""
        from_npm = [name for name in self.agent_clis if AGENTS[name].npm_package]
        arguments = {"AGENT_CLIS": " ".join(name for name in self.agent_clis if name not in from_npm)}
        return arguments | ({"NPM_AGENT_CLIS": " ".join(from_npm)} if from_npm else {})

    @property
    def uses_mirrors(self) -> bool:
        return self.installs_toolchains or any(AGENTS[name].npm_package for name in self.agent_clis)

    @cached_property
    def installer(self) -> dict[str, bytes]:
        return installer_files(self.files)

    @cached_property
    def digest(self) -> str:
        listing = "".join(
            f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in sorted(self.files.items())
        )
        return hashlib.sha256(listing.encode()).hexdigest()[:_DIGEST_LENGTH]

    @property
    def tag(self) -> str:
        return "-".join((__version__, *self.agent_clis, self.digest))

    @property
    def context(self) -> str:
        """The context's folder. It is named by the digest, so a newer Compose file never builds an older context."""
        return f"{CONTEXTS}/{self.digest}"

    def is_written(self, folder: Path) -> bool:
        return _read_tree(folder / self.context) == self.files

    def write(self, folder: Path) -> None:
        contexts = folder / CONTEXTS
        contexts.mkdir(exist_ok=True)
        (contexts / ".gitignore").write_text(IGNORE_EVERYTHING)
        unfinished = contexts / f"{self.digest}.new"
        for earlier in filter(Path.exists, (unfinished, folder / self.context)):
            shutil.rmtree(earlier)
        for name, content in self.files.items():
            (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
            (unfinished / name).write_bytes(content)
        # COPY keeps modes, and the umask must not decide what a gate can read.
        for path in unfinished.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        unfinished.rename(folder / self.context)


def write_contexts(folder: Path, images: Sequence[Image]) -> None:
    """Writes these images' build contexts, and deletes any others."""
    wanted = {image.digest for image in images}
    for earlier in (folder / CONTEXTS).glob("*"):
        if _CONTEXT_NAME.fullmatch(earlier.name) and earlier.name not in wanted:
            shutil.rmtree(earlier)
    for image in images:
        if not image.is_written(folder):
            image.write(folder)


def context_refusals(folder: Path) -> list[Problem]:
    contexts = folder / CONTEXTS
    if contexts.exists() and not contexts.is_dir():
        return refuse_foreign(contexts)
    return refuse_foreign(contexts / ".gitignore")


def _read_tree(root: Path, prefix: str = "") -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    pending = [(str(root), prefix)] if root.is_dir() else []
    for folder, inside in pending:
        for entry in os.scandir(folder):
            if entry.name not in _IGNORED and entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, f"{inside}{entry.name}/"))
            elif entry.name not in _IGNORED and entry.is_file():
                with io.FileIO(entry.path) as file:
                    files[inside + entry.name] = file.read()
    return files
