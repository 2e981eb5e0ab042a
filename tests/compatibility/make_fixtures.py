"""Has a released Touchstone make one of everything that it stores, for the tests beside this file.

Run it in a checkout of the release, with the release's own environment, whose test support it uses, and
with sshd on PATH:

    PYTHONPATH=. .venv/bin/python /path/to/make_fixtures.py NEW_FOLDER

The results are committed and never made again: a later release gets a folder of its own.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from tests.executors.ssh.conftest import Server
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.cli import BIN, Touchstone
from tests.support.forges.actions_runner import Runner
from tests.support.forges.github.artifacts import artifact_store
from tests.support.forges.github.host import GitHub
from tests.support.forges.local_forge import LocalHost
from tests.support.git import git
from tests.support.member import APPROVES, FILES, FINDING, FIX, Member, gates, held, proposes, wait_until_held
from tests.support.waiting import wait_until
from touchstone.config.loader import load_file

# Stored messages quote paths, so the place is the same on every machine.
PLACE = Path("/tmp/touchstone-fixtures")
STATE_KEY = {"TOUCHSTONE_STATE_KEY": "made-up-state-key-of-some-length"}
MODEL_KEY = "made-up-model-key"
WORKFLOW = ".github/workflows/touchstone.yml"
# Each has a file of its own to change, and is named for how it is left.
SCRIPTED = ("declined", "draft", "revised", "refused", "shadow", "rehearsed", "waiting", "cut", "unfinished", "frozen")
PIPELINE = """\
version = 1
start = "audit"
terminal_outcomes = ["none", "approve", "reject", "skipped"]

[[phases]]
name = "audit"
output = "finding"
mutation = "repository-write"
transitions = [{ outcome = "proposed", target = "review", pause = true }, { outcome = "none", publish = false }]

[[phases]]
name = "review"
output = "verdict"
transitions = [{ outcome = "approve" }, { outcome = "reject" }, { outcome = "skipped" }]
"""
PROJECT = """\
version = 1
name = "Cafe\\u0301 fleet"

[budget]
monthly_tokens = 90_000_000

[defaults]
timezone = "Europe/Berlin"
engine.name = "claude"
loop.code = { brief = "builtin:code-audit", schedule = "daily@02:00" }

[member."acme/app"]
url = "https://github.com/acme/app.git"

[member."Example-Org/Web_Site"]
url = "https://github.com/Example-Org/Web_Site.git"
overrides.engine.name = "codex"

[member."acme/docs.example"]
url = "https://github.com/acme/docs.example.git"
image.packages = ["make"]
"""
LOCAL_PROJECT = """\
version = 1
name = "local"

[defaults]
forge.provider = "local"
engine.name = "claude"
loop.code = { brief = "builtin:code-audit", schedule = "daily@02:00" }

[member."acme/site"]
path = "site"
"""


def engine_for(loop):
    script = f"echo \"{loop}_$(wc -l < {loop}.py | tr -d ' ') = True\" >> {loop}.py"
    title, risk = f"Complete {loop}.py", "high" if loop == "draft" else "low"
    agent = proposes(script, title=title, commit_subject=title, summary=f"{loop}.py lacked a flag.", risk=risk)
    return {"name": "command", "argv": ["sh", "-c", agent], "review_argv": ["sh", "-c", APPROVES]}


def configured_member(touchstone, model):
    files = {**FILES, **{f"{loop}.py": f"{loop} = 0\n" for loop in SCRIPTED}, "pausing.toml": PIPELINE}
    member = Member(touchstone, LocalHost().create(PLACE / "app", files), PLACE / "state")
    member.env["MODEL_KEY"] = MODEL_KEY
    paid = {"name": "claude", "model": "sonnet", "base_url": model.url, "api_key_env": "MODEL_KEY"}
    loops = {loop: {"brief": "builtin:code-audit", "engine": loop} for loop in SCRIPTED}
    loops["shadow"]["shadow"] = True
    loops["waiting"]["pipeline"] = "pausing.toml"
    loops["draft"]["schedule"] = "daily@12:00"
    return member.configure(
        proposes(),
        APPROVES,
        state_dir="../state",
        forge={"slug": "acme/app"},
        engine={"paid": paid, **{loop: engine_for(loop) for loop in SCRIPTED}},
        loop={"code": {"engine": "paid", "schedule": None}, **loops},
        target={"app": gates("! grep -q True refused.py")},
    )


def id_in(result):
    return re.search(r"touchstone inspect (\w+)", result.stdout)[1]


def make_history(member, out):
    forge = member.repository
    member("run", "code", expect=0)
    forge.merge(1)
    member("run", "code", expect=1)

    member("run", "declined", expect=0)
    forge.comment(2, "/touchstone close The flag is not wanted.")
    member("run-due", expect=0)

    member("run", "revised", expect=0)
    forge.request_changes(4, "Add one more flag.")
    member("run-due", expect=0)

    member("run", "refused", expect=3)
    member("run", "shadow", expect=0)
    rehearsed = id_in(member("run", "rehearsed", "--dry-run", expect=0))
    member("context", "export", rehearsed, out / "rehearsed.json", expect=0)
    waiting = id_in(member("run", "waiting", expect=3))
    member("context", "export", waiting, out / "waiting.json", expect=0)

    forge.request_changes(4, "And another.")
    member("run-due", "--loop", "draft", expect=0)
    member.configure(engine={"cut": {"review_argv": ["sh", "-c", held(APPROVES)]}})
    with member.start("run", "cut") as runner:
        wait_until_held(member)
        runner.kill()
    member.configure(engine={"cut": engine_for("cut")})
    # The first push takes the lease, and the second makes the branch.
    member("run", "unfinished", env={"TEST_STEPS": str(PLACE / "steps"), "TEST_KILL_AFTER_PUSH": "2"}, expect=-9)
    member("pause", "frozen", "--reason", "a release is being made", expect=0)


def make_repository(touchstone, out):
    steps = [{"shell": FIX}, {"final": FINDING}, {"final": {"verdict": "approve", "reason": "Read it."}}]
    with ScriptedModel(steps, token=MODEL_KEY) as model:
        member = configured_member(touchstone, model)
        make_history(member, out)
    member("backup", out / "backup.zip", expect=0)
    member("backup", out / "backup.sealed", "--encrypt", env=STATE_KEY, expect=0)
    for command in ("status", "usage"):
        (out / f"{command}.json").write_text(member(command, "--json", expect=0).stdout)
    shutil.copy(member.checkout / "touchstone.toml", out)
    made_again = shutil.ignore_patterns("mirror.git", "work", "compiled-templates", "run-logs", "runner.lock")
    shutil.copytree(member.state, out / "state", ignore=made_again)
    save_forge(member.repository, out)


def make_snapshot(touchstone, out):
    (PLACE / "github").mkdir()
    with GitHub(PLACE / "github") as host:
        member = Member(touchstone, host.create(PLACE / "hosted", FILES), None)
        actions = {"action_repository": "acme/touchstone", "action_sha": "a" * 40}
        member.configure(proposes(), APPROVES, state_dir=None, actions=actions, loop={"code": {"shadow": True}})
        member("actions", "init", expect=0)
        member.repository.push({name: (member.checkout / name).read_text() for name in ("touchstone.toml", WORKFLOW)})
        _, app = member.repository.install_app(actions="read", checks="read", statuses="read")
        with artifact_store(member.repository.state) as store:
            runner = Runner(member, PLACE / "jobs", store, {**app, **STATE_KEY})
            run = runner.run()
        assert not run.ended("failure"), run.log
    out.mkdir()
    for artifact in runner.artifacts:
        (out / f"{artifact.name}.zip").write_bytes(artifact.archive)
    settings = load_file(member.checkout / "touchstone.toml").settings.model_dump_json()
    configuration = hashlib.sha256(settings.encode()).hexdigest()
    return {"repository": member.repository.slug, "run": run.id, "commit": run.commit, "configuration": configuration}


def make_ssh_messages(touchstone, out):
    folder = PLACE / "sshd"
    folder.mkdir()
    server, log = Server(folder), folder / "log"
    member = Member(touchstone, LocalHost().create(PLACE / "near", FILES), PLACE / "near-state")
    member.configure(proposes(), APPROVES, target={"app": gates("grep -F + app.py")})
    tap = f"{BIN}/touchstone worker < <(tee -a {folder}/requests 2>&-) | tee -a {folder}/replies"
    server.serve(member, command=server.install(f"exec bash -c '{tap}'"), state_dir=str(PLACE / "far-state"))
    log.touch()
    with subprocess.Popen([os.path.realpath(shutil.which("sshd")), "-D", "-f", folder / "config", "-E", log]) as sshd:
        try:
            wait_until(lambda: "Server listening" in log.read_text())
            member("run", "code", expect=0)
        finally:
            sshd.terminate()
    out.mkdir()
    for name in ("requests", "replies"):
        rows = (folder / name).read_text().splitlines(keepends=True)
        (out / f"{name}.jsonl").write_text("".join(row for row in rows if row.startswith("{")))
    git(member.repository.origin, "bundle", "create", "--quiet", out / "origin.bundle", "main")


def make_fleet(touchstone, out):
    folder = PLACE / "fleet"
    folder.mkdir()
    (folder / "touchstone-project.toml").write_text(PROJECT)
    touchstone("sync", "--compose", cwd=folder, expect=0)
    touchstone("sync", "--kubernetes", "fleet.yaml", cwd=folder, expect=0)
    out.mkdir()
    for name in ("touchstone-project.toml", "compose.yaml", "fleet.yaml"):
        shutil.copy(folder / name, out)


def make_settings_proposal(touchstone, out):
    forge = LocalHost().create(PLACE / "local-fleet/site", FILES)
    (PLACE / "local-fleet/touchstone-project.toml").write_text(LOCAL_PROJECT)
    touchstone("sync", "--pr", cwd=PLACE / "local-fleet", expect=0)
    out.mkdir()
    (out / "touchstone-project.toml").write_text(LOCAL_PROJECT)
    save_forge(forge, out)


def save_forge(forge, out):
    git(forge.origin, "bundle", "create", "--quiet", out / "origin.bundle", "--all")
    shutil.copytree(forge.proposals, out / "proposals")


def main(out):
    out.mkdir()
    PLACE.mkdir()
    try:
        (PLACE / "home").mkdir()
        touchstone = Touchstone(PLACE / "home")
        make_repository(touchstone, out)
        snapshot = make_snapshot(touchstone, out / "actions")
        make_ssh_messages(touchstone, out / "ssh")
        make_fleet(touchstone, out / "fleet")
        make_settings_proposal(touchstone, out / "settings-proposal")
    finally:
        shutil.rmtree(PLACE)
    facts = {"made_at": datetime.now(UTC).isoformat(timespec="seconds"), "actions": snapshot}
    (out / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
