"""Says once that an issue could not be done. The comment is also how the forge remembers not to try again."""

from touchstone.core import sanitize
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Lead
from touchstone.ports.issues import Tracker
from touchstone.state.ledger import Ledger
from touchstone.system.secrets import safe_to_show

_DETAIL_CHARACTERS = 2_000


def set_aside(ledger: Ledger, issue: Lead, *, shadow: bool = False) -> None:
    """What a shadow run has been through binds only shadow runs."""
    ledger.set_fact(_fact(issue.number, shadow), issue.labelling)


def is_set_aside(ledger: Ledger, number: int, labelling: str, *, shadow: bool) -> bool:
    return labelling in (ledger.fact(_fact(number, False)), ledger.fact(_fact(number, shadow)))


def has_said(tracker: Tracker, number: int, labelling: str) -> bool:
    comments = tracker.issue_comments(number)
    return any(said.ours and said.body.rstrip().endswith(_marker(labelling)) for said in comments)


def say_once(tracker: Tracker, issue: Lead, result: RunResult) -> None:
    if has_said(tracker, issue.number, issue.labelling):
        return
    # A failure's detail is about the operator's machine, and an issue may be public.
    detail = "" if result.outcome == "failed" else sanitize.shorten(safe_to_show(result.detail), _DETAIL_CHARACTERS)
    paragraphs = (
        f"Touchstone could not do this ({sanitize.code_span(result.reason)}), and opened no pull request.",
        detail and sanitize.code_block(detail),
        "To have it try again, remove the label and apply it again.",
        _marker(issue.labelling),
    )
    tracker.comment_on_issue(issue.number, "\n\n".join(filter(None, paragraphs)))


def _marker(labelling: str) -> str:
    return f"<!-- touchstone-gave-up {labelling} -->"


def _fact(number: int, shadow: bool) -> str:
    return f"issue-{'shadowed' if shadow else 'set-aside'}:{number}"
