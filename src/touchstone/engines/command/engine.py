"""Any program as the engine: a linter's fixer, a codemod, another agent."""

import shutil
from collections.abc import Mapping, Sequence

from touchstone.config.schema import EngineSettings
from touchstone.core.answers import Finding, NothingFound, Verdict
from touchstone.core.errors import TouchstoneError
from touchstone.engines.common import programs
from touchstone.engines.common.programs import RESULT_VARIABLE
from touchstone.ports import engine_answers
from touchstone.ports.engine import Record
from touchstone.ports.sandbox import Command, SandboxSession


class CommandEngine:
    def __init__(self, settings: EngineSettings) -> None:
        if not settings.argv:
            raise TouchstoneError("engine-missing", 'a "command" engine needs argv, the program to run')
        self._argv = settings.argv
        self._review_argv = settings.review_argv or []
        self._timeout = settings.timeout_seconds
        for program in (self._argv[0], *self._review_argv[:1]):
            _require(program)
        self._brokered = None
        if settings.spec.metered:
            from touchstone.engines.command.brokered import Brokered  # noqa: PLC0415 - prices load slowly

            self._brokered = Brokered(settings)

    @property
    def can_review(self) -> bool:
        return bool(self._review_argv)

    def audit(self, prompt: str, session: SandboxSession, record: Record) -> Finding | NothingFound | None:
        if answer := self._run(self._argv, prompt, engine_answers.FINDING_SCHEMA, session, record):
            return engine_answers.parse_finding(answer, f"${RESULT_VARIABLE}", record)
        return engine_answers.finding_in_repository(session, record)

    def compose(self, prompt: str, schema: Mapping[str, object], session: SandboxSession, record: Record) -> bytes:
        return self._run(self._argv, prompt, schema, session, record)

    def review(self, prompt: str, session: SandboxSession, record: Record) -> Verdict:
        if answer := self._run(self._review_argv, prompt, engine_answers.VERDICT_SCHEMA, session, record):
            return engine_answers.parse_verdict(answer, f"${RESULT_VARIABLE}")
        raise engine_answers.inconclusive(f"{self._review_argv[0]} wrote no verdict to ${RESULT_VARIABLE}")

    def _run(
        self, argv: Sequence[str], prompt: str, schema: Mapping[str, object], session: SandboxSession, record: Record
    ) -> bytes:
        result = session.out / "result.json"
        command = Command(
            argv,
            self._timeout,
            env={RESULT_VARIABLE: str(result)},
            stdin=prompt.encode(errors="replace"),
            readable=programs.named_files(argv),
        )
        if self._brokered:
            done = self._brokered.run(command, schema, session, record)
        else:
            done = session.run(command)
            record.transcript += done.output
        if done.timed_out:
            raise programs.timed_out(argv[0], self._timeout)
        if not done.ok:
            raise programs.exited(argv[0], done, done.output)
        return (session.read(result) or b"").strip()


def _require(program: str) -> None:
    in_working_copy = "/" in program and not program.startswith("/")
    if not in_working_copy and not shutil.which(program):
        raise programs.not_found(program)
