"""The base class of engines that speak the Agent Client Protocol, through a client that runs in the sandbox."""

import importlib.util
import json
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.server import Broker
from touchstone.engines.common import programs
from touchstone.engines.common.agent import SHELL_NOT_STARTED, AgentEngine, Report, Task, events
from touchstone.engines.common.documents import Document, table, tables
from touchstone.engines.common.programs import RESULT_VARIABLE
from touchstone.ports import engine_answers
from touchstone.ports.engine import ToolResult
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.system import templates
from touchstone.system.process import Completed

_CLIENT = Path(__file__).with_name("acp_client.py")
_START = "import runpy, sys; sys.path.append(sys.argv[1]); runpy.run_path(sys.argv[2], run_name='__main__')"
_ANSWER_FILE = "touchstone-answer.json"
_POLL_SECONDS = 0.1
_NO_SUCH_FILE = re.compile("file not found|no such file|does not exist", re.IGNORECASE)


class ToolCall(NamedTuple):
    """`given` is everything that the model passed. `result` is None for a tool that shows no file, such as an edit."""

    given: str
    started: bool
    result: ToolResult | None


class ProtocolEngine(AgentEngine):
    set_aside: Sequence[str] = ()
    """Names in the repository's root that the agent must not find."""
    own_record = record_line = ""
    """For an agent that keeps more than it reports: a glob in its home folder, and a pattern for the wanted lines."""

    def _run(self, task: Task, prompt: str, session: SandboxSession, broker: Broker) -> Completed:
        launch, answer, stop = self.launch(task, session, broker), session.out / _ANSWER_FILE, session.home / ".stop"
        hidden = [name for name in self.set_aside if os.path.lexists(session.repo / name)]
        reminder = templates.render(
            "answer-file.md.j2", file=answer, variable=RESULT_VARIABLE, schema=json.dumps(task.schema), hidden=hidden
        )
        job = {
            "argv": [*self._program.argv, *launch.arguments, *self.settings.extra_args],
            "repo": str(session.repo),
            "start_in": str(session.out),
            "set_aside": [str(session.repo / name) for name in hidden],
            # Agents take a prompt that starts with a slash for one of their own commands.
            "prompt": f"Your task:\n\n{prompt}\n\n{reminder}".encode(errors="replace").decode(),
            "reminder": f"The file for your answer is missing, or does not hold a JSON object.\n\n{reminder}",
            "own_record": self.own_record,
            "record_line": self.record_line,
            "answer": str(answer),
            "stop": str(stop),
        }
        libraries = _libraries()
        command = Command(
            [sys.executable, "-I", "-c", _START, str(libraries), str(_CLIENT)],
            self.settings.timeout_seconds,
            env={**launch.env, RESULT_VARIABLE: str(answer)},
            stdin=json.dumps(job).encode(),
            port=broker.port,
            readable=[libraries, _CLIENT, *self._readable()],
        )
        with _stopping_with(broker, stop):
            return session.run(command)

    def _readable(self) -> list[Path]:
        return self._program.readable

    def report(self, task: Task, session: SandboxSession, broker: Broker, done: Completed) -> Report:
        stream = events(done)
        if failure := self._ending(stream, done):
            return Report(None, failure, no_tool_ran=False)
        calls = self.tool_calls(stream)
        # Writing the answer is no evidence that anything was examined.
        work = [call for call in calls if _ANSWER_FILE not in call.given and RESULT_VARIABLE not in call.given]
        return Report(
            (session.read(session.out / _ANSWER_FILE) or b"").strip(),
            None,
            bool(work) and not any(call.started for call in work),
            [call.result for call in calls if call.result],
        )

    def tool_calls(self, stream: Sequence[Document]) -> list[ToolCall]:
        return [_reported(event) for event in stream if event.get("type") == "tool_call"]

    def _ending(self, stream: Sequence[Document], done: Completed) -> TouchstoneError | None:
        name, stderr = self.settings.name, done.stderr.decode(errors="replace")
        last = next((event for event in reversed(stream) if event.get("type") in ("end", "error", "exit")), {})
        if last.get("type") == "error":
            return TouchstoneError("engine-failed", f"{name} failed: {programs.excerpt(str(last.get('message')))}")
        if last.get("type") != "end" or not done.ok:
            return programs.exited(name, done._replace(code=last.get("code", done.code)), stderr)
        if (reason := str(last.get("stop_reason"))) != "end_turn":
            return engine_answers.inconclusive(f"{name} stopped before it had finished ({programs.excerpt(reason)})")
        return None


def _libraries() -> Path:
    """The folder that holds the protocol's library. The runner does not import it, which takes a second."""
    spec = importlib.util.find_spec("acp")
    assert spec and spec.origin
    return Path(spec.origin).parents[1]


@contextmanager
def _stopping_with(broker: Broker, file: Path) -> Iterator[None]:
    """Writes to `file` once the broker has stopped, as these agents would retry its refusal for minutes."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            if broker.relay.stop_reason:
                opened.write(b"stop")
                return

    # It is opened before the agent runs, so no link can lead the write elsewhere.
    with file.open("xb", buffering=0) as opened:
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()


def _reported(call: Document) -> ToolCall:
    output = "\n".join(str(table(part, "content").get("text", "")) for part in tables(call, "content"))
    return tool_call(call, output, table(table(call, "rawOutput"), "metadata").get("exit"))


def tool_call(call: Document, output: str, exit_code: object) -> ToolCall:
    """Reads a call in the protocol's form, for which the model was shown `output`."""
    arguments, kind, status = table(call, "rawInput"), str(call.get("kind")), call.get("status")
    paths = [str(place.get("path")) for place in tables(call, "locations")]
    command = str(arguments.get("command") or call.get("title", ""))
    # A tool that finds no such file has run.
    has_looked = kind == "read" and bool(_NO_SUCH_FILE.search(output))
    started = has_looked or (status in ("completed", "in_progress") and exit_code not in SHELL_NOT_STARTED)
    shown = {"execute": command, "read": " ".join(paths) or command}.get(kind)
    result = ToolResult(shown, output) if shown and status == "completed" else None
    return ToolCall(json.dumps([command, paths, arguments]), started, result)
