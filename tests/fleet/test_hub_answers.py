import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.hub import KEY


class _WelcomePage(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<h1>Welcome</h1>")

    def log_message(self, *args):
        pass


@pytest.mark.parametrize("command", ["status", "pause", "trace 1234abcd"])
def test_a_hub_url_that_leads_to_another_server_is_explained(touchstone, tmp_path, command):
    with ThreadingHTTPServer(("127.0.0.1", 0), _WelcomePage) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        (tmp_path / "touchstone-project.toml").write_text(
            f'version = 1\nname = "acme"\nhub.url = "http://127.0.0.1:{server.server_port}"\n'
            '[member."acme/app"]\nurl = "unused"\n'
        )
        done = touchstone("fleet", *command.split(), cwd=tmp_path, env={"TOUCHSTONE_HUB_KEY": KEY})
        server.shutdown()

    assert done.code != 0
    assert "check hub.url" in done.output
