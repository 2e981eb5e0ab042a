"""Says what is wrong with an open pull request, and what a person can do about it."""

from dataclasses import replace
from datetime import datetime, timedelta

from touchstone.core import sanitize
from touchstone.core.job import Cause, FollowUp
from touchstone.pipeline.history import conversation
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests import decisions
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest

_NAMES_SHOWN = 3
_NAME_CHARACTERS = 80
_TROUBLE_CHARACTERS = 700
START_AGAIN = "comment `/touchstone reanalyze`"
_EVIDENCE_CHARACTERS = 8_000


def trouble_of(case: OpenPullRequest, *, repair_due: bool = False) -> str | None:
    base = case.site.base_branch
    if case.pull.base != base:
        return f"It targets {case.pull.base}, but the default branch is {base}; change its target, or {START_AGAIN}."
    if case.lineage.has_strays:
        cause = f"Merging it would bring in commits that {base} does not have, as after a force push"
        fix = f"rebase its own change onto {base}, or {START_AGAIN}"
    elif case.conflicts:
        cause, fix = f"It conflicts with {base} in {_some(case.conflicts)}", f"resolve that, or {START_AGAIN}"
    elif case.own_failures:
        cause = f"Checks are failing on it ({_some([check.name for check in case.own_failures])})"
        fix = "push a fix to its branch, or close it"
    elif conversation.standing_requests(case.comments):
        cause, fix = "A maintainer has asked for changes", "make them, withdraw the request, or close it"
    elif failing := [check.name for check in case.checks if check.state == "failure"]:
        return f"Checks are failing on it and on {base} ({_some(failing)}); fix {base}, then run them again."
    else:
        return None
    return f"{cause}; {'wait for the follow-up that is due, or ' if repair_due else ''}{fix}."


def note(case: OpenPullRequest, trouble: str | None) -> None:
    ledger = case.site.store.ledger
    finding = ledger.finding(case.finding.id)
    if finding and finding.state == case.finding.state:
        said = trouble and sanitize.shorten(" ".join(safe_to_show(trouble).split()), _TROUBLE_CHARACTERS)
        ledger.save_finding(replace(finding, trouble=said))


def _some(names: list[str]) -> str:
    shown = ", ".join(sanitize.line(name, _NAME_CHARACTERS) for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")


def follow_up_due(case: OpenPullRequest) -> FollowUp | None:
    """A maintainer's wish comes first, as meeting it may change all the rest."""
    if not case.untouched:
        return None
    present = (case.finding.head, case.pull.head)
    reviews = [review for review in conversation.standing_requests(case.comments) if review.commit in present]
    requests = list(dict.fromkeys([*reviews, *conversation.asking_to_revise(case.comments)]))
    if not _follow_up_left(case):
        words = "No follow-up is left, so this was not done. Push to the branch, or comment `/touchstone reanalyze`."
        decisions.refuse_once(case, requests[-1:], words)
        return None
    if requests:
        return _follow_up(case, "changes-requested", [request.body for request in requests])
    if case.conflicts:
        return _follow_up(case, "conflict", ["\n".join(case.conflicts)])
    # The fault may be in a commit that was dropped, so the checks get to run on the rebuilt branch first.
    if (failures := case.own_failures) and not case.lineage.has_strays:
        return _follow_up(case, "checks-failed", [f"{check.name}\n{check.detail}" for check in failures])
    return None


def _follow_up(case: OpenPullRequest, cause: Cause, evidence: list[str]) -> FollowUp:
    seen = case.comments[-1].id if case.comments else None
    return FollowUp(
        finding=case.finding.id, loop=case.finding.loop, cause=cause, evidence=_bounded(evidence), seen=seen
    )


def reap_if_hopeless(case: OpenPullRequest) -> bool:
    if case.pull.draft or not case.untouched or _follow_up_left(case) or not case.own_failures:
        return False
    hours = case.site.store.repository.forge_settings.reap_after_hours
    reopened = conversation.closed_by_us(case.comments, case.pull.head) is not None
    if reopened or clock.now() - _opened_at(case) < timedelta(hours=hours):
        return False
    names = ", ".join(sanitize.code_span(sanitize.shorten(check.name, 100)) for check in case.own_failures[:10])
    words = f"Closed, because checks are failing ({names}), no repair is left, and it has been open for over {hours} h."
    decisions.close(case, "reap", words)
    return True


def _opened_at(case: OpenPullRequest) -> datetime:
    """The forge's clock may be ahead, so the time at which the ledger first had it counts too."""
    events = case.site.store.ledger.events(case.finding.id)
    known = (datetime.fromisoformat(event.at) for event in events if event.data.get("url") == case.pull.url)
    return min([case.site.forge.opened_at(case.pull.number), *known])


def _follow_up_left(case: OpenPullRequest) -> bool:
    return case.finding.follow_ups < case.loop.settings.max_follow_ups


def _bounded(parts: list[str]) -> str:
    share = max(_EVIDENCE_CHARACTERS // len(parts), 1)
    return "\n\n".join(sanitize.shorten(safe_to_show(part).strip(), share) for part in parts)
