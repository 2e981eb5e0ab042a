"""What gets another run, and what bounds that."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.fleet import RULE
from touchstone.core.leads import Assignment
from touchstone.state.assignments import AssignmentRecord, EndedRun
from touchstone.worker.assignments.tries import after_run, with_leads

NOW = datetime(2031, 3, 3, tzinfo=UTC)
BRIEF, SEARCH = Assignment(id="a", brief="Do it."), Assignment(id="a", rule=RULE)


def runs_until_it_ends(assignment, outcome, reason, *, paid, leads=1):
    """Every run ends alike, and every search finds the same. None if there is no end."""
    record = AssignmentRecord(id="a", assignment=assignment)
    for number in range(100):
        record = record if record.leads or record.has_ended else with_leads(record, leads, 0)
        if record.has_ended:
            return number
        record = after_run(record, EndedRun(outcome, reason, reason, "", paid, paid), NOW)
        assert (record.retry_at or NOW) <= NOW + timedelta(days=1)
    return None


@pytest.mark.parametrize(
    ("outcome", "reason", "paid", "of_a_brief", "of_three_leads"),
    [
        ("completed", "pull-request-opened", True, 1, 6),
        ("no_change", "nothing-found", True, 1, 6),
        ("no_change", "no-lead", False, 1, 1),
        ("blocked", "safety-gate", True, 1, 6),
        ("blocked", "safety-gate", False, 1, 6),
        ("blocked", "budget-exceeded", True, 1, 6),
        ("blocked", "budget-spent", True, 2, 6),
        ("failed", "engine-failed", True, 2, 6),
        ("failed", "interrupted", True, 2, 6),
        ("failed", "engine-key-missing", False, 12, 12),
        ("blocked", "budget-spent", False, None, None),
        ("blocked", "open-pull-request", False, None, None),
        ("blocked", "checks-pending", False, None, None),
        ("blocked", "fleet-queue-full", True, None, None),
    ],
)
def test_only_waiting_goes_on_without_end(outcome, reason, paid, of_a_brief, of_three_leads):
    assert runs_until_it_ends(BRIEF, outcome, reason, paid=paid) == of_a_brief
    assert runs_until_it_ends(SEARCH, outcome, reason, paid=paid, leads=3) == of_three_leads


def test_a_rule_gets_no_more_runs_than_its_preview_said_and_at_most_ten_pull_requests():
    previewed = with_leads(AssignmentRecord(id="a", assignment=SEARCH), 1, 0)
    assert with_leads(previewed, 40, 0).allowed_tries == 2
    assert with_leads(AssignmentRecord(id="a", assignment=SEARCH), 40, 0).allowed_tries == 20
    assert with_leads(previewed, 40, 10).has_ended
