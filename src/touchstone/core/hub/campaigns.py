"""What the operator asks of the hub about campaigns and shared rules, and what it answers."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from touchstone.core.answers import SearchRule, Value
from touchstone.core.hub.messages import Name, Names
from touchstone.core.leads import BRIEF_CHARACTERS
from touchstone.core.reporting.spread import CampaignProgress

NAME_PATTERN = r"^[a-z0-9][a-z0-9-]{0,39}$"
COMMAND_CHARACTERS, COMMAND_WORDS = 20_000, 200
MOST_LISTED, SHOWN_ON_DASHBOARD, TRIED_FIRST = 1000, 25, 3
CampaignName = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]


class NewCampaign(Value):
    """It has exactly one of `rule`, `brief` and `command`. `members` are patterns, and with none it is for all."""

    name: CampaignName
    rule: SearchRule | None = None
    brief: Annotated[str, StringConstraints(min_length=1, max_length=BRIEF_CHARACTERS)] | None = None
    command: Annotated[tuple[str, ...], Field(min_length=1, max_length=COMMAND_WORDS)] | None = None
    members: Names = ()


class CampaignStep(Value):
    """`members` are patterns. `count` is for `try`, and `unseen` for `roll-out`."""

    name: Name
    step: Literal["show", "try", "roll-out", "merge", "close"]
    members: Names = ()
    count: Annotated[int, Field(ge=1)] = TRIED_FIRST
    unseen: bool = False
    """Whether to start the members that have not answered the preview, too."""


class Objection(Value):
    code: str
    message: str


class CampaignReply(Value):
    """It has `campaign` or `objection`. `changed` are the members that have new orders."""

    campaign: CampaignProgress | None = None
    changed: tuple[str, ...] = ()
    objection: Objection | None = None


class SpreadQuery(Value):
    """Answered with a `Spread`. With `id`, that has only the rule or campaign with that id, and its members."""

    id: Name | None = None
    most: Annotated[int, Field(ge=0, le=MOST_LISTED)] = MOST_LISTED


class Retirement(Value):
    """Answered as a `SpreadQuery` for that id is."""

    id: Name
