"""One wake's exchange with the hub about shared rules and campaigns."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

from touchstone.core.errors import TouchstoneError
from touchstone.core.hub.assignments import MOST_OFFERS, MOST_PROGRESS, Offer, Order, Orders, Standing, owner_of
from touchstone.core.job import Assigned, Job
from touchstone.core.leads import Assignment
from touchstone.pipeline.history.sync import sync_ledger
from touchstone.pipeline.privacy import may_use
from touchstone.ports.forge import Audience, Forge
from touchstone.state.holds import FORGE
from touchstone.worker.assignments import loops, orders, profile, progress, search, tries
from touchstone.worker.pull_requests.open_pull_request import DefaultBranch
from touchstone.worker.worker import Worker

log = logging.getLogger(__name__)


class HubAssignments:
    """`ask` gives the hub's orders, or None if it cannot be asked."""

    def __init__(self, worker: Worker, ask: Callable[[Standing], Orders | None]) -> None:
        self._worker, self._store, self._ask = worker, worker.store, ask
        self._told: Standing | None = None
        self._has_forge_failed = False

    def exchange(self) -> bool:
        self._catch_up()
        self._renew_profile()
        standing = self.standing()
        if standing == self._told:
            return False
        answer = self._ask(standing)
        self._told = standing if answer else None
        if answer is None:
            return False
        has_changed = orders.take_orders(self._store, self._acceptable(answer))
        if known := profile.stored_profile(self._store):
            profile.save_profile(self._store, known.model_copy(update={"retired": answer.retired}))
        if answer.orders and not self._store.ledger.has_listed():
            self._with_forge(lambda: sync_ledger(self._forge, self._default_branch().mirror, self._store.ledger))
        self._catch_up()
        return has_changed

    def awaits_search(self) -> bool:
        self._catch_up()
        return self._is_current() and bool(search.awaiting_search(self._store))

    def search(self) -> None:
        if self.awaits_search():
            base = self._default_branch()
            search.search_all(self._worker, lambda: base.commit)

    def due_jobs(self, only: str | None = None) -> Iterator[Job]:
        store = self._store
        self._catch_up()
        for record in search.open_records(store) if self._is_current() else ():
            assert record.assignment
            loop = loops.loop_for(store, record.assignment)
            if loop is None:
                store.assignments.save(record.changed(detail=tries.summary(loops.why_no_loop(store))))
            if loop is None or record.action != "run" or not record.leads or only not in (None, loop):
                continue
            job = Job(loop=loop, work=Assigned(assignment=record.assignment))
            if reason := loops.why_queue_is_full(store, loop) or self._worker.fleet.why_queued(job):
                log.info("%s: %s is due; %s", loop, record.id, reason)
                store.assignments.save(record.changed(detail=tries.summary(reason)))
            else:
                yield job

    def is_idle(self) -> bool:
        """Whether only new orders, or news from the forge, can give it something to do."""
        store, known = self._store, profile.stored_profile(self._store)
        fixes = [fix for fix, _ in profile.merged_rules(store, MOST_OFFERS)]
        if known is None or profile.is_stale(store, known, fixes) or not store.ledger.has_listed():
            return False
        unfinished = (record for record in store.assignments.records() if record.assignment and not record.has_ended)
        return all(record.action == "close" for record in unfinished)

    def _is_current(self) -> bool:
        """Orders that the hub has not confirmed may be withdrawn, and a new state may not know what was done."""
        store = self._store
        return self._told is not None and store.ledger.has_listed() and not store.schedule.hold(FORGE)

    def _catch_up(self) -> None:
        tries.count_ended_runs(self._store)
        if self._store.ledger.has_listed():
            search.count_leads_of_tasks(self._store)
        orders.drop_unwanted_jobs(self._store)

    def _acceptable(self, answer: Orders) -> list[Order]:
        """A private rule is stored only once the forge has said, in this wake, that the repository may have it."""
        store = self._store
        held = {record.id: record.assignment for record in store.assignments.records()}
        wanted = [o for o in answer.orders if o.assignment.campaign or store.repository.settings.fleet_search.receive]
        private = [order.assignment for order in wanted if order.assignment.private_to is not None]
        is_fresh = any(held.get(each.id) != each for each in private) and self._renew_audience()
        known = profile.stored_profile(store)

        def is_allowed(assignment: Assignment) -> bool:
            is_checked = is_fresh or held.get(assignment.id) == assignment
            return assignment.private_to is None or bool(is_checked and known and may_use(assignment, known.audience))

        return [order for order in wanted if is_allowed(order.assignment)]

    def _renew_profile(self) -> None:
        store, known = self._store, profile.stored_profile(self._store)
        fixes = [fix for fix, _ in profile.merged_rules(store, MOST_OFFERS)]
        if known is None or profile.is_stale(store, known, fixes):

            def renew() -> None:
                audience = self._forge.audience()
                profile.save_profile(
                    store, profile.renewed(store, self._forge, self._default_branch(), audience, fixes)
                )

            self._with_forge(renew)

    def _renew_audience(self) -> bool:
        known = profile.stored_profile(self._store)

        def renew() -> None:
            assert known
            profile.save_profile(self._store, known.model_copy(update={"audience": self._forge.audience()}))

        return known is not None and self._with_forge(renew)

    def _with_forge(self, step: Callable[[], object]) -> bool:
        """False if the step failed. The rest of the wake reports a forge that is down, and a later wake tries again."""
        if self._has_forge_failed or self._store.schedule.hold(FORGE):
            return False
        try:
            step()
        except (TouchstoneError, OSError) as error:
            log.info("cannot ask the forge what fleet search needs: %s", error)
            self._has_forge_failed = True
        return not self._has_forge_failed

    def standing(self) -> Standing:
        store, known = self._store, profile.stored_profile(self._store)
        repository = store.repository
        server = repository.forge_settings.server_url if repository.forge_settings.spec.hosted else ""
        visibility, owner = known.audience if known else Audience("internal", owner_of(server, repository.name))
        return Standing(
            owner=owner,
            visibility="unknown" if visibility == "internal" else visibility,
            languages=known.languages if known else (),
            receives=repository.settings.fleet_search.receive,
            offers=tuple(self._offers(known)) if known else (),
            progress=tuple(islice(progress.all_progress(store), MOST_PROGRESS)) if store.ledger.has_listed() else (),
        )

    def _offers(self, known: profile.Profile) -> Iterator[Offer]:
        for fix, rule in profile.merged_rules(self._store, MOST_OFFERS):
            if known.as_verified.get(fix.id) and fix.id not in known.reverted:
                yield Offer(rule=rule, finding=fix.id, url=progress.url_of(fix), is_retired=fix.id in known.retired)

    def _default_branch(self) -> DefaultBranch:
        """It is not cached, as a run or a merge may have moved the branch."""
        return DefaultBranch(self._store.repository, self._forge)

    @cached_property
    def _forge(self) -> Forge:
        return self._worker.adapters.forge()
