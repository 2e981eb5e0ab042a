"""A loop that a fault of the set-up has stopped is tried again as soon as the set-up changes."""

from tests.support.member import FINDS_NOTHING, gates

AT = "2030-01-07T02:01:00+00:00"
NEEDS_A_TOOL = {"app": gates("own-checker", capability="application-test")}


def wake(member, **options):
    """The reasons of the runs of one wake. The clock stands still, so no back-off ends."""
    return [run["reason"] for run in member("run-due", "--json", at=AT, **options).json()["runs"]]


def test_each_change_brings_one_try_and_an_unchanged_fault_backs_off(make_member, tmp_path):
    member = make_member(FINDS_NOTHING, target=NEEDS_A_TOOL)
    (programs := tmp_path / "bin").mkdir()
    member.env["PATH"] = f"{programs}:{member.touchstone.env['PATH']}"
    changes = {
        "a secret has changed": lambda: member.env.update(NO_PROXY="example.invalid"),
        "the configuration has changed": lambda: member.configure(engine={"timeout_seconds": 99}),
        "the installed programs have changed": (programs / "another-tool").touch,
        "the default branch has moved": lambda: member.repository.push({"README.md": "Later\n"}),
    }
    assert wake(member) == ["gate-unavailable"]
    assert member("run-due", at=AT).stdout == ""

    for reason, change in changes.items():
        change()
        done = member("run-due", at=AT)
        assert "gate-unavailable" in done.stdout and reason in done.stderr

    assert wake(member) == [] and member.audits() == 0


def test_a_validation_that_passes_ends_the_wait(make_member):
    member = make_member(
        FINDS_NOTHING, target={"app": gates("test -e present || own-checker", capability="application-test")}
    )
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

    runs = [wake(member.configure(engine={"timeout_seconds": seconds})) for seconds in range(100, 104)]

    assert list(map(len, runs)) == [1, 1, 1, 0]
