"""Chooses the loop whose engine, limits and labels an assignment uses."""

from touchstone.config.phases.loader import DEFAULT_PIPELINE
from touchstone.core.leads import Assignment
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.history.queue import why_full
from touchstone.state.store import Store


def loop_for(store: Store, assignment: Assignment, *, even_if_paused: bool = False) -> str | None:
    """The loop for the assignment, or None if each loop that could do it is paused."""
    begun = (state.job for state in store.jobs.unfinished())
    earlier = [job.loop for job in begun if job.assignment and job.assignment.id == assignment.id]
    settings = store.repository.settings
    names = [name for name in earlier if name in settings.loop] or _suitable(store)
    return next((name for name in names if even_if_paused or not store.pause_of(name)), None)


def why_no_loop(store: Store) -> str:
    holds = (store.pause_of(name) for name in _suitable(store))
    return next((hold.detail for hold in holds if hold), "it has no loop that can do this; set fleet_search.loop")


def why_queue_is_full(store: Store, name: str) -> str | None:
    """Why the admit stage would refuse a run, from the ledger alone, so that neither forge nor hub is asked."""
    loop = store.repository.settings.loop[name]
    if any(state.job.loop == name for state in store.jobs.publications()):
        return "the loop has a publication to finish first"
    waiting = [each for each in store.ledger.findings(*OPEN_STATES, "paused") if each.loop == name]
    return None if store.is_shadow(name) else why_full(loop, waiting)


def _suitable(store: Store) -> list[str]:
    """The loops that suit, best first. A pause never moves the work to a shadow loop, a fixer or a narrower loop."""
    settings = store.repository.settings
    if settings.fleet_search.loop:
        return [settings.fleet_search.loop]

    def drawbacks(name: str) -> tuple[bool, ...]:
        loop, is_agent = settings.loop[name], settings.engine_of(name).spec.follows_prompt
        return store.is_shadow(name), not is_agent, bool(loop.targets or loop.confine_to or loop.require_change_under)

    def rank(name: str) -> tuple[object, ...]:
        loop = settings.loop[name]
        has_own_work = bool(loop.issue_label or loop.source)
        has_own_pipeline = loop.pipeline != DEFAULT_PIPELINE
        return loop.auto_merge, has_own_pipeline, has_own_work, loop.brief != "builtin:code-audit", loop.priority, name

    least = min(map(drawbacks, settings.loop), default=None)
    return sorted((name for name in settings.loop if drawbacks(name) == least), key=rank)
