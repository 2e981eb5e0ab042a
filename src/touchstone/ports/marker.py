"""The hidden lines that end our pull requests and the status issue, from which a lost state folder is rebuilt."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import StringConstraints, ValidationError

from touchstone.core.answers import Risk, Value
from touchstone.core.leads import AssignmentId
from touchstone.core.outcomes import FindingRecord, FindingState
from touchstone.ports.forge import PullRequest

_MARKER = re.compile(r"^<!-- touchstone (\{[^\n]*\}) -->\r?$", re.MULTILINE)
_STATUS = re.compile(r"^<!-- touchstone-status ([\w -]*)-->\s*\Z", re.MULTILINE)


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
    leads: Annotated[str, StringConstraints(pattern=r"^[0-9a-f. ]*$")] = ""
    assignment: AssignmentId | None = None

    def __str__(self) -> str:
        unset = {name for name in ("issue", "faulty", "leads", "assignment") if not getattr(self, name)}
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


def status_marker(faults: Collection[str]) -> str:
    codes = (re.sub(r"[^\w-]", "", fault) for fault in sorted(faults))
    return " ".join(("<!-- touchstone-status", *codes, "-->"))


def faults_in(body: str) -> set[str] | None:
    """The reason codes that a status issue lists. None for any other issue."""
    return set(found[1].split()) if (found := _STATUS.search(body)) else None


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
        leads=marker.leads,
        assignment=marker.assignment,
    )
