"""A package index on loopback, with tiny packages and a tiny build backend that stands in for setuptools."""

import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

SETUP = "ARGUMENTS = {}\n\ndef setup(**arguments):\n    ARGUMENTS.update(arguments)\n"
BACKEND = """
import os, runpy, sys, zipfile
import setuptools

def _build(folder, files):
    runpy.run_path("setup.py")
    given = setuptools.ARGUMENTS
    name, version = given["name"], given.get("version", "1")
    needs = [*given.get("install_requires", ())]
    rows = ["Metadata-Version: 2.1", "Name: " + name, "Version: " + version]
    for extra, lines in given.get("extras_require", {}).items():
        rows.append("Provides-Extra: " + extra)
        needs += [f"{line}; extra == '{extra}'" for line in lines]
    info, file = f"{name}-{version}.dist-info/", f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        wheel.writestr(info + "METADATA", "\\n".join([*rows, *("Requires-Dist: " + each for each in needs)]))
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "entry_points.txt", "[console_scripts]\\n" + given.get("script", ""))
        for path, text in files(name).items():
            wheel.writestr(path, text)
        wheel.writestr(info + "RECORD", "".join(each + ",,\\n" for each in [*wheel.namelist(), info + "RECORD"]))
    return file

def get_requires_for_build_wheel(settings):
    runpy.run_path("setup.py")
    return setuptools.ARGUMENTS.get("setup_requires", [])

def build_wheel(folder, settings, metadata):
    return _build(folder, lambda name: {name + ".py": open(name + ".py").read()})

def build_editable(folder, settings, metadata):
    return _build(folder, lambda name: {name + ".pth": os.getcwd()})

__legacy__ = sys.modules[__name__]
"""


class Index:
    def __init__(self, folder, port):
        self.folder, self.port, self.url = folder, port, f"http://127.0.0.1:{port}"
        self.asked = []

    def wheel(self, name, version, *needs, files=None):
        """Publishes a wheel, and gives its hash."""
        info, content = f"{name}-{version}.dist-info", io.BytesIO()
        rows = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            *map("Requires-Dist: {}".format, needs),
        ]
        files = {
            **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
            f"{info}/METADATA": "\n".join(rows),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        with zipfile.ZipFile(content, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
            archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))
        return self._publish(name, f"{name}-{version}-py3-none-any.whl", content.getvalue())

    def source(self, name, version, first="", **arguments):
        """Publishes a source archive whose setup.py runs `first`, and gives its hash."""
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for path, text in self.project(name, version, first, **arguments).items():
                entry = tarfile.TarInfo(f"{name}-{version}/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        return self._publish(name, f"{name}-{version}.tar.gz", content.getvalue())

    @staticmethod
    def project(name, version, first="", **arguments):
        call = f"import setuptools\nsetuptools.setup(name={name!r}, version={version!r}, **{arguments})\n"
        return {f"{name}.py": f"VERSION = {version!r}\n", "setup.py": f"{first}\n{call}"}

    def _publish(self, name, file, content):
        folder, digest = self.folder / name, hashlib.sha256(content).hexdigest()
        folder.mkdir(exist_ok=True)
        (folder / file).write_bytes(content)
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{file}#sha256={digest}">{file}</a>\n')
        return digest


@pytest.fixture
def index(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.asked.append(self.path)

    folder = tmp_path / "index"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        served = Index(folder, server.server_port)
        served.wheel("setuptools", "90", files={"setuptools/__init__.py": SETUP, "setuptools/build_meta.py": BACKEND})
        served.wheel("pip", "25")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        server.shutdown()


@pytest.fixture
def python_member(make_member, index, tmp_path):
    """A repository whose one gate runs the Python in `check`."""
    # No gate here starts Poetry, so this keeps it from being installed.
    programs = tmp_path / "programs"
    programs.mkdir()
    (programs / "poetry").write_text('#!/usr/bin/env python3\nprint("version 2.30.0")\n')
    (programs / "poetry").chmod(0o755)

    def make(manager, files, check, *, run=(), **options):
        gate = {"argv": [*run, "python", "check.py"], "enabled": True, "preparation": "locked-install", **options}
        target = {"path": ".", "package_managers": [manager], "validation": [gate]}
        member = make_member(files={**files, "check.py": f"{check}\n"}, target={"app": target})
        member.env |= {"PIP_INDEX_URL": index.url, "PATH": f"{member.touchstone.env['PATH']}:{programs}"}
        return member

    return make
