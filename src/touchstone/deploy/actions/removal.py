"""Undoes `actions init` and `actions setup` on GitHub."""

from collections.abc import Iterator
from functools import partial

from touchstone.config.schema import Settings
from touchstone.core.catalog import APP_VARIABLES
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.deploy.actions.setup import RECORD_VARIABLE, TRIAL_SECRET, read_record
from touchstone.deploy.actions.workflow import STATE_ARTIFACT, WORKFLOW_PATH
from touchstone.deploy.housekeeping.steps import Item, Left, Stage, Step
from touchstone.forges.github.admin import Admin
from touchstone.system.sealing import KEY_VARIABLE

_SECRETS = (*APP_VARIABLES, KEY_VARIABLE, TRIAL_SECRET)


def on_actions(settings: Settings, *, has_workflow: bool) -> Iterator[Item]:
    try:
        admin = Admin(settings.forge)
        secrets, record = admin.own_secret_names(), read_record(admin)
        is_active = has_workflow and admin.workflow_state(WORKFLOW_PATH) == "active"
    except Transient:
        raise
    except TouchstoneError as error:
        # A host's own token may not read these, and without a workflow there is no sign that any exist.
        if not has_workflow:
            return
        fix = "so run `touchstone remove` with an administrator's token"
        raise TouchstoneError(error.code, f"the workflow must be stopped first, {fix} ({error})") from None
    if is_active:
        yield Step(Stage.STOP, f"disable the workflow {WORKFLOW_PATH}", partial(admin.disable_workflow, WORKFLOW_PATH))
    for name in filter(secrets.__contains__, _SECRETS):
        yield Step(Stage.DATA, f"delete the Actions secret {name}", partial(admin.delete_secret, name))
    if record:
        what = f"delete the Actions variable {RECORD_VARIABLE}"
        yield Step(Stage.DATA, what, partial(admin.delete_variable, RECORD_VARIABLE))
    if record or has_workflow:
        page = record.page if record and record.page else f"{admin.site}/settings/apps"
        yield Left("the GitHub App", f"delete it at {page}, and close any status issue that it opened")
        yield Left("the secrets that you stored for the engine", "delete them under Settings, Secrets and variables")
        yield Left(
            f"the workflow's runs and {STATE_ARTIFACT} artifacts", "let them expire, or delete them under Actions"
        )
    if environment := settings.actions.approval_environment:
        yield Left(f'the environment "{environment}", which you made', "delete it under Settings, Environments")
