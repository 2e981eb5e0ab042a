"""The executor on another machine. Each method is one call of its worker."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

from touchstone.config.files import BUILTIN, review_brief_path
from touchstone.config.gates import runs_code
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import pipeline_paths
from touchstone.config.registries import read_credentials
from touchstone.config.schema import EngineSettings, SshSettings
from touchstone.core import limits, sanitize
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.errors import Postponed
from touchstone.core.leads import Found
from touchstone.core.phase_graph import REPAIR
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.core.usage import Usage
from touchstone.executors.ssh.connection import Connection, bad_reply
from touchstone.executors.ssh.contents import push_contents
from touchstone.executors.ssh.host import Host, push_inputs
from touchstone.executors.ssh.messages import Answer, Method, Request
from touchstone.executors.ssh.validate_reply import (
    InvalidReply,
    checked_analysis,
    checked_leads,
    checked_verification,
    with_lead_checked,
)
from touchstone.pipeline import durations
from touchstone.ports.coordination import CallBudget
from touchstone.ports.engine import Record
from touchstone.ports.executor import Failure
from touchstone.system import process
from touchstone.system.copies.contents import Origin, fetch_contents
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import read_secret

_START_SECONDS = 300


@dataclass
class SshExecutor:
    loop: Loop
    settings: SshSettings
    mirror: Mirror
    budget: CallBudget
    origin: Origin | None = None
    _independent: bool | None = None
    _pushed: tuple[Admission, str | None] | None = None
    _spent: Usage = field(default_factory=Usage)
    _run: str = field(default_factory=lambda: os.urandom(8).hex())

    def is_independent(self) -> bool:
        if self._independent is None:
            self._independent = self._call("is_independent", 0).independent
        return self._independent

    def check_engine(self) -> None:
        self._call("check_engine", 0, **self._engine())

    def context(self, admission: Admission) -> Sequence[Section]:
        wanted = self.loop.settings.attachment
        seconds = durations.of_attachments(self.loop)
        given = self._call("attachments", seconds, **self._push_inputs(admission)).attachments
        if [heading for heading, _ in given] != [attachment.heading for attachment in wanted]:
            raise bad_reply(self._host, "attachments that were not asked for")
        return [Section(heading, sanitize.shorten(text, 2 * limits.ATTACHMENT_CHARACTERS)) for heading, text in given]

    def find_leads(self, admission: Admission) -> Found:
        seconds = durations.of_searching(self.loop.at(admission.base))
        answer = self._call("find_leads", seconds, **self._push_inputs(admission))
        with self._as_bad_reply():
            return checked_leads(answer.found, admission)

    def step(self, admission: Admission, analysis: Analysis, context: Sequence[Section]) -> Analysis:
        assert admission.graph
        phase = admission.graph.phase(analysis.at)
        parts = {"analysis": analysis, "attachments": context, **self._push_inputs(admission)}
        try:
            self.budget.reserve(REPAIR if analysis.repairing else phase.name, phase)
            parts |= self._engine()
        except Postponed as error:
            parts["spent"] = Failure.of(error)
        answer = self._call("step", durations.of_phase(self.loop.at(admission.base), phase), **parts)
        with self._as_bad_reply():
            return checked_analysis(answer.analysis, analysis, self._spent, admission, self.mirror)

    def verify(self, admission: Admission, candidate: Candidate) -> Verification:
        loop = self.loop.at(admission.base)
        seconds = durations.of_verifying(loop)
        answer = self._call("verify", seconds, candidate=candidate, **self._push_inputs(admission))
        with self._as_bad_reply():
            verification = checked_verification(
                answer.verification, loop, candidate, self.mirror, gates_only=admission.gates_only
            )
            return with_lead_checked(verification, admission, candidate)

    def _call(self, method: Method, seconds: float, **parts: object) -> Answer:
        admission = parts.get("admission")
        loop = self.loop.at(admission.base) if isinstance(admission, Admission) else self.loop
        request = Request.model_validate(
            {
                "method": method,
                "seconds": self.settings.timeout_seconds or _START_SECONDS + seconds,
                "state_dir": self.settings.state_dir,
                "workdir": self.settings.workdir,
                # What is unset has to stay so: some defaults depend on it.
                "settings": loop.config.settings.model_dump(mode="json", exclude_unset=True, exclude={"execution"}),
                "files": self._files_to_send(),
                "loop": self.loop.name,
                "run": self._run,
                "config_path": self.loop.config_path,
                **parts,
                "variables": {**self._registry_credentials(parts), **cast(dict[str, str], parts.get("variables", {}))},
            }
        )
        connection = Connection(self._host, request)
        try:
            connection.run()
        finally:
            answer = self._read_answer(connection)
        if answer is None:
            raise connection.failure()
        if answer.failure:
            raise answer.failure.error(f"on {self._host.name}: ")
        return answer

    def _read_answer(self, connection: Connection) -> Answer | None:
        """Return the answer, and charge the budget for any engine call, even one whose end was not reported."""
        calling, call, answer = False, None, None
        try:
            for event in connection.events():
                calling, call, answer = calling or event.calling, call or event.call, event.answer
        finally:
            self._spent = call.usage if call else Usage()
            if call:
                self.budget.settle(call.phase, Record(call.usage, call.transcript))
            elif calling and answer is None:
                self.budget.settle("lost", Record(Usage(cost_usd=None), "The host did not say how this call ended."))
        return answer

    def _engine(self) -> dict[str, object]:
        try:
            engine = self.budget.engine_settings()
        except Postponed as error:
            return {"spent": Failure.of(error)}
        # A key that is meant for a gateway must not go to the vendor instead.
        variables = process.inherited(*engine.spec.endpoint_variables)
        if engine.key_variable and (key := read_secret(engine.key_variable)):
            variables[engine.key_variable] = key
        return {"engine": engine.model_dump(include=set(EngineSettings.model_fields)), "variables": variables}

    def _registry_credentials(self, parts: Mapping[str, object]) -> dict[str, str]:
        """The credentials for a call that may install. A variable in `execution.ssh.env` keeps its value there."""
        found = read_credentials(self.loop.config.settings) if "admission" in parts else {}
        return {name: value for name, value in found.items() if name not in self.settings.env}

    def _push_inputs(self, admission: Admission) -> dict[str, object]:
        if self._pushed is None or self._pushed[0] != admission:
            self.is_independent()  # Any call makes the mirror there.
            if self.origin:
                has_code = runs_code(self.loop.at(admission.base).all_targets)
                fetch_contents(self.mirror, admission.base, self.origin, runs_code=has_code)
            harness_commit = push_inputs(self._host, self.mirror, admission)
            push_contents(self._host, self.mirror, admission.base)
            self._pushed = (admission, harness_commit)
        return {"admission": admission, "harness_commit": self._pushed[1]}

    def _files_to_send(self) -> dict[str, bytes]:
        brief, config = self.loop.settings.brief, self.loop.config
        paths = [] if brief.startswith(BUILTIN) else list(filter(None, (brief, review_brief_path(brief))))
        paths += [
            path for loop in config.settings.loop.values() for path in pipeline_paths(config.files, loop.pipeline)
        ]
        return {path: content for path in paths if (content := config.files.read(path)) is not None}

    @contextmanager
    def _as_bad_reply(self) -> Iterator[None]:
        try:
            yield
        except InvalidReply as fault:
            raise bad_reply(self._host, str(fault)) from None

    @cached_property
    def _host(self) -> Host:
        return Host(self.settings, Path(self.loop.config.files.describe(".")).absolute())
