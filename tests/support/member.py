"""One configured repository, driven through the installed command, with shell scripts for agents."""

import json
import shlex
import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest
import tomlkit

from tests.support.forges.local_forge import LocalHost
from tests.support.git import git
from tests.support.waiting import wait_until

SITE = Path(__file__).parent / "site"
FILES = {"app.py": "def add(a, b):\n    return a - b\n", "README.md": "An app.\n"}
FIX = "sed -i.bak 's/a - b/a + b/' app.py"
FINDING = {
    "status": "proposed",
    "risk": "low",
    "title": "Make add() add",
    "commit_subject": "Make add() add",
    "summary": "add() subtracted its arguments.",
    "rationale": "add(1, 2) gave -1.",
}


def answer(value):
    return f'printf %s {shlex.quote(json.dumps(value))} > "$TOUCHSTONE_RESULT"'


def proposes(script=FIX, **finding):
    return f"set -e\n{script}\n{answer({**FINDING, **finding})}"


FINDS_NOTHING = answer({"status": "none", "summary": "All is well."})
APPROVES = answer({"verdict": "approve", "reason": "The sum is now right."})
REJECTS = answer({"verdict": "reject", "reason": "Callers rely on the difference."})


def merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return {key: value for key, value in result.items() if value is not None}


def gates(*scripts, path=".", **options):
    return {
        "path": path,
        "validation": [{"argv": ["sh", "-c", s], "enabled": True, **SHELL, **options} for s in scripts],
    }


SHELL = {"shell": True, "risk_acknowledged": True}


class Member:
    def __init__(self, touchstone, repository, state):
        self.touchstone, self.repository, self.state = touchstone, repository, state
        self.checkout = repository.checkout
        self.env = dict(repository.env)
        self.settings = {
            "version": 2,
            "state_dir": str(state),
            "forge": repository.forge_settings,
            "engine": {"name": "command"},
            "loop": {"code": {"brief": "builtin:code-audit", "schedule": "daily@02:00"}},
        }

    def configure(self, agent=None, reviewer=None, **settings):
        """Tables merge into the present settings, and None removes a key."""
        scripts = {key: ["sh", "-c", s] for key, s in (("argv", agent), ("review_argv", reviewer)) if s}
        self.settings = merged(merged(self.settings, {"engine": scripts}), settings)
        (self.checkout / "touchstone.toml").write_text(tomlkit.dumps(self.settings))
        return self

    def use_model(self, name, model, key="made-up-model-key", **engine):
        self.env["MODEL_KEY"] = key
        endpoint = {"base_url": model.url, "api_key_env": "MODEL_KEY", "argv": None, "review_argv": None}
        model_name = {"codex": "gpt-5.5", "claude": "sonnet"}.get(name)
        return self.configure(engine={"name": name, "model": model_name, **endpoint, **engine})

    def environment(self, at=None, env=None):
        return {**self.env, "PYTHONPATH": str(SITE), **({"TEST_NOW": at} if at else {}), **(env or {})}

    def __call__(self, *args, at=None, env=None, **options):
        return self.touchstone(*args, cwd=self.checkout, env=self.environment(at, env), **options)

    def start(self, *args, at=None, env=None):
        return self.touchstone.start(*args, cwd=self.checkout, env=self.environment(at, env))

    def status(self, at=None):
        return self("status", "--json", at=at, expect=0).json()

    def last_run(self):
        (run,) = self.query("SELECT outcome, reason FROM runs ORDER BY id DESC LIMIT 1")
        return run

    def query(self, statement):
        with closing(sqlite3.connect(self.state / "state.sqlite")) as connection:
            return connection.execute(statement).fetchall()

    def audits(self):
        return len(self.query("SELECT 1 FROM usage WHERE phase = 'audit'"))

    def transcript(self, phase="audit"):
        return max((self.state / "run-logs").glob(f"*-{phase}.log")).read_text()

    def pull_requests(self):
        return self.repository.pull_requests()

    def only_pull_request(self):
        (pull,) = self.pull_requests()
        return pull

    def show(self, pull, *args):
        git(self.repository.clone, "fetch", "--quiet", "origin", pull.branch)
        return git(self.repository.clone, "show", "--no-renames", *args, "FETCH_HEAD")

    def changed_files(self, pull):
        return self.show(pull, "--format=", "--name-only").splitlines()

    def pushed_nothing(self):
        return list(self.repository.branches()) == [self.repository.default_branch] and not self.pull_requests()


@pytest.fixture
def make_member(tmp_path, touchstone):
    def make(agent=None, reviewer=APPROVES, *, host=None, files=None, branch="main", **settings):
        repository = (host or LocalHost()).create(tmp_path / "app", {**FILES, **(files or {})}, branch)
        return Member(touchstone, repository, tmp_path / "state").configure(agent or proposes(), reviewer, **settings)

    return make


def held(script):
    """An agent that waits for `release` before it does anything."""
    return f'touch "$TMPDIR/held"; until [ -e "$TMPDIR/released" ]; do sleep 0.05; done\n{script}'


def wait_until_held(member):
    return wait_until(lambda: next(member.state.glob("work/cell-*/tmp/held"), None))


def release(member):
    wait_until_held(member).with_name("released").touch()


def is_running(marker):
    """Whether any process has `marker` among its arguments."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if marker.encode() in file.read_bytes().split(b"\0"):
                return True
    return False


def lingering_child():
    """A script that leaves a process of its own session behind, and the marker that finds it."""
    marker = f"900.{uuid.uuid4().int % 10**9}"
    return f"(setsid sleep {marker} >/dev/null 2>&1 &)", marker
