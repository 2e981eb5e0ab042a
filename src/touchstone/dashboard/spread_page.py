"""Renders the page of one campaign or shared rule."""

from datetime import datetime

from touchstone.core.reporting.spread import Participant, Spread
from touchstone.dashboard.rendering import paged, render_html

_MEMBERS_ON_A_PAGE = 50
_TONES = {"failed": "failed", "done": "finished", "working": "rollout", "starting": "rollout", "not started": "trial"}


def render_assignment(found: Spread, now: datetime, page: int) -> str | None:
    """None if `found` has neither."""
    campaign, shared = next(iter(found.campaigns), None), next(iter(found.rules), None)
    if campaign:
        identity, rule, is_stopped = campaign.assignment.id, campaign.assignment.rule, campaign.stage == "closed"
        members = campaign.participants
    elif shared:
        identity, rule, is_stopped, members = shared.id, shared.rule, shared.retired is not None, shared.participants
    else:
        return None
    listed = paged(sorted(members, key=_trouble_first), page, _MEMBERS_ON_A_PAGE)
    values = {"campaign": campaign, "shared": shared, "id": identity, "rule": rule, "is_stopped": is_stopped}
    return render_html("dashboard-assignment", now, listed=listed, tones=_TONES, **values)


def _trouble_first(each: Participant) -> tuple[bool, bool, bool, str]:
    stage = each.progress.stage if each.progress else None
    has_trouble = stage == "failed" or any(map(each.refusal_of, each.pull_requests))
    return not has_trouble, not each.pull_requests, stage == "nothing-found", each.member
