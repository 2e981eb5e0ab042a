"""A real `touchstone hub`, and a loopback server for its notifications."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import tomlkit

from touchstone.core.hub import tokens

KEY = "a-made-up-key-of-thirty-two-characters"


class Hub:
    """It keeps its port when it is started again."""

    def __init__(self, touchstone, folder):
        self.touchstone, self.folder, self.state = touchstone, folder, folder / "state"
        self.env = {"TOUCHSTONE_HUB_KEY": KEY}
        self._port, self._process = 0, None
        self.client = httpx2.Client(trust_env=False, timeout=120)

    def start(self, slugs=None, **budget):
        if slugs:
            members = {slug: {"url": "unused"} for slug in slugs}
            self.project = {"version": 1, "name": "acme", "budget": budget, "member": members}
            self._write_project()
        self._process = self.touchstone.start(
            "hub", "--port", self._port, "--state", self.state, cwd=self.folder, env=self.env
        )
        greeting = self._process.stdout.readline()
        assert " is at " in greeting, self._process.stderr.read()
        self.url = greeting.partition(" is at ")[2].partition(",")[0]
        self._port = self.url.rpartition(":")[2]
        self.project["hub"] = {"url": self.url}
        self._write_project()
        return self

    def kill(self, *, with_its_volume=False):
        """Gives its log."""
        process, self._process = self._process, None
        process.kill()
        log = process.communicate()[1]
        if with_its_volume:
            shutil.rmtree(self.state)
        assert "Traceback" not in log, log
        return log

    def close(self):
        self.client.close()
        if self._process:
            self.kill()

    def join(self, member):
        slug = member.repository.slug
        member.env |= {"TOUCHSTONE_HUB_URL": self.url, "TOUCHSTONE_HUB_TOKEN": self.token(slug)}
        return member

    def token(self, slug):
        return tokens.member_token(KEY, slug) if slug else tokens.operator_token(KEY)

    def request(self, path, body=None, *, by=None, method="POST", **options):
        """`by` is a member's slug, and without one the operator asks."""
        options.setdefault("headers", {"Authorization": f"Bearer {self.token(by)}"})
        return self.client.request(method, self.url + path, json=body, **options)

    def use(self):
        return self.request("/operator/snapshot", {}).json()["use"]

    def wants_awake(self, slug):
        return self.request("/member/wake", by=slug, method="GET").status_code == 200

    def fleet(self, *args, expect=0):
        return self.touchstone("fleet", *args, cwd=self.folder, env=self.env, expect=expect)

    def _write_project(self):
        (self.folder / "touchstone-project.toml").write_text(tomlkit.dumps(self.project))


@pytest.fixture
def hub(touchstone, tmp_path):
    (tmp_path / "hub").mkdir()
    hub = Hub(touchstone, tmp_path / "hub")
    yield hub
    hub.close()


class _Recipient(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Recipient(ThreadingHTTPServer):
    """`address` is for Apprise. `messages` are those that it has accepted."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Recipient)
        self.address = f"json://{host}:{self.server_port}/a-secret-path"
        self.status, self.messages = 200, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def alerts(self):
        """All but the daily digest."""
        return [message for message in self.messages if message["title"].endswith(" you")]
