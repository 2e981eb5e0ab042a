"""Reads a member's answer to `touchstone validate --json`. Like all that a member sends, it is checked."""

from typing import Literal

from pydantic import BaseModel, ValidationError

from touchstone.core.candidate import ACCEPTED
from touchstone.core.errors import Blocked
from touchstone.core.reporting import reasons
from touchstone.core.reporting.steps import next_step
from touchstone.fleet.operations.commands import Reply
from touchstone.fleet.operations.hub_views import runner_of

COMMAND = ("validate", "--json", "--wait")
_NOT_FAILURES = (*ACCEPTED, "disabled")
_SHOWN_CHARACTERS = 1000
_UPGRADE = "run `touchstone sync --compose`, then `docker compose up -d`"


class TriedGate(BaseModel):
    target: str
    argv: list[str]
    outcome: str
    output: str = ""
    fix: str | None = None
    tests: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome not in _NOT_FAILURES


class Obstacle(BaseModel):
    """What kept the gates from being tried."""

    code: str
    message: str
    path: str | None = None
    line: int | None = None
    fix: str | None = None


class _Answer(BaseModel):
    ok: bool
    gates: list[TriedGate] = []
    untested: list[str] = []
    warnings: list[str] = []
    problems: list[Obstacle] = []


class Validation(BaseModel):
    """A member is `untested` if nothing failed, but no gate that runs tests passed either."""

    member: str
    status: Literal["passed", "untested", "failed", "unchecked"]
    gates: list[TriedGate] = []
    untested: list[str] = []
    warnings: list[str] = []
    problems: list[Obstacle] = []


def read_validation(reply: Reply) -> Validation:
    if reply.exit_code is None:
        return _unchecked(reply, Obstacle(code="member-unread", message=reply.stderr))
    try:
        answer = _Answer.model_validate_json(reply.stdout)
    except ValidationError:
        said = (reply.stdout + reply.stderr).strip()[-_SHOWN_CHARACTERS:] or "nothing"
        message = f"it gave no readable answer (exit {reply.exit_code}), and said: {said}"
        return _unchecked(reply, Obstacle(code="member-unread", message=message))
    problems = [each.model_copy(update={"fix": _fix(each.code, reply.member)}) for each in answer.problems]
    if reply.exit_code not in (0, Blocked.exit_code):
        return _unchecked(reply, *problems)
    failed = reply.exit_code != 0 or any(gate.failed for gate in answer.gates)
    tested = any(gate.tests and gate.outcome == "passed" for gate in answer.gates)
    return Validation(
        member=reply.member,
        status="failed" if failed else "passed" if tested else "untested",
        gates=answer.gates,
        untested=answer.untested,
        warnings=answer.warnings,
        problems=problems,
    )


def _unchecked(reply: Reply, *problems: Obstacle) -> Validation:
    return Validation(member=reply.member, status="unchecked", problems=list(problems))


def _fix(code: str, slug: str) -> str | None:
    """The next step for an error. One without a reason code has it in its message."""
    if code == "bad-arguments":
        return f"its image is of an older Touchstone; {_UPGRADE}"
    if code not in reasons.REASONS:
        return None
    step = next_step(code, None, None, runner_of(slug, "compose"))
    return step.replace("fleet run LOOP", "fleet validate") or None
