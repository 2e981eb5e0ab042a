"""From a labelled issue, through a plan and a person's approval, to a proven pull request."""

import json

import tomlkit

from tests.e2e.test_fleet import APPROVAL, BROKEN, FIX, gitea_settings, propose_and_merge
from tests.support.forges.issues import edit_issue, label_issue, open_issue
from tests.support.member import gates

KEY = "made-up-key"
LOOP = {"brief": "builtin:issue", "pipeline": "builtin:plan", "issue_label": "ready", "schedule": "weekly@SUN,04:00"}
SUITE = gates("for file in tests/*.py; do PYTHONPATH=. python3 -B $file || exit 1; done", capability="application-test")
FILES = {
    **BROKEN,
    "tests/test_two.py": "from mean import mean\nassert mean([1, 3]) == 2\n",
    "touchstone.toml": tomlkit.dumps({"version": 2, "target": {"app": SUITE}}),
}
PLAN = "# Goal\nA true mean.\n# Steps\nDivide by the count.\n# Risks\nNone.\n# Tests\nThree values.\n"
STEPS = [
    {"final": {"outcome": "planned", "artifact": PLAN, "approval": None, "stop": None}},
    {"shell": f"{FIX} && sed 's/1, 3/1, 2, 3/' tests/test_two.py > tests/test_three.py"},
    {
        "final": {
            "status": "proposed",
            "risk": "low",
            "title": "Divide by the count",
            "commit_subject": "Divide by the count",
            "summary": "The mean was right only for two values.",
            "rationale": "It divided by 2.",
            "tests": ["tests/test_three.py"],
        }
    },
    APPROVAL,
]


def prompts(model):
    return [json.dumps(request["body"]["messages"]) for request in model.requests if request["body"]]


def test_a_labelled_issue_is_planned_waits_across_a_restart_and_ends_proven(compose_fleet, reachable_gitea):
    fleet, repository = compose_fleet, reachable_gitea.create(compose_fleet.folder / "app", FILES)
    slug, model = repository.slug, fleet.model(STEPS, KEY)
    member = {"path": "app", "overrides": {"engine": {"name": "claude", "base_url": model.url}}}
    defaults = {"forge": gitea_settings(reachable_gitea), "loop": {"issues": LOOP}}
    fleet.write_project(tomlkit.dumps({"defaults": defaults, "member": {slug: member}}))
    propose_and_merge(fleet, [repository])
    edited = label_issue(repository, open_issue(repository, "A small thing"), "ready")
    edit_issue(repository, edited, body="Something else altogether.")
    wanted = label_issue(repository, open_issue(repository, "Wrong mean", "Three values give too much."), "ready")
    fleet.sync("--compose")
    fleet.fill_secrets(slug, ANTHROPIC_API_KEY=KEY, **repository.env)
    fleet.override([slug])

    fleet.up()

    assert "awaiting-approval" in (log := fleet.wait_for_wake(slug)), log
    (planning,) = prompts(model)
    assert "Three values give too much." in planning
    assert "Something else altogether." not in planning

    fleet.compose("down")
    fleet.up()

    fleet.wait_for_wake(slug)
    (paused,) = fleet.status(slug)["findings"]
    assert (paused["state"], len(prompts(model)), len(repository.pull_requests())) == ("paused", 1, 1)
    assert "Divide by the count." in fleet.exec(slug, "touchstone", "inspect", paused["id"]).stdout

    fleet.exec(slug, "touchstone", "resume", paused["id"], "approve")

    _, pull = repository.pull_requests()
    assert "Divide by the count." in prompts(model)[1]
    assert pull.draft
    assert f"Closes #{wanted}" in pull.body
    assert "### Proof: proven" in pull.body
