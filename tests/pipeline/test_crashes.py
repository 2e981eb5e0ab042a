"""Breaks one run at point after point, with `--exhaustive` at all, and lets later wakes put it right unaided."""

import signal
from contextlib import ExitStack

import pytest

from tests.support.forges.flaky_proxy import FlakyProxy
from tests.support.member import APPROVES, FILES, Member, proposes

WAKES = [f"2027-03-01T09:{minute}:00Z" for minute in ("00", "06")]


@pytest.fixture
def fresh_member(touchstone, tmp_path_factory):
    def make(host, proxy):
        folder = tmp_path_factory.mktemp("case")
        member = Member(touchstone, host.create(folder / "app", FILES), folder / "state")
        return member.configure(proposes(), APPROVES, forge={"url": proxy.url} if proxy else {})

    return make


def is_read(call):
    return call.startswith("GET") or call.endswith("/git-upload-pack")


def recovered(member, first, case):
    """Checks the end state, and gives the number of audits that it took."""
    later = member("run-due", at=WAKES[1])
    assert later.code == 0, f"{case}\n{first.output}\n{later.output}"
    pulls = member.pull_requests()
    assert [(pull.title, pull.labels, pull.draft) for pull in pulls] == [
        ("Make add() add", ("touchstone:code",), False)
    ], f"{case}\n{first.output}\n{later.output}"
    assert set(member.repository.branches()) == {"main", pulls[0].branch}, case
    assert "+    return a + b" in member.show(pulls[0]), case
    assert member.query("SELECT state, number FROM findings") == [("awaiting_checks", pulls[0].number)], case
    assert member.query("SELECT count(*) FROM runs WHERE outcome = 'completed'") == [(1,)], case
    assert member.query("SELECT done FROM slots UNION ALL SELECT 'unfinished' FROM progress") == [(1,)], case
    assert not list((member.state / "work").iterdir()), case
    return (first.stderr + later.stderr).count("audit by")


@pytest.mark.parametrize("publishing", [False, True], ids=["until the branch is pushed", "from then on"])
def test_sigkill_before_any_step_ends_in_exactly_one_pull_request(
    fresh_member, request, tmp_path, publishing, exhaustive
):
    with ExitStack() as cleanup:
        # Until the push, a run leaves only its lease on the forge, which is a git ref on every forge.
        host = request.getfixturevalue("gitea_host" if publishing else "local_host")
        proxy = cleanup.enter_context(FlakyProxy(host.url)) if publishing else None
        fresh_member(host, proxy)("run-due", at=WAKES[0], env={"TEST_STEPS": str(tmp_path / "steps")}, expect=0)
        steps = (tmp_path / "steps").read_text().splitlines()
        confined = [number for number, name in enumerate(steps, 1) if name == "confined command"]
        _probe, _map, audit, *_, review = confined
        # The call's usage is written first, and then its result.
        _usage, saving, *_ = (
            number for number, name in enumerate(steps, 1) if number > audit and name == "database write"
        )
        push = steps.index("git push", review) + 1
        numbers = range(push, len(steps) + 1) if publishing else range(1, push)
        kinds = {"request"} if publishing else {"git fetch", "confined command"}
        assert {steps[number - 1] for number in numbers} >= {"database write", "git push", *kinds}
        print(f"{len(numbers)} steps")

        for number in numbers[:: 1 if exhaustive else 2]:
            member, case = fresh_member(host, proxy), f"killed before step {number}, {steps[number - 1]}"
            kill = {"TEST_STEPS": str(tmp_path / "more"), "TEST_KILL_AT": str(number)}
            first = member("run-due", at=WAKES[0], env=kill, expect=-signal.SIGKILL)
            # Only a kill between the audit's start and the saving of its result may cost a second one.
            assert recovered(member, first, case) == (2 if audit <= number <= saving else 1), case


@pytest.mark.parametrize("after_effect", [False, True], ids=["before its effect", "after its effect"])
def test_a_502_on_any_forge_call_ends_in_exactly_one_pull_request(fresh_member, gitea_host, after_effect, exhaustive):
    with FlakyProxy(gitea_host.url) as proxy:
        fresh_member(gitea_host, proxy)("run-due", at=WAKES[0], expect=0)
    calls = proxy.requests
    assert any(call.startswith("POST") and call.endswith("/pulls") for call in calls)
    # A read has no effect, so failing it afterwards would be the same case again.
    numbers = [number for number, call in enumerate(calls, 1) if not (after_effect and is_read(call))]
    # Every git command starts by asking for the refs. Failing its next request fails the same command.
    numbers = [n for n in numbers if "/info/refs" not in calls[n - 1] or calls[n - 1] not in calls[: n - 1]]
    print(f"{len(numbers)} calls")

    for number in numbers[:: 1 if exhaustive or after_effect else 3]:
        with FlakyProxy(gitea_host.url, number, after_effect) as proxy:
            member, case = fresh_member(gitea_host, proxy), f"502 on call {number}, {calls[number - 1]}"
            first = member("run-due", at=WAKES[0])
            assert len(proxy.requests) >= number, case
            assert recovered(member, first, case) == 1, case


@pytest.mark.parametrize("kill", ["after the branch's push", "after the pull request is opened"])
def test_a_pull_request_that_is_declined_after_a_kill_loses_its_branch(fresh_member, gitea_host, tmp_path, kill):
    with FlakyProxy(gitea_host.url) as proxy:
        fresh_member(gitea_host, proxy)("run-due", at=WAKES[0], env={"TEST_STEPS": str(tmp_path / "steps")}, expect=0)
        steps = (tmp_path / "steps").read_text().splitlines()
        # The last push releases the lease.
        *_, branch, release = (number for number, name in enumerate(steps, 1) if name == "git push")
        number = branch + 1 if "push" in kill else release
        member = fresh_member(gitea_host, proxy)
        env = {"TEST_STEPS": str(tmp_path / "more"), "TEST_KILL_AT": str(number)}
        member("run-due", at=WAKES[0], env=env, expect=-signal.SIGKILL)
        if not member.pull_requests():
            member("run-due", at="2027-03-02T09:00:00Z", expect=0)
        member.repository.close(member.only_pull_request().number)

        member("run-due", at="2027-03-06T09:00:00Z", expect=0)

    assert member.query("SELECT state FROM findings") == [("closed",)]
    assert set(member.repository.branches()) == {"main"}
