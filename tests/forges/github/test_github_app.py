import base64
import time
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.forges.github import apps
from tests.support.forges.github.routing import Reply, error
from tests.support.member import FIX, proposes
from tests.support.waiting import wait_until
from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import NewPullRequest
from touchstone.system import secrets
from touchstone.system.mirror import Mirror

ID, KEY = "TOUCHSTONE_APP_ID", "TOUCHSTONE_APP_PRIVATE_KEY"
NEW = NewPullRequest("touchstone/fix", "main", "Fix it", "Because.")
LEAST = {"metadata": "read", "contents": "write", "pull_requests": "write"}
PKCS8 = serialization.PrivateFormat.PKCS8
PASTINGS = {
    "file": lambda pem: pem,
    "crlf": lambda pem: pem.replace("\n", "\r\n"),
    "escapes": lambda pem: pem.replace("\n", r"\n"),
    "quoted crlf escapes": lambda pem: '"' + pem.replace("\n", r"\r\n") + '"',
    "spaces": lambda pem: pem.replace("\n", " "),
    "joined": lambda pem: pem.replace("\n", ""),
    "base64": lambda pem: base64.b64encode(pem.encode("utf-8-sig")).decode(),
    "wrapped base64": lambda pem: base64.encodebytes(pem.encode()).decode(),
}
BAD_KEYS = {
    "first line": lambda: apps.pem().splitlines()[0],
    "a line lost": lambda: apps.pem().replace(apps.pem().splitlines()[3], ""),
    "path": lambda: "/keys/app.private-key.pem",
    "not rsa": lambda: apps.pem(ec.generate_private_key(ec.SECP256R1())),
    "passphrase": lambda: apps.pem(layout=PKCS8, encryption=serialization.BestAvailableEncryption(b"pw")),
}


@pytest.fixture
def repository(github_host, tmp_path):
    return github_host.create(tmp_path / "app", {"README.md": "An app.\n"})


def failure(call):
    with pytest.raises(TouchstoneError) as caught:
        call()
    return caught.value


@pytest.mark.parametrize("paste", PASTINGS.values(), ids=PASTINGS)
def test_a_key_works_and_stays_secret_however_it_was_pasted(repository, connect_to, paste, monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())
    _, env = repository.install_app()

    assert connect_to(repository, {**env, KEY: paste(apps.pem())}).open_pull_requests() == []

    sent = {request.bearer for request in repository.server.requests}
    assert {secrets.safe_to_show(text) for text in (*sent, *apps.pem().splitlines()[1:-2])} == {"<redacted>"}


def test_a_pkcs8_key_and_a_quoted_id_work(repository, connect_to):
    app, _ = repository.install_app()
    forge = connect_to(repository, {ID: f' "{app.id}" ', KEY: apps.pem(layout=PKCS8)})
    assert forge.open_pull_requests() == []


def test_the_app_wins_over_a_token_and_knows_its_own_pull_requests(repository, connect_to):
    for branch in (NEW.branch, "touchstone/other"):
        repository.push({"a": branch}, branch)
    connect_to(repository).create_pull_request(replace(NEW, branch="touchstone/other"))
    app, env = repository.install_app()
    forge = connect_to(repository, {**repository.env, **env})

    forge.create_pull_request(NEW)

    assert repository.pull_requests()[1].author == app.login
    assert [(pull.number, pull.ours) for pull in forge.open_pull_requests()] == [(2, True), (1, False)]


def test_a_token_is_minted_on_use_for_one_repository_and_no_more_than_is_needed(repository, connect_to, tmp_path):
    app, env = repository.install_app(checks="write", workflows="write", administration="write")
    app.repos.append(repository.server.create(tmp_path / "other", {"a": "1"}).state)
    forge = connect_to(repository, env)
    assert not repository.server.requests

    forge.open_pull_requests()
    forge.remote()

    (grant,) = app.grants.values()
    assert (grant.repos, grant.permissions) == ([repository.state], LEAST | {"checks": "read"})


def test_a_check_that_the_app_may_not_read_names_the_permission(repository, connect_to):
    _, env = repository.install_app(checks="read")
    repository.add_check_run("lint", "main", "success")
    forge = connect_to(repository, env, required_workflows=["lint", "ci"])

    assert forge.check_state("lint", "main") == "success"
    assert "the App needs" in str(failure(lambda: forge.check_state("ci", "main")))


def test_a_token_is_renewed_before_it_expires(repository, connect_to, monkeypatch):
    app, env = repository.install_app()
    forge = connect_to(repository, env)
    forge.open_pull_requests()
    later = time.time() + 55 * 60
    monkeypatch.setattr(time, "time", lambda: later)

    forge.open_pull_requests()

    _, second = app.grants
    assert repository.server.requests[-1].bearer == second


def test_a_token_that_dies_early_is_replaced_for_the_api_and_for_git(repository, connect_to, tmp_path):
    app, env = repository.install_app()
    forge, mirror = connect_to(repository, env), Mirror.create(tmp_path / "mirror")
    stale = forge.remote()
    app.expire_tokens()
    assert failure(lambda: mirror.default_branch(stale)).code == "forge-denied"

    assert mirror.default_branch(forge.remote()) == "main"
    app.expire_tokens()
    assert forge.open_pull_requests() == []
    assert len(app.grants) == 3


def test_a_401_is_answered_with_a_new_token_only_once(repository, connect_to):
    app, env = repository.install_app()
    repository.server.fail("GET", "/pulls", error(401, "Bad credentials"), times=9)

    assert failure(connect_to(repository, env).open_pull_requests).code == "forge-denied"
    assert len(app.grants) == 2


def test_an_app_removed_during_a_run_is_not_taken_for_a_missing_branch(repository, connect_to):
    app, env = repository.install_app()
    forge = connect_to(repository, env)
    forge.open_pull_requests()
    app.repos = []
    app.expire_tokens()

    assert "install the App" in str(failure(lambda: forge.check_state("ci", "main")))


def test_a_renamed_repository_keeps_working(repository, connect_to):
    _, env = repository.install_app()
    repository.rename()

    assert connect_to(repository, env).open_pull_requests() == []


def test_a_repository_that_redirects_to_its_id_is_named_by_it(repository, connect_to):
    app, env = repository.install_app()
    location = f"{repository.server.url}/api/v3/repositories/{repository.state.id}/installation"
    repository.server.fail("GET", "/installation", Reply(301, {"message": "Moved"}, {"Location": location}))

    connect_to(repository, env).open_pull_requests()

    (minting,) = (request for request in repository.server.requests if request.method == "POST")
    assert minting.body["repository_ids"] == [repository.state.id] and len(app.grants) == 1


@pytest.mark.parametrize("blank", [ID, KEY])
def test_half_a_pair_is_refused_even_beside_a_token(repository, connect_to, blank):
    _, env = repository.install_app()
    fault = failure(lambda: connect_to(repository, {**repository.env, **env, blank: ""}))
    assert fault.code == "forge-app-incomplete" and f"{blank} is not" in str(fault)


@pytest.mark.parametrize("make", BAD_KEYS.values(), ids=BAD_KEYS)
def test_a_bad_key_is_refused_without_being_shown(repository, connect_to, make):
    key = make()
    fault = failure(lambda: connect_to(repository, {ID: "1", KEY: key}))
    assert fault.code == "forge-app-malformed" and KEY in str(fault)
    assert not [line for line in key.splitlines() if line and line in str(fault)]


def test_an_apps_name_is_not_its_id(repository, connect_to):
    assert "App ID" in str(failure(lambda: connect_to(repository, {ID: "acme-repairs", KEY: apps.pem()})))


def test_each_reason_for_getting_no_token_names_its_fix(repository, connect_to):
    app, env = repository.install_app(contents="read", pull_requests=None)

    def refusal(**changes):
        fault = failure(connect_to(repository, env | changes).remote)
        assert fault.code == "forge-denied"
        return str(fault)

    assert f"{KEY} is a current key" in refusal(**{KEY: apps.pem(apps.private_key("another"))})
    assert "lacks write access to Contents and Pull requests" in refusal()
    app.suspended = True
    assert "unsuspend it at" in refusal()
    app.repos = []
    assert f"install the App 1 on {repository.slug}" in refusal()


def test_a_run_publishes_although_its_token_expired_while_the_agent_worked(make_member, github_host, tmp_path):
    started, go = tmp_path / "started", tmp_path / "go"
    agent = proposes(f"touch {started}; until [ -e {go} ]; do sleep 0.05; done; {FIX}")
    member = make_member(agent, host=github_host, sandbox={"mode": "none"}, engine={"timeout_seconds": 120})
    app, member.env = member.repository.install_app()
    member.repository.state.labels.append("touchstone:code")

    with member.start("run", "code") as run:
        wait_until(lambda: started.exists() or run.poll() is not None)
        app.expire_tokens()
        go.touch()
        output = "".join(run.communicate())

    assert run.returncode == 0, output
    pull = member.only_pull_request()
    assert (pull.author, pull.labels, len(app.grants)) == (app.login, ("touchstone:code",), 2)


def test_a_line_of_the_key_is_never_pushed(make_member, github_host):
    line = apps.pem().splitlines()[5]
    member = make_member(proposes(f"echo '# {line}' >> app.py"), host=github_host)
    _, member.env = member.repository.install_app()

    done = member("run", "code", expect=3)

    assert member.last_run() == ("blocked", "credential-found")
    assert member.pushed_nothing() and line not in done.output
