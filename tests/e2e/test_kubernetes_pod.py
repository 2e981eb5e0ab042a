"""The rendered pod's command, for real: as its user, with its mounts and restrictions."""

import base64
import json
import ssl
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tomlkit

from tests.e2e.test_fleet import APPROVAL, BROKEN, FIX, LOOP
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.containers.docker import write_certificate
from tests.support.containers.kubernetes import Pod, of_kind, pod_of
from tests.support.waiting import wait_until
from touchstone.core.catalog import AGENTS
from touchstone.deploy.images.image import NAME, Image

KEY = "made-up-model-key"
ENGINES = ("claude", "codex")
FINDING = {
    "status": "proposed",
    "risk": "low",
    "title": "Fix the mean",
    "commit_subject": "Fix the mean",
    "summary": "The mean was right only for two values.",
    "rationale": "It divided by 2.",
}
# The fix is made only if the agent is kept from everything that is the runner's.
CONFINED = (
    "test $(id -u) != 0 && test -e /state/state.sqlite && ! head -c1 /state/state.sqlite && ! ls /state"
    " && ! cat /state/mirror.git/HEAD && ! touch /state/PAUSED && ! touch /tmp/left"
    " && ! cat /proc/1/environ && ! grep -qsa 'GITEA_TOKE[N]=' /proc/[0-9]*/environ"
)
GATE = {"argv": ["python3", "-B", "-c", "from mean import mean; assert mean([3]) == 3"], "enabled": True}


@pytest.fixture(scope="module")
def image_with_agents(docker, tmp_path_factory):
    folder, wanted = tmp_path_factory.mktemp("image"), Image.of_installed_package(ENGINES)
    wanted.write(folder)
    name = f"{NAME}:{wanted.tag}"
    docker(
        *("build", "--tag", name, "--network", docker.env.get("TOUCHSTONE_BUILD_NETWORK", "default")),
        *("--build-arg", f"BASE_IMAGE={docker.env['TOUCHSTONE_BASE_IMAGE']}"),
        *(f"--build-arg={key}={value}" for key, value in wanted.build_arguments.items()),
        folder / wanted.context,
    )
    docker.images.add(name)
    return name


def generated_secret(folder, workload):
    name = pod_of(workload)["containers"][0]["envFrom"][-1]["secretRef"]["name"]
    (found,) = (s for s in of_kind(folder / "secrets/hub/kubernetes.yaml", "Secret") if s["metadata"]["name"] == name)
    return {key: base64.b64decode(value).decode() for key, value in found["data"].items()}


def start_hub(docker, folder, cleanup):
    """Gives the option that stands in for its Service. With no kubelet, `folder/kubectl` stands in for that program."""
    (deployment,), (service,) = (of_kind(folder / "fleet.yaml", kind) for kind in ("Deployment", "Service"))
    hub = Pod(docker, deployment, folder / "hub-volumes", generated_secret(folder, deployment))
    cleanup.callback(hub.remove)
    hub.start()
    wait_until(lambda: " is at " in hub.log(), hub.log)
    expected = f"exec deployment/{deployment['metadata']['name']} --"
    script = f'#!/bin/sh\n[ "$1 $2 $3" = "{expected}" ] && shift 3 && exec docker exec {hub.name} "$@"\n'
    (folder / "kubectl").write_text(script)
    (folder / "kubectl").chmod(0o755)
    return f"--add-host={service['metadata']['name']}:{docker.inspect(hub.name)['NetworkSettings']['IPAddress']}"


@pytest.fixture
def deploy(docker, image_with_agents, reachable_gitea, touchstone, tmp_path):
    def member(engine_name, steps):
        certificate, key = write_certificate(tmp_path, docker.bridge_address)
        certificate.chmod(0o644)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        model = cleanup.enter_context(ScriptedModel(steps, KEY, docker.bridge_address, tls))
        engine = {"name": engine_name, "base_url": model.url + ("/v1" if engine_name == "codex" else "")}
        repository = reachable_gitea.create(tmp_path / "app", BROKEN)
        shared = {"forge": {"provider": "gitea", "url": reachable_gitea.url}, "engine": engine, "loop": LOOP}
        own = {"version": 2, **shared, "forge": {**shared["forge"], "slug": repository.slug}}
        repository.push(
            {"touchstone.toml": tomlkit.dumps({**own, "target": {"app": {"path": ".", "validation": [GATE]}}})}
        )
        entry = {"url": repository.origin, "image": {"name": image_with_agents}}
        project = {"version": 1, "name": "fleet", "defaults": shared, "member": {repository.slug: entry}}
        (tmp_path / "touchstone-project.toml").write_text(tomlkit.dumps(project))
        touchstone("sync", "--kubernetes", "fleet.yaml", cwd=tmp_path, expect=0)
        (cron_job,) = of_kind(tmp_path / "fleet.yaml", "CronJob")
        secret = {**repository.env, AGENTS[engine_name].api.key_variable: KEY, "SSL_CERT_FILE": "/etc/test.crt"}
        options = [f"--volume={certificate}:/etc/test.crt:ro", start_hub(docker, tmp_path, cleanup)]
        pod = Pod(docker, cron_job, tmp_path / "volumes", secret | generated_secret(tmp_path, cron_job), options)
        cleanup.callback(pod.remove)
        return SimpleNamespace(pod=pod, model=model, repository=repository, state=tmp_path / "volumes/state")

    with ExitStack() as cleanup:
        yield member


@pytest.mark.parametrize("engine", ENGINES)
def test_a_confined_agent_opens_a_pull_request_and_the_next_pod_does_not_repeat_it(
    deploy, engine, docker, touchstone, tmp_path
):
    member = deploy(engine, [{"shell": f"{CONFINED} && {FIX}"}, {"final": FINDING}, APPROVAL])

    code, log = member.pod.run()

    assert code == 0, log
    assert [(pull.title, pull.draft) for pull in member.repository.pull_requests()] == [("Fix the mean", False)], log
    assert json.loads((member.state / "report.json").read_text())["repository"] == member.repository.slug
    asked = len(member.model.requests)
    code, log = member.pod.run()
    assert (code, len(member.model.requests)) == (0, asked) and "not due" in log, log
    env = docker.env | {"PATH": f"{tmp_path}:{docker.env['PATH']}"}
    status = touchstone("fleet", "status", "--json", cwd=tmp_path, env=env, expect=0).json()
    assert [(each["health"], each["open_pull_requests"]) for each in status["members"]] == [("healthy", 1)]
    assert status["fleet"]["spent_usd"] == status["members"][0]["spend"]["cost_usd"] > 0


def test_orphans_are_reaped_and_a_deleted_pod_stops_cleanly(deploy, docker):
    release = threading.Event()
    member = deploy("claude", [{"text": "Reading.", "hold": release}])
    pod = member.pod
    pod.start()
    wait_until(lambda: member.model.requests or not docker.inspect(pod.name)["State"]["Running"], pod.log)

    orphan = int(docker("exec", pod.name, "sh", "-c", "sleep 0.2 >/dev/null 2>&1 & echo $!").stdout)
    wait_until(lambda: docker("exec", pod.name, "test", "-e", f"/proc/{orphan}", check=False).returncode, seconds=30)
    docker("kill", "--signal=TERM", pod.name)

    code, log = pod.finish()
    release.set()
    assert code == 143, log
    (run,) = json.loads(pod.run("status", "--json")[1])["last_runs"]
    assert run["reason"] == "interrupted"
