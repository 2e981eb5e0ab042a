"""The hub under Compose, with Gitea's own webhooks."""

import json
import socket

import tomlkit

from tests.e2e.test_fleet import APPROVAL, BROKEN, LOOP, audit, gitea_settings, propose_and_merge
from tests.support.forges.hosted import BOT
from tests.support.hub import Recipient
from tests.support.waiting import wait_until
from touchstone.ports.sandbox import Role

KEY = "made-up-model-key"
REMARK = "Say what this returns for an empty list."
DOCUMENTED = 'sed -i \'1a\\    """Raises for an empty list."""\' mean.py'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_webhook_brings_a_revision_and_a_refused_key_is_told_once(compose_fleet, reachable_gitea):
    fleet, gitea, published = compose_fleet, reachable_gitea, f"127.0.0.1:{free_port()}"
    works, refused = (gitea.create(fleet.folder / name, BROKEN) for name in ("works", "refused"))
    revision = [{"shell": DOCUMENTED}, audit("Fix the mean")[1], APPROVAL]
    model = fleet.model([*audit("Fix the mean"), APPROVAL, *revision], KEY)
    defaults = {"forge": gitea_settings(gitea), "loop": LOOP, "engine": {"name": "claude", "base_url": model.url}}
    members = {works.slug: {"path": "works"}, refused.slug: {"path": "refused"}}
    fleet.write_project(tomlkit.dumps({"hub": {"publish": published}, "defaults": defaults, "member": members}))
    propose_and_merge(fleet, [works, refused])
    fleet.sync("--compose")
    fleet.fill_secrets(works.slug, ANTHROPIC_API_KEY=KEY, **works.env)
    fleet.fill_secrets(refused.slug, ANTHROPIC_API_KEY="a-refused-key", **works.env)
    fleet.override(members)
    # No wake of the schedule comes during the test, and the first is asked for by the new hub.
    fleet.variables["TOUCHSTONE_CONTAINER_INTERVAL_SECONDS"] = str(31 * 24 * 3600)

    def command(*args, **options):
        return fleet.touchstone("fleet", *args, cwd=fleet.folder, env=fleet.docker.env, expect=0, **options).stdout

    with Recipient(fleet.docker.bridge_address) as recipient:
        command("secret", "set", "TOUCHSTONE_NOTIFY", stdin=recipient.address)
        secret = command("token", "--webhook").strip()
        config = {"url": f"http://{published}/webhook", "content_type": "json", "secret": secret}
        events = ["issue_comment", "pull_request", "pull_request_comment", "pull_request_review"]
        hook = {"type": "gitea", "active": True, "events": events, "config": config}
        fleet.up()
        for slug in members:
            fleet.wait_for_wake(slug)
        number = works.pull_requests()[-1].number
        works.api("POST", "/hooks", hook)

        works.comment_on_line(number, "mean.py", 2, f"@{BOT} {REMARK}")
        fleet.exec(refused.slug, "touchstone", "run-due", check=False)

        wait_until(lambda: works.comments(number) and recipient.alerts(), lambda: fleet.logs(works.slug))

    works.switch_to(works.pull_requests()[-1].branch)
    assert "Raises for an empty list" in (works.clone / "mean.py").read_text()
    assert "mean.py" in works.comments(number)[-1] and "the hub asks for a wake" in fleet.logs(works.slug)
    asked = next(text for request in model.requests if REMARK in (text := json.dumps(request["body"])))
    assert "mean.py" in asked and "sum(values) / len(values)" in asked
    (alert,) = recipient.alerts()
    assert alert["message"].startswith(f"{refused.slug}: code: engine-auth") and "a-refused-key" not in str(alert)
    assert "a-secret-path" not in fleet.compose("logs").stdout

    address = fleet.exec(works.slug, "getent", "hosts", "hub").stdout.split()[0]
    reaches = ("curl", "--silent", "--fail", "--noproxy", "*", "--max-time", "20", f"http://{address}:8766/health")
    assert fleet.exec(works.slug, *reaches).stdout == "healthy\n"
    assert {fleet.exec(works.slug, *reaches, user=str(role.value), check=False).returncode for role in Role} == {7}
