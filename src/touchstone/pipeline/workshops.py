"""Chooses where a loop's untrusted stages run."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from touchstone.config.pipeline_schema import Phase
from touchstone.config.schema import EngineSettings
from touchstone.core.lazy import LazyModule
from touchstone.engines.base import Record
from touchstone.pipeline.access import Access
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.repository import Repository
from touchstone.pipeline.workshop import LocalWorkshop, Workshop

if TYPE_CHECKING:
    from touchstone.pipeline.ssh import workshop
else:
    workshop = LazyModule("touchstone.pipeline.ssh.workshop")


def open_workshop(
    repository: Repository,
    loop: Loop,
    access: Access,
    engine_settings: Callable[[], EngineSettings],
    report: Callable[[str, Record], None],
    book: Callable[[str, Phase], None] = lambda *_: None,
) -> Workshop:
    if ssh := repository.settings.execution.remote:
        return workshop.SshWorkshop(loop, ssh, access.mirror, engine_settings, report, book)
    return LocalWorkshop(loop, access, repository.state.installed, engine_settings, report, book)
