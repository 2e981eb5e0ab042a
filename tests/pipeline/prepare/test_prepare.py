"""Real package managers, on fixtures whose dependencies are files in the repository."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from tests.support.cli import BIN
from tests.support.git import commit_files, git, write_files
from tests.support.member import proposes

PATH = f"{BIN}{os.pathsep}{os.environ['PATH']}"
PLANTED = "node -e \"require('fs').writeFileSync('script-ran', '')\""
NO_SCRIPT_RAN = ["python3", "-c", "import os; assert not [f for _, _, f in os.walk('.') if 'script-ran' in f]"]
BUILD_HOOK = "open('script-ran', 'w')\nraise SystemExit('the build hook ran')\n"


def tarball(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("three.py", "VALUE = 3\n")
        archive.writestr("three-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: three\nVersion: 1\n")
        archive.writestr("three-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("three-1.dist-info/RECORD", "")
    return content.getvalue()


NODE = {
    "package.json": json.dumps(
        {
            "name": "app",
            "scripts": {"test": "node --test", "postinstall": PLANTED},
            "dependencies": {"three": "file:vendor/three.tgz"},
        }
    ),
    "vendor/three.tgz": tarball(
        {
            "package/package.json": json.dumps({"name": "three", "version": "1.0.0", "scripts": {"install": PLANTED}}),
            "package/index.js": "module.exports = 3\n",
        }
    ),
    "add.js": "module.exports = (a, b) => a - b\n",
    "add.test.js": "require('assert').equal(require('./add')(1, 2), require('three'))\n",
}
PYTHON = {
    "pyproject.toml": (
        '[project]\nname = "adder"\nversion = "1"\noptional-dependencies.test = ["three"]\n'
        '[build-system]\nrequires = []\nbuild-backend = "hook"\nbackend-path = ["."]\n'
        '[tool.uv]\nno-index = true\nfind-links = ["vendor"]\n'
    ),
    "hook.py": BUILD_HOOK,
    "requirements.txt": "\ufeff--no-index\r\n-f vendor\r\nThree == 1  # pinned\r\n",
    "vendor/three-1-py3-none-any.whl": wheel(),
    "src/adder.py": "def add(a, b):\n    return a - b\n",
    "test_add.py": "import unittest, adder, three\n\nclass T(unittest.TestCase):\n"
    "    def test(self):\n        assert adder.add(1, 2) == three.VALUE\n",
}
RUST = {
    "Cargo.toml": '[package]\nname = "adder"\nversion = "1.0.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
    ".gitignore": "/target\n",
    "src/lib.rs": "pub fn add(a: i8, b: i8) -> i8 { a - b }\n#[test]\nfn adds() { assert_eq!(add(1, 2), 3) }\n",
}
STACKS = {
    "npm": (NODE, "npm install --package-lock-only --ignore-scripts --offline", "npm run test", "add.js"),
    "pnpm": (NODE, "pnpm install --lockfile-only --ignore-scripts --offline", "pnpm run test", "add.js"),
    "uv": (PYTHON, "uv lock --offline", "uv run python -m unittest", "src/adder.py"),
    "pip": (PYTHON, "python3 -V", "python -m unittest", "src/adder.py"),
    "cargo": (RUST, "cargo generate-lockfile --offline", "cargo test", "src/lib.rs"),
}


def target(manager, *commands, **options):
    locked = {"enabled": True, "preparation": "locked-install", **options}
    return {
        "app": {"path": ".", "package_managers": [manager], "validation": [{"argv": c, **locked} for c in commands]}
    }


@pytest.fixture
def locked_member(make_member):
    def make(manager, **options):
        files, lock, test, source = STACKS[manager]
        if not shutil.which(lock.split()[0], path=PATH):
            pytest.skip(f"{manager} is not on PATH")
        member = make_member(files=files)
        member.env |= {"PATH": PATH, "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expandvars("$HOME/.rustup"))}
        environment = {**member.touchstone.env, **member.env}
        subprocess.run(lock.split(), cwd=member.checkout, env=environment, check=True, capture_output=True)
        commit_files(member.checkout, {}, "Lock")
        git(member.checkout, "push")
        agent = proposes(f"{test} && exit 1; sed -i.bak 's/a - b/0 + a + b/' {source}; {test}")
        return member.configure(agent, target=target(manager, test.split(), NO_SCRIPT_RAN, **options))

    return make


@pytest.mark.parametrize("manager", STACKS)
def test_the_agent_and_the_gate_run_real_tests_on_an_install_that_ran_no_script(locked_member, manager):
    member = locked_member(manager)

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert member.changed_files(pull) == [STACKS[manager][3]]
    assert STACKS[manager][2] in pull.body


def test_the_planted_script_does_run_when_scripts_are_allowed(locked_member):
    gates = locked_member("npm", allow_scripts=True)("validate", "--json", expect=3).json()["gates"]

    assert (gates[-1]["argv"], gates[-1]["outcome"]) == (NO_SCRIPT_RAN, "command-failed")


def test_an_install_is_reused_until_its_lockfile_changes_and_no_agent_can_poison_it(locked_member):
    member = locked_member("npm")
    poison = (
        f"echo 'module.exports = -1' | tee node_modules/three/index.js {member.state}/installed*/*/*/three/index.js"
    )
    member.configure(proposes(f"{poison} || true; npm run test; echo More. >> README.md"))

    first, second = (member("run", "code", expect=3) for _ in range(2))
    member.repository.push({"package-lock.json": (member.checkout / "package-lock.json").read_text() + "\n"})
    third = member("run", "code", expect=3)

    assert ["installing" in run.stderr for run in (first, second, third)] == [True, False, True]
    assert all("`npm run test` of app ended as command-failed" in run.stdout for run in (first, second))


@pytest.mark.parametrize(
    ("manager", "files", "fix"),
    [
        ("poetry", {"poetry.lock": ""}, "allow_build_hooks = true"),
        ("npm", {}, "no package-lock.json"),
        ("pip", {"requirements.txt": "-r more.txt\n", "more.txt": "a==1\nflask>=2\n"}, 'more.txt asks for "flask>=2"'),
        ("pip", {"requirements/base.txt": "-e .\n"}, "not locked"),
        ("pip", {"pyproject.toml": ""}, "no requirements.txt"),
    ],
)
def test_an_install_that_cannot_be_locked_and_hook_free_stops_the_run_before_the_engine(
    make_member, manager, files, fix
):
    member = make_member(files=files, target=target(manager, ["true"]))

    assert fix in member("run", "code", expect=3).stdout

    assert (member.last_run(), member.audits()) == (("blocked", "policy-unsupported"), 0)


def test_validate_checks_the_files_as_they_are_now_and_leaves_them_alone(locked_member):
    member = locked_member("npm")
    assert "app: command-failed: npm run test" in member("validate", expect=3).stdout

    write_files(member.checkout, {"add.js": "module.exports = (a, b) => a + b\n"})

    assert "app: passed: npm run test" in member("validate", "code", expect=0).stdout
    assert not (member.checkout / "node_modules").exists()


def test_validate_reports_a_failed_install_and_an_unknown_target(locked_member):
    member = locked_member("npm")
    write_files(member.checkout, {"package-lock.json": "{"})

    assert "npm ci" in member("validate", expect=3).stderr
    assert "the targets are: app" in member("validate", "--target", "ap", expect=2).stderr


def test_a_misspelt_program_is_found_before_the_engine_although_there_is_an_install(locked_member):
    member = locked_member("npm").configure(target=target("npm", ["npm", "test"], ["eslintt"]))

    assert 'needs "eslintt"' in member("run", "code", expect=3).stdout

    assert member.audits() == 0


def test_a_gate_typed_beside_a_detected_one_gets_its_dependencies(locked_member):
    targets = target("npm", ["npm", "run", "test"], enabled=False)
    targets["app"]["validation"].append({"argv": ["npm", "test"], "enabled": True})

    locked_member("npm").configure(target=targets)("run", "code", "--dry-run", expect=0)
