import signal
from datetime import UTC, datetime

import pytest

from tests.support.git import git
from tests.support.member import FINDS_NOTHING, held, proposes, release, wait_until_held
from tests.support.waiting import wait_until
from touchstone.config.schema import GitSettings
from touchstone.coordination import git_lease as leases
from touchstone.coordination.git_lease import LEASE_REF, Lease
from touchstone.core.errors import Postponed
from touchstone.core.slots import Slot
from touchstone.pipeline.conventions.commits import Committer
from touchstone.pipeline.conventions.lease_commits import LeaseCommits
from touchstone.system import clock
from touchstone.system.mirror import Mirror, RefUpdate

AT = "2027-03-01T{}:00Z".format
SLOT = Slot("daily@02:00 UTC", datetime(2027, 3, 1, 2, tzinfo=UTC))


def lease(forge, mirror, runner):
    return Lease(forge, mirror, runner, "code", SLOT, LeaseCommits(Committer(GitSettings(), forge, mirror), None))


@pytest.mark.parametrize("agent", [proposes(), FINDS_NOTHING], ids=["a finding", "nothing found"])
def test_twenty_wakes_at_once_over_two_state_folders_run_a_slot_once(make_member, gitea_host, tmp_path, agent):
    member = make_member(agent, host=gitea_host)
    hosts = [{"TOUCHSTONE_STATE": str(tmp_path / name)} for name in ("one", "two")]

    runners = [member.start("run-due", at=AT("09:00"), env=hosts[number % 2]) for number in range(20)]
    logs = ["".join(runner.communicate()) for runner in runners]
    logs += [member("run-due", at=AT("09:30"), env=host, expect=0).output for host in hosts]

    assert [runner.returncode for runner in runners] == [0] * 20, logs
    assert "".join(logs).count("audit by") == 1
    assert len(member.pull_requests()) == (agent != FINDS_NOTHING)


def test_a_stalled_host_is_replaced_after_its_term_and_then_publishes_nothing(make_member, tmp_path):
    member = make_member(held(proposes("echo stale >> README.md")))
    other = {"TOUCHSTONE_STATE": str(tmp_path / "other")}
    with member.start("run-due", at=AT("09:00")) as stalled:
        wait_until_held(member)
        stalled.send_signal(signal.SIGSTOP)
        try:
            member.configure(proposes())
            assert "lease-held" in member("run-due", at=AT("09:05"), env=other, expect=0).stdout
            member("run-due", at=AT("09:15"), env=other, expect=0)
        finally:
            stalled.send_signal(signal.SIGCONT)
            release(member)
        assert "lease-lost" in stalled.communicate()[0]

    assert "already-ran" in member("run-due", at=AT("09:30"), expect=0).stdout
    assert member.changed_files(member.only_pull_request()) == ["app.py"]
    assert len(member.repository.branches()) == 2
    assert member.status()["findings"][0]["state"] == "failed"


def test_a_replaced_holder_cannot_push_a_branch(forge_host, connect_to, tmp_path, monkeypatch):
    repository = forge_host.create(tmp_path / "app", {"a.txt": "a"})
    forge, mirror = connect_to(repository), Mirror.create(tmp_path / "mirror.git")
    base = mirror.fetch_branch(forge.remote(), "main")
    first, second = (lease(forge, mirror, runner) for runner in ("first", "second"))
    first.acquire(publishing=False)
    later = clock.now() + leases.TERM * 2
    monkeypatch.setattr(clock, "now", lambda: later)
    second.acquire(publishing=False)

    with pytest.raises(Postponed, match="took over"):
        first.push(RefUpdate("refs/heads/touchstone/late", base))
    assert second.push(RefUpdate("refs/heads/touchstone/timely", base))
    second.release(finished=True)

    assert set(repository.branches()) == {"main", "touchstone/timely"}


def test_the_holder_renews_its_lease(local_host, connect_to, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.05)
    repository = local_host.create(tmp_path / "app", {"a.txt": "a"})
    forge = connect_to(repository)
    holder, rival = (lease(forge, Mirror.create(tmp_path / name), name) for name in ("a", "b"))
    holder.acquire(publishing=False)
    later = clock.now() + leases.TERM * 2
    monkeypatch.setattr(clock, "now", lambda: later)

    renewed = f"{later + leases.TERM:%Y-%m-%dT%H:%M:%S}"
    wait_until(lambda: renewed in git(repository.origin, "log", "-1", "--format=%B", LEASE_REF))

    with pytest.raises(leases.Taken):
        rival.acquire(publishing=False)
    holder.release(finished=False)
    rival.acquire(publishing=False)
    rival.release(finished=False)
