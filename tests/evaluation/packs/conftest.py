import json
import shutil
import threading
import uuid
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

HERE = Path(__file__).parent
MANIFESTS = {
    "plain": "",
    "summary": "emits_items: false\n",
    "online": "network: {egress: [model.test, api.test, localhost]}\n",
}


@pytest.fixture(scope="session")
def probes(docker, tmp_path_factory):
    """Images of the test's pack, by the kind of manifest. They are made by `commit`, which is quicker than a build."""
    images = {}
    for kind, added in MANIFESTS.items():
        app = shutil.copytree(HERE / "probe", tmp_path_factory.mktemp(kind) / "app")
        (app / "manifest.yaml").write_text((app / "manifest.yaml").read_text() + added)
        holder = docker("create", "--pull", "never", docker.env["TOUCHSTONE_BASE_IMAGE"], "true").stdout.strip()
        images[kind] = f"touchstone-test-{kind}:{uuid.uuid4().hex[:8]}"
        docker("cp", app, f"{holder}:/")
        docker("commit", "--change", 'ENTRYPOINT ["/app/pack.pl"]', holder, images[kind])
        docker("rm", holder)
        docker.images.add(images[kind])
    return images


class Evaluation:
    """A folder with a plan, whose run goes into `run`."""

    def __init__(self, folder, touchstone, docker, probes):
        self.folder, self.touchstone, self.docker, self.probes = folder, touchstone, docker, probes
        self.out = folder / "run"
        self.env = {name: docker.env[name] for name in ("DOCKER_HOST", "TOUCHSTONE_BASE_IMAGE")}

    def __call__(self, *args, env=None, expect=0):
        return self.touchstone("eval", *args, cwd=self.folder, env={**self.env, **(env or {})}, expect=expect)

    def freeze(self, **packs):
        """Each pack is the kind of its manifest and its parameters."""
        entries = [{"id": name, "image": self.probes[kind], "params": params} for name, (kind, params) in packs.items()]
        plan = {"plan_name": "test", "access_tier": "black_box", "systems": {}, "packs": entries}
        (self.folder / "plan.yaml").write_text(yaml.safe_dump(plan))
        self("freeze", "plan.yaml", "-o", "run")

    def run(self, *args, **options):
        return self("run", "run", "-o", "run", *args, **options)

    def text(self, name):
        return (self.out / name).read_text()

    def lines(self, name):
        return [json.loads(line) for line in self.text(name).splitlines()]

    def containers(self):
        return self.docker("ps", "--all", "--quiet", "--filter", "label=touchstone.eval").stdout.split()


@pytest.fixture
def evaluation(tmp_path, touchstone, docker, probes):
    (tmp_path / "a: folder").mkdir()
    return Evaluation(tmp_path / "a: folder", touchstone, docker, probes)


class Recorder(BaseHTTPRequestHandler):
    """A web server, a proxy that answers for every host itself, and a calendar."""

    def do_GET(self):
        self.server.seen.append(self.path)
        self.answer(b"hello")

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def do_POST(self):
        self.server.seen.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
        self.answer(self.server.body)

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def serve():
    def start(address="127.0.0.1", body=b""):
        server = cleanup.enter_context(ThreadingHTTPServer((address, 0), Recorder))
        server.seen, server.body, server.address = [], body, f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        cleanup.callback(server.shutdown)
        return server

    with ExitStack() as cleanup:
        yield start
