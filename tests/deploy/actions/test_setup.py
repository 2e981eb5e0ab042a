import html
import json
import re
import socket
from datetime import timedelta
from functools import partial
from pathlib import Path

import httpx2
import pytest

from tests.support.forges.github import administration, apps
from tests.support.forges.github.routing import error
from tests.support.git import write_files
from touchstone.config.loader import load_file
from touchstone.config.schema import ForgeSettings, Settings
from touchstone.core.errors import Blocked, Interrupted, TouchstoneError
from touchstone.deploy.actions.checks import check_setup
from touchstone.deploy.actions.setup import Setup
from touchstone.deploy.actions.setup_browser import Operator, ask_for_code, receive_code
from touchstone.deploy.actions.workflow import WORKFLOW_PATH, render_workflow
from touchstone.forges.github.admin import Admin
from touchstone.system import clock

ID, KEY, STATE = "TOUCHSTONE_APP_ID", "TOUCHSTONE_APP_PRIVATE_KEY", "TOUCHSTONE_STATE_KEY"
LEAST = dict.fromkeys(("contents", "pull_requests", "issues"), "write")
LEAST |= dict.fromkeys(("metadata", "actions", "checks", "statuses"), "read")


class Person:
    """Stands in for the operator, the browser, and GitHub's pages."""

    def __init__(self, repository):
        self.repository, self.said, self.account, self.answer = repository, [], "acme", "y"
        repository.state.settings["owner"] = {"login": "acme", "type": "Organization"}

    def show(self, url):
        if url.endswith("/installations/new"):
            return self.install()
        if url.startswith("file:"):
            return self.submit(Path(url.removeprefix("file://")).read_text())
        self.submit(httpx2.get(url, trust_env=False).text)
        return self.come_back()

    def submit(self, page):
        self.target, fields = (html.unescape(re.search(f'{name}="(.*?)"', page)[1]) for name in ("action", "value"))
        self.manifest = json.loads(fields)
        self.app, self.code = administration.register_app(self.repository.server.server, self.manifest, self.account)
        self.address = f"{self.manifest['redirect_url']}?code={self.code}&{self.target.partition('?')[2]}"

    def come_back(self):
        httpx2.get(self.address, trust_env=False).raise_for_status()

    def install(self):
        self.app.repos = [self.repository.state]

    @property
    def admin(self):
        return Admin(ForgeSettings(**self.repository.forge_settings))

    @property
    def secrets(self):
        return administration.opened_secrets(self.repository.state)

    def setup(self):
        operator = Operator(self.said.append, self.show, lambda _: self.answer, lambda _: self.address)
        return Setup(self.admin, operator, "publish", 0)

    def run(self, manual=False):
        setup = self.setup()
        ask, receive = (partial(way, setup.admin, setup.operator) for way in (ask_for_code, receive_code))
        setup.run(partial(ask, 8917) if manual else partial(receive, 0, 0.5))

    def refused(self, **options):
        with pytest.raises(Blocked) as caught:
            self.run(**options)
        return str(caught.value)

    def app_check(self):
        return list(check_setup(self.admin, Settings(version=2)))[-1].level


@pytest.fixture
def person(github_host, tmp_path, monkeypatch):
    repository = github_host.create(tmp_path / "app", {"README.md": "An app.\n"})
    monkeypatch.setenv("GH_TOKEN", repository.env["GH_TOKEN"])
    return Person(repository)


def test_the_command_makes_the_least_app_as_the_operator_and_shows_no_secret(make_member, github_host):
    member = make_member(host=github_host)
    person = Person(member.repository)
    env = {"BROWSER": "true", ID: "99", KEY: "an App that must not be used"}
    assert STATE in member("actions", "setup", "--check", env=env, expect=3).stdout
    assert {request.method for request in github_host.requests} == {"GET"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    with member.start("actions", "setup", "--organization", "--callback-port", port, env=env) as child:
        try:
            printed = ""
            for line in child.stdout:
                printed += line
                if line.startswith("Open "):
                    person.show(line.split()[1])
            printed += child.stderr.read()
            assert child.wait() == 0, printed
        finally:
            child.kill()

    assert member.repository.state.labels == ["touchstone:code", "touchstone:needs-review"]
    stored = person.secrets
    assert stored == {ID: str(person.app.id), KEY: apps.pem(), STATE: stored[STATE]} and len(stored[STATE]) >= 43
    assert person.target.startswith(f"{github_host.url}/organizations/acme/settings/apps/new?state=")
    assert person.manifest["default_permissions"] == LEAST and len(person.manifest["name"]) <= 34
    assert not person.manifest["public"] and not person.manifest["hook_attributes"]["active"]
    assert [(grant.permissions, grant.expires) for grant in person.app.grants.values()] == [({"metadata": "read"}, 0)]
    files = [path.read_bytes() for path in member.checkout.parent.rglob("*") if path.is_file()]
    for secret in (apps.pem().splitlines()[2], stored[STATE], person.code):
        assert secret not in printed and not any(secret.encode() in content for content in files)


def test_a_pasted_address_serves_a_personal_repository_and_a_second_setup_changes_nothing(person):
    person.repository.state.settings["owner"]["type"] = "User"
    person.run(manual=True)
    before = dict(person.repository.state.secrets)
    person.run()
    assert person.target.startswith(f"{person.admin.site}/settings/apps/new")
    assert person.repository.state.secrets == before and person.app_check() == "PASS"


def test_the_state_key_of_the_organization_is_not_shadowed(person):
    person.repository.state.inherited_secrets += ["A", "B", "C", STATE]
    person.run()
    assert person.secrets.keys() == {ID, KEY}


def test_a_callback_with_another_state_is_refused_and_the_code_can_be_pasted_later(person):
    statuses = []
    person.come_back = lambda: statuses.append(httpx2.get(person.address + "0", trust_env=False).status_code)
    assert "--manual-code" in person.refused()
    assert statuses == [403] and person.secrets.keys() == {STATE}

    state_key, person.submit = person.secrets[STATE], lambda page: None
    assert "another setup" in person.refused(manual=True)
    person.address = f" {person.code}\n"
    person.run(manual=True)
    assert person.secrets == {ID: str(person.app.id), KEY: apps.pem(), STATE: state_key}


def test_an_interrupted_installation_keeps_the_key_and_goes_on_with_the_same_app(person):
    def interrupt():
        raise Interrupted(2)

    person.install = interrupt
    with pytest.raises(Interrupted):
        person.run()
    del person.install
    person.answer = ""
    assert "not confirmed" in person.refused()
    assert person.secrets.keys() == {KEY, STATE}

    person.answer = "Yes\n"
    person.run()
    assert (person.secrets[ID], person.secrets[KEY], person.app_check()) == ("1", apps.pem(), "WARN")


@pytest.mark.parametrize(
    ("change", "fault", "kept"),
    [
        ({"selection": "all"}, "all repositories", False),
        ({"copies": 2}, "on 2 repositories", False),
        ({"permissions": {**LEAST, "actions": "write"}}, "write access to actions", False),
        ({"permissions": {**LEAST, "contents": "read"}}, "lacks write access to contents", True),
        ({"suspended": True}, "suspended", True),
        ({"copies": 0}, "not installed", True),
    ],
)
def test_a_wrong_installation_is_not_put_to_use(person, change, fault, kept):
    person.install = lambda: vars(person.app).update(change, repos=[person.repository.state] * change.get("copies", 1))
    assert fault in person.refused()
    assert person.secrets.keys() == ({STATE, KEY} if kept else {STATE})


def test_an_app_of_another_account_is_not_stored(person):
    person.account = "someone-else"
    assert "belongs to someone-else" in person.refused()
    assert person.secrets.keys() == {STATE}


def test_a_lost_key_is_replaced_as_the_message_says(person, github_host):
    github_host.fail("PUT", KEY, error(403, "No"))
    with pytest.raises(TouchstoneError):
        person.run()
    assert "--app-id 1 < KEY.pem" in person.said[-1] and "--app-id 1 < KEY.pem" in person.refused()
    with pytest.raises(Blocked, match="not installed"):
        person.setup().adopt(1, apps.pem())
    assert KEY not in person.secrets

    person.install()
    person.setup().adopt(1, apps.pem())
    assert (person.secrets[ID], person.secrets[KEY], person.app_check()) == ("1", apps.pem(), "PASS")


def test_a_key_stored_by_hand_is_left_alone(person):
    person.admin.store_secret(KEY, "theirs")
    assert "does not know" in person.refused()
    assert person.secrets[KEY] == "theirs"


def test_doctor_examines_the_hosted_side_and_excuses_this_machine(make_member, github_host):
    member = make_member(host=github_host).configure(
        engine={"name": "claude", "model": "sonnet", "argv": None, "review_argv": None},
        actions={"action_repository": "acme/touchstone", "action_sha": "a" * 40},
    )
    state, admin_token = member.repository.state, member.env["GH_TOKEN"]
    workflow = render_workflow(load_file(member.checkout / "touchstone.toml").settings)

    def doctor(text, status, days, expect):
        write_files(member.checkout, {WORKFLOW_PATH: text})
        state.workflows[:] = [{"id": 1, "path": WORKFLOW_PATH, "state": status}]
        state.settings["pushed_at"] = f"{clock.now() - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"
        return member("doctor", "--json", expect=expect).json()["checks"]

    checks = doctor(workflow + "# edited\n", "disabled_inactivity", 45, 1)
    failures = [check for check in checks if check["level"] == "FAIL"]
    assert {check["id"] for check in failures} == {"actions.workflow", "actions.enabled", "actions.secrets"}
    names = [check["summary"].split()[-1] for check in failures if check["id"] == "actions.secrets"]
    assert names == ["ANTHROPIC_API_KEY", ID, KEY, STATE]
    assert {"actions.activity", "engine.default.key"} <= {check["id"] for check in checks if check["level"] == "WARN"}

    state.secrets.update(dict.fromkeys(names, b""))
    checks = doctor(workflow, "active", 44, 0)
    assert [check["id"] for check in checks if check["id"].startswith("actions") and check["repair"]] == ["actions.app"]
    assert {request.bearer for request in github_host.requests} == {admin_token}
