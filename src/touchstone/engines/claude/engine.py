"""Builds Claude Code's command line, and reads its output."""

import json
import re
from collections.abc import Iterator, Sequence

from touchstone.core.catalog import ANTHROPIC
from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.server import Broker
from touchstone.engines.claude.login import TOKEN_VARIABLE
from touchstone.engines.common import programs
from touchstone.engines.common.agent import SHELL_NOT_STARTED, AgentEngine, Launch, Report, Task, events
from touchstone.engines.common.documents import Document, table, tables
from touchstone.ports import engine_answers
from touchstone.ports.engine import ToolResult
from touchstone.ports.sandbox import SandboxSession
from touchstone.system.process import Completed

_TOOLS = "Bash,Edit,Write,Read,Glob,Grep"
_ANSWERED = re.compile("(<tool_use_error>)?((File|Path|Directory) does not exist|EISDIR|File content .* exceeds)")
_ALWAYS = (
    *("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
    # With any settings source enabled, a repository's settings can run hooks and redirect the endpoint.
    *("--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"),
    # Unlike bypassPermissions, this mode also works as root.
    *("--permission-mode", "dontAsk"),
)


class ClaudeEngine(AgentEngine):
    def launch(self, task: Task, session: SandboxSession, broker: Broker) -> Launch:
        # The variable tells Claude Code which kind of request to make.
        variable = TOKEN_VARIABLE if self.settings.auth == "subscription" else ANTHROPIC.key_variable
        # Keeps the repository's own tests from finding the token and spending the budget.
        shell_setup = session.home / "shell-setup.sh"
        with shell_setup.open("x") as file:
            file.write(f"unset {variable} {ANTHROPIC.url_variable}\n")
        env = {
            ANTHROPIC.url_variable: broker.url,
            variable: broker.token,
            "CLAUDE_ENV_FILE": str(shell_setup),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "2",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            # After its answer it would wait for a background command, and then start a turn that replaces the answer.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            # The broker is silent until a reply is whole. If the CLI gave up and asked again, both would be paid for.
            "API_TIMEOUT_MS": str(self.settings.timeout_seconds * 1000),
            "API_FORCE_IDLE_TIMEOUT": "0",
            "BASH_MAX_TIMEOUT_MS": str(self.settings.timeout_seconds * 1000),
        }
        return Launch([*_ALWAYS, *self._options(task), *self.settings.extra_args], env)

    def _options(self, task: Task) -> Iterator[str]:
        yield from ("--json-schema", json.dumps(task.schema), "--effort", task.effort)
        yield from ("--tools", _TOOLS, "--allowedTools", _TOOLS)
        if self.settings.model:
            yield from ("--model", self.settings.model)

    def report(self, task: Task, session: SandboxSession, broker: Broker, done: Completed) -> Report:
        stream = events(done)
        result = next((event for event in reversed(stream) if event.get("type") == "result"), {})
        answer = table(result, "structured_output")
        return Report(
            json.dumps(answer).encode() if answer else None,
            _failure(done, result),
            _no_tool_ran(stream),
            list(_shown(stream)),
        )


def _failure(done: Completed, result: Document) -> TouchstoneError | None:
    cause = str(result.get("errors") or result.get("result") or done.stderr.decode(errors="replace"))
    api_failed = result.get("api_error_status") or result.get("terminal_reason") == "api_error"
    if result.get("is_error") and (done.ok or not api_failed):
        return engine_answers.inconclusive(f"claude reported an error: {programs.excerpt(cause)}")
    return None if done.ok else programs.exited("claude", done, cause)


def _blocks(stream: Sequence[Document]) -> list[Document]:
    return [block for event in stream for block in tables(table(event, "message"), "content")]


def _shown(stream: Sequence[Document]) -> Iterator[ToolResult]:
    """The results of Read and Bash. Of a long output, a result holds only the part that the model got."""
    calls = {}
    for block in _blocks(stream):
        if block.get("name") in ("Read", "Bash"):
            given = table(block, "input")
            calls[str(block.get("id"))] = str(given.get("file_path") or given.get("command"))
        elif call := calls.get(str(block.get("tool_use_id"))):
            parts = [part.get("text") for part in tables(block, "content")] or [block.get("content")]
            yield ToolResult(call, "\n".join(map(str, parts)))


def _no_tool_ran(stream: Sequence[Document]) -> bool:
    blocks = _blocks(stream)
    answers = [block.get("id") for block in blocks if block.get("name") == "StructuredOutput"]
    results = [block for block in blocks if "tool_use_id" in block and block["tool_use_id"] not in answers]
    return bool(results) and not any(map(_ran, results))


def _ran(result: Document) -> bool:
    """Whether a tool call started. Claude Code also marks a non-zero exit or a missing file as an error."""
    text = str(result.get("content"))
    if exited := re.match(r"Exit code (\d+)", text):
        return int(exited[1]) not in SHELL_NOT_STARTED
    return not result.get("is_error") or bool(_ANSWERED.match(text))
