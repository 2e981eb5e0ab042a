"""What a wake asks of the hub, outside any run."""

from touchstone.coordination.hub_client.link import HubLink
from touchstone.coordination.hub_client.turn import describe
from touchstone.core.errors import TouchstoneError
from touchstone.core.hub import assignments
from touchstone.core.hub.assignments import Orders, Standing
from touchstone.core.hub.messages import Reply, Run
from touchstone.core.job import Job
from touchstone.state.store import Store


class HubMembership:
    def __init__(self, link: HubLink, store: Store) -> None:
        self._link, self._store = link, store
        self._offered: tuple[str, ...] = ()
        self._unheard: TouchstoneError | None = None
        self._refused: TouchstoneError | None = None

    @property
    def error(self) -> TouchstoneError | None:
        """Why the hub could not be asked, the last time."""
        return self._unheard or self._refused

    def begin_wake(self) -> None:
        """Frees the turn of a run that was killed, and applies the operator's pauses."""
        # Compose starts the hub at the same moment as its members.
        reply = self._check_in(patient=self._link.client.platform == "compose")
        self._offered = reply.offered if reply else ()

    def why_queued(self, job: Job) -> str | None:
        """Why the job must wait.

        A queued job is not started again until its turn comes, which saves requests to the forge.
        """
        store = self._store
        due = describe(store, job.in_loop(shadow=store.loop_for(job).settings.shadow))
        if (saved := store.jobs.saved(job)) and saved.analysis.finished_phases:
            due = due.model_copy(update={"urgent": True})
        if (reply := self._check_in(due=due)) is None:
            return f"it waits for the hub: {self.error}"
        return refusal.message if (refusal := reply.waiting.get(due.job)) else None

    def exchange(self, standing: Standing) -> Orders | None:
        """None if the hub cannot be asked."""
        if self._unheard:
            return None
        try:
            self._refused = None
            return self._link.client.ask(assignments.PATH, standing, Orders)
        except TouchstoneError as error:
            self._refused = error
            return None

    def end(self) -> None:
        """Tells the hub what is open now, and gives up a turn that the wake had no use for."""
        self._check_in(passed_up=self._offered)

    def _check_in(self, due: Run | None = None, passed_up: tuple[str, ...] = (), patient: bool = False) -> Reply | None:
        try:
            reply, self._unheard = self._link.check_in(due=due, passed_up=passed_up, patient=patient), None
        except TouchstoneError as error:
            reply, self._unheard = None, error
        return reply
