"""The fleet's image: a build context made from the installed package, and named by its content."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from touchstone import __version__
from touchstone.backends.generated import IGNORE_EVERYTHING, refuse_foreign
from touchstone.core.errors import Problem
from touchstone.system.resources import PACKAGE, resource

NAME = "touchstone"
CONTEXTS = ".touchstone-image"
_DIGEST_LENGTH = 12
_CONTEXT_NAME = re.compile(rf"[0-9a-f]{{{_DIGEST_LENGTH}}}(\.new)?")
_LITTER = {"__pycache__", ".DS_Store"}


@dataclass(frozen=True)
class Image:
    """`files` is the build context."""

    agent_clis: tuple[str, ...]
    files: Mapping[str, bytes]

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
        """Named by the digest, so that a newer Compose file can never build from an older context."""
        return f"{CONTEXTS}/{self.digest}"

    def is_written(self, folder: Path) -> bool:
        return _read_tree(folder / self.context) == self.files

    def write(self, folder: Path) -> None:
        """Write the context, in place of any earlier one."""
        contexts = folder / CONTEXTS
        contexts.mkdir(exist_ok=True)
        (contexts / ".gitignore").write_text(IGNORE_EVERYTHING)
        for earlier in contexts.iterdir():
            if _CONTEXT_NAME.fullmatch(earlier.name):
                shutil.rmtree(earlier)
        unfinished = contexts / f"{self.digest}.new"
        for name, content in self.files.items():
            (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
            (unfinished / name).write_bytes(content)
        unfinished.rename(folder / self.context)


def context_refusals(folder: Path) -> list[Problem]:
    contexts = folder / CONTEXTS
    if contexts.exists() and not contexts.is_dir():
        return refuse_foreign(contexts)
    return refuse_foreign(contexts / ".gitignore")


def _read_tree(root: Path, prefix: str = "") -> dict[str, bytes]:
    files = {file.relative_to(root): file for file in root.rglob("*") if file.is_file()}
    return {
        prefix + name.as_posix(): file.read_bytes() for name, file in files.items() if _LITTER.isdisjoint(name.parts)
    }
