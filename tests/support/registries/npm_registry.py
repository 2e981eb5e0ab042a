"""An npm registry on loopback, with tiny packages, that also serves a folder's files and records every request."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def tarball(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


class Registry(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.packages, self.tarballs, self.requests = {}, {}, []
        self.forbidden = set()

    def publish(self, name, version="1.0.0", files=None, **manifest):
        manifest = {"name": name, "version": version, **manifest}
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.tarballs[path] = content = tarball({"package.json": json.dumps(manifest), **(files or {})})
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        dist = {"tarball": self.url + path, "integrity": integrity, "shasum": hashlib.sha1(content).hexdigest()}
        package = self.packages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
        package["versions"][version], package["time"][version] = {**manifest, "dist": dist}, "2001-01-01T00:00:00.000Z"
        package["dist-tags"] = {"latest": version}


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        if path in self.server.forbidden:
            return self.send_error(403)
        package = self.server.packages.get(path)
        if not (content := json.dumps(package).encode() if package else self.server.tarballs.get(path)):
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if package else "application/octet-stream")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def npm_registry(folder):
    folder.mkdir()
    with Registry(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
