"""Builds Codex's configuration and command line, and reads its output."""

import json

import tomlkit

from touchstone.engines.broker.server import Broker
from touchstone.engines.common import programs
from touchstone.engines.common.agent import SHELL_NOT_STARTED, AgentEngine, Launch, Report, Task, events
from touchstone.engines.common.documents import Document, table
from touchstone.ports.engine import ToolResult
from touchstone.ports.sandbox import SandboxSession
from touchstone.system.process import Completed

_TOKEN_VARIABLE = "TOUCHSTONE_BROKER_TOKEN"
_ANSWER_FILE = "answer.json"
_TOOL_ITEMS = ("command_execution", "file_change")
_BYTES_SHOWN = 40_000
_ALWAYS = ("exec", "--json", "--ephemeral", "--strict-config", "--ignore-rules", "--skip-git-repo-check")


class CodexEngine(AgentEngine):
    def launch(self, task: Task, session: SandboxSession, broker: Broker) -> Launch:
        home = session.home / ".codex"
        home.mkdir()
        (home / "config.toml").write_text(tomlkit.dumps(_configuration(task, session, broker)), encoding="utf-8")
        # OpenAI's strict mode allows no optional property.
        schema = {**task.schema, "required": list(table(task.schema, "properties"))}
        (home / "schema.json").write_text(json.dumps(schema), encoding="utf-8")
        arguments = [
            *_ALWAYS,
            *("--sandbox", self._sandbox(session)),
            *("--output-schema", str(home / "schema.json")),
            *("--output-last-message", str(session.out / _ANSWER_FILE)),
            *(("--model", self.settings.model) if self.settings.model else ()),
            *self.settings.extra_args,
            "-",
        ]
        return Launch(arguments, {"CODEX_HOME": str(home), _TOKEN_VARIABLE: broker.token})

    def _sandbox(self, session: SandboxSession) -> str:
        if session.confined:
            return "danger-full-access"  # Codex's own sandbox cannot start inside ours.
        return self.settings.sandbox

    def report(self, task: Task, session: SandboxSession, broker: Broker, done: Completed) -> Report:
        stream = events(done)
        # Each item's last event says how it stood when the run ended.
        items = {str(item.get("id")): item for event in stream if (item := table(event, "item"))}
        calls = [item for item in items.values() if item.get("type") in _TOOL_ITEMS]
        # Codex prints nothing about some calls that could not start, but the broker saw them asked for.
        no_tool_ran = bool(calls or broker.relay.tool_calls) and not any(map(_ran, calls))
        if done.ok:
            return Report(session.read(session.out / _ANSWER_FILE), None, no_tool_ran, list(map(_shown, calls)))
        said = table(stream[-1], "error").get("message") if stream else None
        cause = str(said or done.stderr.decode(errors="replace"))
        return Report(None, programs.exited("codex", done, cause), no_tool_ran)


def _shown(call: Document) -> ToolResult:
    """The event has a command's whole output, but the model gets only both ends of a long one."""
    output, half = str(call.get("aggregated_output", "")).encode(errors="replace"), _BYTES_SHOWN // 2
    if len(output) > _BYTES_SHOWN:
        output = output[:half] + b"\n" + output[-half:]
    return ToolResult(str(call.get("command", "")), output.decode(errors="replace"))


def _ran(call: Document) -> bool:
    """Whether a tool call started. Codex marks any non-zero exit as failed, and gives -1 if no process started."""
    code = call.get("exit_code")
    if call.get("status") == "failed" and isinstance(code, int):
        its_sandbox_failed = str(call.get("aggregated_output")).startswith("bwrap: ")
        return code > 0 and code not in SHELL_NOT_STARTED and not its_sandbox_failed
    return call.get("status") in ("completed", "in_progress")


def _configuration(task: Task, session: SandboxSession, broker: Broker) -> dict[str, object]:
    provider = {
        "name": "broker",
        "base_url": f"{broker.url}/v1",
        "wire_api": "responses",
        "env_key": _TOKEN_VARIABLE,
        "request_max_retries": 1,
        "stream_max_retries": 3,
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
        "projects": {str(session.repo.resolve()): {"trust_level": "untrusted"}},
        "model_providers": {"broker": provider},
    }
