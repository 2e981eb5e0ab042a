"""The five jobs. What each may hold follows from the stage table."""

from collections.abc import Mapping
from typing import Literal

from touchstone.config.schema import Settings
from touchstone.forges.common.tokens import APP_VARIABLES, TOKEN_VARIABLES
from touchstone.pipeline.stages import STAGES, Power, Stage
from touchstone.system.sealing import KEY_VARIABLE

JobName = Literal["prepare", "analysis", "verify", "publish", "snapshot"]

# Dependencies are installed by each job's install step, before it has any secret.
JOBS: Mapping[JobName, Stage] = {
    "prepare": "admit",
    "analysis": "analyze",
    "verify": "verify",
    "publish": "publish",
    "snapshot": "record",
}
READ_TOKEN = TOKEN_VARIABLES["github"]
FOLDER_VARIABLE = "TOUCHSTONE_HOSTED_FOLDER"
CANDIDATE_VARIABLE, DECISION_VARIABLE = "TOUCHSTONE_CANDIDATE_ID", "TOUCHSTONE_DECISION"
ANALYSIS_STEP_VARIABLE = "TOUCHSTONE_ANALYSIS_STEP"
STATE_ARTIFACT = "touchstone-state"


def secrets_of(job: JobName, settings: Settings) -> list[str]:
    """The variables that a job's stage step is given. `READ_TOKEN` is the workflow's own token."""
    powers, held = STAGES[JOBS[job]], [KEY_VARIABLE]
    if Power.WRITE_FORGE in powers:
        held += APP_VARIABLES
    elif Power.READ_FORGE in powers:
        held.append(READ_TOKEN)
    if Power.CALL_MODEL in powers:
        held += sorted({name for engine in settings.engines_in_use() if (name := engine.key_variable)})
    return held


def state_folder(job: JobName) -> str:
    """Where a job leaves the state for the next run. Prepare's `out` holds its bundle."""
    return "kept" if job == "prepare" else "out"


def runs_code(job: JobName) -> bool:
    return Power.RUN_CODE in STAGES[JOBS[job]]
