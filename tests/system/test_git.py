"""Real git, against servers on loopback that fail in each way."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.git import make_checkout
from touchstone.core.errors import TouchstoneError
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror


@contextmanager
def answering(status, context=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"upstream not found\n")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}/app.git"
        server.shutdown()


def code_of(mirror, url):
    with pytest.raises(TouchstoneError) as caught:
        mirror.fetch_branch(Remote(url), "main")
    return caught.value.code


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Mirror.create(tmp_path / "mirror.git")


@pytest.mark.parametrize(
    ("status", "code"),
    [
        *((status, "forge-denied") for status in (401, 403, 404)),
        (429, "forge-rate-limited"),
        *((status, "forge-unavailable") for status in (500, 502)),
    ],
)
def test_an_answer_is_classed_by_its_status_and_not_by_its_words(mirror, status, code):
    with answering(status) as url:
        assert code_of(mirror, url) == code


def test_a_closed_port_is_an_outage(mirror):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert code_of(mirror, f"http://127.0.0.1:{closed.getsockname()[1]}/app.git") == "forge-unavailable"


def test_an_unknown_certificate_needs_a_person(mirror, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    with answering(200, context) as url:
        assert code_of(mirror, url) == "forge-untrusted"


def test_a_ref_that_cannot_be_written_here_is_no_outage(mirror, tmp_path):
    (mirror.folder / "refs/heads/main.lock").touch()

    assert code_of(mirror, str(make_checkout(tmp_path / "app", {"a": "a"}))) == "git-failed"
