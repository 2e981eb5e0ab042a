"""Carries out the operator's steps of a campaign. Each only changes members' orders, and may be repeated."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from touchstone.core.errors import Blocked, UsageError
from touchstone.core.hub import tokens
from touchstone.core.hub.campaigns import COMMAND_CHARACTERS, CampaignReply, CampaignStep, NewCampaign, Objection
from touchstone.core.leads import Assignment
from touchstone.core.reporting.spread import CampaignProgress, Participant
from touchstone.fleet.operations.hub_views import NOT_ENROLLED
from touchstone.hub.settings import HubSettings
from touchstone.hub.spread import campaign_named
from touchstone.state.database import Database
from touchstone.state.hub.assigned import Assigned
from touchstone.state.hub.campaigns import Campaigns
from touchstone.state.hub.members import Members

MOST_OPEN, MOST_CLOSED = 50, 150


@dataclass(frozen=True)
class CampaignSteps:
    database: Database
    settings: HubSettings

    def answer(self, request: NewCampaign | CampaignStep, now: float) -> CampaignReply:
        try:
            with self.database.transaction():
                changed = self._create(request, now) if isinstance(request, NewCampaign) else self._do(request)
                Members(self.database).wake_in_groups(changed, 0, now)
                return CampaignReply(campaign=self._named(request.name), changed=tuple(changed))
        except (UsageError, Blocked) as error:
            return CampaignReply(objection=Objection(code=error.code, message=str(error)))

    def _create(self, new: NewCampaign, now: float) -> list[str]:
        """A campaign that was never started is replaced. Once it has started, this can only add members."""
        campaigns, assigned = Campaigns(self.database), Assigned(self.database)
        assignment = self._assignment_of(new)
        members = _matching(self.settings.members, new.members, NOT_ENROLLED)
        earlier = campaign_named(self.database, new.name)
        if earlier and assignment.model_copy(update={"id": earlier.assignment.id}) == earlier.assignment:
            assignment = earlier.assignment  # Its id may be from an earlier key.
        if earlier and (earlier.stage == "closed" or earlier.assignment != assignment):
            if earlier.counts.started:
                state = "is closed" if earlier.stage == "closed" else "has started with other work"
                raise Blocked("campaign-exists", f'the campaign "{new.name}" {state}; choose another name')
            campaigns.remove(new.name)
            earlier = None
        if earlier is None:
            if len(campaigns.names(is_closed=False)) >= MOST_OPEN:
                fix = "end one with `touchstone fleet campaign close NAME`"
                raise Blocked("too-many-campaigns", f"{MOST_OPEN} campaigns are open, which is the most; {fix}")
            campaigns.add(new.name, assignment, now)
        elif not earlier.counts.started:
            assigned.keep_only(assignment.id, members)
        assigned.add(assignment.id, members, "preview")
        known = {each.member for each in earlier.participants} if earlier else set()
        return [member for member in members if member not in known]

    def _assignment_of(self, new: NewCampaign) -> Assignment:
        if [new.rule, new.brief, new.command].count(None) != 2:
            raise UsageError("bad-arguments", "a campaign has exactly one of a rule, a brief and a command")
        if sum(map(len, new.command or ())) > COMMAND_CHARACTERS:
            raise UsageError("bad-arguments", f"a command may have at most {COMMAND_CHARACTERS:,} characters")
        # The same campaign gets the same id from a hub that has lost its volume, so no member does it again.
        identity = tokens.assignment_id(self.settings.key, "campaign", new.model_dump_json(exclude={"members"}))
        return Assignment(id=identity, rule=new.rule, brief=new.brief, command=new.command, campaign=new.name)

    def _do(self, request: CampaignStep) -> list[str]:
        campaign = self._named(request.name)
        if request.step == "show":
            return []
        if request.step == "close":
            return self._close(campaign)
        if campaign.stage == "closed":
            raise Blocked("campaign-closed", f'the campaign "{campaign.name}" is closed; create one with another name')
        fix = "add it by creating the campaign again with --member"
        names = set(_matching([each.member for each in campaign.participants], request.members, fix))
        chosen = [each for each in campaign.participants if each.member in names]
        if request.step == "merge":
            return self._merge(campaign, chosen)
        return self._start(campaign, chosen, request)

    def _start(self, campaign: CampaignProgress, chosen: Sequence[Participant], request: CampaignStep) -> list[str]:
        """A member is started only once its preview has shown the cost, unless the operator says otherwise."""
        waiting = [each for each in chosen if each.action == "preview"]
        unanswered = [each for each in waiting if not each.has_answered]
        starting = [each for each in waiting if each.is_ready]
        if request.step == "try":
            away = Members(self.database).paused()
            starting.sort(key=lambda each: (each.member in away, each.progress and each.progress.runs))
            starting = starting[: max(0, request.count - (len(chosen) - len(waiting)))]
        elif request.unseen:
            starting += unanswered
        if not starting and len(waiting) == len(chosen):
            show = f"`touchstone fleet campaign show {campaign.name}"
            if unanswered:
                cause = f"no preview has found work yet, and {len(unanswered):,} of {len(chosen):,} have not answered"
                raise Blocked("campaign-not-previewed", f"{cause}; {show} --wait` waits for them")
            raise Blocked("campaign-has-no-work", f"no preview has found work; {show}` has each member's answer")
        names = [each.member for each in starting]
        Assigned(self.database).start(campaign.assignment.id, names)
        return names

    def _merge(self, campaign: CampaignProgress, chosen: Sequence[Participant]) -> list[str]:
        """Orders only what is open now, so that nothing is merged which the operator could not have seen."""
        assigned, told = Assigned(self.database), []
        for each in chosen:
            keys = [pull.key for pull in each.pull_requests if pull.state == "open"]
            if set(keys) - set(each.merging):
                assigned.order_merge(campaign.assignment.id, each.member, keys)
                assigned.forget_refusals(campaign.assignment.id, each)
            if keys:
                told.append(each.member)
        return told

    def _close(self, campaign: CampaignProgress) -> list[str]:
        campaigns = Campaigns(self.database)
        campaigns.close(campaign.name)
        for name in [name for name in campaigns.names(is_closed=True) if name != campaign.name][MOST_CLOSED - 1 :]:
            campaigns.remove(name)
        assigned, identity = Assigned(self.database), campaign.assignment.id
        for each in campaign.participants if campaign.stage != "closed" else ():
            assigned.forget_refusals(identity, each)
        holders = (e.member for e in campaign.participants if any(p.is_open for p in e.pull_requests))
        return sorted({*holders, *assigned.at_work(identity)})

    def _named(self, name: str) -> CampaignProgress:
        if campaign := campaign_named(self.database, name):
            return campaign
        close = get_close_matches(name, Campaigns(self.database).names(), n=1)
        hint = f'did you mean "{close[0]}"?' if close else "`touchstone fleet campaign list` has their names"
        raise UsageError("unknown-campaign", f'there is no campaign "{name}"; {hint}')


def _matching(members: Sequence[str], patterns: Sequence[str], fix: str) -> list[str]:
    """With no patterns, all of them."""
    found = set() if patterns else set(members)
    for pattern in patterns:
        if not (matches := [each for each in members if fnmatchcase(each.lower(), pattern.strip().lower())]):
            raise UsageError("unknown-member", f'"{pattern}" matches no member that can take part; {fix}')
        found.update(matches)
    return sorted(found)
