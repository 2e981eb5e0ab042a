"""Takes a run through its stages. Each step hands a stage what it needs, and saves what cost something."""

import logging

from touchstone.core.outcomes import RunResult
from touchstone.pipeline.run import Run
from touchstone.pipeline.stages import STAGES
from touchstone.pipeline.steps.admitting import admit_run
from touchstone.pipeline.steps.analyzing import analyze_run
from touchstone.pipeline.steps.delivering import publish_run, verify_run

log = logging.getLogger(__name__)

_STEPS = {"admit": admit_run, "analyze": analyze_run, "verify": verify_run, "publish": publish_run}


def take_steps(run: Run) -> RunResult | None:
    """None when a later stage has to go on."""
    run.next_step(0)
    for stage in STAGES:
        planned = run.attempt.progress.publication is not None
        if stage in run.stages and stage in _STEPS and planned == (stage == "publish"):
            log.debug("%s: %s", run.attempt.loop, stage)
            if end := _STEPS[stage](run):
                return end
    return None
