"""The base class of engines that run an agent CLI in the sandbox, behind the broker."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from touchstone.config.schema import EngineSettings
from touchstone.core.answers import Finding, NothingFound, Verdict
from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker import local_server
from touchstone.engines.broker.call import metered_call
from touchstone.engines.broker.endpoint import find_endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.engines.broker.server import Broker
from touchstone.engines.common import programs
from touchstone.engines.common.documents import Document, json_object
from touchstone.engines.common.programs import Program, find_program
from touchstone.ports import engine_answers
from touchstone.ports.engine import Record, ToolResult
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.system.process import Completed

# A shell's exit codes for a program that it cannot execute, and for one that it cannot find.
SHELL_NOT_STARTED = (126, 127)


@dataclass(frozen=True)
class Task:
    schema: Mapping[str, object]
    effort: str
    allowance: Allowance


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    env: Mapping[str, str]


@dataclass(frozen=True)
class Report:
    """The result of a CLI's run. `no_tool_ran` means that tools were called, but none of them could start."""

    answer: bytes | None
    failure: TouchstoneError | None
    no_tool_ran: bool
    shown: Sequence[ToolResult] = ()


def events(done: Completed) -> list[Document]:
    """Parses the CLI's output as JSON lines, skipping any that truncation has cut."""
    return [event for line in done.stdout.split(b"\n") if (event := json_object(line))]


class AgentEngine(ABC):
    can_review = True

    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        self._endpoint = find_endpoint(settings)
        self._program = self._find_program()

    def _find_program(self) -> Program:
        return find_program(self.settings.name)

    @abstractmethod
    def launch(self, task: Task, session: SandboxSession, broker: Broker) -> Launch:
        """Write the CLI's configuration into the session, and say how to start it."""

    @abstractmethod
    def report(self, task: Task, session: SandboxSession, broker: Broker, done: Completed) -> Report: ...

    def audit(self, prompt: str, session: SandboxSession, record: Record) -> Finding | NothingFound:
        allowance = Allowance.for_audit(self.settings.budget)
        task = Task(engine_answers.FINDING_SCHEMA, self.settings.audit_effort, allowance)
        answer = self._ask(task, prompt, session, record, needs_tools=True)
        try:
            return engine_answers.parse_finding(self._required(answer), f"{self.settings.name}'s answer", record)
        except TouchstoneError as error:
            if finding := engine_answers.finding_in_repository(session, record):
                return finding
            raise self._explained(error) from None

    def compose(self, prompt: str, schema: Mapping[str, object], session: SandboxSession, record: Record) -> bytes:
        task = Task(schema, self.settings.audit_effort, Allowance.for_audit(self.settings.budget))
        return self._required(self._ask(task, prompt, session, record))

    def review(self, prompt: str, session: SandboxSession, record: Record) -> Verdict:
        allowance = Allowance.for_review(self.settings.budget)
        task = Task(engine_answers.VERDICT_SCHEMA, self.settings.review_effort, allowance)
        answer = self._ask(task, prompt, session, record)
        try:
            return engine_answers.parse_verdict(self._required(answer), f"{self.settings.name}'s answer")
        except TouchstoneError as error:
            raise self._explained(error) from None

    @property
    def pinned_model(self) -> str | None:
        """None leaves the choice to the program, until it first offers the model a tool."""
        return None

    def _explained(self, error: TouchstoneError) -> TouchstoneError:
        return local_server.unusable_answer(error) if self._endpoint.is_local else error

    def _required(self, answer: bytes | None) -> bytes:
        if not answer:
            raise engine_answers.inconclusive(f"{self.settings.name} ended without a structured answer")
        return answer

    def _ask(
        self, task: Task, prompt: str, session: SandboxSession, record: Record, *, needs_tools: bool = False
    ) -> bytes | None:
        with metered_call(self._endpoint, task.allowance, record, self.pinned_model) as broker:
            done = self._run(task, prompt, session, broker)
            record.transcript += done.output
        report = self.report(task, session, broker, done)
        record.shown = [each._replace(call=each.call.replace(f"{session.repo}/", "")) for each in report.shown]
        if failure := broker.relay.failure or self._failure(done, report):
            raise failure
        if needs_tools:
            broker.relay.local.check_tools_were_used()
        return report.answer

    def _run(self, task: Task, prompt: str, session: SandboxSession, broker: Broker) -> Completed:
        return session.run(self._command(self.launch(task, session, broker), prompt, broker))

    def _command(self, launch: Launch, prompt: str, broker: Broker) -> Command:
        return Command(
            [str(self._program.path), *launch.arguments],
            self.settings.timeout_seconds,
            env=launch.env,
            stdin=prompt.encode(errors="replace"),
            port=broker.port,
            readable=[self._program.installation],
        )

    def _failure(self, done: Completed, report: Report) -> TouchstoneError | None:
        name = self.settings.name
        if done.timed_out:
            return programs.timed_out(name, self.settings.timeout_seconds)
        if report.failure:
            return report.failure
        # If the output was truncated, the missing part may hold calls that worked.
        if report.no_tool_ran and not done.truncated:
            where = "the errors are in the newest file of the state folder's run-logs/"
            return engine_answers.inconclusive(
                f"every tool call of {name} failed to start, so its answer rests on nothing; {where}"
            )
        return None
