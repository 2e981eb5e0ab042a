"""The soak's fleet: its repositories on Gitea, its containers, and the clock that they share."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

import tomlkit
import yaml

from tests.support.cli import Touchstone
from tests.support.containers.docker import ComposeFleet, Docker
from tests.support.forges.gitea import Gitea
from tests.support.forges.hosted import MAINTAINER
from tests.support.member import APPROVES, FINDING, FINDS_NOTHING, SITE
from tests.support.waiting import wait_until
from touchstone.fleet.names import service_name
from touchstone.fleet.operations.containers import connect_docker

# A Monday, so that a month of days crosses into the next calendar month. Loops fall due at 04:00.
START = datetime(2025, 1, 13, 9, tzinfo=UTC)
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
AT_ONCE = 4
HUB = "hub"
# A defect is the agent's choice for longer than a week, so it also proposes again what was declined.
DAYS_PER_DEFECT = 10
_AGENT = f"""
set -e
name=add_$(cat "$0")
if grep -q 'a - b' $name.py; then
    sed -i 's/a - b/a + b/' $name.py
    echo '{json.dumps(FINDING)}' | sed "s/add()/$name()/g" > "$TOUCHSTONE_RESULT"
else
    {FINDS_NOTHING}
fi
"""
_QUERIES = """
import json, sqlite3, sys
database = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True, timeout=30)
database.row_factory = sqlite3.Row
print(json.dumps({name: list(map(dict, database.execute(text))) for name, text in json.loads(sys.argv[2]).items()}))
"""
# The supervisor also starts wakes, when the hub asks for one, and a wake that finds the lock taken does nothing.
_WAKE = "flock /state/runner.lock true; exec touchstone run-due"


class LongPages(Gitea):
    page_size = 50


def defect(day):
    number = day // DAYS_PER_DEFECT
    return {f"add_{number}.py": f"def add_{number}(a, b):\n    return a - b\n"}


def each(function, items, at_once=AT_ONCE):
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(function, items))


@contextmanager
def started(folder, members):
    with ExitStack() as cleanup:
        yield Fleet(folder, members, cleanup)


class Fleet:
    def __init__(self, folder, members, cleanup):
        self.most_open = max(2, members // 2)
        self._shared, docker = shutil.copytree(SITE, folder / "shared"), Docker()
        # The hub and the agent have users of their own.
        self._shared.chmod(0o755)
        self.set_day(0)
        for name in ("fleet", "home"):
            (folder / name).mkdir()
        self._client = cleanup.enter_context(closing(connect_docker()))
        self.gitea = cleanup.enter_context(LongPages(host=docker.bridge_address))
        self._compose = ComposeFleet(folder / "fleet", docker, Touchstone(folder / "home"), cleanup)
        created = each(self._create, range(members))
        self.repositories = {repository.slug: repository for repository in created}
        self.weekdays = {slug: _weekday(number) for number, slug in enumerate(self.repositories)}
        self._render()
        # The tag is this fleet's alone. The parent layers stay, as they may be another build's cache.
        cleanup.callback(docker, "image", "rm", "--no-prune", f"touchstone:{self._compose.name}", check=False)
        self._compose.compose("build")
        self._compose.up("--no-build")
        self._containers = {slug: self._compose.container(slug) for slug in self.repositories}
        self._containers[HUB] = self._compose.compose("ps", "--quiet", HUB).stdout.strip()
        self._await_hub()

    def set_day(self, day):
        self._share("clock", (START + timedelta(days=day)).timestamp() - time.time())
        self._share("defect", day // DAYS_PER_DEFECT)

    def run(self, name, *argv, **environment):
        """A command's exit code and output, in a member's container or the hub's."""
        api = self._client.api
        command = api.exec_create(self._containers[name], argv, environment=environment)
        output = api.exec_start(command).decode(errors="replace")
        return api.exec_inspect(command)["ExitCode"], output

    def output(self, name, *argv):
        code, output = self.run(name, *argv)
        assert code == 0, f"{name}: {output}"
        return output

    def wake(self, slug, **environment):
        while True:
            code, output = self.run(slug, "timeout", "600", "sh", "-c", _WAKE, **environment)
            if "skipped, as another run is going on" not in output:
                return code, output

    def query(self, name, **statements):
        file = "/hub/hub.sqlite" if name == HUB else "/state/state.sqlite"
        return json.loads(self.output(name, "python3", "-I", "-S", "-c", _QUERIES, file, json.dumps(statements)))

    def logs(self, name):
        return self._client.api.logs(self._containers[name]).decode(errors="replace")

    def kill(self, name):
        self._client.api.kill(self._containers[name])
        self._client.api.wait(self._containers[name])

    def start(self, name):
        self._client.api.start(self._containers[name])
        if name == HUB:
            self._await_hub()

    def open_pull_requests(self):
        """Each one's repository and number."""
        found, page = [], 1
        while issues := self.gitea.api("GET", f"/repos/issues/search?type=pulls&state=open&limit=50&page={page}"):
            found += [(issue["repository"]["full_name"], issue["number"]) for issue in issues]
            page += 1
        return sorted(found)

    def _create(self, number):
        name = f"{self._compose.name}-{number:03}"
        settings = {
            "version": 2,
            "forge": {"provider": "gitea", "url": self.gitea.url, "slug": f"{MAINTAINER}/{name}"},
            "engine": {
                "name": "command",
                "argv": ["sh", "-c", _AGENT, "/soak/defect"],
                "review_argv": ["sh", "-c", APPROVES],
            },
            "loop": {"code": {"brief": "builtin:code-audit", "schedule": f"weekly@{WEEKDAYS[_weekday(number)]},04:00"}},
        }
        files = {**defect(0), "touchstone.toml": tomlkit.dumps(settings)}
        return self.gitea.create(self._compose.folder / name, files, name=name)

    def _render(self):
        compose = self._compose
        project = {
            "budget": {"max_open_pull_requests": self.most_open, "max_parallel_runs": AT_ONCE},
            "image": {"toolchains": False},
            "defaults": {
                "forge": {"provider": "gitea", "url": self.gitea.url},
                "engine": {"name": "command", "argv": ["true"]},
            },
            "member": {slug: {"path": repository.checkout.name} for slug, repository in self.repositories.items()},
        }
        compose.write_project(tomlkit.dumps(project))
        compose.sync("--compose")
        for slug, repository in self.repositories.items():
            compose.fill_secrets(slug, **repository.env)
        added = {
            "volumes": [f"{self._shared}:/soak:ro"],
            "environment": {"PYTHONPATH": "/soak", "TEST_CLOCK": "/soak/clock"},
            # A stopped hub has no name, and a machine that is offline would wait long to hear so.
            "dns_opt": ["timeout:1", "attempts:1"],
        }
        services = dict.fromkeys((HUB, *map(service_name, self.repositories)), added)
        (compose.folder / "compose.override.yaml").write_text(yaml.safe_dump({"services": services}))
        # The supervisor sleeps in real time, so the soak makes the scheduled wakes.
        compose.variables["TOUCHSTONE_CONTAINER_INTERVAL_SECONDS"] = str(31 * 24 * 3600)
        compose.variables["TOUCHSTONE_VERSION"] = compose.name

    def _share(self, name, value):
        unfinished = self._shared / f"{name}.new"
        unfinished.write_text(str(value))
        unfinished.chmod(0o644)
        unfinished.replace(self._shared / name)

    def _await_hub(self):
        probe = ("curl", "--silent", "--fail", "--noproxy", "*", "http://127.0.0.1:8766/health")
        wait_until(lambda: self.run(HUB, *probe)[0] == 0, lambda: self.logs(HUB))


def _weekday(number):
    return (number + 1) % 7
