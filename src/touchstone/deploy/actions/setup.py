"""Gives a repository its App and its secrets.

GitHub shows the App's key only once, so it is stored at once, before the App is installed. The App's id is stored
last: without it the workflow cannot use an installation that has not been checked.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from secrets import token_urlsafe
from typing import Literal

from pydantic import BaseModel, ValidationError

from touchstone.core.catalog import APP_ID_VARIABLE, APP_KEY_VARIABLE, APP_VARIABLES
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.deploy.actions.setup_browser import IF_APP_EXISTS, Operator, apps_page
from touchstone.forges.github.admin import Admin, Inspection, NewApp, compare_permissions, convert, inspect_installation
from touchstone.forges.github.app import AppKey, private_key
from touchstone.system import clock, secrets
from touchstone.system.sealing import KEY_VARIABLE

_POLL_SECONDS = 3
TRIAL_SECRET = "TOUCHSTONE_SETUP_TRIAL"
RECORD_VARIABLE = "TOUCHSTONE_APP_SETUP"


class SetupRecord(BaseModel):
    """How far setup has come. It is kept in a repository variable, so that any machine can go on from there.

    The installation is `verified` with the App's key, or only `confirmed` by the operator.
    """

    step: Literal["started", "created", "confirmed", "verified"]
    app_id: int = 0
    app: str = ""
    page: str = ""
    date: str = ""

    def save(self, admin: Admin) -> None:
        admin.set_variable(RECORD_VARIABLE, self.model_dump_json(exclude_defaults=True))


def read_record(admin: Admin) -> SetupRecord | None:
    text = admin.variable(RECORD_VARIABLE)
    try:
        return SetupRecord.model_validate_json(text) if text else None
    except ValidationError:
        raise _incomplete(f"the repository's variable {RECORD_VARIABLE} is not as setup wrote it; delete it") from None


@dataclass(frozen=True)
class Setup:
    admin: Admin
    operator: Operator
    environment: str | None
    seconds: float

    def run(self, get_code: Callable[[], str]) -> None:
        held, record = self._store_state_key(), read_record(self.admin)
        if held.issuperset(APP_VARIABLES):
            return
        if record is None or record.step == "started":
            if unknown := held.intersection(APP_VARIABLES):
                fix = "delete that secret, or finish with `touchstone actions setup --app-id ID < KEY.pem`"
                raise _incomplete(f"the repository has {unknown.pop()} of an App that setup does not know; {fix}")
            self._create(get_code, again=record is not None)
        elif APP_KEY_VARIABLE not in held:
            raise _incomplete(f"the repository has no key of the App {record.app}. {self._new_key_advice(record)}")
        elif record.step == "created":
            self._confirm(record)
        else:
            self._finish(record)

    def adopt(self, app_id: int, pem: str) -> None:
        """Use an existing App. The operator has a copy of its key, so that is stored only after the check."""
        key, slug = AppKey(str(app_id), private_key(pem)), self.admin.repository.full_name
        seen = inspect_installation(self.admin.root, slug, key)
        if seen is None:
            raise _incomplete(f"the App {app_id} is not installed on {slug}; install it from {apps_page(self.admin)}")
        if seen.fault:
            raise _incomplete(seen.fault)
        self._store_state_key()
        self._store(APP_KEY_VARIABLE, pem)
        self._finish(SetupRecord(step="verified", app_id=app_id, app=seen.app, date=_today()))
        self.operator.say("Delete the key's file now, and the App's older keys in its settings.")

    def _store_state_key(self) -> set[str]:
        """Make the state's key if there is none. Returns the names of the secrets that were there before."""
        held = self.admin.secret_names(self.environment)
        if KEY_VARIABLE not in held:
            self._store(KEY_VARIABLE, secrets.remember(token_urlsafe(32)))
        return held

    def _create(self, get_code: Callable[[], str], *, again: bool) -> None:
        if again:
            self.operator.say(f"An earlier setup did not finish. {IF_APP_EXISTS}")
        # Each kind of write is tried before there is a key to lose.
        SetupRecord(step="started").save(self.admin)
        self.admin.store_secret(TRIAL_SECRET, "unused")
        self.admin.delete_secret(TRIAL_SECRET)
        try:
            app = convert(self.admin.root, get_code())
        except Blocked:
            raise
        except TouchstoneError as error:
            raise _incomplete(f"{error}. {IF_APP_EXISTS}") from None
        key = AppKey(str(app.id), private_key(app.pem))
        self._check_app(app)
        record = SetupRecord(step="created", app_id=app.id, app=app.slug, page=app.html_url)
        self._store_app_key(app.pem, record)
        self._await_installation(key, record)
        self._finish(record.model_copy(update={"step": "verified", "date": _today()}))

    def _check_app(self, app: NewApp) -> None:
        owner = self.admin.repository.owner.login
        faults = [fault for kind in compare_permissions(app.permissions) for fault in kind]
        if app.owner.login.lower() != owner.lower():
            faults.append(f"belongs to {app.owner.login}, not to {owner}")
        if faults:
            fix = f"delete it at {app.html_url}, sign the browser in for {owner}, and run setup again"
            raise _incomplete(f"the App {app.slug} {' and '.join(faults)}, so its key was not stored; {fix}")

    def _store_app_key(self, pem: str, record: SetupRecord) -> None:
        try:
            try:
                record.save(self.admin)
            finally:
                self._store(APP_KEY_VARIABLE, pem)
        except BaseException:
            self.operator.say(f"The key of the App {record.app} may be lost. {self._new_key_advice(record)}")
            raise

    def _await_installation(self, key: AppKey, record: SetupRecord) -> None:
        self._show_install_page(record)
        slug, deadline = self.admin.repository.full_name, time.monotonic() + self.seconds
        seen: Inspection | None = None
        try:
            while True:
                before, seen = seen, inspect_installation(self.admin.root, slug, key)
                if seen and not seen.fault:
                    return
                if (left := deadline - time.monotonic()) <= 0:
                    absent = f"the App {record.app} is not installed yet; its key is stored, so run setup again"
                    raise _incomplete((seen and seen.fault) or absent)
                if seen and seen != before:
                    self.operator.say(f"Waiting, as {seen.fault}")
                time.sleep(min(_POLL_SECONDS, left))
        finally:
            if seen and seen.excesses:
                self.admin.delete_secret(APP_KEY_VARIABLE)
                self.operator.say(
                    f"Removed {APP_KEY_VARIABLE}, as it could do too much. {self._new_key_advice(record)}"
                )

    def _confirm(self, record: SetupRecord) -> None:
        self.operator.say(f"The key of the App {record.app} is stored, and GitHub never gives a secret back.")
        self.operator.say("Without it, setup cannot see the installation, so check that yourself.")
        self._show_install_page(record)
        answer = self.operator.ask(f"Is it installed on {self.admin.repository.full_name} and nowhere else? [y/N] ")
        if answer.strip().lower() not in ("y", "yes"):
            raise _incomplete(
                f"the installation was not confirmed; run setup again. Or: {self._new_key_advice(record)}"
            )
        self._finish(record.model_copy(update={"step": "confirmed", "date": _today()}))

    def _show_install_page(self, record: SetupRecord) -> None:
        self.operator.say(f'Install the App with "Only select repositories": {self.admin.repository.full_name}')
        # The record can be edited, so its page is opened only if that is on GitHub.
        ours = record.page.startswith(f"{self.admin.site}/")
        self.operator.show(f"{record.page}/installations/new" if ours else apps_page(self.admin))

    def _finish(self, record: SetupRecord) -> None:
        record.save(self.admin)
        self._store(APP_ID_VARIABLE, str(record.app_id))

    def _store(self, name: str, value: str) -> None:
        self.admin.store_secret(name, value)
        self.operator.say(f"Stored {name}")

    def _new_key_advice(self, record: SetupRecord) -> str:
        return (
            f"Generate a private key at {apps_page(self.admin)}/{record.app}, see that the App is installed on this "
            f"repository alone, and run `touchstone actions setup --app-id {record.app_id} < KEY.pem`. To start again "
            f"instead, delete the App, its secrets, and the repository's variable {RECORD_VARIABLE}."
        )


def _incomplete(message: str) -> Blocked:
    return Blocked("setup-incomplete", message)


def _today() -> str:
    return clock.now().date().isoformat()
