"""Stands before a forge that a test has started, and fails one request with a 502."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOP_BY_HOP = {"connection", "transfer-encoding", "content-length"}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        proxy.requests.append(f"{self.command} {self.path}")
        failing = len(proxy.requests) == proxy.fail_at
        status, headers, content = 502, [], b"Bad Gateway"
        if not failing or proxy.after_effect:
            upstream = http.client.HTTPConnection(proxy.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            answer = response.status, response.getheaders(), response.read()
            upstream.close()
            if not failing:
                status, headers, content = answer
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in HOP_BY_HOP:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay


class FlakyProxy(ThreadingHTTPServer):
    """Each request has a connection of its own. `fail_at` counts from 1."""

    def __init__(self, url, fail_at=None, after_effect=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.url = urlsplit(url).netloc, f"http://127.0.0.1:{self.server_port}"
        self.fail_at, self.after_effect, self.requests = fail_at, after_effect, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
