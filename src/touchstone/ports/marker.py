"""The hidden JSON line that ends each of our pull requests, from which a lost state folder can be rebuilt."""

import re

from pydantic import ValidationError

from touchstone.core.answers import Risk, Value
from touchstone.core.outcomes import FindingRecord, FindingState
from touchstone.ports.forge import PullRequest

_MARKER = re.compile(r"^<!-- touchstone (\{[^\n]*\}) -->\r?$", re.MULTILINE)


class Marker(Value):
    loop: str
    finding: str
    risk: Risk
    commit: str
    proof: str | None = None
    fingerprint: str | None = None
    follow_ups: int = 0
    issue: int | None = None
    faulty: bool = False

    def __str__(self) -> str:
        unset = {name for name in ("issue", "faulty") if not getattr(self, name)}
        return f"<!-- touchstone {self.model_dump_json(exclude=unset)} -->"


def marker_of(pull: PullRequest) -> Marker | None:
    return marker_in(pull.body) if pull.ours else None


def marker_in(body: str) -> Marker | None:
    """Reads the last marker, since the model's text before it could imitate one. A bot may append other text."""
    found = _MARKER.findall(body)
    try:
        return Marker.model_validate_json(found[-1]) if found else None
    except ValidationError:
        return None


def with_commit(body: str, commit: str) -> str:
    if (marker := marker_in(body)) is None:
        return body
    *_, last = _MARKER.finditer(body)
    return f"{body[: last.start()]}{marker.model_copy(update={'commit': commit})}{body[last.end() :]}"


def state_of(pull: PullRequest) -> FindingState:
    if pull.state != "open":
        return pull.state
    return "awaiting_human" if pull.draft else "awaiting_checks"


def finding_record(pull: PullRequest, marker: Marker) -> FindingRecord:
    return FindingRecord(
        id=marker.finding,
        loop=marker.loop,
        state=state_of(pull),
        title=pull.title,
        risk=marker.risk,
        branch=pull.branch,
        draft=pull.draft,
        url=pull.url,
        number=pull.number,
        head=marker.commit,
        proof=marker.proof,
        fingerprint=marker.fingerprint,
        follow_ups=marker.follow_ups,
        faulty=marker.faulty,
    )
