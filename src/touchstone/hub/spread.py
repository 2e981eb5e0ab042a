"""Reads how far the shared rules and the campaigns have come."""

from collections.abc import Sequence

from touchstone.core.hub.campaigns import SpreadQuery
from touchstone.core.reporting.spread import CampaignProgress, RuleSpread, Spread, stage_of
from touchstone.state.database import Database
from touchstone.state.hub.assigned import Assigned
from touchstone.state.hub.campaigns import Campaigns, StoredCampaign
from touchstone.state.hub.rules import Rules


def read_spread(database: Database, query: SpreadQuery) -> Spread:
    rules, campaigns, assigned = Rules(database), Campaigns(database), Assigned(database)
    rows = rules.listed(query.most, query.id)
    counts = assigned.counts([row["id"] for row in rows])
    counts |= {row["id"]: counts[row["id"]].when_stopped() for row in rows if row["retired"]}
    return Spread(
        rules=tuple(
            RuleSpread(
                **row, counts=counts[row["id"]], participants=assigned.participants(query.id) if query.id else ()
            )
            for row in rows
        ),
        campaigns=_progress(assigned, campaigns.listed(query.most, id=query.id), with_members=query.id is not None),
        rule_count=rules.count(),
        campaign_count=len(campaigns.names()),
    )


def campaign_named(database: Database, name: str) -> CampaignProgress | None:
    return next(iter(_progress(Assigned(database), Campaigns(database).listed(1, name=name), with_members=True)), None)


def _progress(
    assigned: Assigned, campaigns: Sequence[StoredCampaign], *, with_members: bool
) -> tuple[CampaignProgress, ...]:
    counts = assigned.counts([each.assignment.id for each in campaigns])
    return tuple(
        CampaignProgress(
            name=name,
            assignment=assignment,
            since=since,
            stage=stage_of(counts[assignment.id], is_closed=is_closed),
            counts=counts[assignment.id].when_stopped() if is_closed else counts[assignment.id],
            participants=assigned.participants(assignment.id, is_closed=is_closed) if with_members else (),
        )
        for name, assignment, since, is_closed in campaigns
    )
