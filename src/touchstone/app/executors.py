"""Chooses where a loop's untrusted stages run."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from touchstone.app.access import Access
from touchstone.app.repository import Repository
from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.core.lazy import LazyModule
from touchstone.core.phase_graph import Phase
from touchstone.executors.local import Executor, LocalExecutor
from touchstone.ports.engine import Record

if TYPE_CHECKING:
    from touchstone.executors.ssh import executor as executor
else:
    executor = LazyModule("touchstone.executors.ssh.executor")


def open_executor(
    repository: Repository,
    loop: Loop,
    access: Access,
    engine_settings: Callable[[], EngineSettings],
    report: Callable[[str, Record], None],
    book: Callable[[str, Phase], None] = lambda *_: None,
) -> Executor:
    if ssh := repository.settings.execution.remote:
        return executor.SshExecutor(loop, ssh, access.mirror, engine_settings, report, book)
    return LocalExecutor(loop, access, repository.state.installed, engine_settings, report, book)
