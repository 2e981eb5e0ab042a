"""Tools that a test packages itself, installed from a conda channel on loopback."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import rattler

from tests.support.git import write_files
from tests.support.member import gates
from touchstone.core.errors import Blocked, Transient
from touchstone.toolchains.cache import Cache
from touchstone.toolchains.need import Need
from touchstone.toolchains.provider import Provider

PLATFORM = str(rattler.Subdir.current())


class Channel(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)

    def log_error(self, *_):
        pass


def conda_package(folder, version):
    index = {"name": "nodejs", "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": PLATFORM}
    programs = {"bin/node": f"#!/bin/sh\necho v{version}\n", "bin/.nodejs-post-link.sh": 'touch "$PREFIX/script-ran"\n'}
    paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in programs]}
    file = folder / f"nodejs-{version}-0.tar.bz2"
    with tarfile.open(file, "w:bz2") as archive:
        for name, text in {
            **programs,
            "info/index.json": json.dumps(index),
            "info/paths.json": json.dumps(paths),
        }.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return file.name, {**index, "sha256": hashlib.sha256(file.read_bytes()).hexdigest(), "size": file.stat().st_size}


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """Publishes versions of Node that no machine has."""
    folder = tmp_path / "channel"
    write_files(folder, {f"{name}/repodata.json": "{}" for name in (PLATFORM, "noarch")})
    packages = dict(conda_package(folder / PLATFORM, version) for version in ("90.1.0", "90.4.0", "92.0.0"))
    (folder / PLATFORM / "repodata.json").write_text(json.dumps({"packages": packages}))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Channel, directory=folder)) as server:
        server.asked, server.folder = [], folder / PLATFORM
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("TOUCHSTONE_CONDA_FORGE_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def provide(tmp_path, channel, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return lambda *texts: Provider(Cache(tmp_path / "cache")).provide(map(Need.from_text, texts))


def says(tools, *argv):
    return subprocess.check_output(
        argv, env={"PATH": os.pathsep.join([*tools.programs, os.defpath])}, text=True
    ).strip()


def test_a_missing_version_is_installed_once_however_many_ask_and_no_script_runs(provide, channel, tmp_path):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(provide, ["node@90", "node@90"])

    assert first == second and says(first, "node") == "v90.4.0" and not first.notes
    assert len([path for path in channel.asked if path.endswith(".tar.bz2")]) == 1
    assert not list(tmp_path.rglob("script-ran"))
    channel.asked.clear()
    assert provide("node@>=90.2 <91") == first and not channel.asked


def test_the_nearest_version_stands_in_says_so_and_is_not_asked_for_again(provide, channel):
    tools = provide("node@90.0.5")

    assert says(tools, "node") == "v90.1.0"
    assert tools.notes == ("node 90.0.5 is not available, so the nearest version is used: 90.1.0",)
    channel.asked.clear()
    assert provide("node@90.0.5") == tools and not channel.asked
    with pytest.raises(Blocked, match=r"node 96 cannot be installed .* declare a version that is published"):
        provide("node@96")


def test_a_package_that_fails_its_hash_is_refused_and_what_a_failure_left_is_replaced(provide, channel, tmp_path):
    package = channel.folder / "nodejs-92.0.0-0.tar.bz2"
    genuine = package.read_bytes()
    shutil.copy(channel.folder / "nodejs-90.1.0-0.tar.bz2", package)

    with pytest.raises(Transient, match="name a mirror in TOUCHSTONE_CONDA_FORGE_URL"):
        provide("node@92")

    package.write_bytes(genuine)
    write_files(tmp_path / "cache/node-92.0.0", {"bin/node": "half written"})
    assert says(provide("node@92"), "node") == "v92.0.0"


def test_without_its_source_another_version_of_the_line_serves(provide, channel):
    provide("node@90.1.0")
    shutil.rmtree(channel.folder.parent)

    assert "nearest version is used: 90.1.0" in provide("node@90.4.0").notes[0]


def test_a_version_managers_copy_is_used_without_its_shim_until_it_changes(provide, channel, tmp_path, monkeypatch):
    def build(file, version):
        source = f'#include <stdio.h>\nint main() {{ puts("v{version}"); }}'
        file.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-x", "c", "-o", file, "-"], input=source.encode(), check=True)

    real = tmp_path / "nodenv/versions/90/bin/node"
    build(real, "90.2.0")
    write_files(tmp_path, {"nodenv/shims/node": "#!/bin/sh\nexit 1\n", "wrapped/node": f"#!/bin/sh\nexec {real}\n"})
    for script in ("nodenv/shims/node", "wrapped/node"):
        (tmp_path / script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/nodenv/shims:{tmp_path}/wrapped:/usr/bin:/bin")

    before = provide("node@90")

    assert Path(before.programs[0], "node").resolve() == real and not channel.asked
    build(real, "90.3.0")
    assert provide("node@90").versions == {"node": "90.3.0"}


def test_a_gate_runs_the_declared_version_and_cannot_change_it(make_member, channel):
    gate = 'node && ! echo >> "$(command -v node)" && test "$(node)" = v90.4.0'
    member = make_member("true", files={".nvmrc": "90\n"}, target={"app": gates(gate)})
    url = os.environ["TOUCHSTONE_CONDA_FORGE_URL"]

    done = member("validate", env={"TOUCHSTONE_CONDA_FORGE_URL": url}, expect=0)

    assert "installing node 90" in done.output
    assert (member.touchstone.home / ".cache/touchstone/toolchains/node-90.4.0/bin/node").is_file()


@pytest.mark.parametrize(("texts", "program"), [(["node", "yarn@1.22.19"], "yarn"), (["uv@0.5.1"], "uv")])
def test_a_package_manager_comes_from_its_makers_package(tmp_path, texts, program):
    tools = Provider(Cache(tmp_path)).provide(map(Need.from_text, texts))

    assert texts[-1].partition("@")[2] in says(tools, program, "--version")
