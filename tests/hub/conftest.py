from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.support.hub import KEY
from touchstone.core.hub.fleet import FleetLimits
from touchstone.core.hub.messages import Amount, CheckIn, Holdings, Reservation, Run
from touchstone.hub import server
from touchstone.hub.assignments import Assignments
from touchstone.hub.campaigns import CampaignSteps
from touchstone.hub.grants import Grants
from touchstone.hub.reports import FleetRecords
from touchstone.hub.settings import HubSettings
from touchstone.state.hub.database import open_hub_database
from touchstone.state.hub.members import Members


class Core:
    """The hub's decisions on its real database, with a clock that the test moves."""

    def __init__(self, folder, cleanup, members, addresses=(), **limits):
        limits = FleetLimits(**{"monthly_usd": 100, "max_open_pull_requests": 10, "max_parallel_runs": 2} | limits)
        self.settings = HubSettings("acme", members, limits, folder, KEY, addresses=addresses)
        self.now = datetime(2031, 3, 3, 1, tzinfo=UTC).timestamp()
        self.database = cleanup.enter_context(open_hub_database(self.settings.database))
        self.database.execute("PRAGMA synchronous = OFF")
        self.restart()

    def check_in(self, member, run=None, ended=None, passed_up=(), due=None, **held):
        request = CheckIn(holdings=Holdings(run=run, **held), due=due, ended=ended, passed_up=passed_up)
        return self.grants.check_in(member, request, self.now)

    def ask(self, member, held=None, **run):
        """Why the member's run must wait; None if it has its turn."""
        refusal = self.check_in(member, Run(job="code", loop="code", **run), **(held or {})).refusal
        return refusal and refusal.code

    def reserve(self, member, call, usd, tokens=0, **held):
        holdings = Holdings(run=Run(job="code", loop="code", started=True), **held)
        request = Reservation(holdings=holdings, id=call, wanted=Amount(usd=usd, tokens=tokens))
        reply = self.grants.reserve(member, request, self.now)
        return reply.refusal.code if reply.refusal else reply.granted.usd

    def restart(self, members=None, **limits):
        limits = self.settings.limits.model_copy(update=limits)
        self.settings = replace(self.settings, members=members or self.settings.members, limits=limits)
        self.grants, self.records = Grants(self.database, limits), FleetRecords(self.database, self.settings)
        self.assignments = Assignments(self.database, self.settings)
        self.campaigns = CampaignSteps(self.database, self.settings)
        server.start(self.database, self.settings, self.now)

    def use(self):
        server.keep_up(self.database, self.settings, self.now)
        return self.records.use(self.now)


@pytest.fixture
def make_core(tmp_path_factory):
    with ExitStack() as cleanup:

        def make(members, *, heard=True, listening=True, **settings):
            core = Core(tmp_path_factory.mktemp("hub"), cleanup, [f"acme/{name}" for name in members], **settings)
            for member in core.settings.members if heard else ():
                core.check_in(member)
            for member in core.settings.members if listening else ():
                Members(core.database).note_listening(member)
            return core

        yield make
