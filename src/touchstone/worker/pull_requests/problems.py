"""What is wrong with an open pull request: describes it, asks for a follow-up, or closes it when none is left."""

from dataclasses import replace
from datetime import datetime, timedelta

from touchstone.core import sanitize
from touchstone.core.job import Cause, FollowUp
from touchstone.pipeline.history import conversation
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests import decisions
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, PullRequestView
from touchstone.worker.pull_requests.updating import START_AGAIN

_NAMES_SHOWN = 3
_NAME_CHARACTERS = 80
_PROBLEM_CHARACTERS = 700
_EVIDENCE_CHARACTERS = 8_000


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
    shown = ", ".join(sanitize.line(name, _NAME_CHARACTERS) for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")


def follow_up_due(pr: OpenPullRequest) -> FollowUp | None:
    """The follow-up that it needs, if any. A maintainer's request comes first, as it may change everything else."""
    if not pr.untouched:
        return None
    present = (pr.finding.head, pr.pull.head)
    reviews = [review for review in conversation.change_requests(pr.comments) if review.commit in present]
    requests = list(dict.fromkeys([*reviews, *conversation.asking_to_revise(pr.comments)]))
    if not _follow_up_left(pr):
        text = "No follow-up is left, so this was not done. Push to the branch, or comment `/touchstone reanalyze`."
        decisions.refuse_once(pr, requests[-1:], text)
        return None
    if requests:
        return _follow_up(pr, "changes-requested", [request.body for request in requests])
    if pr.conflicts:
        return _follow_up(pr, "conflict", ["\n".join(pr.conflicts)])
    # The fault may be in a commit that was dropped, so the checks get to run on the rebuilt branch first.
    if (failures := pr.own_failures) and not pr.lineage.has_dropped_commits:
        return _follow_up(pr, "checks-failed", [f"{check.name}\n{check.detail}" for check in failures])
    return None


def _follow_up(pr: OpenPullRequest, cause: Cause, evidence: list[str]) -> FollowUp:
    seen = pr.comments[-1].id if pr.comments else None
    return FollowUp(
        finding=pr.finding.id, loop=pr.finding.loop, cause=cause, evidence=_joined_evidence(evidence), seen=seen
    )


def reap_if_unrepairable(pr: OpenPullRequest) -> bool:
    if pr.pull.draft or not pr.untouched or _follow_up_left(pr) or not pr.own_failures:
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


def _follow_up_left(pr: OpenPullRequest) -> bool:
    return pr.finding.follow_ups < pr.loop.settings.max_follow_ups


def _joined_evidence(parts: list[str]) -> str:
    share = max(_EVIDENCE_CHARACTERS // len(parts), 1)
    return "\n\n".join(sanitize.shorten(safe_to_show(part).strip(), share) for part in parts)
