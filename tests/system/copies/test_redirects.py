"""The forge's token follows no redirect and no download link to another server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.forges.lfs import CONTENT, FILES, OID
from tests.support.git import add_submodule, make_checkout
from touchstone.core.errors import Blocked
from touchstone.system.copies.contents import Origin, fetch_contents
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

TOKEN = "Basic made-up"


@contextmanager
def serving(answer):
    """Yields its address, and the Authorization header of each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, body = answer(self)
            self.send_response(status)
            self.send_header(*(("Location", body) if status == 307 else ("Content-Length", len(body))))
            self.end_headers()
            self.wfile.write(b"" if status == 307 else body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def fetch(checkout, forge):
    mirror = Mirror.create(checkout.with_name("mirror.git"))
    base = mirror.fetch_branch(Remote(str(checkout)), "main")
    return fetch_contents(mirror, base, Origin(lambda: Remote(f"{forge}/team/app.git", TOKEN)), runs_code=True)


def test_a_submodule_that_has_moved_is_asked_for_without_the_token(tmp_path):
    checkout = make_checkout(tmp_path / "app", {"a": ""})
    add_submodule(checkout, "lib", "../lib.git", "1" * 40)
    # An empty list of refs, so that git goes on to ask the new address for the commit.
    with (
        serving(lambda request: (200 if "info/refs" in request.path else 404, b"")) as (other, at_other),
        serving(lambda request: (307, other + request.path)) as (forge, at_forge),
        pytest.raises(Blocked, match=r"the submodule lib .* has moved"),
    ):
        fetch(checkout, forge)
    assert (at_forge[0], set(at_other)) == (TOKEN, {None})


@pytest.mark.parametrize("is_direct", [True, False])
def test_lfs_content_on_another_server_is_downloaded_without_the_token(tmp_path, is_direct):
    def answer(request):
        download = {"href": f"{other if is_direct else forge}/{OID}"}
        batch = {"objects": [{"oid": OID, "actions": {"download": download}}]}
        return (200, json.dumps(batch).encode()) if request.command == "POST" else (307, other + request.path)

    with serving(lambda _: (200, CONTENT)) as (other, at_other), serving(answer) as (forge, at_forge):
        assert fetch(make_checkout(tmp_path / "app", FILES), forge) == ""
    assert (set(at_forge), at_other) == ({TOKEN}, [None])
