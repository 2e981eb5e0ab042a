"""Chooses where a loop's untrusted stages run."""

from collections.abc import Callable

from touchstone.config.schema import EngineSettings
from touchstone.engines.base import Record
from touchstone.pipeline.access import Access
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.repository import Repository
from touchstone.pipeline.workshop import LocalWorkshop, Workshop


def open_workshop(
    repository: Repository,
    loop: Loop,
    access: Access,
    engine_settings: Callable[[], EngineSettings],
    report: Callable[[str, Record], None],
) -> Workshop:
    return LocalWorkshop(loop, access, repository.state.installed, engine_settings, report)
