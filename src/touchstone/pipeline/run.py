"""A whole run, from a job to a pull request."""

from collections.abc import Collection

from touchstone.core.errors import Interrupted, TouchstoneError, Transient
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting import reasons
from touchstone.core.run_state import (
    Admitted,
    Analyzing,
    OpenState,
    Paused,
    Proposed,
    Published,
    RunState,
    Stopped,
    Verified,
)
from touchstone.pipeline.admit import admit, check_ready
from touchstone.pipeline.analyze.stage import analyze
from touchstone.pipeline.publish import check_can_publish, publish
from touchstone.pipeline.record import as_run_error, record
from touchstone.pipeline.services import Services
from touchstone.pipeline.stages import Stage
from touchstone.pipeline.verify.stage import verify


def take_stages(state: RunState, services: Services, stages: Collection[Stage]) -> RunState:
    """Go on from `state`, whose type says which stage is next. The executor prepares the workspace when first used."""
    control, recorder = services.control, services.recorder
    control.check()
    if isinstance(state, Analyzing) and "admit" in stages:
        state = check_ready(state, services.forge_reader, services.executor, services.budget, control, stages)
    if isinstance(state, Analyzing) and "admit" in stages:
        if state.job.mode == "publish" and "publish" in stages:
            services.claim.acquire(publishing=False)
        state = admit(state, services.forge_reader, services.source, services.harness, control, recorder)
        if isinstance(state, Admitted) and state.job.mode == "publish":
            check_can_publish(state, services.forge_writer if "publish" in stages else services.forge_reader, control)
    if isinstance(state, Admitted | Proposed):
        services.turn.take(state)
    if isinstance(state, Admitted) and "analyze" in stages:
        services.lock.take()
        state = analyze(state, services.executor(), services.budget, control, recorder, stages)
    if isinstance(state, Proposed) and "verify" in stages:
        state = verify(state, services.executor(), control, recorder)
    if isinstance(state, Verified):
        services.turn.take_place(state)
    if isinstance(state, Verified) and "publish" in stages:
        state = publish(state, services.forge_writer, services.claim, control)
    return state


def advance(state: OpenState, services: Services, stages: Collection[Stage]) -> RunResult | OpenState:
    """Take the stages, and record the run however it ends. On GitHub Actions, a later job takes the other stages."""
    try:
        try:
            end = take_stages(state, services, stages)
        except Exception as error:
            return finish(as_run_error(error), services)
        return finish(end, services) if isinstance(end, Published | Stopped | Paused) else end
    except Interrupted:
        if services.recorder.is_open():
            finish(Transient("interrupted", "the runner was asked to stop"), services)
        raise


def finish(end: Published | Stopped | Paused | TouchstoneError, services: Services) -> RunResult:
    result = record(end, services.claim, services.source_writer, services.control, services.recorder)
    services.turn.release()
    services.lock.end(done=_has_done_the_work(end, result, services))
    return result


def _has_done_the_work(end: object, result: RunResult, services: Services) -> bool:
    """A run that failed, or that had nothing to ask its engine, leaves the lock's period to other hosts."""
    if isinstance(end, Published | Paused) or isinstance(services.recorder.state, Verified):
        return True
    cause = end.cause if isinstance(end, TouchstoneError) else result.reason
    return services.control.attempt.called_engine and reasons.reason(cause).kind is reasons.Kind.FINE
