"""Codex."""

import json

import tomlkit

from touchstone.config.schema import EngineSettings
from touchstone.engines import failures
from touchstone.engines.agent import AgentEngine, Launch, Report, Task, events
from touchstone.engines.broker.apis import OpenAi
from touchstone.engines.broker.endpoint import SILENCE_SECONDS, find_endpoint
from touchstone.engines.broker.server import Broker
from touchstone.engines.documents import table
from touchstone.engines.programs import find_program
from touchstone.sandbox.cell import Cell
from touchstone.system.process import Completed

_TOKEN_VARIABLE = "TOUCHSTONE_BROKER_TOKEN"
_ANSWER_FILE = "answer.json"
_TOOL_ITEMS = ("command_execution", "file_change")
_ALWAYS = ("exec", "--json", "--ephemeral", "--strict-config", "--ignore-rules", "--skip-git-repo-check")


class CodexEngine(AgentEngine):
    def __init__(self, settings: EngineSettings) -> None:
        endpoint = find_endpoint(OpenAi(), settings)
        super().__init__(settings, endpoint, find_program("codex"))

    def launch(self, task: Task, cell: Cell, broker: Broker) -> Launch:
        home = cell.home / ".codex"
        home.mkdir()
        (home / "config.toml").write_text(tomlkit.dumps(_configuration(task, cell, broker)), encoding="utf-8")
        (home / "schema.json").write_text(json.dumps(task.schema), encoding="utf-8")
        arguments = [
            *_ALWAYS,
            *("--sandbox", self._sandbox(task, cell)),
            *("--output-schema", str(home / "schema.json")),
            *("--output-last-message", str(cell.out / _ANSWER_FILE)),
            *(("--model", self.settings.model) if self.settings.model else ()),
            *self.settings.extra_args,
            "-",
        ]
        return Launch(arguments, {"CODEX_HOME": str(home), _TOKEN_VARIABLE: broker.token})

    def _sandbox(self, task: Task, cell: Cell) -> str:
        if cell.confined:
            return "danger-full-access"  # Codex's own sandbox cannot start inside ours.
        return self.settings.sandbox if task.writes else "read-only"

    def report(self, task: Task, cell: Cell, broker: Broker, done: Completed) -> Report:
        stream = events(done)
        items = [table(event, "item") for event in stream if event.get("type") == "item.completed"]
        outcomes = [item.get("status") for item in items if item.get("type") in _TOOL_ITEMS]
        # Codex prints nothing about a call that could not start, but the broker saw it asked for.
        every_tool_failed = bool(outcomes or broker.relay.tool_calls) and "completed" not in outcomes
        if done.ok:
            return Report(cell.read(cell.out / _ANSWER_FILE), None, every_tool_failed)
        said = table(stream[-1], "error").get("message") if stream else None
        cause = str(said or done.stderr.decode(errors="replace"))
        return Report(None, failures.exited("codex", done, cause), every_tool_failed)


def _configuration(task: Task, cell: Cell, broker: Broker) -> dict[str, object]:
    provider = {
        "name": "broker",
        "base_url": f"{broker.url}/v1",
        "wire_api": "responses",
        "env_key": _TOKEN_VARIABLE,
        "request_max_retries": 1,
        "stream_max_retries": 3,
        # If Codex gave up first, its retry would wait for the abandoned reply, and both would be paid for.
        "stream_idle_timeout_ms": (SILENCE_SECONDS + 10) * 1000,
    }
    return {
        "model_provider": "broker",
        "model_reasoning_effort": task.effort,
        "approval_policy": "never",
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        # A login shell would replace PATH, and lose the toolchains.
        "allow_login_shell": False,
        "analytics": {"enabled": False},
        "agents": {"enabled": False},
        "skills": {"include_instructions": False},
        "shell_environment_policy": {"exclude": [_TOKEN_VARIABLE]},
        "features": dict.fromkeys(("plugins", "apps", "hooks", "unbounded_connection_retries"), False),
        "projects": {str(cell.repo.resolve()): {"trust_level": "untrusted"}},
        "model_providers": {"broker": provider},
    }
