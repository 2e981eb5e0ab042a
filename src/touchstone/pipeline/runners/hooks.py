"""Gets reports from Python's and JavaScript's runners, whatever script starts them.

The files in `resources/hooks` load into every Python or Node process of a gate through the environment. Each runner
that they find writes a file `report-*.jsonl` in `$TOUCHSTONE_REPORTS`, with these lines:

    {"runner": "pytest"}
    {"file": ABSOLUTE, "name": ..., "outcome": ..., "cause": ..., "error": ..., "stack": [ABSOLUTE], "output": ...}
    {"complete": true}

`stack` has the innermost file first. `$TOUCHSTONE_SELECTION`, if set, is a JSON file that holds `times`, `files`
by absolute path, and perhaps `vary_seed`, a value of `PYTHONHASHSEED` that repeats need not keep. With a selection, a
runner exits 0 when none of the tests is its own. The file `root`, in the copy of `resources/hooks`, holds the
repository's path.
"""

import json
import os
import shutil
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from touchstone.core import limits
from touchstone.core.answers import Value
from touchstone.pipeline.runners.report import OUTPUT_CHARACTERS, Case, Cause, Outcome, Report, Selection
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.system.resources import resource


class _Line(Value):
    runner: str = ""
    complete: bool = False
    file: str = ""
    name: str = ""
    outcome: Outcome | None = None
    cause: Cause | None = None
    error: str = ""
    stack: tuple[str, ...] = ()
    output: str = ""


def attach(command: Command, session: SandboxSession, selection: Selection | None) -> Command:
    hooks, present, repo = _copied_to(session), session.environment(command), session.repo.resolve()
    (hooks / "root").write_text(str(repo))
    env = {
        "TOUCHSTONE_REPORTS": str(session.out),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(hooks / "python"), present.get("PYTHONPATH")))),
        "NODE_OPTIONS": _node_options(present, hooks / "node/start.cjs"),
    }
    if selection:
        files = {str(repo / file): names for file, names in selection.files.items()}
        chosen: dict[str, object] = {"times": selection.times, "files": files}
        if (seed := selection.seed) and "PYTHONHASHSEED" not in present:
            env["PYTHONHASHSEED"] = str(seed.value)
            chosen["vary_seed"] = env["PYTHONHASHSEED"] if seed.varies else None
        (hooks / "selection.json").write_text(json.dumps(chosen))
        env["TOUCHSTONE_SELECTION"] = str(hooks / "selection.json")
    return replace(command, env={**command.env, **env})


def with_type_records(command: Command, session: SandboxSession, cache: Path, *, is_test: bool) -> Command:
    """Lets tsc keep in the build `cache` which declaration files have passed. A test gate's hook is `attach`'s."""
    env = {"TOUCHSTONE_TYPE_RECORDS": str(cache / "typescript")}
    if not is_test:
        env["NODE_OPTIONS"] = _node_options(session.environment(command), _copied_to(session) / "node/typescript.cjs")
    return replace(command, env={**command.env, **env})


def _copied_to(session: SandboxSession) -> Path:
    return Path(shutil.copytree(resource("hooks"), session.out / "hooks", copy_function=shutil.copyfile))


def _node_options(present: Mapping[str, str], hook: Path) -> str:
    return f"{present.get('NODE_OPTIONS', '')} --require {json.dumps(str(hook))}"


def read(session: SandboxSession, tracked: Container[str]) -> Report | None:
    """None if no hook met a runner. `tracked` are the repository's own files."""
    lines = list(_lines(session))
    runners, root = [line.runner for line in lines if line.runner], f"{session.repo.resolve()}/"
    cases = [
        Case(
            line.file.removeprefix(root),
            line.name.replace(root, "").replace(str(session.folder), ""),
            line.outcome,
            line.cause,
            line.error[:OUTPUT_CHARACTERS],
            next((path for file in line.stack if (path := file.removeprefix(root)) in tracked), ""),
            line.output[-OUTPUT_CHARACTERS:],
        )
        for line in lines
        if line.outcome
    ]
    is_complete = sum(line.complete for line in lines) >= len(runners)
    return Report(runners=tuple(sorted({*runners})), cases=tuple(cases), is_complete=is_complete) if runners else None


def _lines(session: SandboxSession) -> Iterator[_Line]:
    room = limits.REPORT_BYTES
    for file in sorted(session.out.glob("report-*.jsonl")):
        content = session.read(file, room) or b""
        room -= len(content)
        for text in content.splitlines():
            # A process that was killed may leave half a line.
            with suppress(ValidationError):
                yield _Line.model_validate_json(text)
