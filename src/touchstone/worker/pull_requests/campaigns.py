"""Merges or closes a campaign's pull request as the operator has ordered, or records why not."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from touchstone.core import sanitize
from touchstone.core.errors import Postponed
from touchstone.pipeline.history import conversation
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests import decisions, merging
from touchstone.worker.pull_requests.merge_policy import method_obstacles, unfinished_checks
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, PullRequestView

_CHECKS_START = timedelta(minutes=1)
_REFUSAL_CHARACTERS = 500
_CLOSED = "Closed, as the fleet's operator has closed its campaign. This does not count as declining the change."


def order_for(pr: PullRequestView) -> str | None:
    record = pr.store.assignments.record(pr.finding.assignment)
    return record.order_for(pr.finding) if record else None


def close(pr: OpenPullRequest) -> bool:
    """Closes the pull request. False if a person has taken it over, and it stays open."""
    if not pr.untouched:
        note_refusal(pr, "a person has pushed to its branch; close it on the forge")
    elif conversation.closed_by_us(pr.comments, pr.pull.head):
        note_refusal(pr, "a person has reopened it; close it on the forge")
    else:
        decisions.withdraw(pr, _CLOSED)
        return True
    return False


def merge(pr: OpenPullRequest) -> str | None:
    """The operator's order replaces the loop's policy, but none of the forge's rules. Returns any problem."""
    rules = pr.forge.merge_rules(pr.base.name)
    strategy = merging.strategy_of(pr, rules.strategies)
    obstacles = method_obstacles(strategy, rules.strategies, has_queue=rules.has_queue)
    if blockers := [*_blockers(pr), *(obstacle.cause for obstacle in obstacles)]:
        note_refusal(pr, "; ".join(blockers))
        return None
    try:
        problem = merging.merge_on_order(pr, strategy)
    except Postponed as wait:
        note_refusal(pr, str(wait))
        raise
    now = pr.store.ledger.finding(pr.finding.id) or pr.finding
    rebuilt = (
        now.head != pr.finding.head and f"it was brought up to date with {pr.base.name}, so its checks start again"
    )
    note_refusal(pr, problem or rebuilt or now.waiting_for or "")
    return problem


def note_refusal(pr: OpenPullRequest, reason: str) -> None:
    if record := pr.store.assignments.record(pr.finding.assignment):
        said = sanitize.gist(safe_to_show(reason), _REFUSAL_CHARACTERS)
        pr.store.assignments.save(record.changed(refusals=record.refusals | {pr.finding.id: said}))


def _blockers(pr: OpenPullRequest) -> Iterator[str]:
    conditions = {
        "it is a draft": pr.pull.draft,
        "a person has pushed to its branch": not pr.untouched,
        f"it conflicts with {pr.base.name}": bool(pr.conflicts),
        "a maintainer has asked for changes": merging.has_requests(pr),
        "its checks have yet to start": _awaits_checks(pr),
    }
    yield from (reason for reason, is_unmet in conditions.items() if is_unmet)
    workflows = pr.store.repository.forge_settings.required_workflows
    required = [(name, pr.forge.required_check_state(name, pr.pull.head)) for name in workflows]
    yield from unfinished_checks([*required, *((check.name, check.state) for check in pr.checks)])


def _awaits_checks(pr: OpenPullRequest) -> bool:
    """CI takes a moment to report anything for a new commit."""
    if pr.checks or not pr.forge.checks(pr.base.commit):
        return False
    events = pr.store.ledger.events(pr.finding.id)
    pushes = (
        each for each in events if each.data.get("outcome") == "completed" or each.data.get("decision") == "update"
    )
    return any(abs(clock.now() - datetime.fromisoformat(push.at)) < _CHECKS_START for push in pushes)
