"""The JSON that an engine answers with: what we ask for, and how we read it."""

from typing import Annotated, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from touchstone.core.answers import Document, Finding, NothingFound, Remarks, Verdict
from touchstone.core.errors import TouchstoneError
from touchstone.core.phase_graph import Phase
from touchstone.ports.engine import Record
from touchstone.ports.sandbox import SandboxSession
from touchstone.system.copies.working_copy import FINDING_FILE

Answer = TypeVar("Answer")
_FINDING: TypeAdapter[Finding | NothingFound] = TypeAdapter(
    Annotated[Finding | NothingFound, Field(discriminator="status")]
)


def _strict_object(**properties: object) -> dict[str, object]:
    """The schema of an object in which every property is required, as OpenAI's strict mode demands."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


FINDING_SCHEMA = _strict_object(
    status={
        **_text("proposed: you changed files. none: you did not, and only summary and noticed are read."),
        "enum": ["proposed", "none"],
    },
    risk={
        **_text("low: restores documented behaviour. medium: in doubt. high: changes a signature or a contract."),
        "enum": ["low", "medium", "high"],
    },
    title=_text("The defect, in one line."),
    commit_subject=_text("Imperative, at most 72 characters."),
    summary=_text("What you changed, or what you examined if you changed nothing."),
    rationale=_text("The evidence for the defect, and why this change is right."),
    tests={
        "type": "array",
        "items": {"type": "string"},
        "description": "The test files that show the defect. A hint: the new tests are found from the patch.",
    },
    defect={
        "description": "For a change to tests alone: a small fault that only the new tests catch. Otherwise null.",
        "anyOf": [
            _strict_object(
                path=_text("A file that is not a test."),
                find=_text("Text that is in that file exactly once."),
                replace=_text("The faulty text to put in its place."),
            ),
            {"type": "null"},
        ],
    },
    noticed={
        "type": "array",
        "items": {"type": "string"},
        "description": "Up to five likely defects that you saw and left, each with its file and line. It may be empty.",
    },
    search={
        "description": "Null, unless the prompt invites a search rule for the defect and you have one.",
        "anyOf": [
            _strict_object(
                language=_text("As ast-grep names it, such as python."),
                rule=_text("YAML with the key rule, and perhaps constraints and utils."),
                message=_text("What is wrong with a match and how to fix it, with nothing of this repository."),
            ),
            {"type": "null"},
        ],
    },
) | {"required": ["status", "risk", "title", "commit_subject", "summary", "rationale", "tests", "defect"]}
VERDICT_SCHEMA = _strict_object(
    verdict={"type": "string", "enum": ["approve", "reject"]},
    reason=_text("Why, for the maintainer who decides."),
    test={
        "description": "A test of one input that the author did not test. Null only if no test can reach the change.",
        "anyOf": [
            _strict_object(
                path=_text("From the repository's root: a new file beside the project's tests, and named like them."),
                content=_text("The whole file."),
            ),
            {"type": "null"},
        ],
    },
) | {"required": ["verdict", "reason"]}


def document_schema(phase: Phase) -> dict[str, object]:
    return _strict_object(
        outcome={"type": "string", "enum": [transition.outcome for transition in phase.transitions]},
        artifact=_text("Your document."),
        approval={"type": ["string", "null"], "enum": [*phase.approval_conditions, None]},
        stop={"type": ["string", "null"], "enum": [*phase.stop_conditions, None]},
    )


def parse_document(answer: bytes, phase: Phase) -> Document:
    document = _parse(TypeAdapter(Document), answer, f"the answer of {phase.name} is not valid")
    declared: dict[str, list[str | None]] = {
        "outcome": [transition.outcome for transition in phase.transitions],
        "approval": [*phase.approval_conditions, None],
        "stop": [*phase.stop_conditions, None],
    }
    for key, choices in declared.items():
        if getattr(document, key) not in choices:
            raise inconclusive(f"{phase.name} gave the {key} {getattr(document, key)!r:.80}, which it does not declare")
    return document


def inconclusive(message: str) -> TouchstoneError:
    return TouchstoneError("contract-inconclusive", message)


def parse_finding(answer: bytes, source: str, record: Record) -> Finding | NothingFound:
    finding = _parse(_FINDING, answer, f"{source} is not a valid finding")
    remarks = _parse(TypeAdapter(Remarks), answer, f"{source} is not a valid finding")
    record.noticed = [remarks.noticed] if isinstance(remarks.noticed, str) else remarks.noticed or ()
    record.has_answered = True
    record.read, record.summary = remarks.read, finding.summary if isinstance(finding, NothingFound) else ""
    return finding.without_quoted_defect() if isinstance(finding, Finding) else finding


def parse_verdict(answer: bytes, source: str) -> Verdict:
    return _parse(TypeAdapter(Verdict), answer, f"{source} is not a valid verdict")


def finding_in_repository(session: SandboxSession, record: Record) -> Finding | NothingFound | None:
    """Reads the finding that an agent left in a file, as briefs written for touchstone-agent ask."""
    answer = session.read(session.repo / FINDING_FILE)
    return None if answer is None else parse_finding(answer, FINDING_FILE, record)


def _parse(kind: TypeAdapter[Answer], answer: bytes, complaint: str) -> Answer:
    try:
        return kind.validate_json(answer.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"][-1:]), fault["msg"][:200]]) for fault in error.errors())
        raise inconclusive(f"{complaint} ({'; '.join(faults)})") from None
