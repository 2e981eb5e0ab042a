"""A loop that a fault of the set-up has stopped is tried again as soon as the set-up changes."""

import pytest

from tests.support.member import FINDS_NOTHING, gates

AT = "2030-01-07T02:01:00+00:00"
NEEDS_A_TOOL = {"app": gates("own-checker", capability="test")}


def wake(member, **options):
    """The reasons of the runs of one wake. The clock stands still, so no back-off ends."""
    return [run["reason"] for run in member("run-due", "--json", at=AT, **options).json()["runs"]]


@pytest.mark.parametrize("change", ["secret", "configuration", "programs", "branch"])
def test_a_change_brings_one_try_and_an_unchanged_fault_backs_off(make_member, tmp_path, change):
    member = make_member(FINDS_NOTHING, target=NEEDS_A_TOOL)
    (programs := tmp_path / "bin").mkdir()
    member.env["PATH"] = f"{programs}:{member.touchstone.env['PATH']}"
    assert wake(member) == ["gate-unavailable"]
    assert member("run-due", at=AT).stdout == ""

    if change == "secret":
        member.env["NO_PROXY"] = "example.invalid"
    elif change == "configuration":
        member.configure(engine={"timeout_seconds": 99})
    elif change == "programs":
        (programs / "another-tool").touch()
    else:
        member.repository.push({"README.md": "Later\n"})

    assert "gate-unavailable" in member("run-due", at=AT).stdout
    assert wake(member) == [] and member.audits() == 0


def test_a_validation_that_passes_ends_the_wait(make_member):
    member = make_member(FINDS_NOTHING, target={"app": gates("test -e present || own-checker", capability="test")})
    assert wake(member) == ["gate-unavailable"]
    member("validate", expect=3)
    assert wake(member) == []

    (member.checkout / "present").touch()
    member("validate", expect=0)

    assert len(wake(member)) == 1


def test_corrections_add_only_three_runs_to_a_slot_that_is_used_up(make_member):
    member = make_member(loop={"code": {"require_proof": True}})
    assert wake(member) == ["proof-required"]
    member.repository.push({"README.md": "Later\n"})
    assert wake(member) == []

    runs = [wake(member.configure(engine={"timeout_seconds": seconds})) for seconds in range(100, 105)]

    assert list(map(len, runs)) == [1, 1, 1, 0, 0]
