"""One change, with all that a person needs to decide on it.

It may come from an untrusted member, so validation cuts every field to its limit. Together the limits fit
`LARGEST_CHANGE_BYTES`, at four bytes for a character.
"""

import json
from bisect import bisect_right
from itertools import accumulate
from typing import Annotated

from pydantic import AfterValidator, Field

from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.core.reporting.report import Count, Moment

MOST_CHANGES = 100
"""How many of a member's latest changes are shown."""
LARGEST_CHANGE_BYTES = 512 * 1024
"""The most that one takes as JSON."""
DIFF_BYTES = 150_000
DIFF_IS_CUT = "\\ The diff is cut here. The pull request, or the kept patch, has the rest.\n"


def _characters(limit: int) -> AfterValidator:
    return AfterValidator(lambda text: sanitize.shorten(sanitize.printable(text), limit))


def _first(count: int) -> AfterValidator:
    return AfterValidator(lambda items: items[:count])


def _json_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode()) - len('""')


def _fitted_diff(text: str) -> str:
    diff = sanitize.printable(text)
    if _json_bytes(diff) <= DIFF_BYTES:
        return diff
    lines = diff[:DIFF_BYTES].splitlines(keepends=True)
    fitting = bisect_right(list(accumulate(map(_json_bytes, lines))), DIFF_BYTES - _json_bytes(DIFF_IS_CUT))
    return "".join(lines[:fitting]) + DIFF_IS_CUT


Word = Annotated[str, _characters(64)]
Name = Annotated[str, _characters(200)]
Line = Annotated[str, _characters(400)]
Paragraph = Annotated[str, _characters(2_000)]
Passage = Annotated[str, _characters(4_000)]


class Check(Value):
    """A gate's result. `failing` names the tests that fail with and without the change."""

    command: Name
    outcome: Word
    target: Word = ""
    failing: Name = ""


class BrokenTest(Value):
    name: Name
    output: Paragraph


class ProofDetail(Value):
    status: Word
    reason: Paragraph = ""
    tests: Annotated[tuple[Name, ...], _first(10)] = ()
    broken: Annotated[tuple[BrokenTest, ...], _first(3)] = ()
    output: Passage = ""
    replay: Paragraph = ""


class ReviewDetail(Value):
    """The `test` fields describe the reviewer's own test, if it offered one."""

    verdict: Word
    reason: Paragraph
    test_path: Name = ""
    test_outcome: Word = ""
    test_text: Passage = ""
    test_output: Paragraph = ""


class PhaseDocument(Value):
    phase: Word
    text: Annotated[str, _characters(6_000)]


class ChangeDetail(Value):
    """A field is empty if that step has not happened, or was not recorded."""

    id: Word
    loop: Name
    title: Name
    state: Word = "unknown"
    """Its finding's state. A change with no finding is `rehearsed` or `stopped`, as its last run was."""
    url: Line | None = None
    found_at: Moment | None = None
    saved_run: Word | None = None
    """The id that `touchstone publish` takes, for a rehearsed or shadowed change."""

    draft_reasons: Annotated[tuple[Name, ...], _first(8)] = ()
    stopped_by: Passage = ""
    """The reason and detail of its last run, if that failed or was refused."""
    trouble: Paragraph = ""
    """Why nobody should merge it as it stands."""
    waiting_for: Paragraph = ""
    """Why it is paused, or has not been merged automatically; one condition on each line."""
    rejection: Paragraph = ""

    summary: Paragraph = ""
    rationale: Passage = ""
    documents: Annotated[tuple[PhaseDocument, ...], _first(2)] = ()
    base: Word = ""
    diff: Annotated[str, AfterValidator(_fitted_diff)] = ""
    """It ends with `DIFF_IS_CUT` if it is not whole."""

    risk: Word = ""
    escalations: Annotated[tuple[Line, ...], _first(10)] = ()
    checks: Annotated[tuple[Check, ...], _first(30)] = ()
    proof: ProofDetail | None = None
    review: ReviewDetail | None = None

    tokens: Count = 0
    cost_usd: Annotated[float, Field(ge=0, lt=1e12)] | None = None
    """With its revisions. None if the price is unknown."""
