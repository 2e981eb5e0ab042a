"""A real hub's database with a shared rule and a campaign under way, and a server for it."""

import contextlib
import time

from tests.dashboard.fleets import NAMES, serving_from
from tests.support.hub import KEY
from touchstone.core.answers import SearchRule
from touchstone.core.hub.assignments import Offer, Standing
from touchstone.core.hub.campaigns import CampaignStep, NewCampaign
from touchstone.core.hub.fleet import FleetLimits
from touchstone.hub import server
from touchstone.hub.assignments import Assignments
from touchstone.hub.campaigns import CampaignSteps
from touchstone.hub.settings import HubSettings
from touchstone.hub.source import HubSource
from touchstone.state.hub.database import open_hub_database


@contextlib.contextmanager
def spreading(folder, text, url):
    """`text` and `url` stand wherever a member or the operator has written one."""
    members, now = [f"example-org/{name}" for name in NAMES[:4]], time.time()
    limits = FleetLimits(monthly_usd=100, max_open_pull_requests=10, max_parallel_runs=2)
    settings = HubSettings("example", members, limits, folder, KEY)
    offer = Offer(rule=SearchRule(language="python", rule=text, message=text), finding="3f9a1c07", url=url)
    with open_hub_database(settings.database) as database:
        server.start(database, settings, now)
        steps = CampaignSteps(database, settings)

        def ask(member, *progress):
            facts = {"owner": "forge.example/example-org", "visibility": "private", "languages": ["Python"]}
            standing = Standing(**facts, offers=[offer] * (member == members[0]), progress=progress)
            return [
                order.assignment.id for order in Assignments(database, settings).exchange(member, standing, now).orders
            ]

        steps.answer(NewCampaign(name="drop-py38", brief=text), now)
        campaign, rule = [ask(member) for member in members][-1]
        previewed = {"id": campaign, "stage": "previewed", "runs": 1, "most_usd": 6}
        for member in members:
            ask(member, previewed)
        steps.answer(CampaignStep(name="drop-py38", step="try", count=2), now)
        opened = {"stage": "done", "pull_requests": [{"finding": "7c01", "url": url, "state": "open", "refusal": text}]}
        ask(members[0], {"id": campaign, "stage": "failed", "detail": text})
        merged = [{"finding": "b2e4", "url": url, "state": "merged"}]
        ask(
            members[1], {"id": campaign, **opened}, {"id": rule, "stage": "done", "matches": 2, "pull_requests": merged}
        )
        ask(members[2], {"id": rule, "stage": "nothing-found", "matches": 0})
        steps.answer(CampaignStep(name="drop-py38", step="merge"), now)
        ask(members[1]), ask(members[1], {"id": campaign, **opened})
    with serving_from(HubSource(settings)) as link:
        yield link
