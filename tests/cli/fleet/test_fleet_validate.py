"""`touchstone fleet validate`"""

import json
import uuid

import pytest
import tomlkit

from tests.support.member import gates
from touchstone.fleet.operations.commands import Reply
from touchstone.fleet.operations.one_off import prepare
from touchstone.fleet.operations.validation import read_validation


def gate(outcome, tests=True):
    return {"target": "app", "argv": ["x"], "outcome": outcome, "output": "", "fix": "", "tests": tests}


@pytest.mark.parametrize(
    ("code", "answer", "status"),
    [
        (0, {"gates": [gate("passed"), gate("already-failing", False), gate("disabled")]}, "passed"),
        (0, {"gates": [gate("passed", False), gate("disabled")], "untested": ["app"]}, "untested"),
        (3, {"gates": [gate("passed"), gate("failed")]}, "failed"),
        (0, {"gates": [gate("passed"), gate("of-a-newer-version")]}, "failed"),
        (3, {"problems": [{"code": "install-failed", "message": "npm ci"}]}, "failed"),
        (78, {"problems": [{"code": "config-missing", "message": "merge"}]}, "unchecked"),
        (0, {"gates": "none"}, "unchecked"),
    ],
)
def test_only_an_answer_with_passing_tests_counts_as_passed(code, answer, status):
    assert read_validation(Reply("acme/app", code, json.dumps({"ok": code == 0, **answer}), "")).status == status


def test_an_image_that_does_not_build_stops_only_the_members_that_use_it(docker, tmp_path):
    name, usual = f"t{uuid.uuid4().hex[:8]}", {"pull_policy": "never", "command": ["true"], "network_mode": "none"}
    services = {
        "acme-bad": {**usual, "image": name, "build": "."},
        "acme-good": {**usual, "image": docker.env["TOUCHSTONE_BASE_IMAGE"]},
        "acme-same": {**usual, "image": name},
    }
    (tmp_path / "Dockerfile").write_text("MISSPELT\n")
    (tmp_path / "compose.yaml").write_text(json.dumps({"name": name, "services": services}))
    try:
        faults = prepare(tmp_path / "compose.yaml", ["acme/bad", "acme/good", "acme/same"])
    finally:
        docker("compose", "down", cwd=tmp_path)

    assert faults.keys() == {"acme/bad", "acme/same"} and "MISSPELT" in faults["acme/same"]


def test_gates_are_tried_before_the_fleet_starts_and_while_it_runs(compose_fleet, local_host):
    fleet, members = compose_fleet, {}
    for name, script in (("good", "true"), ("bad", "own-checker")):
        own = tomlkit.dumps({"version": 2, "target": {"app": gates(script, capability="application-test")}})
        members[f"{fleet.name}/{name}"] = {
            "url": local_host.create(fleet.folder / name, {"touchstone.toml": own}).origin
        }
    good, bad = members
    defaults = {"forge": {"provider": "local"}, "engine": {"name": "command", "argv": ["true"]}}
    fleet.write_project(tomlkit.dumps({"defaults": defaults, "member": members}))
    fleet.sync("--pr", "--merge")
    fleet.sync("--compose")
    fleet.remove_afterwards()

    def validate(*options, expect):
        return fleet.touchstone("fleet", "validate", *options, cwd=fleet.folder, env=fleet.docker.env, expect=expect)

    said = validate(expect=3).stdout

    assert f"{good}: passed" in said and f"{bad}: failed" in said and "Fix: " in said and "own-checker" in said, said
    states = fleet.docker("ps", "--all", "--filter", f"label=touchstone.fleet={fleet.name}", "--format={{.State}}")
    assert states.stdout.split() == ["created"] * 3

    fleet.up()
    answer = validate("--json", "--member", good, expect=0).json()
    assert [(each["member"], each["status"]) for each in answer["members"]] == [(good, "passed")]
