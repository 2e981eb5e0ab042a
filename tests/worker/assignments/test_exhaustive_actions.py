"""A campaign in a member on GitHub Actions, where only some jobs may run code or write to the forge."""

from tests.deploy.actions.test_runs import (  # noqa: F401
    ALL,
    RECONCILING,
    assert_ran,
    member,
    model,
    push_configuration,
    runner,
    steps,
    verdict,
)
from tests.support.fleet import campaign, start


def test_a_rule_is_previewed_fixed_and_merged_by_the_jobs_that_may(runner, member, model, hub, tmp_path):  # noqa: F811
    push_configuration(member.configure(loop={"code": {"schedule": None}}))
    start(hub, [member])
    runner.secrets |= {name: value for name, value in member.env.items() if name.startswith("TOUCHSTONE_HUB")}
    (tmp_path / "rule.yml").write_text("language: python\nmessage: It subtracts.\nrule: {pattern: a - b}\n")
    campaign(hub, "create", "sums", "--rule", tmp_path / "rule.yml")

    assert_ran(runner.run(), ["prepare", "verify", "snapshot"])
    runner.run()
    assert campaign(hub, "show", "sums")["members"][0]["places"] == ["app.py:2"] and model.requests == []

    campaign(hub, "roll-out", "sums")
    assert_ran(runner.run(), ALL)
    assert runner.run().ended("failure") == []
    campaign(hub, "merge", "sums")
    assert_ran(runner.run(), RECONCILING)
    assert member.only_pull_request().state == "merged"

    runner.run()
    assert campaign(hub, "show", "sums")["stage"] == "finished"
    assert_ran(runner.run(), ["prepare"])
