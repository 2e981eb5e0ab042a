"""Runs a repository's committed workflow as GitHub would, as far as Touchstone's own commands go."""

import io
import math
import re
import secrets
import signal
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import yaml

from tests.support.cli import BIN
from tests.support.forges.github.artifacts import Artifact
from tests.support.forges.github.state import App, Grant
from tests.support.git import git
from tests.support.member import SITE
from tests.support.waiting import wait_until
from touchstone.deploy.actions.bundle import Bundle, file_in_artifact

ACTION = yaml.safe_load((Path(__file__).parents[3] / "action.yml").read_text())
_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
_WORD = re.compile(r"'[^']*'|[\w.]+(?:\(\))?|&&|\|\||!(?!=)")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "always()": "True"}
# No test may change this machine's kernel settings.
_SUDO = 'sudo() { echo "sudo $*"; }\n'


def evaluate(expression, context):
    def translate(match):
        word = match[0]
        if word in _OPERATORS or word.startswith("'"):
            return _OPERATORS.get(word, word)
        if word == "cancelled()":
            return repr(bool(context.get("cancelled")))
        value = context
        for key in word.split("."):
            value = value.get(key, "") if value else ""
        return repr(value)

    return eval(_WORD.sub(translate, expression).strip())


def fill(values, context):
    return {key: _EXPRESSION.sub(lambda m: str(evaluate(m[1], context)), str(text)) for key, text in values.items()}


def is_wanted(part, context, all_succeeded):
    """Without a status function, a condition also needs all before it to have succeeded."""
    condition = _EXPRESSION.fullmatch(part["if"])[1] if "if" in part else "'yes'"
    return (all_succeeded or "()" in condition) and evaluate(condition, context)


@dataclass
class Stop:
    """Ends a job's stage once `when()` holds. After "force-cancelled", not even an `always()` step or job runs."""

    job: str
    how: str
    when: object

    @property
    def signal(self):
        return signal.SIGINT if self.how == "cancelled" else signal.SIGKILL


@dataclass
class Run:
    id: int
    commit: str
    jobs: dict = field(default_factory=dict)
    environments: dict = field(default_factory=dict)
    log: str = ""
    stopped: str = ""

    def ended(self, result):
        return [name for name, job in self.jobs.items() if job["result"] == result]


class Runner:
    def __init__(self, member, folder, store, repository_secrets):
        self.member, self.repository, self.folder, self.store = member, member.repository, folder, store
        self.secrets, self.runs, self.artifacts = repository_secrets, [], self.repository.state.artifacts
        self._actions = App(15368, "github-actions", None, [self.repository.state], {})
        self.repository.server.server.apps.append(self._actions)

    def run(self, inputs=None, env=None, *, at=None, stop=None, failing=None):
        """`env` adds variables to the stage's step, by job. `failing` is a job, and the name of its step that fails."""
        self.at, self.stop, self.failing = at, stop, failing
        bare, branch = self.repository.state.folder, self.repository.default_branch
        run = Run(len(self.runs) + 1, git(bare, "rev-parse", branch))
        self.runs.append(run)
        workflow = yaml.safe_load(git(bare, "show", f"{run.commit}:.github/workflows/touchstone.yml"))
        github = {
            **{"event_name": "workflow_dispatch" if inputs else "schedule", "sha": run.commit, "ref_name": branch},
            "event": {"repository": {"default_branch": branch}},
        }
        for name, job in workflow["jobs"].items():
            needs = {other: run.jobs[other] for other in job.get("needs", ())}
            context = {"github": github, "inputs": inputs or {}, "needs": needs, "secrets": self.secrets, "steps": {}}
            run.jobs[name] = {"result": "skipped", "outputs": {}}
            context["cancelled"] = "cancelled" in run.stopped
            all_succeeded = all(other["result"] == "success" for other in needs.values())
            if run.stopped != "force-cancelled" and is_wanted(job, context, all_succeeded):
                run.environments[name] = fill({"name": job.get("environment", "")}, context)["name"]
                run.jobs[name] = _Job(self, run, name, context, (env or {}).get(name, {})).perform(job)
        return run

    def query(self, statement):
        """Asks the state that the next run would restore. The state key must be in the environment."""
        artifact = [each for each in self.artifacts if each.name == "touchstone-state" and not each.expired][-1]
        binding = f"state {self.repository.slug.casefold()} {artifact.run['id']}"
        backup = Bundle.opened(file_in_artifact(artifact.archive, "state.sealed"), binding, "the state").state
        file = zipfile.ZipFile(io.BytesIO(backup)).extract("state.sqlite", self.folder / f"state-{artifact.id}")
        with closing(sqlite3.connect(file)) as connection:
            return connection.execute(statement).fetchall()

    def token(self, permissions):
        token = "ghs_" + secrets.token_hex(18)
        granted = {"metadata": "read"} | {name.replace("-", "_"): level for name, level in permissions.items()}
        self._actions.grants[token] = Grant([self.repository.state], granted, math.inf)
        return token


class _Job:
    def __init__(self, runner, run, name, context, stage_env):
        self.runner, self.run, self.context, self.stage_env = runner, run, context, stage_env
        self.name, self.folder = name, runner.folder / f"{run.id}-{name}"
        self.workspace, temporary, home = (self.folder / part for part in ("workspace", "temp", "home"))
        for place in (self.workspace, temporary, home):
            place.mkdir(parents=True)
        context["runner"] = {"temp": str(temporary)}
        self.temporary = temporary
        self.env = {
            **runner.member.touchstone.env,
            "PYTHONPATH": str(SITE),
            **{"HOME": str(home), "RUNNER_TEMP": str(temporary), "GITHUB_ACTIONS": "true"},
            **{"GITHUB_REPOSITORY": runner.repository.slug, "GITHUB_RUN_ID": str(run.id), "GITHUB_SHA": run.commit},
            **{"GITHUB_RUN_ATTEMPT": "1", "GITHUB_REF_NAME": runner.repository.default_branch},
            "GITHUB_EVENT_NAME": context["github"]["event_name"],
            "GITHUB_STEP_SUMMARY": str(runner.folder / f"{run.id}-summary.md"),
            **({"TEST_NOW": runner.at.isoformat()} if runner.at else {}),
        }

    def perform(self, job):
        self.context["github"] = {**self.context["github"], "token": self.runner.token(job["permissions"])}
        succeeded = True
        for step in job["steps"]:
            outcome = "skipped"
            if self.run.stopped != "force-cancelled" and is_wanted(step, self.context, succeeded):
                passed = (self.name, step["name"]) != self.runner.failing and self._step(step)
                succeeded, outcome = succeeded and passed, "success" if passed else "failure"
            self.context["steps"].setdefault(step.get("id"), {})["outcome"] = outcome
        return {"result": "success" if succeeded else "failure", "outputs": fill(job.get("outputs", {}), self.context)}

    def _step(self, step):
        if "run" in step:
            return self._shell(step, self.context, self.stage_env)
        given = fill(step["with"], self.context)
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                git(self.workspace, "clone", "--quiet", "--no-local", self.runner.repository.state.folder, ".")
                git(self.workspace, "switch", "--quiet", "--detach", given["ref"])
                git(self.workspace, "remote", "set-url", "origin", self.runner.repository.origin.removesuffix(".git"))
            case "actions/download-artifact":
                for artifact in self.runner.artifacts:
                    if artifact.run["id"] == self.run.id and fnmatch(artifact.name, given["pattern"]):
                        zipfile.ZipFile(io.BytesIO(artifact.archive)).extractall(given["path"])
            case "actions/upload-artifact":
                self._upload(given["name"], Path(given["path"]))
            case "acme/touchstone":
                # The first step needs a package index; the tests' own installation stands in for it.
                (self.temporary / "touchstone").mkdir()
                (self.temporary / "touchstone/bin").symlink_to(BIN)
                env = fill(step.get("env", {}), self.context)
                return all(self._shell(inner, {"inputs": given}, env) for inner in ACTION["runs"]["steps"][1:])
            case other:
                assert other == "actions/setup-node"
        return True

    def _shell(self, step, context, extra):
        outputs = self.folder / "outputs"
        outputs.write_text("")
        env = {**self.env, "GITHUB_OUTPUT": str(outputs), **fill(step.get("env", {}), context), **extra}
        command, stop = ["bash", "-ec", _SUDO + step["run"]], self.runner.stop
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.workspace, env=env, **pipes) as done:
            if stop and (stop.job, step.get("id")) == (self.name, "stage"):
                wait_until(lambda: stop.when() or done.poll() is not None)
                done.send_signal(stop.signal)
                self.run.stopped = stop.how
            printed = "".join(done.communicate(timeout=600))
        self.run.log += f"[{self.folder.name}: {step['name']}: exit {done.returncode}]\n{printed}"
        if "id" in step:
            said = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
            context["steps"][step["id"]] = {"outputs": said}
        return done.returncode == 0

    def _upload(self, name, folder):
        files = [file for file in folder.rglob("[!.]*") if file.is_file()]
        if not files:
            return
        content, runner = io.BytesIO(), self.runner
        with zipfile.ZipFile(content, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(folder))
        for earlier in runner.artifacts:
            earlier.expired |= (earlier.name, earlier.run["id"]) == (name, self.run.id)
        origin = {
            **{"id": self.run.id, "head_branch": runner.repository.default_branch, "head_sha": self.run.commit},
            **dict.fromkeys(("repository_id", "head_repository_id"), runner.repository.state.id),
        }
        runner.artifacts.append(Artifact(len(runner.artifacts) + 1, name, content.getvalue(), origin, runner.store))
