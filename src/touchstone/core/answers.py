"""What an engine may answer: a finding from an audit, a verdict from a review."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

Risk = Literal["low", "medium", "high"]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
FIXER_RATIONALE = "The repository's configuration runs this command on a schedule."
"""The rationale of a change whose command gave no answer."""
RULE_CHARACTERS, RULE_MESSAGE_CHARACTERS = 4_000, 1_000
# Anything shorter, such as "0" or "None", turns up in a sentence by chance.
_SHORTEST_QUOTATION = 5


class Value(BaseModel):
    """An immutable value that can be stored and sent as JSON. An alias is the name under which a field is stored."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        validate_by_name=True,
        serialize_by_alias=True,
    )


class NothingFound(Value):
    status: Literal["none"]
    summary: Sentence


class Remarks(Value):
    """The part of an audit's answer that is for later audits. It is no part of a candidate."""

    noticed: tuple[str, ...] | str | None = None
    read: tuple[str, ...] | None = None


class Defect(Value):
    """A deliberate fault that a change to tests alone claims to catch. It is never published."""

    path: str
    find: str
    replace: str


class SearchRule(Value):
    """An ast-grep rule that finds a defect. All of it is untrusted."""

    language: Annotated[str, StringConstraints(max_length=40)]
    rule: Annotated[str, StringConstraints(max_length=RULE_CHARACTERS)]
    """YAML with the key `rule`, and perhaps `constraints` and `utils`."""
    message: Annotated[str, StringConstraints(max_length=RULE_MESSAGE_CHARACTERS)]
    """What is wrong with a match, and how it is fixed."""


class Finding(Value):
    status: Literal["proposed"]
    risk: Risk
    title: Sentence
    commit_subject: Sentence
    summary: Sentence
    rationale: Sentence
    tests: tuple[str, ...] = ()
    defect: Defect | None = None
    # Left out when unset, so that a stored candidate keeps its digest.
    search: Annotated[SearchRule | None, Field(exclude_if=lambda rule: rule is None)] = None

    @field_validator("search", mode="wrap")
    @classmethod
    def _unless_malformed(cls, value: object, validate: Callable[[object], SearchRule | None]) -> SearchRule | None:
        """A rule is optional, so a malformed one is dropped and the fix is kept."""
        try:
            return validate(value)
        except ValidationError:
            return None

    def without_quoted_defect(self) -> "Finding":
        faulty = self.defect.replace.strip() if self.defect else ""
        if self.defect is None or len(faulty) < _SHORTEST_QUOTATION or faulty in self.defect.find:
            return self
        published = self.model_dump(include={"title", "commit_subject", "summary", "rationale"})
        return self.model_copy(update={key: text.replace(faulty, "(withheld)") for key, text in published.items()})


class Document(Value):
    """The answer of a phase that writes a document. `approval` and `stop` name conditions that it declares."""

    outcome: str
    artifact: str
    approval: str | None = None
    stop: str | None = None


class OfferedTest(Value):
    """A reviewer's test of an input that the author did not try. It is never added to the change."""

    path: str
    content: str


class Verdict(Value):
    verdict: Literal["approve", "reject"]
    reason: Sentence
    test: OfferedTest | None = None
