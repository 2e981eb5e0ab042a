import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from touchstone.doctor.keys import try_key
from touchstone.engines.broker.apis import Anthropic, OpenAi
from touchstone.engines.broker.endpoint import Endpoint


@contextmanager
def answering(listing, counter):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append((self.path, self.headers))
            self.send_response(listing if self.command == "GET" else counter)
            self.send_header("location", "/elsewhere")
            self.end_headers()

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.mark.parametrize(
    ("listing", "counter", "level"),
    [
        (200, 500, "PASS"),
        (404, 400, "PASS"),
        (401, 400, "PASS"),
        (401, 401, "FAIL"),
        (402, 404, "FAIL"),
        (404, 404, "WARN"),
        (403, 403, "WARN"),
        (401, 404, "WARN"),
        (302, 302, "WARN"),
        (503, 429, "WARN"),
    ],
)
def test_only_a_clear_refusal_fails_and_only_free_routes_are_asked(listing, counter, level):
    with answering(listing, counter) as (url, requests):
        result = try_key("key", Endpoint(Anthropic(), f"{url}/v1", "MODEL_KEY", "made-up"))
    assert result.level == level and "MODEL_KEY" in result.summary
    assert {path for path, _ in requests} <= {"/v1/models", "/v1/messages/count_tokens"}
    assert all(headers["x-api-key"] == "made-up" and headers["anthropic-version"] for _, headers in requests)


def test_the_vendors_own_403_is_a_refusal():
    with answering(403, 403) as (url, _):
        api = OpenAi()
        api.vendor_url = f"{url}/v1"
        assert try_key("key", Endpoint(api, f"{url}/v1", "MODEL_KEY", "made-up")).level == "FAIL"


def test_an_endpoint_that_is_down_fails():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        result = try_key("key", Endpoint(OpenAi(), url, "MODEL_KEY", "made-up"))
    assert result.level == "FAIL" and "base_url" in result.repair
