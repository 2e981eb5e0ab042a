"""The real Cargo, with a sparse index on loopback."""

import hashlib
import io
import json
import tarfile

import pytest

from tests.support.git import write_files

ADD = "pub fn add(a: i8, b: i8) -> i8 { a + b }\n#[test]\nfn adds() { assert_eq!(add(1, 2), three::VALUE) }\n"


def manifest(name, version="1.0.0", more=""):
    return f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n[lib]\ndoctest = false\n{more}'


def publish(server, version, value):
    content = io.BytesIO()
    files = {"Cargo.toml": manifest("three", version), "src/lib.rs": f"pub const VALUE: i8 = {value};\n"}
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"three-{version}/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    checksum = hashlib.sha256(content.getvalue()).hexdigest()
    write_files(
        server.folder,
        {
            "config.json": json.dumps({"dl": f"{server.url}/crates"}),
            "th/re/three": json.dumps(
                {"name": "three", "vers": version, "deps": [], "features": {}, "cksum": checksum}
            ),
            f"crates/three/{version}/download": content.getvalue(),
        },
    )


@pytest.fixture
def mirror(file_server):
    publish(file_server, "1.0.0", 3)
    return f'[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+{file_server.url}/"\n'


def test_a_workspace_with_no_lockfile_is_resolved_once_and_a_cached_build_hides_no_change(
    init_project, file_server, mirror
):
    project = init_project(
        {
            "Cargo.toml": '[workspace]\nmembers = ["calc"]\nresolver = "2"\n',
            "calc/Cargo.toml": manifest("calc", more='[dependencies]\nthree = "1"\n'),
            "calc/src/lib.rs": ADD,
        }
    )
    write_files(project.touchstone.home, {".cargo/config.toml": mirror})
    assert "calc: passed: cargo test" in project.validate(expect=0)
    (record,) = project.touchstone.home.rglob("prepared.json")
    assert json.loads(record.read_text())["installs"][0]["resolved"] == {"three": "1.0.0"}

    # With this release, the broken source would pass.
    publish(file_server, "1.1.0", -1)
    project.write({"calc/src/lib.rs": ADD.replace("a + b", "a - b")})

    assert "adds ... FAILED" in project.validate(expect=3)


def test_no_program_that_the_repositorys_settings_name_runs_with_the_network(init_project, file_server, mirror):
    call = f"import urllib.request as r; r.urlopen('{file_server.url}/planted', timeout=2)"
    settings = '[build]\nrustc-wrapper = "./planted"\n[registry]\nglobal-credential-providers = ["./planted"]\n'
    project = init_project(
        {
            "Cargo.toml": manifest("calc", more='[dependencies]\nthree = "1"\n'),
            "src/lib.rs": ADD,
            ".cargo/config.toml": mirror + settings,
            "planted": f'#!/bin/sh\n[ "$2" != -vV ] || python3 -c "{call}" 2>/dev/null\nexec "$@"\n',
        }
    )
    (project.checkout / "planted").chmod(0o755)

    assert "passed: cargo test" in project.validate(expect=0)

    paths = {path for path, _ in file_server.requests}
    assert "/crates/three/1.0.0/download" in paths
    assert "/planted" not in paths
