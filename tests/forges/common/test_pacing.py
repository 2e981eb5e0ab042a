from bisect import bisect_left

import pytest

from tests.support.forges.github.routing import error
from touchstone.core.errors import Transient
from touchstone.forges.common import pacing


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(pacing, "time", clock := Clock())
    return clock


def write_times(pace, clock, count):
    return [pace.before_write() or clock.now for _ in range(count)]


def test_github_gets_a_quick_burst_and_never_more_than_it_allows(clock):
    said = []
    times = write_times(pacing.Pace("api.github.com", said.append), clock, 1200)

    assert times[9] == 0 and times[99] == 90
    for window, most in ((60, 80), (3600, 500)):
        assert max(bisect_left(times, start + window) - index for index, start in enumerate(times)) <= most
    assert len(said) == 2 and "waiting 3110 seconds for api.github.com" in said[0]


def test_another_server_is_unpaced_until_it_objects_and_is_then_given_room(clock):
    pace = pacing.Pace("git.example.invalid", print)
    assert write_times(pace, clock, 30)[-1] == 0
    pace.wait_out(60)
    times = write_times(pace, clock, 300)
    assert times[0] == 60 and times[1] - times[0] > 1.9 and times[-1] - times[-2] < 0.01


def test_a_long_limit_is_announced_and_an_endless_one_is_met_only_once(github_host, connect_to, tmp_path, clock):
    repository, said = github_host.create(tmp_path / "app", {"README.md": ""}), []
    with pacing.paced(said.append):
        github_host.fail("GET", "/pulls", error(429, "Slow down", {"Retry-After": "1800"}))
        assert connect_to(repository).open_pull_requests() == []
        assert clock.now == 1800 and "waiting 1800 seconds" in said[0]

        github_host.fail("GET", "/pulls", error(403, "You have exceeded a secondary rate limit"), times=100)
        for _ in range(2):
            with pytest.raises(Transient, match="limiting our requests"):
                connect_to(repository).open_pull_requests()
            assert clock.now == 1800 + 60 + 120 + 240 + 480 + 960
