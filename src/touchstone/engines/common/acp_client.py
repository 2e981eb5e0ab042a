"""A client of the Agent Client Protocol. It runs as a script in the sandbox, and so imports nothing of Touchstone.

It reads a job from standard input, holds one session with the agent, and prints what happened as JSON lines. It
offers the agent no files and no terminal. The runner trusts its output no more than the agent's.
"""

import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

_POLL_SECONDS = 0.1
_MESSAGE_BYTES = 64 << 20


def emit(kind: str, /, **fields: object) -> None:
    sys.stdout.write(json.dumps({"type": kind, **fields}) + "\n")
    sys.stdout.flush()


class Client:
    """Allows every tool call, as the sandbox is the limit. Prints each call once, since updates repeat its output."""

    def __init__(self) -> None:
        self._calls: dict[str, dict[str, Any]] = {}
        self._words: list[str] = []

    async def request_permission(
        self, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        for kind in ("allow_once", "allow_always"):
            if option := next((each for each in options if each.kind == kind), None):
                allowed = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def session_update(self, update: object, **_: object) -> None:
        if isinstance(update, schema.AgentMessageChunk) and isinstance(update.content, schema.TextContentBlock):
            self._words.append(update.content.text)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._print_words()
            call = self._calls.setdefault(update.tool_call_id, {})
            call |= update.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"session_update"})
            if update.status in ("completed", "failed"):
                emit("tool_call", **self._calls.pop(update.tool_call_id))

    def print_unfinished(self) -> None:
        self._print_words()
        while self._calls:
            emit("tool_call", **self._calls.popitem()[1])

    def _print_words(self) -> None:
        if self._words:
            emit("message", text="".join(self._words))
            self._words.clear()


@contextmanager
def set_aside(paths: list[str]) -> Iterator[None]:
    """Takes files out of the repository, then puts them back in place of whatever has their names by then."""
    folder = Path(tempfile.mkdtemp(dir=Path.home()))
    moved = {path: shutil.move(path, folder / Path(path).name) for path in paths}
    try:
        yield
    finally:
        for path, aside in moved.items():
            if os.path.lexists(path):
                shutil.move(path, f"{aside}.replaced")
            shutil.move(aside, path)


def has_answered(file: Path) -> bool:
    try:
        return file.is_file() and isinstance(json.loads(file.read_bytes().decode("utf-8-sig", "replace")), dict)
    except (OSError, ValueError, RecursionError):
        return False


def print_own_record(files: str, wanted: str) -> None:
    for file in sorted(Path.home().glob(files)) if files else ():
        with file.open(encoding="utf-8", errors="replace", newline="\n") as lines:
            for line in filter(re.compile(wanted).match, lines):
                emit("own_record", line=line)


async def converse(job: dict[str, Any], agent: acp.Agent) -> None:
    await agent.initialize(acp.PROTOCOL_VERSION, schema.ClientCapabilities())
    session = await agent.new_session(cwd=job["repo"], mcp_servers=[])
    for text in (job["prompt"], job["reminder"]):
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=text)]
        reply = await agent.prompt(session_id=session.session_id, prompt=blocks)
        if reply.stop_reason != "end_turn" or has_answered(Path(job["answer"])):
            break
    print_own_record(job["own_record"], job["record_line"])
    emit("end", stop_reason=reply.stop_reason)


async def told_to_stop(file: Path) -> None:
    while not file.stat().st_size:
        await asyncio.sleep(_POLL_SECONDS)


async def run(job: dict[str, Any]) -> None:
    client = Client()
    # Not in the repository: a program may read settings, and run code, from the folder that it starts in.
    async with acp.spawn_agent_process(
        cast("acp.Client", client),
        *job["argv"],
        env=os.environ,
        cwd=job["start_in"],
        transport_kwargs={"limit": _MESSAGE_BYTES, "shutdown_timeout": 0.5},
    ) as (agent, process):
        conversation = asyncio.create_task(converse(job, agent))
        stop = asyncio.create_task(told_to_stop(Path(job["stop"])))
        await asyncio.wait([conversation, stop], return_when=asyncio.FIRST_COMPLETED)
        client.print_unfinished()
        error = conversation.exception() if conversation.done() else None
        conversation.cancel()
        stop.cancel()
    if isinstance(error, acp.RequestError):
        emit("error", message=f"{error} {json.dumps(error.data) if error.data else ''}")
    elif isinstance(error, ConnectionError):
        emit("exit", code=process.returncode)
    elif error:
        emit("error", message=str(error) or type(error).__name__)


def main() -> None:
    job = json.load(sys.stdin)
    try:
        with set_aside(job["set_aside"]):
            asyncio.run(run(job))
    except OSError as error:
        emit("error", message=str(error))


if __name__ == "__main__":
    main()
