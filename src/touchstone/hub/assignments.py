"""Records what a member offers and has done, and answers with its campaigns and the rules that it may have."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from touchstone.core.hub import tokens
from touchstone.core.hub.assignments import ENDED, MOST_OFFERS, MOST_ORDERS, Offer, Order, Orders, Progress, Standing
from touchstone.core.leads import Assignment
from touchstone.core.leads.search_rules import digest_of
from touchstone.core.reporting.spread import Counts
from touchstone.hub import webhooks
from touchstone.hub.settings import HubSettings
from touchstone.state.database import Database
from touchstone.state.hub.assigned import Assigned
from touchstone.state.hub.campaigns import Campaigns
from touchstone.state.hub.members import Members
from touchstone.state.hub.rules import Available, Rules

DECLINES_TO_RETIRE = 2
MOST_RULES_AT_ONCE = 50
_DAY_SECONDS = 24 * 3600


def why_retire(counts: Counts) -> str | None:
    if counts.declined >= DECLINES_TO_RETIRE and counts.declined > counts.merged:
        return f"{counts.declined} of its pull requests were declined, and {counts.merged} merged"
    return None


def confirmed_owner(member: str, claimed: str) -> str | None:
    """The "server/owner" that the member claims, if that owner is the one in the member's configured name."""
    server, _, owner = claimed.lower().partition("/")
    return claimed.lower() if server and owner == member.rpartition("/")[0].lower() else None


@dataclass(frozen=True)
class Assignments:
    database: Database
    settings: HubSettings

    def exchange(self, member: str, standing: Standing, now: float) -> Orders:
        """It is one transaction, and may be repeated."""
        rules = self._rules
        offers = {self._id_of(offer): offer for offer in standing.offers}
        with self.database.transaction():
            is_first = not rules.has_heard(member)
            has_changed = rules.hear(member, standing, confirmed_owner(member, standing.owner))
            if self._take_offers(member, offers, now, is_first=is_first) or has_changed:
                self._wake(rules.yet_to_get(member), now)
            self._take_progress(member, standing.progress, now)
            orders = Campaigns(self.database).orders_for(member, MOST_ORDERS)
            orders += self._hand_rules(member, min(MOST_RULES_AT_ONCE, MOST_ORDERS - len(orders)))
            Assigned(self.database).note_told(member)
            retired = rules.retired_of(member)
        findings = (offer.finding for offer in standing.offers if self._id_of(offer) in retired)
        return Orders(orders=tuple(orders), retired=tuple(findings))

    def retire(self, rule_id: str, reason: str, now: float) -> None:
        """Its sources are woken too, so that they can tell a hub that later loses its volume."""
        with self.database.transaction():
            if self._rules.retire(rule_id, reason):
                self._wake([*self._rules.sources_of(rule_id), *Assigned(self.database).at_work(rule_id)], now)

    def _take_offers(self, member: str, offers: dict[str, Offer], now: float, *, is_first: bool) -> bool:
        """Returns whether any is new. Those over a day's limit wait, so a member cannot keep the fleet searching."""
        rules, day = self._rules, int(now // _DAY_SECONDS)
        stored = rules.keep_offers(member, offers)
        new = [rule_id for rule_id in offers if rule_id not in stored][: MOST_OFFERS - rules.added_on(member, day)]
        for rule_id in new:
            rules.add_offer(member, rule_id, offers[rule_id], now, day)
            if is_first and offers[rule_id].is_retired:
                self.retire(rule_id, "it was retired before this hub's state began", now)
        return bool(new)

    def _take_progress(self, member: str, reports: Sequence[Progress], now: float) -> None:
        """Accepts progress only on work that the member was given, by this hub or by one that lost its volume."""
        assigned = Assigned(self.database)
        given = set(assigned.stages_of(member))
        if forgotten := {each.id for each in reports} - given:
            for rule_id in forgotten.intersection(each.id for each in self._rules.available_to(member)):
                assigned.add(rule_id, [member], "run")
                given.add(rule_id)
        for progress in reports:
            is_new = progress.id in given and assigned.report(member, progress)
            has_declines = is_new and any(each.state == "declined" for each in progress.pull_requests)
            may_retire = has_declines and self._rules.sources_of(progress.id)
            if may_retire and (reason := why_retire(assigned.counts([progress.id])[progress.id])):
                self.retire(progress.id, reason, now)

    def _hand_rules(self, member: str, most: int) -> Iterator[Order]:
        """Those that the member has yet to finish come first, so every rule gets its turn."""
        assigned = Assigned(self.database)
        stages = assigned.stages_of(member)

        def rank(rule: Available) -> tuple[bool, int]:
            return (True, -rule.offer) if stages.get(rule.id) in ENDED else (False, rule.offer)

        usable = [each for each in self._rules.available_to(member) if not each.is_retired]
        assigned.withdraw_rules(member, [each.id for each in usable])
        for each in sorted(usable, key=rank)[:most]:
            assigned.add(each.id, [member], "run")
            rule, private_to = self._rules.text_of(each.offer)
            assignment = Assignment(id=each.id, rule=rule, private_to=private_to)
            yield Order(assignment=assignment, action="run", has_ended=stages.get(each.id) in ENDED)

    def _wake(self, members: Iterable[str], now: float) -> None:
        Members(self.database).wake_in_groups(members, webhooks.GAP_SECONDS, now)

    def _id_of(self, offer: Offer) -> str:
        return tokens.assignment_id(self.settings.key, "rule", digest_of(offer.rule))

    @property
    def _rules(self) -> Rules:
        return Rules(self.database)
