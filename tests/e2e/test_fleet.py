"""From a project file to reviewed pull requests, with real Compose, Gitea and agent CLIs."""

import os
import socket
import subprocess
import threading

import tomlkit

from tests.dashboard.test_command import reading
from tests.support.git import git, make_checkout
from tests.support.waiting import wait_until
from touchstone.fleet.operations.views import FleetViews

BROKEN = {"mean.py": "def mean(values):\n    return sum(values) / 2\n"}
FIX = "sed -i 's,/ 2,/ len(values),' mean.py"
LOOP = {"code": {"brief": "builtin:code-audit", "schedule": "weekly@SUN,04:00"}}
APPROVAL = {"final": {"verdict": "approve", "reason": "It divides by the count."}}
# A raw file passes on the quotes as well, and the runner takes them off.
AWKWARD_KEY = "made-up$HOME#key${X}"
OPERATOR = 1234


def audit(title):
    finding = {"status": "proposed", "risk": "low", "title": title, "commit_subject": title}
    explained = {"summary": "The mean was right only for two values.", "rationale": "It divided by 2."}
    # Only the agent's own user can make the fix.
    return [{"shell": f'test "$(id -un)" = agent && {FIX}'}, {"final": {**finding, **explained}}]


def write_project(fleet, forge, members):
    fleet.write_project(tomlkit.dumps({"defaults": {"forge": forge, "loop": LOOP}, "member": members}))


def gitea_settings(gitea):
    return {"provider": "gitea", "url": gitea.url}


def propose_and_merge(fleet, repositories):
    fleet.sync("--pr", env=repositories[0].env)
    for repository in repositories:
        (proposal,) = repository.pull_requests()
        repository.merge(proposal.number)


def give_away(folder):
    subprocess.run(["chown", "-R", f"{OPERATOR}:{OPERATOR}", folder], check=True)
    folder.chmod(0o700)


def test_three_engines_open_their_pull_requests_once(compose_fleet, reachable_gitea):
    fleet, gitea = compose_fleet, reachable_gitea
    paths = {"claude": "repos/with space$x", "codex": "repos/codex", "command": "elsewhere"}
    repositories = {name: gitea.create(fleet.folder / path, BROKEN) for name, path in paths.items()}
    claude, codex, command = (repository.slug for repository in repositories.values())
    keys = {"claude": AWKWARD_KEY, "codex": "made-up-codex-key"}
    models = {name: fleet.model([*audit(f"Fix the mean ({name})"), APPROVAL], key) for name, key in keys.items()}
    engines = {
        "claude": {"name": "claude", "base_url": models["claude"].url},
        "codex": {"name": "codex", "base_url": f"{models['codex'].url}/v1"},
        "command": {"name": "command", "argv": ["sh", "-c", FIX]},
    }
    members = {
        claude: {"path": paths["claude"], "overrides": {"engine": engines["claude"]}},
        codex: {"path": paths["codex"], "overrides": {"engine": engines["codex"]}},
        command: {"url": repositories["command"].origin, "overrides": {"engine": engines["command"]}},
    }
    write_project(fleet, gitea_settings(gitea), members)
    propose_and_merge(fleet, list(repositories.values()))
    fleet.sync("--compose")
    token = repositories["claude"].env
    fleet.fill_secrets(claude, ANTHROPIC_API_KEY=f'"{AWKWARD_KEY}" ', **token)
    fleet.fill_secrets(codex, OPENAI_API_KEY=keys["codex"], **token)
    fleet.fill_secrets(command, **token)
    fleet.override(members, TOUCHSTONE_ENGINE="codex")
    checkout = repositories["codex"].checkout
    git(checkout, "remote", "set-url", "origin", f"git@git.example.invalid:{codex}.git")
    give_away(checkout)

    fleet.up()

    for slug in members:
        assert "wake done (exit 0)" in (log := fleet.wait_for_wake(slug)), log
        assert fleet.health(slug).stdout == "healthy\n"
        assert not any(secret in log for secret in (*keys.values(), *token.values()))
    opened = {name: repository.pull_requests() for name, repository in repositories.items()}
    for name, (_, pull) in opened.items():
        repository = repositories[name]
        assert (pull.state, pull.draft) == ("open", name == "command")
        assert "touchstone:code" in pull.labels
        assert name == "command" or f"Fix the mean ({name})" in pull.title
        assert name == "command" or "It divides by the count" in pull.body
        repository.switch_to(pull.branch)
        assert git(repository.clone, "diff", "--name-only", "origin/main") == "mean.py"
        assert "/ len(values)" in (repository.clone / "mean.py").read_text()
    before = {slug: fleet.status(slug) for slug in members}
    assert [len(status["findings"]) for status in before.values()] == [1, 1, 1]
    asked = [len(model.requests) for model in models.values()]

    fleet.compose("down")
    fleet.up()

    for slug in members:
        assert "wake done (exit 0)" in (log := fleet.wait_for_wake(slug)), log
        assert fleet.status(slug)["last_runs"] == before[slug]["last_runs"]
    assert [len(model.requests) for model in models.values()] == asked
    assert {name: repository.pull_requests() for name, repository in repositories.items()} == opened


def start_claude_member(fleet, gitea, model, key):
    repository = gitea.create(fleet.folder / "app", BROKEN)
    member = {"path": "app", "overrides": {"engine": {"name": "claude", "base_url": model.url}}}
    write_project(fleet, gitea_settings(gitea), {repository.slug: member})
    propose_and_merge(fleet, [repository])
    fleet.sync("--compose")
    fleet.fill_secrets(repository.slug, ANTHROPIC_API_KEY=key, **repository.env)
    fleet.override([repository.slug])
    fleet.up()
    return repository


def listening_addresses(fleet, slug):
    rows = [row.split() for row in fleet.exec(slug, "cat", "/proc/net/tcp").stdout.splitlines()]
    return {socket.inet_ntoa(bytes.fromhex(row[1][:8])[::-1]) for row in rows if row[3] == "0A"}


def test_a_stop_in_mid_run_is_clean_and_the_next_start_finishes_the_job(compose_fleet, reachable_gitea):
    fleet, release = compose_fleet, threading.Event()
    steps = [{"text": "Reading.", "hold": release}, *audit("Fix the mean"), APPROVAL]
    model = fleet.model(steps, "made-up-key")
    repository = start_claude_member(fleet, reachable_gitea, model, "made-up-key")
    slug = repository.slug
    wait_until(lambda: model.requests or "Z wake " in fleet.logs(slug), lambda: fleet.logs(slug))
    # The broker is up, and out of other members' reach. The second address is Docker's DNS.
    assert listening_addresses(fleet, slug) == {"127.0.0.1", "127.0.0.11"}

    fleet.compose("stop")

    release.set()
    assert "wake interrupted (exit 143)" in (log := fleet.logs(slug)), log
    assert fleet.docker.inspect(fleet.container(slug))["State"]["ExitCode"] == 0
    assert len(repository.pull_requests()) == 1
    fleet.up("--force-recreate")
    assert "wake done (exit 0)" in (log := fleet.wait_for_wake(slug)), log
    assert [pull.title for pull in repository.pull_requests()[1:]] == ["Fix the mean"]


def test_a_local_member_runs_from_its_checkout_and_leaves_the_origin_to_its_owner(compose_fleet):
    fleet, slug = compose_fleet, f"{compose_fleet.name}/app"
    checkout, origin = make_checkout(fleet.folder / "app", BROKEN), fleet.folder / "app.git"
    engine = {"name": "command", "argv": ["sh", "-c", f"! ls /runner/repository && {FIX}"]}
    own = {"version": 2, "forge": {"provider": "local"}, "engine": engine, "loop": LOOP}
    (checkout / "touchstone.toml").write_text(tomlkit.dumps(own))
    write_project(fleet, {"provider": "local"}, {slug: {"path": "app"}})
    fleet.sync("--compose")
    give_away(origin)

    fleet.up()

    assert "wake done (exit 0)" in (log := fleet.wait_for_wake(slug)), log
    (finding,) = fleet.status(slug)["findings"]
    assert "len(values)" in git(origin, "--git-dir=.", "show", f"{finding['branch']}:mean.py")
    assert {os.lstat(path).st_uid for path in origin.rglob("*")} == {OPERATOR}


def test_a_blank_token_is_named_and_the_member_keeps_trying(compose_fleet, reachable_gitea):
    fleet, slug = compose_fleet, f"{compose_fleet.name}/app"
    engine = {"name": "command", "argv": ["true"]}
    member = {"url": f"{reachable_gitea.url}/{slug}.git", "overrides": {"engine": engine}}
    write_project(fleet, gitea_settings(reachable_gitea), {slug: member})
    fleet.sync("--compose")

    fleet.up()

    assert "GITEA_TOKEN" in (log := fleet.wait_for_wake(slug)), log
    assert "wake done" not in log
    views = FleetViews(fleet.folder / "touchstone-project.toml")
    wait_until(lambda: views.overview().members[0].health == "failing", seconds=20)
    assert fleet.docker.inspect(fleet.container(slug))["State"]["Running"]


def enable_gate(repository, *argv):
    repository.switch_to(repository.default_branch)
    own = tomlkit.parse((repository.clone / "touchstone.toml").read_text()).unwrap()
    own["target"] = {"app": {"path": ".", "validation": [{"argv": argv, "enabled": True}]}}
    repository.push({"touchstone.toml": tomlkit.dumps(own)})


def test_after_one_wake_three_faults_are_named_with_their_fixes(compose_fleet, reachable_gitea):
    fleet, gitea = compose_fleet, reachable_gitea
    test = "import unittest, mean\n\nclass T(unittest.TestCase):\n    def test(self): assert mean.mean([1, 3]) == 2\n"
    names = ("key", "token", "toolchain", "works")
    repositories = {name: gitea.create(fleet.folder / name, BROKEN | {"test_mean.py": test}) for name in names}
    key, token, toolchain, works = (repository.slug for repository in repositories.values())
    fixer = {"name": "command", "argv": ["sh", "-c", FIX]}

    claude = {"name": "claude", "base_url": fleet.model([], "made-up-key").url}
    members = {
        repository.slug: {"path": name, "overrides": {"engine": claude if name == "key" else fixer}}
        for name, repository in repositories.items()
    }
    write_project(fleet, gitea_settings(gitea), members)
    propose_and_merge(fleet, list(repositories.values()))
    enable_gate(repositories["toolchain"], "rake", "test")
    enable_gate(repositories["works"], "python3", "-m", "unittest")
    fleet.sync("--compose")
    for slug in members:
        fleet.fill_secrets(slug, **({"GITEA_TOKEN": "0" * 40} if slug == token else repositories["key"].env))
    fleet.fill_secrets(key, ANTHROPIC_API_KEY="a-refused-key")
    fleet.override([key])

    fleet.up()
    for slug in members:
        fleet.wait_for_wake(slug)

    status = fleet.touchstone("fleet", "status", cwd=fleet.folder, env=fleet.docker.env, expect=1).stdout
    with reading(fleet.touchstone.start("dashboard", "--port", "0", cwd=fleet.folder, env=fleet.docker.env)) as client:
        page, metrics = client.get("/").text, client.get("/metrics").text
    told = {
        key: ("engine-auth", "ANTHROPIC_API_KEY", f"secrets/{fleet.secret_file(key).name}"),
        token: ("forge-denied", "GITEA_TOKEN", f"secrets/{fleet.secret_file(token).name}"),
        toolchain: ("gate-unavailable", "image.packages", "touchstone sync --compose"),
    }
    for slug, words in told.items():
        assert [word for word in words if word not in status or word not in page] == [], status
        assert f'touchstone_member_repair{{member="{slug}",reason="{words[0]}"}} 1' in metrics
        assert fleet.health(slug).returncode == 1
    assert "3 failing, 1 healthy." in status
    assert f'touchstone_member_ok{{member="{works}"}} 1' in metrics
    assert "python3 -m unittest" in repositories["works"].pull_requests()[-1].body


def test_a_missing_checkout_is_not_created(compose_fleet, reachable_gitea):
    fleet = compose_fleet
    member = {"path": "absent", "overrides": {"engine": {"name": "command", "argv": ["true"]}}}
    write_project(fleet, gitea_settings(reachable_gitea), {f"{fleet.name}/app": member})
    fleet.sync("--compose")

    refused = fleet.up(check=False)

    assert refused.returncode != 0 and str(fleet.folder / "absent") in refused.stderr
    assert not (fleet.folder / "absent").exists()


def local_member(fleet, slug, engine, loop):
    folder = slug.partition("/")[2]
    own = {"version": 2, "forge": {"provider": "local"}, "engine": engine, "loop": loop}
    (make_checkout(fleet.folder / folder, BROKEN) / "touchstone.toml").write_text(tomlkit.dumps(own))
    return {"path": folder}


def test_many_members_come_up_and_are_seen_and_steered_from_one_place(compose_fleet, exhaustive):
    fleet, slugs = compose_fleet, [f"{compose_fleet.name}/app{number:02}" for number in range(40 if exhaustive else 8)]
    bad_key, stopped, worker, *idle = slugs
    fixer = {"name": "command", "argv": ["sh", "-c", FIX]}
    claude = {"name": "claude", "base_url": fleet.model([], "made-up-key").url}
    members = {slug: local_member(fleet, slug, fixer, {"code": {"brief": "builtin:code-audit"}}) for slug in slugs[1:]}
    write_project(fleet, {"provider": "local"}, members | {bad_key: local_member(fleet, bad_key, claude, LOOP)})
    fleet.sync("--compose")
    fleet.fill_secrets(bad_key, ANTHROPIC_API_KEY="another-made-up-key")
    fleet.override([bad_key])
    fleet.variables["TOUCHSTONE_CONTAINER_INTERVAL_SECONDS"] = "3600"

    def command(*args, expect=0):
        return fleet.touchstone("fleet", *args, cwd=fleet.folder, env=fleet.docker.env, expect=expect)

    fleet.up()

    for slug in slugs:
        fleet.wait_for_wake(slug)
    found = [fleet.docker.inspect(fleet.container(slug)) for slug in slugs]
    assert len({(container["Image"], *container["NetworkSettings"]["Networks"]) for container in found}) == 1
    assert len({m["Name"] for container in found for m in container["Mounts"] if m["Type"] == "volume"}) == len(slugs)
    checked = fleet.health(bad_key)
    assert (checked.returncode, checked.stdout) == (1, 'the loop "code" keeps failing\n')

    fleet.docker("stop", fleet.container(stopped), fleet.container(idle[1]))
    assert f"{worker} | code: completed" in command("run", "code", "--member", worker).stdout
    paused = command("pause", "--reason=-x $(freeze)", "--member", idle[0], "--member", idle[1]).stdout
    assert ": -x $(freeze)" in paused and f"{idle[1]} | It is paused; the hub tells it" in paused

    seen = {member["member"]: member for member in command("status", "--json", expect=1).json()["members"]}
    unusual = {bad_key: "failing", stopped: "down", idle[0]: "paused", idle[1]: "paused"}
    assert {name: member["health"] for name, member in seen.items()} == dict.fromkeys(slugs, "healthy") | unusual
    assert seen[bad_key]["last_run"]["reason"] in seen[bad_key]["problems"][0]
    assert (seen[worker]["open_pull_requests"], seen[stopped]["open_pull_requests"]) == (1, 0)
    waiting = [(item["kind"], item["member"]) for item in command("inbox", "--json").json()["items"]]
    assert waiting == [("repair", bad_key), ("repair", stopped), ("decide", worker)]
    assert "not a finding" in command("trace", "0a", "--member", idle[0], expect=1).stderr
    assert command("unpause", "--member", idle[0]).stdout.endswith("code: not paused\n")
    (examined,) = command("doctor", "--json", "--offline", "--member", worker).json()["members"]
    assert "PASS" in {check["level"] for check in examined["checks"]}

    fleet.compose("stop", "hub")
    without_hub = command("status", expect=1).stdout
    assert "start it with `docker compose up -d hub`" in without_hub and f"{len(slugs) - 3} healthy" in without_hub
