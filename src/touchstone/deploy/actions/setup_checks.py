"""Whether setup is complete. Every request here only reads."""

from collections.abc import Iterator

from touchstone.config.schema import Settings
from touchstone.deploy.actions.jobs import JOBS, READ_TOKEN, secrets_of
from touchstone.deploy.actions.setup_record import read_record
from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.forges.common.tokens import APP_VARIABLES
from touchstone.forges.github.admin import Admin
from touchstone.system.sealing import KEY_VARIABLE


def check_setup(admin: Admin, settings: Settings) -> Iterator[Result]:
    everywhere, environment = admin.secret_names(), settings.actions.approval_environment
    publishing = admin.secret_names(environment) if environment else everywhere
    needed = {
        (name, name.upper() in (publishing if job == "publish" else everywhere))
        for job in JOBS
        for name in secrets_of(job, settings)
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
