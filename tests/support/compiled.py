"""Tiny Go, Rust and Java projects, set up by `touchstone init`, and a file server that stands for their registries."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.cli import BIN
from tests.support.forges.local_forge import LocalHost
from tests.support.git import commit_files, git, write_files


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append((self.path, self.headers.get("Authorization")))


@pytest.fixture
def file_server(tmp_path):
    """Serves its `folder` at its `url`, and lists the path and the credential of each of its `requests`."""
    folder = tmp_path / "served"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        server.folder, server.url, server.requests = folder, f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def toolchain_variables():
    rustup = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
    return {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "RUSTUP_HOME": rustup}


class Project:
    def __init__(self, touchstone, checkout, env):
        self.touchstone, self.checkout = touchstone, checkout
        self.env = toolchain_variables() | env

    def __call__(self, *args, **options):
        return self.touchstone(*args, cwd=self.checkout, env=self.env, **options)

    def write(self, files):
        write_files(self.checkout, files)

    def validate(self, expect):
        return self("validate", expect=expect).output


@pytest.fixture
def init_project(tmp_path, touchstone):
    def init(files, **env):
        project = Project(touchstone, LocalHost().create(tmp_path / "app", files, "main").checkout, env)
        project("init", "--non-interactive", "--engine", "command", "--command", "true", expect=0)
        commit_files(project.checkout, {}, "Set up")
        git(project.checkout, "push")
        return project

    return init
