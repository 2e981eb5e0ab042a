"""Asks for a follow-up while one is left, and gives up on a failing pull request when none is."""

from datetime import timedelta

from touchstone.core import inert
from touchstone.pipeline.handoffs import FollowUp
from touchstone.pipeline.lifecycle import conversation, decisions
from touchstone.pipeline.lifecycle.case import Case
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show

_EVIDENCE_CHARACTERS = 8_000


def follow_up_due(case: Case) -> FollowUp | None:
    """A maintainer's wish comes first, as meeting it may change all the rest."""
    finding = case.finding
    if not case.untouched or not _follow_up_left(case):
        return None
    reviews = [review for review in conversation.standing_requests(case.remarks) if review.commit == finding.head]
    if requests := dict.fromkeys([*reviews, *conversation.asking_to_revise(case.remarks_on_head)]):
        evidence = _bounded([request.body for request in requests])
        return FollowUp(finding=finding.id, loop=finding.loop, cause="changes-requested", evidence=evidence)
    if case.conflicts:
        evidence = _bounded(["\n".join(case.conflicts)])
        return FollowUp(finding=finding.id, loop=finding.loop, cause="conflict", evidence=evidence)
    if failures := case.own_failures:
        evidence = _bounded([f"{check.name}\n{check.detail}" for check in failures])
        return FollowUp(finding=finding.id, loop=finding.loop, cause="checks-failed", evidence=evidence)
    return None


def reap_if_hopeless(case: Case) -> bool:
    if case.pull.draft or not case.untouched or _follow_up_left(case) or not case.own_failures:
        return False
    hours = case.site.desk.repository.forge_settings.reap_after_hours
    reopened = conversation.closed_by_us(case.remarks, case.pull.head) is not None
    if reopened or clock.now() - case.site.forge.opened_at(case.pull.number) < timedelta(hours=hours):
        return False
    names = ", ".join(inert.code_span(inert.shorten(check.name, 100)) for check in case.own_failures[:10])
    words = f"Closed, because checks are failing ({names}), no repair is left, and it has been open for over {hours} h."
    decisions.close(case, "reap", words)
    return True


def _follow_up_left(case: Case) -> bool:
    return case.finding.follow_ups < case.loop.settings.max_follow_ups


def _bounded(parts: list[str]) -> str:
    share = max(_EVIDENCE_CHARACTERS // len(parts), 1)
    return "\n\n".join(inert.shorten(safe_to_show(part).strip(), share) for part in parts)
