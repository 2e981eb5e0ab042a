"""Artifacts of Actions: listed and redirected to by the API, and downloaded from a store that wants no token."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.forges.github.routing import Reply, error, paged, route
from tests.support.forges.github.state import now

_ARTIFACTS = "/repos/{owner}/{repo}/actions/artifacts"


@dataclass
class Artifact:
    """`run` holds the fields of GitHub's `workflow_run`."""

    id: int
    name: str
    archive: bytes
    run: dict
    store: str
    expired: bool = False
    created_at: str = field(default_factory=now)


@route("GET", _ARTIFACTS)
def list_artifacts(request):
    found = [
        {
            "id": each.id,
            "name": each.name,
            "expired": each.expired,
            "created_at": each.created_at,
            "workflow_run": each.run,
        }
        for each in reversed(request.repo.artifacts)
        if request.query.get("name", each.name) == each.name
    ]
    return paged(request, found, under="artifacts")


@route("GET", _ARTIFACTS + "/{artifact_id}/{archive_format}")
def download_artifact(request, artifact_id, archive_format):
    assert archive_format == "zip"
    artifact = request.repo.artifacts[int(artifact_id) - 1]
    if artifact.expired:
        return error(410, "Artifact has expired")
    return Reply(302, None, {"Location": f"{artifact.store}/{artifact.id}"})


@contextmanager
def artifact_store(repo):
    """Gives its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            archive = repo.artifacts[int(self.path[1:]) - 1].archive
            self.send_response(400 if "Authorization" in self.headers else 200)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(archive)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
