"""Any agent that speaks the Agent Client Protocol on its standard input and output."""

import shutil
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.server import Broker
from touchstone.engines.common import programs
from touchstone.engines.common.acp import ProtocolEngine
from touchstone.engines.common.agent import Launch, Task
from touchstone.engines.common.programs import Program
from touchstone.ports.sandbox import SandboxSession


class AcpEngine(ProtocolEngine):
    # The agent is unknown, so every known agent's settings are hidden: they could run code or redirect it.
    set_aside = (
        *(".env", ".mcp.json", ".claude", ".codex", ".cursor"),
        *(".gemini", ".opencode", "opencode.json", "opencode.jsonc"),
    )

    @property
    def pinned_model(self) -> str | None:
        """The model is fixed from the start, as the agent may run its commands without ever offering it a tool."""
        return self.settings.model

    def _find_program(self) -> Program:
        if not self.settings.argv:
            raise TouchstoneError("engine-missing", 'an "acp" engine needs argv, the agent to run')
        name = self.settings.argv[0]
        if "/" in name and not name.startswith("/"):
            message = f"the engine's program {name!r} is a relative path; give an absolute one, or a name on PATH"
            raise TouchstoneError("engine-missing", message)
        if not (found := shutil.which(name)):
            raise programs.not_found(name)
        return Program(Path(found).absolute(), programs.installation_of(Path(found).resolve()))

    def _readable(self) -> list[Path]:
        return [self._program.path, *super()._readable(), *programs.named_files(self.settings.argv or ())]

    def launch(self, task: Task, session: SandboxSession, broker: Broker) -> Launch:
        return Launch((self.settings.argv or [])[1:], broker.variables)
