"""Finds a loop's leads as a run would, with no engine and no write to the forge."""

from touchstone.app.services import services_for
from touchstone.core.job import Job
from touchstone.core.leads import Found
from touchstone.core.run_state import Analyzing, Attempt, Stopped
from touchstone.pipeline.admit import admit
from touchstone.state.store import Store


def leads_of(store: Store, loop: str) -> Found:
    state = Analyzing(job=Job(loop=loop, mode="dry_run"))
    services = services_for(store, Attempt(run=0, slot=None), state)
    control, recorder = services.control, services.recorder
    admitted = admit(state, services.forge_reader, services.source, services.harness, control, recorder)
    if isinstance(admitted, Stopped):
        return Found(detail=admitted.result.detail[:2_000])
    return services.executor().find_leads(admitted.admission)
