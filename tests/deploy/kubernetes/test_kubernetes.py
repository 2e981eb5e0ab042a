"""`sync --kubernetes`. Policies are read, never tried: nothing here connects to an address that they name."""

import base64
import json
import re
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.containers.kubernetes import of_kind, pod_of
from touchstone.core.errors import ConfigError
from touchstone.deploy.kubernetes.render import sync_kubernetes
from touchstone.fleet.names import object_name
from touchstone.fleet.project.loader import load_project

DOCS = Path(__file__).parents[3] / "docs/kubernetes.md"
AWKWARD = ("a/b-c", "a-b/c", "a/my_app", "a/my-app", "a/my.app", f"a/{'x' * 60}1", f"a/{'x' * 60}2", "1/1e3")
PARTS = st.from_regex(r"[a-zA-Z0-9][ab0._-]{0,40}", fullmatch=True)
SLUGS = st.builds("{}/{}".format, PARTS, PARTS)


def gitea_at(url, slug="acme/app"):
    return f'[member."{slug}".overrides.forge]\nprovider = "gitea"\nurl = "{url}"\n'


def render(operator, *, check=False):
    project = load_project(operator.folder / "touchstone-project.toml", None)
    return sync_kubernetes(project, operator.folder / "fleet.yaml", check=check)


def objects(operator, kind):
    return of_kind(operator.folder / "fleet.yaml", kind)


def allows(policy, address, port):
    address = ip_address(address)
    return any(
        address in ip_network(block["cidr"]) and not any(address in ip_network(n) for n in block.get("except", ()))
        for rule in policy["spec"]["egress"]
        if "ports" not in rule or port in [each["port"] for each in rule["ports"]]
        for block in (peer["ipBlock"] for peer in rule["to"] if "ipBlock" in peer)
    )


def test_check_reports_drift_and_writes_nothing(operator):
    def sync(*args, expect):
        return operator.touchstone("sync", "--kubernetes", "out/k.yaml", *args, cwd=operator.folder, expect=expect)

    before = operator.snapshot()
    assert "out/k.yaml: absent" in sync("--check", expect=3).stdout
    assert operator.snapshot() == before
    assert "out/k.yaml: written" in sync(expect=0).stdout
    assert "out/k.yaml: current" in sync("--check", expect=0).stdout
    operator.declare({"acme/app": "repos/app", "acme/web": "repos/web"})
    assert "out/k.yaml: drifted" in sync("--check", expect=3).stdout


@given(st.lists(SLUGS, min_size=2, unique_by=str.lower))
@example(list(AWKWARD))
def test_names_are_distinct_dns_labels_that_fit_a_cron_job(slugs):
    names = {object_name(slug) for slug in slugs}

    assert len(names) == len(slugs)
    assert all(re.fullmatch(r"touchstone-[a-z0-9-]{0,40}[a-z0-9]", name) for name in names)


def test_adding_members_changes_no_other_and_wakes_are_spread(operator):
    render(operator)
    (alone,) = objects(operator, "CronJob")
    operator.declare({"acme/app": "repos/app", **{f"acme/a{n}": f"repos/{n}" for n in range(40)}})

    render(operator)

    jobs = objects(operator, "CronJob")
    assert alone in jobs
    assert len({job["spec"]["schedule"] for job in jobs}) > 10


def test_only_an_image_with_a_registry_or_a_prebuilt_name_is_pulled(operator):
    def images(more):
        operator.declare({"a/built": "repos/1", "a/ready": "repos/2"}, f'image.name = "r.example/ready:1"\n{more}')
        warned = any("image.registry" in warning.message for warning in render(operator).warnings)
        containers = (pod_of(job)["containers"][0] for job in objects(operator, "CronJob"))
        return warned, *((each["image"], each.get("imagePullPolicy")) for each in containers)

    warned, (built, policy), ready = images("")

    assert (warned, policy, ready) == (True, "Never", ("r.example/ready:1", None))
    assert images('[image]\nregistry = "r.example/team"\n') == (False, (f"r.example/team/{built}", None), ready)


def test_a_wake_never_overlaps_is_not_retried_and_has_no_account_token(operator):
    operator.declare({"acme/app": "repos/app"}, '[member."acme/app".overrides.engine]\ntimeout_seconds = 50000\n')
    render(operator)

    (cron_job,) = objects(operator, "CronJob")
    job, pod = cron_job["spec"]["jobTemplate"]["spec"], pod_of(cron_job)
    assert (cron_job["spec"]["concurrencyPolicy"], job["backoffLimit"], pod["restartPolicy"]) == ("Forbid", 0, "Never")
    assert job["activeDeadlineSeconds"] > 2 * 50000
    assert pod["automountServiceAccountToken"] is False


@pytest.mark.parametrize(
    ("forge", "opened", "closed"),
    [
        (None, [], [("10.1.2.3", 443), ("fd12::1", 443), ("203.0.113.9", 80)]),
        ("http://10.1.2.3:3000", [("10.1.2.3", 3000)], [("10.1.2.4", 3000), ("10.1.2.3", 443), ("203.0.113.9", 3000)]),
        ("http://[fd12::1]", [("fd12::1", 80)], [("fd12::2", 80)]),
        ("https://git.example.invalid:8443", [("10.1.2.3", 8443), ("203.0.113.9", 8443)], [("10.1.2.3", 443)]),
        ("https://git.example.invalid", [("192.168.1.1", 443)], [("192.168.1.1", 22)]),
        ("http://git.example.invalid", [("192.168.1.1", 80)], [("192.168.1.1", 443)]),
    ],
)
def test_the_policy_opens_only_what_the_member_needs(operator, forge, opened, closed):
    operator.declare({"acme/app": "repos/app"}, gitea_at(forge) if forge else "")
    render(operator)

    _, policy = objects(operator, "NetworkPolicy")
    link_local = [(host, port) for host in ("169.254.7.7", "fe80::7") for port in (53, 80, 443, 3000, 8443)]
    assert "Ingress" in policy["spec"]["policyTypes"] and "ingress" not in policy["spec"]
    assert all(allows(policy, *each) for each in [*opened, ("203.0.113.9", 443)])
    assert not any(allows(policy, *each) for each in closed + link_local)


def test_a_forge_in_the_cluster_opens_its_namespace_and_no_address(operator):
    operator.declare({"acme/app": "repos/app"}, gitea_at("http://gitea-http.git.svc.cluster.local:3000"))
    render(operator)

    _, policy = objects(operator, "NetworkPolicy")
    namespace = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "git"}}}
    assert {"to": [namespace]} in policy["spec"]["egress"]
    assert not allows(policy, "10.1.2.3", 3000)


def test_only_members_reach_the_hub_and_it_reaches_no_private_address(operator):
    render(operator)

    (of_hub, of_member), (service,) = objects(operator, "NetworkPolicy"), objects(operator, "Service")
    (ingress,), to_hub = of_hub["spec"]["ingress"], of_member["spec"]["egress"][-1]
    assert ingress["from"][0]["podSelector"]["matchLabels"].items() <= of_member["metadata"]["labels"].items()
    assert to_hub["to"] == [{"podSelector": {"matchLabels": service["spec"]["selector"]}}]
    assert to_hub["ports"][0]["port"] == ingress["ports"][0]["port"] == service["spec"]["ports"][0]["port"]
    assert allows(of_hub, "203.0.113.9", 443) and not allows(of_hub, "10.1.2.3", 443)


def test_every_refusal_names_its_member_and_nothing_is_written(operator):
    local = '[member."acme/here".overrides.forge]\nprovider = "local"\n'
    operator.declare({"acme/app": "repos/app", "acme/here": "repos/here"}, local + gitea_at("http://169.254.7.7"))
    (operator.folder / "fleet.yaml").write_text("kind: Mine\n")
    before = operator.snapshot()

    with pytest.raises(ConfigError) as refused:
        render(operator)

    link_local, on_disk, foreign = map(str, refused.value.problems)
    assert "acme/app" in link_local and "link-local" in link_local
    assert "acme/here" in on_disk and "local forge" in on_disk
    assert "did not generate" in foreign
    assert operator.snapshot() == before


@pytest.mark.xdist_group("kubernetes")
def test_the_api_server_admits_the_fleet_and_its_pods_as_restricted(operator, cluster):
    forges = ("http://10.1.2.3:3000", "http://[fd12::1]", "https://git.example.invalid", "http://gitea.git.svc")
    members = {slug: f"repos/{number}" for number, slug in enumerate(AWKWARD)}
    operator.declare(members, "".join(map(gitea_at, forges, AWKWARD)) + 'default_branch = "1e3"\n')
    render(operator)
    cluster.enter_restricted_namespace()

    applied = cluster.shell("kubectl apply --warnings-as-errors -f fleet.yaml", cwd=operator.folder)

    assert applied.stdout.count(" created") == 3 * len(AWKWARD) + 4
    spec = pod_of(objects(operator, "CronJob")[0])
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "wake"}, "spec": spec}
    admitted = json.loads(cluster.shell("kubectl create --dry-run=server -o json -f -", stdin=json.dumps(pod)).stdout)
    assert [volume["name"] for volume in admitted["spec"]["volumes"]] == ["state", "tmp"]
    del spec["securityContext"]
    assert "violates PodSecurity" in cluster.shell("kubectl create -f -", stdin=json.dumps(pod), check=False).stderr


@pytest.mark.xdist_group("kubernetes")
def test_the_printed_and_the_documented_commands_work(operator, cluster, monkeypatch):
    monkeypatch.chdir(operator.folder)
    rendering = render(operator)
    printed = "\n".join([*rendering.preparation_steps, *rendering.start_steps])
    commands = "\n".join(re.findall(r"^kubectl create secret.*?^EOF$|^kubectl apply[^\n]*", printed, re.M | re.S))
    values = {"ANTHROPIC_API_KEY": "made-up$HOME #key", "GH_TOKEN": "made-up-token"}
    cluster.enter_restricted_namespace()

    assert "ANTHROPIC_API_KEY" in cluster.shell(commands, check=False).stderr
    cluster.shell(commands, cwd=operator.folder, env=values)

    source, of_hub = pod_of(objects(operator, "CronJob")[0])["containers"][0]["envFrom"]
    secret = json.loads(cluster.shell(f"kubectl get secret {source['secretRef']['name']} -o json").stdout)
    assert {name: base64.b64decode(value).decode() for name, value in secret["data"].items()} == values
    token = cluster.shell(f"kubectl get secret {of_hub['secretRef']['name']} -o jsonpath={{.data.*}}").stdout
    assert (
        base64.b64decode(token).startswith(b"acme/app:") and token not in (operator.folder / "fleet.yaml").read_text()
    )
    operating = DOCS.read_text().partition("## Operating")[2]
    # No controller runs here, so no Job would ever have a pod to wait for.
    lines = "".join(re.findall(r"```sh\n(.*?)```", operating, re.S)).splitlines()
    script = "\n".join(line for line in lines if not line.startswith(("kubectl logs -f", "kubectl delete")))
    cluster.shell(script)
    jobs = json.loads(cluster.shell("kubectl get jobs -o json").stdout)["items"]
    assert sorted(job["spec"]["template"]["spec"]["containers"][0]["args"] for job in jobs) == [["run-due"], ["status"]]
