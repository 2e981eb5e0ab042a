"""The checks of `doctor` and `actions setup` for a repository that runs on GitHub Actions. They only read."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path, PurePath

from touchstone.config.schema import Settings
from touchstone.core.catalog import APP_VARIABLES
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError
from touchstone.deploy.actions.setup import read_record
from touchstone.deploy.actions.workflow import (
    JOBS,
    READ_TOKEN,
    WORKFLOW_PATH,
    install_secrets_of,
    render_workflow,
    secrets_of,
)
from touchstone.doctor.examine import Check
from touchstone.doctor.results import Result, attempt, failed, from_error, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.forges.github.admin import Admin
from touchstone.system import clock
from touchstone.system.sealing import KEY_VARIABLE

_QUIET_WARNING, _QUIET_LIMIT = timedelta(days=45), timedelta(days=60)
_ABOUT_THIS_MACHINE = ("engine", "isolation", "registry", "state")
_ABSENT_PROGRAM = ("was not found", "is hidden from the sandbox")


def check_actions(subject: Subject) -> Iterator[Result]:
    file = _workflow_file(subject)
    if file is None:
        return
    yield from attempt("actions.workflow", partial(_workflow_is_current, subject, file))
    if subject.offline:
        yield warned("actions", "the secrets and the schedule were not checked", "run doctor without --offline")
        return
    admin = Admin(subject.repository.forge_settings)
    yield from attempt("actions.enabled", partial(_enabled, admin))
    yield from attempt("actions.activity", partial(_activity, admin))
    try:
        yield from check_setup(admin, subject.settings)
    except TouchstoneError as error:
        # Only an administrator may list secrets. A run works without that, so this is a warning.
        yield from (replace(result, level="WARN") for result in from_error("actions.secrets", error))


def _downgrade_local_failure(subject: Subject, result: Result) -> Result:
    """Make a failure of this machine a warning, as GitHub's runners have their own keys, programs and sandbox."""
    topic = result.id.partition(".")[0]
    local = topic in _ABOUT_THIS_MACHINE or result.id == "forge.push"
    local = local or (topic == "gates" and result.summary.endswith(_ABSENT_PROGRAM))
    if result.level == "FAIL" and local and _workflow_file(subject):
        return replace(result, level="WARN", summary=f"for runs on this machine only: {result.summary}")
    return result


CHECK = Check("actions", check_actions, adjust=_downgrade_local_failure)


def _workflow_file(subject: Subject) -> Path | None:
    repository = subject.repository
    if in_container() or repository.checkout is None or repository.forge_settings.provider != "github":
        return None
    file = repository.checkout / WORKFLOW_PATH
    return file if file.is_file() else None


def _workflow_is_current(subject: Subject, file: Path) -> Result:
    if file.read_text(encoding="utf-8-sig", errors="replace") != render_workflow(subject.settings):
        summary = f"{WORKFLOW_PATH} is not what the configuration renders"
        return failed("actions.workflow", summary, "run `touchstone actions init`, then commit and push it")
    return passed("actions.workflow", f"{WORKFLOW_PATH} is current")


def _enabled(admin: Admin) -> Result:
    state = admin.workflow_state(str(WORKFLOW_PATH))
    if state == "active":
        return passed("actions.enabled", "the workflow is enabled")
    if state in (None, "deleted"):
        return failed("actions.enabled", f"GitHub has no {WORKFLOW_PATH}", "push it to the default branch")
    command = f"gh workflow enable {PurePath(WORKFLOW_PATH).name} --repo {admin.repository.full_name}"
    return failed("actions.enabled", f"the workflow is disabled ({state})", f"run `{command}`")


def _activity(admin: Admin) -> Result:
    if admin.repository.private:
        return passed("actions.activity", "a private repository's schedule is never disabled for inactivity")
    quiet = clock.now() - (admin.repository.pushed_at or clock.now())
    summary = f"the last push was {max(quiet.days, 0)} days ago"
    if quiet >= _QUIET_WARNING:
        summary += f", and GitHub disables a public repository's schedule after {_QUIET_LIMIT.days}"
        return warned("actions.activity", summary, "push a commit")
    return passed("actions.activity", summary)


def check_setup(admin: Admin, settings: Settings) -> Iterator[Result]:
    everywhere, environment = admin.secret_names(), settings.actions.approval_environment
    publishing = admin.secret_names(environment) if environment else everywhere
    needed = {
        (name, name.upper() in (publishing if job == "publish" else everywhere))
        for job in JOBS
        for name in (*secrets_of(job, settings), *install_secrets_of(job, settings))
        if name != READ_TOKEN
    }
    missing = sorted(name for name, present in needed if not present)
    for name in missing:
        ours = name in (KEY_VARIABLE, *APP_VARIABLES)
        command = "touchstone actions setup" if ours else f"gh secret set {name} --repo {admin.repository.full_name}"
        yield failed("actions.secrets", f"the repository lacks the secret {name}", f"run `{command}`")
    if not missing:
        yield passed("actions.secrets", f"the repository has {', '.join(sorted(name for name, _ in needed))}")
    if publishing.issuperset(APP_VARIABLES):
        yield _app(admin)


def _app(admin: Admin) -> Result:
    record = read_record(admin)
    if record and record.step == "verified":
        summary = (
            f"on {record.date}, the App {record.app} had this repository alone, and exactly the permissions needed"
        )
        return passed("actions.app", summary)
    command = f"touchstone actions setup --app-id {(record and record.app_id) or 'ID'} < KEY.pem"
    repair = f"generate a private key in the App's settings, and run `{command}`"
    return warned("actions.app", "Touchstone has not seen where the App is installed, or what it may do", repair)
