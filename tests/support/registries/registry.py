"""A small private registry for Python and npm, and an operator's proxy, both on loopback."""

import base64
import gzip
import hashlib
import io
import json
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from touchstone.registries import certificates
from touchstone.registries.credentials import basic
from touchstone.registries.network import relay

TOKEN = "made-up-registry-token-5b1f0c9e"
WHEEL = "acme_three-1.0-py3-none-any.whl"
NODE_PROJECT = {
    "package.json": json.dumps({"name": "app", "dependencies": {"@acme/three": "1"}}),
    "test.js": "require('assert').equal(require('@acme/three'), 3)\n",
    ".gitignore": "node_modules\n",
}


def installing(manager, *commands, **options):
    gates = [{"argv": argv, "enabled": True, "preparation": "locked-install", **options} for argv in commands]
    return {"app": {"path": ".", "package_managers": [manager], "validation": gates}}


def wheel():
    files = {
        "acme_three.py": "VALUE = 3\n",
        "acme_three-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme-three\nVersion: 1.0\n",
        "acme_three-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "acme_three-1.0.dist-info/RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


def npm_package(url, files=(), **manifest):
    """The document that describes @acme/three in the registry at `url`, and its tarball."""
    manifest = {"name": "@acme/three", "version": "1.0.0", **manifest}
    files = {"package.json": json.dumps(manifest), "index.js": "module.exports = 3\n", **dict(files)}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    tarball = content.getvalue()
    dist = {
        "tarball": f"{url}/@acme/three/-/three-1.0.0.tgz",
        "shasum": hashlib.sha1(tarball).hexdigest(),
        "integrity": f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}",
    }
    versions = {"1.0.0": {**manifest, "dist": dist}}
    return {"name": "@acme/three", "dist-tags": {"latest": "1.0.0"}, "versions": versions}, tarball


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict


class _Server(ThreadingHTTPServer):
    def __init__(self, handler, tls, host):
        super().__init__(("127.0.0.1", 0), handler)
        self.seen, self.authority = [], b""
        if tls:
            self.authority, context = certificates.issue([host])
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def record(self):
        self.server.seen.append(Seen(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}))

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class Registry(_Server):
    """All under /acme needs the token. `pages` maps a path to its status, body and headers.

    With a made-up `host`, it is reached only through an `OperatorsProxy`.
    """

    def __init__(self, *, tls=True, host="127.0.0.1"):
        super().__init__(_RegistryHandler, tls, host)
        self.before_answering = None
        self.accepted = {f"Bearer {TOKEN}", basic("bot", TOKEN)}
        self.index, self.npm = f"{self.url}/acme/pypi/simple", f"{self.url}/acme/npm"
        link = f'<a href="../../files/{WHEEL}#sha256={hashlib.sha256(wheel()).hexdigest()}">{WHEEL}</a>'
        self.pages = {
            "/acme/pypi/simple/acme-three/": (200, link.encode(), {"Content-Type": "text/html"}),
            f"/acme/pypi/files/{WHEEL}": (200, wheel(), {}),
        }
        self.publish_to_npm()

    def publish_to_npm(self, files=(), **manifest):
        document, tarball = npm_package(self.npm, files, **manifest)
        self.pages["/acme/npm/@acme/three"] = (200, json.dumps(document).encode(), {"Content-Type": "application/json"})
        self.pages["/acme/npm/@acme/three/-/three-1.0.0.tgz"] = (200, tarball, {})

    def authorized(self):
        return [each.path for each in self.seen if each.headers.get("authorization") in self.accepted]


class _RegistryHandler(_Handler):
    def do_GET(self):
        self.record()
        if self.server.before_answering:
            self.server.before_answering()
        self.rfile.read(int(self.headers.get("content-length", 0)))
        path, given = unquote(urlsplit(self.path).path), self.headers.get("authorization")
        if path.startswith("/acme") and given not in self.server.accepted:
            return self.answer(401, f"Unknown: {given}".encode(), {"WWW-Authenticate": 'Basic realm="acme"'})
        status, body, headers = self.server.pages.get(path, (404, b"{}", {}))
        if "Content-Type" in headers and "gzip" in self.headers.get("accept-encoding", ""):
            body, headers = gzip.compress(body), {**headers, "Content-Encoding": "gzip"}
        return self.answer(status, body, headers)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET


class OperatorsProxy(_Server):
    """It wants a password, and takes every request to `registry`, whatever host the request names."""

    password = "made-up p@ss/word"

    def __init__(self, registry, *, tls=False):
        super().__init__(_ProxyHandler, tls, "127.0.0.1")
        self.registry = registry
        self.address = self.url.replace("://", "://operator:made-up%20p%40ss%2Fword@")


class _ProxyHandler(_Handler):
    def do_GET(self):
        self.record()
        self.close_connection = True
        if self.headers.get("proxy-authorization") != basic("operator", self.server.password):
            self.answer(407)
            return
        with socket.create_connection(self.server.registry.server_address) as upstream:
            if self.command == "CONNECT":
                self.answer(200)
            else:
                upstream.sendall(f"{self.requestline}\r\n".encode() + self.headers.as_bytes().replace(b"\n", b"\r\n"))
            relay(self.connection, upstream)

    do_CONNECT = do_HEAD = do_GET
