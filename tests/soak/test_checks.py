"""The soak runs outside CI. This shows that each of its checks can fail."""

from dataclasses import replace

import pytest

from tests.soak import checks
from tests.soak.records import Record
from tests.support.forges.hosted import BOT, SeenPullRequest

PULL = SeenPullRequest(1, "open", "fix", "0" * 40, "Fix it", "", False, ("touchstone:code",), BOT)
FINDING = {"title": "Fix it", "state": "awaiting_human", "number": 1, "branch": "fix"}
RUNS = [
    {"started_at": "2025-01-13T09:00:00+00:00", "outcome": "completed", "reason": "pull-request-opened"},
    {"started_at": "2025-01-14T09:00:00+00:00", "outcome": "no_change", "reason": "nothing-found"},
]
HUB = {"open": 1, "opened": 1, "merged": 0, "declined": 0, "runs": 2, "has_turn": 0, "waits": 0}
SOUND = Record(1, {}, [PULL], {"main", "fix"}, [FINDING], RUNS, [], HUB)


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        ({}, []),
        ({"pulls": [PULL, replace(PULL, number=2)]}, ["Pull requests", "Ledger against forge"]),
        ({"decisions": {1: "merged"}}, ["Pull requests"]),
        ({"branches": {"main", "fix", "old"}}, ["Branches"]),
        ({"branches": {"main"}}, ["Branches"]),
        ({"runs": [RUNS[1], RUNS[1]]}, ["Slots"]),
        ({"runs": [RUNS[0], {**RUNS[1], "outcome": "failed"}]}, ["Slots"]),
        ({"runs": [RUNS[0], {**RUNS[1], "outcome": "blocked", "reason": "open-pull-request"}]}, []),
        ({"findings": []}, ["Ledger against forge", "Hub against members"]),
        ({"unfinished": [{"task": "code"}]}, ["Ledger against forge"]),
        ({"hub": {**HUB, "open": 2}}, ["Hub against members"]),
    ],
)
def test_what_is_doubled_or_lost_fails_its_check(change, failing):
    record = replace(SOUND, **change)

    assert [name for name, check in checks.CHECKS.items() if list(check(record, 7))] == failing


def test_only_growth_in_the_last_week_fails():
    level = dict.fromkeys(checks.WEEKLY_KIB, 5000)
    uses = {0: dict.fromkeys(level, 0), 7: level, 14: {**level, "hub memory": 8000}}

    assert list(checks.growth(uses)) == ["hub memory grows by 3000 KiB a week, and may grow by 1024"]
