"""What is wrong with an open pull request: describes it, or closes it when no follow-up is left."""

from dataclasses import replace
from datetime import datetime, timedelta

from touchstone.core import sanitize
from touchstone.pipeline.history import conversation
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests import decisions, follow_ups
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, PullRequestView
from touchstone.worker.pull_requests.updating import START_AGAIN

_NAMES_SHOWN = 3
_NAME_CHARACTERS = 80
_PROBLEM_CHARACTERS = 700


def describe(pr: PullRequestView, *, repair_due: bool = False) -> str | None:
    """The pull request's main problem and what a person can do about it, or None."""
    base = pr.base.name
    if pr.pull.base != base:
        return f"It targets {pr.pull.base}, but the default branch is {base}; change its target, or {START_AGAIN}."
    if pr.lineage.has_dropped_commits:
        cause = f"Merging it would bring in commits that {base} does not have, as after a force push"
        fix = f"rebase its own change onto {base}, or {START_AGAIN}"
    elif pr.conflicts:
        cause, fix = f"It conflicts with {base} in {_first_names(pr.conflicts)}", f"resolve that, or {START_AGAIN}"
    elif pr.own_failures:
        cause = f"Checks are failing on it ({_first_names([check.name for check in pr.own_failures])})"
        fix = "push a fix to its branch, or close it"
    elif conversation.change_requests(pr.comments):
        cause, fix = "A maintainer has asked for changes", "make them, withdraw the request, or close it"
    elif failing := [check.name for check in pr.checks if check.state == "failure"]:
        return f"Checks are failing on it and on {base} ({_first_names(failing)}); fix {base}, then run them again."
    else:
        return None
    return f"{cause}; {'wait for the follow-up that is due, or ' if repair_due else ''}{fix}."


def record(pr: OpenPullRequest, problem: str | None) -> None:
    ledger = pr.store.ledger
    finding = ledger.finding(pr.finding.id)
    if finding and finding.state == pr.finding.state:
        said = problem and sanitize.shorten(" ".join(safe_to_show(problem).split()), _PROBLEM_CHARACTERS)
        ledger.save_finding(replace(finding, trouble=said))


def _first_names(names: list[str]) -> str:
    return sanitize.first_few([sanitize.line(name, _NAME_CHARACTERS) for name in names], _NAMES_SHOWN)


def reap_if_unrepairable(pr: OpenPullRequest) -> bool:
    if pr.pull.draft or not pr.untouched or not pr.own_failures or follow_ups.may_still_change(pr):
        return False
    hours = pr.store.repository.forge_settings.reap_after_hours
    reopened = conversation.closed_by_us(pr.comments, pr.pull.head) is not None
    if reopened or clock.now() - _opened_at(pr) < timedelta(hours=hours):
        return False
    names = ", ".join(sanitize.code_span(sanitize.shorten(check.name, 100)) for check in pr.own_failures[:10])
    text = f"Closed, because checks are failing ({names}), no repair is left, and it has been open for over {hours} h."
    decisions.close(pr, "reap", text)
    return True


def _opened_at(pr: PullRequestView) -> datetime:
    """The earlier of the forge's time and the ledger's first record of it, as the forge's clock may be ahead."""
    events = pr.store.ledger.events(pr.finding.id)
    known = (datetime.fromisoformat(event.at) for event in events if event.data.get("url") == pr.pull.url)
    return min([pr.forge.opened_at(pr.pull.number), *known])
