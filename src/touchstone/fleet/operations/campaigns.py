"""Asks the hub about campaigns and shared rules."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from touchstone.core.errors import Blocked, TouchstoneError, UsageError
from touchstone.core.hub import CAMPAIGN_PATH, RETIRE_PATH, STEP_PATH
from touchstone.core.hub.campaigns import CampaignReply, CampaignStep, NewCampaign, Retirement, SpreadQuery
from touchstone.core.reporting.spread import CampaignProgress, Spread
from touchstone.fleet.operations.hub_access import HubAccess, unreadable_answer

Answer = TypeVar("Answer", bound=BaseModel)
# In the hub's container, a request is sent as one argument of a command, which Linux limits to 128 KiB.
_LARGEST_REQUEST = 120_000
_MISTAKES = ("bad-arguments", "unknown-campaign", "unknown-member")


def take_step(hub: HubAccess, request: NewCampaign | CampaignStep) -> tuple[CampaignProgress, tuple[str, ...]]:
    """Gives the campaign after the step, and the members that have new orders."""
    if len(request.model_dump_json().encode()) > _LARGEST_REQUEST:
        fix = "choose members by a pattern such as 'acme/*', or shorten its text"
        raise UsageError("bad-arguments", f"the campaign is over {_LARGEST_REQUEST:,} bytes; {fix}")
    path = CAMPAIGN_PATH if isinstance(request, NewCampaign) else STEP_PATH
    reply = _ask(hub, path, request, CampaignReply)
    if objection := reply.objection:
        raise (UsageError if objection.code in _MISTAKES else Blocked)(objection.code, objection.message)
    if reply.campaign is None:
        raise unreadable_answer()
    return reply.campaign, reply.changed


def read_spread(hub: HubAccess, query: SpreadQuery) -> Spread:
    return _ask(hub, "/operator/spread", query, Spread)


def retire(hub: HubAccess, rule_id: str) -> Spread:
    return _ask(hub, RETIRE_PATH, Retirement(id=rule_id), Spread)


def _ask(hub: HubAccess, path: str, request: BaseModel, kind: type[Answer]) -> Answer:
    try:
        return kind.model_validate_json(hub.post(path, request))
    except ValidationError:
        raise unreadable_answer() from None
    except TouchstoneError as error:
        if error.code != "hub-refused":
            raise
        raise TouchstoneError(error.code, f"{error}; if it is older, render and start the fleet again") from None
