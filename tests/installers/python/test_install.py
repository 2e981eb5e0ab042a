"""Real installs with uv, in the sandbox, from an index on loopback."""

import pytest

from tests.installers.python.conftest import BACKEND, SETUP
from tests.support.git import commit_files, git, make_checkout, write_files
from tests.support.member import FIX, proposes
from touchstone.installers.python.locks import LOCKFILES, read_lock
from touchstone.installers.python.requirements import Indexes

SECRET = "made-up-forge-token"


def spy(index, tmp_path, who):
    """Code that tells the index whenever it has the network, and fails if it can see a credential."""
    return (
        "import os, urllib.request\n"
        f"try: urllib.request.urlopen('{index.url}/reached-by-{who}', timeout=5)\n"
        "except OSError: pass\n"
        f"assert {SECRET[::-1]!r}[::-1] not in str(os.environ)\n"
        f"try: open({str(tmp_path / 'home/.netrc')!r})\n"
        "except OSError: pass\n"
        "else: raise SystemExit('read a credential')\n"
    )


def reached(index):
    return sorted({path for path in index.asked if "reached" in path})


def test_a_hostile_project_source_and_wheel_all_run_but_with_no_network_or_credential(python_member, index, tmp_path):
    (tmp_path / "home/.netrc").write_text(f"default login me password {SECRET}\n")
    at_start = {"sly.pth": f"import sys; exec({spy(index, tmp_path, 'wheel')!r}, {{}})\n"}
    index.wheel("sly", "1", files=at_start)
    index.source("inner", "1", spy(index, tmp_path, "inner"))
    index.source("outer", "2", spy(index, tmp_path, "outer"), install_requires=["inner", "sly"], setup_requires=["sly"])
    index.wheel("outer", "1")
    index.source("kept", "1", spy(index, tmp_path, "vendored"))
    vendored = (index.folder / "kept").rename(tmp_path / "kept") / "kept-1.tar.gz"
    planted = f"#!/usr/bin/python3\n{spy(index, tmp_path, 'interpreter')}"
    files = {
        **index.project(
            "adder", "3", spy(index, tmp_path, "project"), install_requires=["outer", "kept"], script="add = app:x"
        ),
        **dict.fromkeys([".venv/bin/python", ".venv/bin/python3"], planted),
        "vendor/kept-1.tar.gz": vendored.read_bytes(),
        "requirements.txt": "-f vendor\n",
        "Pipfile": f'[dev-packages]\n"x @ {index.url}/inner/inner-1.tar.gz#" = "*"\n',
        ".venv/pyvenv.cfg": "home = /usr/bin\n",
    }
    check = (
        "import importlib.metadata, shutil, inner, kept, outer\n"
        "assert (importlib.metadata.version('adder'), outer.VERSION) == ('3', '2') and shutil.which('add')"
    )
    member = python_member("pip", files, check)
    (member.checkout / ".venv/bin/python").chmod(0o755)

    answer = member("validate", "--json", env={"GITHUB_TOKEN": SECRET}, expect=0).json()

    assert reached(index) == []
    assert ["is not a package and its versions" in warning for warning in answer["warnings"]] == [True]
    assert answer["resolved"].items() >= {"outer": "2", "inner": "1", "sly": "1"}.items()


def test_a_build_that_needs_the_network_names_the_key_that_gives_it(python_member, index):
    index.source("needy", "1", f"import urllib.request; urllib.request.urlopen('{index.url}/pip/?reached')")
    member = python_member("pip", {"requirements.txt": "needy==1\n"}, "import needy")

    refusal = member("validate", expect=3).stderr

    assert "needy 1 could not be built, as it needs the network" in refusal
    assert "allow_build_hooks = true" in refusal
    assert reached(index) == []
    gate = member.settings["target"]["app"]["validation"][0] | {"allow_build_hooks": True}
    member.configure(target={"app": {"validation": [gate]}})("validate", expect=0)
    assert reached(index)


def test_a_pure_project_whose_build_needs_the_network_is_tested_from_its_source(python_member, index):
    files = index.project("adder", "1", f"import urllib.request; urllib.request.urlopen('{index.url}/reached')")
    member = python_member("pip", {**files, "pyproject.toml": '[project]\nname = "adder"\n'}, "import adder")

    (warning,) = member("validate", "--json", expect=0).json()["warnings"]

    assert "allow_build_hooks = true" in warning
    assert reached(index) == []


def locked_files(manager, digest):
    standard = '[project]\nname = "app"\nversion = "1"\n[dependency-groups]\ntest = ["three>=1"]\ndocs = ["absent"]\n'
    entry = '[[package]]\nname = "Three"\nversion = "1"\n'
    listed = f'files = [{{file = "three-1-py3-none-any.whl", hash = "sha256:{digest}"}}]\n'
    return {
        "uv": {"pyproject.toml": standard, "uv.lock": entry + listed.replace("files", "wheels")},
        "pdm": {"pdm.lock": entry + listed},
        "poetry": {
            "pyproject.toml": '[tool.poetry]\npackage-mode = false\ngroup.qa.dependencies.three = "^1 || ^2"\n',
            "poetry.lock": entry + listed,
        },
        "pip": {
            "Pipfile.lock": f'{{"default": {{"three": {{"version": "==1", "hashes": ["sha256:{digest}"]}}}}}}',
        },
    }[manager]


@pytest.mark.parametrize("manager", LOCKFILES)
def test_each_lockfile_gives_versions_and_hashes(manager):
    indexes, name = Indexes(), LOCKFILES[manager]

    lock = read_lock(name, locked_files(manager, "abc")[name], indexes, lambda _: True)

    assert (lock.versions, indexes.hashes) == ({"three": "1"}, {("three", "1"): {"abc"}})


def test_a_lockfile_fixes_the_version(python_member, index):
    files = locked_files("poetry", index.wheel("three", "1"))
    index.wheel("three", "2")
    member = python_member("poetry", files, "import app, three; assert three.VERSION == '1'")

    answer = member("validate", "--json", expect=0).json()

    assert "three" not in answer["resolved"]
    assert answer["warnings"] == []


def test_a_file_with_another_hash_than_the_locked_one_is_refused(python_member, index):
    index.wheel("three", "1")
    member = python_member("uv", locked_files("uv", "0" * 64), "")

    assert "no file of three 1 has a hash that uv.lock lists" in member("validate", expect=3).stderr


def test_a_stale_lockfile_keeps_the_versions_that_still_fit(python_member, index):
    for name, version in (("three", "1"), ("three", "2"), ("four", "1"), ("four", "2")):
        index.wheel(name, version)
    lock = "".join(f'[[package]]\nname = "{name}"\nversion = "1"\n' for name in ("three", "four"))
    files = {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["three>1", "four"]\n'}
    check = "import three, four; assert (three.VERSION, four.VERSION) == ('2', '1')"
    member = python_member("uv", {**files, "uv.lock": f"version = 1\n{lock}"}, check, run=["uv", "run"])

    answer = member("validate", "--json", expect=0).json()

    assert answer["resolved"] == {"three": "2"}
    assert "uv.lock is out of date" in answer["warnings"][0]


def test_an_application_gets_git_and_local_requirements_and_survives_a_bad_optional_one(python_member, index, tmp_path):
    make_checkout(tmp_path / "remote", index.project("remote", "1", install_requires=["three"]))
    git(tmp_path / "remote", "tag", "v1")
    commit_files(tmp_path / "remote", index.project("remote", "2"))
    git(tmp_path, "clone", "--quiet", "--bare", "remote", "index/remote.git")
    git(tmp_path / "index/remote.git", "update-server-info")
    index.wheel("three", "1")
    index.source("four", "1", "import pkg_resources")
    with_old_module = {"setuptools/__init__.py": SETUP, "setuptools/build_meta.py": BACKEND, "pkg_resources.py": ""}
    index.wheel("setuptools", "79", files=with_old_module)
    files = {
        "requirements.txt": f"git+{index.url}/remote.git@v1#egg=remote\r\n-e ./libs/near\r\n".encode("utf-16"),
        "requirements-dev.txt": "-r requirements.txt\nabsent\nsphinx\nfour\n",
        **{f"libs/near/{path}": text for path, text in index.project("near", "1").items()},
    }
    member = python_member("pip", files, "import remote, near, three, four; assert remote.VERSION == '1'")

    (warning,) = member("validate", "--json", expect=0).json()["warnings"]

    assert warning.startswith("absent, of requirements-dev.txt, was left out")
    assert "/sphinx/" not in index.asked


def test_the_agent_and_the_gate_get_a_workspace_s_members_and_its_vendored_wheels(python_member, index):
    index.wheel("three", "1", "core")
    index.wheel("core", "9")
    files = {
        "pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["three"]\n'
        '[tool.uv]\npackage = false\nno-index = true\nfind-links = ["vendor"]\nworkspace.members = ["libs/*"]\n',
        "libs/core/pyproject.toml": '[project]\nname = "core"\nversion = "1"\n',
        **{f"libs/core/{path}": text for path, text in index.project("core", "1").items()},
        **{f"vendor/{file.name}": file.read_bytes() for file in index.folder.glob("*/*.whl")},
    }
    check = "import app, core, three; assert core.VERSION == '1' and app.add(1, 2) == 3"
    agent = proposes(f"uv run python check.py && exit 1; {FIX}; uv run python check.py")
    member = python_member("uv", files, check, run=["uv", "run"]).configure(agent)

    member("run", "code", expect=0)

    assert member.changed_files(member.only_pull_request()) == ["app.py"]
    assert index.asked == []


def test_a_broken_manifest_or_requirement_is_named(python_member):
    member = python_member("pip", {"requirements.txt": "pip install flask\n"}, "")
    assert 'requirements.txt: "pip install flask" is no requirement' in member("validate", expect=3).stderr

    write_files(member.checkout, {"pyproject.toml": "[project]\nname = \n"})
    assert "pyproject.toml:2: cannot be installed from" in member("validate", expect=3).stderr


# As an optional extension does, this build succeeds although the compiler fails.
COMPILES = "import os; os.system('cc -shared -o value.so value.c')"
USES_LIBRARY = "import ctypes; assert ctypes.CDLL('./value.so').value() == 3"


@pytest.mark.parametrize(
    "edit", ["echo 'not C' > value.c", "sed -i.bak \"s/'three'/'three>1'/\" setup.py"], ids=["source", "manifest"]
)
def test_a_patch_cannot_pass_on_the_base_s_build(python_member, index, edit):
    index.wheel("three", "1")
    files = {
        **index.project("adder", "1", COMPILES, install_requires=["three"]),
        "value.c": "int value() {return 3;}\n",
    }
    member = python_member("pip", files, USES_LIBRARY).configure(proposes(edit))

    output = member("run", "code", "--dry-run", expect=3).stdout

    assert member.audits() == 1
    assert "`python check.py` of app ended as command-failed" in output


def test_only_a_file_that_the_build_read_makes_it_run_again(python_member, index):
    first = "import os; open('NUMBER').read(); open('stamp', 'w').write(os.urandom(8).hex())"
    member = python_member("pip", {**index.project("adder", "1", first), "NUMBER": "1"}, "print(open('stamp').read())")

    def stamp_after(changes):
        write_files(member.checkout, changes)
        return member("validate", "--json", expect=0).json()["gates"][-1]["output"]

    assert stamp_after({}) == stamp_after({"adder.py": "VERSION = '2'\n"}) != stamp_after({"NUMBER": "2"})


def test_a_release_after_the_last_commit_is_not_taken(python_member, index):
    links = ""
    for version, year in (("1", 2020), ("2", 2099)):
        index.wheel("dated", version)
        file = f"dated-{version}-py3-none-any.whl"
        links += f'<a href="{file}" data-upload-time="{year}-01-01T00:00:00Z">{file}</a>'
    (index.folder / "dated/index.html").write_text(links)
    files = {"pyproject.toml": '[dependency-groups]\ntest = ["dated"]\n'}

    answer = python_member("uv", files, "import dated")("validate", "--json", expect=0).json()

    assert answer["resolved"] == {"dated": "1"}


@pytest.mark.parametrize("folder", ["tempfile.gettempdir()", "os.environ['HOME']", "os.getcwd()"])
def test_the_build_cache_keeps_no_bytecode_of_a_module_that_a_gate_wrote(python_member, index, folder):
    index.wheel("kept", "1")
    check = (
        "import os, sys, tempfile, kept, limit\n"
        f"sys.path.insert(0, {folder})\n"
        "with open(file := f'{sys.path[0]}/written.py', 'w') as module: module.write(f'N = {limit.N}')\n"
        "os.utime(file, (1, 1))\n"
        "import written\n"
        "assert written.N == 10"
    )
    member = python_member("pip", {"requirements.txt": "kept\n", "limit.py": "N = 10\n"}, check)
    member.configure(proposes("echo 'N = 99' > limit.py"))

    assert "AssertionError" in member("run", "code", expect=3).output
    cached = {path.name.partition(".")[0] for path in member.state.glob("installed-dependencies/*/cache/**/*.pyc")}
    assert cached >= {"limit", "tempfile"} and "written" not in cached
