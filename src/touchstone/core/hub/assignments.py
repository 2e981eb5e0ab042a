"""What a member and the hub say about shared rules and campaigns: a `Standing` is answered with `Orders`.

Both say everything afresh, so a lost or repeated request does no harm. A member asks at the start of each wake, and
again when its `Standing` has changed. Members are not trusted, so every field has a bound.
"""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints

from touchstone.core.answers import SearchRule, Value
from touchstone.core.hub.messages import Few, Money, Name
from touchstone.core.leads import Assignment, AssignmentId

PATH = "/member/assignments"
MOST_OFFERS, MOST_ORDERS, MOST_PROGRESS = 50, 100, 200
MOST_PLACES, MOST_PULL_REQUESTS, DETAIL_CHARACTERS = 5, 50, 500

Visibility = Literal["public", "private", "unknown"]
"""`unknown` is also for "internal". It counts as private for a rule's source, and as public for its receiver."""
Action = Literal["preview", "run", "close"]
Stage = Literal["previewed", "working", "nothing-found", "done", "failed"]
ENDED: tuple[Stage, ...] = ("nothing-found", "done", "failed")
PullRequestState = Literal["open", "draft", "merged", "declined", "closed"]
"""A person closed one that is `declined`. One that is `closed` was closed by Touchstone, as on a campaign's order."""
Detail = Annotated[str, StringConstraints(max_length=DETAIL_CHARACTERS)]
Url = Annotated[str, StringConstraints(max_length=500)]
Owner = Annotated[str, StringConstraints(max_length=600)]


class Offer(Value):
    """A rule whose fix a person merged. A rule that the member no longer offers is withdrawn."""

    rule: SearchRule
    finding: Name
    url: Url = ""
    is_retired: bool = False
    """Whether `Orders.retired` last named its finding. This keeps the rule retired if the hub loses its volume."""


class PullRequest(Value):
    finding: Annotated[str, StringConstraints(min_length=1, max_length=100)]
    number: Annotated[int, Field(ge=0, le=10**12)] = 0
    url: Url = ""
    state: PullRequestState
    refusal: Detail = ""
    """Why it was not merged or closed when that was ordered."""

    @property
    def key(self) -> str:
        return pull_request_key(self.finding, self.number)

    @property
    def is_open(self) -> bool:
        return self.state in ("open", "draft")


class Progress(Value):
    """How far the member is with one assignment. Until it has looked, it sends none.

    previewed      It has searched or estimated with no model call, and there is work. Nothing is started.
    working        It has the order to run, and a run is due, queued or going on. `detail` says what it waits for.
    nothing-found  No match, or the brief or command led to no change.
    done           It starts no more runs for this, and has opened pull requests.
    failed         It starts no more runs for this, and `detail` says why.
    """

    id: AssignmentId
    stage: Stage
    matches: Few | None = None
    """None for a brief or a command."""
    runs: Few = 0
    """The most pull requests that it has yet to open: its leads within its own limit, or 1 for a brief or command."""
    most_usd: Money | None = None
    """The most that those can cost, with every retry. None if no limit in dollars holds."""
    places: Annotated[tuple[Name, ...], Field(max_length=MOST_PLACES)] = ()
    """The first matches, as `path:line`. Only the operator sees them."""
    detail: Detail = ""
    pull_requests: Annotated[tuple[PullRequest, ...], Field(max_length=MOST_PULL_REQUESTS)] = ()


class Standing(Value):
    """All that the hub needs of a member. One that cannot ask its forge for its visibility says `unknown`."""

    owner: Owner
    """From `owner_of`. If it is not the owner in the member's name, the member gives and gets nothing private."""
    visibility: Visibility = "unknown"
    languages: Annotated[tuple[Annotated[str, StringConstraints(max_length=40)], ...], Field(max_length=100)] = ()
    receives: bool = True
    """Whether it takes other members' rules. Campaigns come regardless."""
    offers: Annotated[tuple[Offer, ...], Field(max_length=MOST_OFFERS)] = ()
    """The newest, if there are more."""
    progress: Annotated[tuple[Progress, ...], Field(max_length=MOST_PROGRESS)] = ()
    """For each order, and for each withdrawn assignment with pull requests. The hub keeps the last that it heard."""


class Order(Value):
    """What to do about one assignment. It is repeated for as long as it holds, so the member remembers what it did.

    preview  Report what a run would do. Call no model, and write nothing to the forge.
    run      Do it, once. A shared rule has this action from the start.
    close    Start nothing more, and close its open pull requests. That does not count as declining them.
    """

    assignment: Assignment
    action: Action
    merge: Annotated[tuple[Name, ...], Field(max_length=MOST_PULL_REQUESTS)] = ()
    """The keys of the pull requests that were open when the operator said to merge. Each wake tries them."""
    has_ended: bool = False
    """Whether the member last reported a stage in `ENDED`. This keeps it from paying again if it loses its state."""


class Orders(Value):
    """An assignment that is absent is withdrawn: no run starts for it, and its open pull requests stay as they are."""

    orders: Annotated[tuple[Order, ...], Field(max_length=MOST_ORDERS)] = ()
    """Campaigns come first."""
    retired: Annotated[tuple[Name, ...], Field(max_length=MOST_OFFERS)] = ()
    """The findings among the member's own offers whose rules are retired."""


def pull_request_key(finding: str, number: int | None) -> str:
    """A finding that is made again has another pull request, which an earlier order does not cover."""
    return f"{finding}#{number}"


def owner_of(forge_url: str, slug: str) -> str:
    """The server and the owner, such as `github.com/acme`. An `Assignment.private_to` is compared with this."""
    server = urlsplit(forge_url).netloc.rpartition("@")[2] or "local"
    return f"{server}/{slug.rpartition('/')[0]}".lower()
