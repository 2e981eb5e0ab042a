"""A real Gitea server, thrown away afterwards."""

import contextlib
import itertools
import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx2
import pytest

from tests.support.forges.hosted import (
    BOT,
    MAINTAINER,
    OUTSIDER,
    STRANGER,
    HostedRepository,
    SeenPullRequest,
    unique_name,
)
from tests.support.forges.signing import make_key
from tests.support.git import commit_files, git, write_files
from tests.support.waiting import wait_until

BOT_SCOPES = ("write:repository", "write:issue", "read:user")
_CONFIG = """\
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = false
SSH_CREATE_AUTHORIZED_KEYS_FILE = false
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[repository]
DISABLE_MIGRATIONS = true
[repository.signing]
SIGNING_FORMAT = ssh
SIGNING_KEY = {key}.pub
SIGNING_NAME = Gitea
SIGNING_EMAIL = gitea@example.invalid
INITIAL_COMMIT = never
CRUD_ACTIONS = parentsigned
MERGES = never
[api]
MAX_RESPONSE_ITEMS = {page_size}
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[git.config]
core.hooksPath = {hooks}
"""
# Each of Gitea's hooks starts the whole program, which is most of what a push costs. This runs them, except where
# they have nothing to do: on Gitea's own pushes, and `update` outside refs/pull/. `update.own` is a test's hook.
_HOOK = """\
#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" != true ] || exit 0
hook=${0##*/}
[ "$hook" != update ] || [ ! -x hooks/update.own ] || hooks/update.own "$@" || exit
case "$hook $1" in "update refs/pull/"*) ;; update*) exit 0 ;; esac
GOGC=off exec "hooks/$hook.d/gitea" "$@"
"""


class Gitea:
    """Pages are short, so that a few pull requests are enough to need several."""

    provider = "gitea"
    page_size = 3

    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.tokens = {}
        self._password = secrets.token_hex(16)

    def __enter__(self):
        binary = shutil.which(os.environ.get("GITEA_BIN", "gitea"))
        if binary is None:
            pytest.skip("no Gitea: put gitea on PATH or set GITEA_BIN")
        with contextlib.ExitStack() as self._cleanup:
            # Not under pytest's folders, which only their owner may enter.
            self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gitea-")))
            self._command = [Path(binary).resolve(), "-w", self._folder, "-c", self._folder / "app.ini"]
            self._install()
            self._serve()
            self._add_people()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @contextlib.contextmanager
    def outage(self):
        """The server is stopped, and afterwards starts again at the same address."""
        self._server.terminate()
        self._server.wait()
        yield
        self._serve()

    def create_organization(self, visibility="public"):
        return self.api("POST", "/orgs", {"username": unique_name(), "visibility": visibility})["username"]

    def create(self, folder, files, branch="main", organization=None, name=None):
        name = name or unique_name()
        slug = f"{organization or MAINTAINER}/{name}"
        owner = f"/orgs/{organization}" if organization else "/user"
        self.api("POST", f"{owner}/repos", {"name": name, "private": True, "default_branch": branch})
        for person in (BOT, STRANGER):
            self.api("PUT", f"/repos/{slug}/collaborators/{person}", {"permission": "write"})
        settings = {"provider": "gitea", "url": self.url}
        repository = GiteaRepository(self, slug, branch, settings, {"GITEA_TOKEN": self.tokens[BOT]})
        repository.check_out(folder, files, f"{self.url}/{slug}.git", self.tokens[MAINTAINER])
        wait_until(lambda: not repository.api("GET", "")["empty"])
        return repository

    def request(self, method, path, body=None, by=MAINTAINER):
        headers = {"Authorization": f"Bearer {self.tokens[by]}"}
        return self._client.request(method, f"/api/v1{path}", json=body, headers=headers)

    def api(self, method, path, body=None, by=MAINTAINER):
        response = self.request(method, path, body, by)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def mint_token(self, person, scopes):
        body = {"name": secrets.token_hex(4), "scopes": scopes}
        response = self._client.post(f"/api/v1/users/{person}/tokens", json=body, auth=(person, self._password))
        return response.raise_for_status().json()["sha1"]

    def add_person(self, name, scopes=("all",)):
        account = {"username": name, "email": f"{name}@example.invalid", "password": self._password}
        self.api("POST", "/admin/users", {**account, "must_change_password": False})
        self.tokens[name] = self.mint_token(name, scopes)

    def add_signing_key(self, person, key):
        """Gitea takes a key's signatures only once its owner has signed a token on the settings page."""
        fields = {"title": secrets.token_hex(4), "key": key.with_suffix(".pub").read_text()}
        fingerprint = self.api("POST", f"/admin/users/{person}/keys", fields)["fingerprint"]
        with httpx2.Client(base_url=self.url, trust_env=False, follow_redirects=True) as browser:
            browser.post("/user/login", data={"user_name": person, "password": self._password})
            page = browser.get("/user/settings/keys", params={"verify_ssh": fingerprint}).text
            token, csrf = (
                re.search(pattern, page)[1] for pattern in ('value="([0-9a-f]{64})"', 'name="_csrf" value="([^"]+)"')
            )
            command = ["ssh-keygen", "-Y", "sign", "-n", "gitea", "-f", key]
            signature = subprocess.run(command, input=token, capture_output=True, text=True, check=True).stdout
            form = {"type": "verify_ssh", "title": "none", "content": fields["key"], "fingerprint": fingerprint}
            browser.post("/user/settings/keys", data={**form, "signature": signature, "_csrf": csrf})

    def add_update_hook(self, slug, script):
        hook = self._folder / f"data/gitea-repositories/{slug}.git/hooks/update.own"
        hook.write_text(script)
        hook.chmod(0o755)

    def _install(self):
        with socket.create_server((self.host, 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://{self.host}:{port}"
        config, hooks = self._folder / "app.ini", self._folder / "hooks"
        key = make_key(self._folder / "signing-key")
        config.write_text(_CONFIG.format(host=self.host, port=port, page_size=self.page_size, hooks=hooks, key=key))
        write_files(hooks, dict.fromkeys(("pre-receive", "update", "post-receive"), _HOOK))
        for path in (hooks, *hooks.iterdir()):
            path.chmod(0o755)
        # Gitea refuses to run as root.
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder), "USER": account.pw_name}
        self._options = {"cwd": self._folder, "env": environment, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (self._folder, config, key):
                os.chown(path, account.pw_uid, account.pw_gid)
        self._run("migrate")
        self._run(
            *("admin", "user", "create", "--admin", "--username", MAINTAINER, "--password", self._password),
            *("--email", f"{MAINTAINER}@example.invalid", "--must-change-password=false"),
        )

    def _run(self, *args):
        done = subprocess.run([*self._command, *args], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr

    def _serve(self):
        log = self._folder / "gitea.log"
        with log.open("wb") as output:
            server = subprocess.Popen([*self._command, "web"], stdout=output, stderr=output, **self._options)
        self._server = server
        self._cleanup.callback(server.wait)
        self._cleanup.callback(server.kill)
        self._client = self._cleanup.enter_context(httpx2.Client(base_url=self.url, trust_env=False, timeout=120))

        def ready():
            assert server.poll() is None, log.read_text()
            with contextlib.suppress(httpx2.TransportError):
                return self._client.get("/api/healthz").is_success

        wait_until(ready)

    def _add_people(self):
        self.tokens[MAINTAINER] = self.mint_token(MAINTAINER, ["all"])
        self.add_person(BOT, BOT_SCOPES)
        self.add_person(STRANGER)
        self.add_person(OUTSIDER)


class GiteaRepository(HostedRepository):
    def __init__(self, server, *details):
        super().__init__(*details)
        self.server = server

    def api(self, method, path, body=None, by=MAINTAINER):
        return self.server.api(method, f"/repos/{self.slug}{path}", body, by)

    def listing(self, path):
        pages = (self.api("GET", f"{path}page={page}") for page in itertools.count(1))
        return [item for page in itertools.takewhile(bool, pages) for item in page]

    def pull_requests(self):
        return sorted(map(_seen, self.listing("/pulls?state=all&")), key=lambda pull: pull.number)

    def comments(self, number):
        return [comment["body"] for comment in self.api("GET", f"/issues/{number}/comments")]

    def comment(self, number, body, by=MAINTAINER):
        self._admit(by)
        self.api("POST", f"/issues/{number}/comments", {"body": body}, by)

    def request_changes(self, number, body, by=MAINTAINER, lines=(), event="REQUEST_CHANGES"):
        """`lines` holds a path, a line and a text for each comment on a line."""
        self._admit(by)
        head = self.branches()[self.api("GET", f"/pulls/{number}")["head"]["label"]]
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in lines]
        review = {"event": event, "body": body, "commit_id": head, "comments": comments}
        self.api("POST", f"/pulls/{number}/reviews", review, by)

    def comment_on_line(self, number, path, line, body, by=MAINTAINER):
        self.request_changes(number, "", by, [(path, line, body)], "COMMENT")

    def dismiss_reviews(self, number):
        for review in self.listing(f"/pulls/{number}/reviews?"):
            self.api("POST", f"/pulls/{number}/reviews/{review['id']}/dismissals", {"message": "Settled."})

    def set_visibility(self, visibility):
        self.api("PATCH", "", {"private": visibility == "private"})

    def protect(self, branch):
        self.api("POST", "/branch_protections", {"rule_name": branch, "enable_push": True})

    def merge(self, number):
        def merged():
            path = f"/repos/{self.slug}/pulls/{number}/merge"
            response = self.server.request("POST", path, {"Do": "merge"})
            assert response.is_success or "try again later" in response.text, response.text
            return response.is_success

        wait_until(merged)

    def close(self, number):
        self.api("PATCH", f"/pulls/{number}", {"state": "closed"})

    def open_as_stranger(self, branch, title, body="", labels=(), fork=False):
        if fork:
            self._push_to_fork(branch)
        else:
            self.ensure_branch(branch)
        head = f"{STRANGER}:{branch}" if fork else branch
        fields = {"head": head, "base": self.default_branch, "title": title, "body": body}
        number = self.api("POST", "/pulls", fields, by=STRANGER)["number"]
        for name in set(labels) - {label["name"] for label in self.listing("/labels?")}:
            self.api("POST", "/labels", {"name": name, "color": "#eeeeee"})
        if labels:
            self.api("POST", f"/issues/{number}/labels", {"labels": list(labels)})
        return number

    def delete_fork(self):
        self.server.api("DELETE", f"/repos/{self._fork}")

    def set_check(self, name, branch, state, detail=""):
        status = {"context": name, "state": state, "description": detail}
        self.api("POST", f"/statuses/{self.branches()[branch]}", status)

    def rename(self):
        """`forge_settings` keeps the old name."""
        self.slug = self.api("PATCH", "", {"name": unique_name()})["full_name"]

    def _admit(self, person):
        if person == OUTSIDER:
            self.api("PUT", f"/collaborators/{person}", {"permission": "read"})

    def _push_to_fork(self, branch):
        self._fork = self.api("POST", "/forks", {}, by=STRANGER)["full_name"]
        self.switch_to(self.default_branch)
        commit_files(self.clone, {"fork.txt": branch})
        git(self.clone, "push", "--quiet", f"{self.server.url}/{self._fork}.git", f"HEAD:refs/heads/{branch}")


def _seen(pull):
    return SeenPullRequest(
        number=pull["number"],
        state="merged" if pull["merged"] else pull["state"],
        branch=pull["head"]["label"],
        head=pull["head"]["sha"],
        title=pull["title"],
        body=pull["body"],
        draft=pull["draft"],
        labels=tuple(label["name"] for label in pull["labels"]),
        author=pull["user"]["login"],
    )
