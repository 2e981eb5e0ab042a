import json

import tomlkit

from tests.support.waiting import wait_until

HELD = "touch /tmp/held; until [ -e /tmp/released ]; do sleep 0.1; done; test -e /tmp/held && echo more >> a.txt"
OWN = 'version = 2\n[target.app]\npath = "."\nvalidation = [{ argv = ["absent"], enabled = true }]\n'


def test_doctor_examines_a_member_during_a_run_after_it_and_once_it_is_broken(compose_fleet, reachable_gitea):
    fleet, repository = compose_fleet, reachable_gitea.create(compose_fleet.folder / "app", {"a.txt": "text\n"})
    slug = repository.slug
    defaults = {
        "forge": {"provider": "gitea", "url": reachable_gitea.url},
        "engine": {"name": "command", "argv": ["sh", "-c", HELD]},
        "loop": {"code": {"brief": "builtin:code-audit", "schedule": "weekly@SUN,04:00"}},
    }
    fleet.write_project(tomlkit.dumps({"defaults": defaults, "member": {slug: {"url": repository.origin}}}))
    fleet.sync("--pr", env=repository.env)
    repository.merge(1)
    fleet.sync("--compose")
    fleet.fill_secrets(slug, **repository.env)
    fleet.up()

    def examined(level):
        checks = json.loads(fleet.exec(slug, "touchstone", "doctor", "--json", check=False).stdout)["checks"]
        found = {check["id"]: f"{check['summary']} {check['repair']}" for check in checks}
        return found, {check["id"] for check in checks if check["level"] == level}

    wait_until(
        lambda: fleet.exec(slug, "test", "-e", "/tmp/held", check=False).returncode == 0, lambda: fleet.logs(slug)
    )
    said, passed = examined("PASS")
    assert passed >= {"config", "generated", "forge.push", "engine.default", "isolation", "gates.programs", "state"}, (
        said
    )
    fleet.exec(slug, "touch", "/tmp/released")
    assert "wake done (exit 0)" in fleet.wait_for_wake(slug) and len(repository.pull_requests()) == 2

    repository.push({"touchstone.toml": OWN.replace("\n", '\nextends = ".touchstone/fleet.toml"\n', 1)})
    said, failed = examined("FAIL")
    assert failed == {"gates.programs"} and "image" in said["gates.programs"] and said["isolation"].startswith("users")

    repository.push({"touchstone.toml": "version = 2\n["})
    said, failed = examined("FAIL")
    assert failed == {"config"} and said.keys() >= {"forge.push", "isolation"}
