"""Learns what every member's repository adds to its image."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.config.locate import CONFIG_NAME
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import first_few
from touchstone.deploy.images.record import Additions, read_record, record_path, write_record
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member

if TYPE_CHECKING:
    from touchstone.deploy.images import reading
else:
    reading = LazyModule("touchstone.deploy.images.reading")

_NAMED = 3
_NO_CODE = {CONFIG_NAME, ".touchstone", ".git"}


@dataclass(frozen=True)
class Survey:
    by_slug: Mapping[str, Additions]
    warnings: list[Problem]
    file: Path
    recorded: Mapping[str, Additions]

    @property
    def changed(self) -> list[str]:
        """The members whose needs are not those of the last sync."""
        return [slug for slug, found in self.by_slug.items() if found != self.recorded.get(slug, Additions())]

    def keep(self) -> None:
        write_record(self.file, self.by_slug)


def survey(project: Project, release: str) -> Survey:
    file = record_path(project.path)
    recorded = read_record(file)
    members = [member for member in project.members if member.toolchain.automatic and not member.toolchain.prebuilt]
    readable = [member for member in members if _may_have_code(member)]
    results = reading.read_all(readable, release) if readable else {}
    found: dict[str, Additions] = {}
    for member in members:
        if isinstance(result := results.get(member.slug), Additions):
            found[member.slug] = result
        elif member.slug in recorded and (result or not member.settings.target):
            found[member.slug] = recorded[member.slug]
        else:
            found[member.slug] = reading.of_settings(member) if member.settings.target else Additions()
    failures = {slug: result for slug, result in results.items() if not isinstance(result, Additions)}
    return Survey(found, list(_warnings(failures, recorded)), file, recorded)


def _may_have_code(member: Member) -> bool:
    try:
        return member.checkout is None or not _NO_CODE.issuperset(os.listdir(member.checkout))  # noqa: PTH208
    except OSError:
        return False


def _warnings(failures: Mapping[str, Exception], recorded: Mapping[str, Additions]) -> Iterator[Problem]:
    """One for each cause, since a missing token stops every member."""
    groups = defaultdict(list)
    for slug, error in failures.items():
        groups[error.code if isinstance(error, TouchstoneError) else "", slug in recorded].append(slug)
    for (_, is_recorded), slugs in groups.items():
        source = "keeps the toolchains of the last sync" if is_recorded else "gets no toolchain of its own"
        message = (
            f"{first_few(slugs, _NAMED)} could not be read, so the image {source}, "
            f"and a run installs any that it lacks: {failures[slugs[0]]}"
        )
        yield Problem("toolchains-unread", message, "warning")
