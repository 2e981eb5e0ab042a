from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchstone.core.schedule import Schedule
from touchstone.core.slots import current_slot

# Each is a day before a change of the clocks: by an hour, by half, at midnight, and by a whole day.
CHANGES = [
    ("Europe/Berlin", "2027-03-27"),
    ("Europe/Berlin", "2027-10-30"),
    ("America/Toronto", "2027-11-06"),
    ("Australia/Lord_Howe", "2027-04-02"),
    ("Australia/Lord_Howe", "2027-10-01"),
    ("America/Santiago", "2027-09-04"),
    ("America/Havana", "2027-11-06"),
    ("Pacific/Apia", "2011-12-29"),
    ("Asia/Kathmandu", "2027-01-01"),
]
minutes, hours = st.integers(0, 59), st.sampled_from([0, 1, 2, 3, 12, 23])
schedules = st.builds(Schedule, minutes) | st.builds(Schedule, minutes, hours, st.none() | st.integers(0, 6))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("hourly", "hourly@00"), ("HOURLY@5", "hourly@05"), (" weekly@sun, 4:00", "weekly@SUN,04:00")],
)
def test_case_spaces_and_a_leading_zero_do_not_matter(typed, meant):
    assert str(Schedule.parse(typed)) == meant


@pytest.mark.parametrize("typed", ["daily@25:00", "hourly@60", "weekly@XYZ,04:00", "daily", "0 2 * * *"])
def test_a_bad_schedule_is_refused_with_the_fix(typed):
    with pytest.raises(ValueError, match=r"use|write"):
        Schedule.parse(typed)


def test_a_time_that_the_clocks_skip_runs_just_after_the_gap():
    found = Schedule.parse("daily@02:30").following(utc("2027-03-27T12:00"), ZoneInfo("Europe/Berlin"))

    assert found == utc("2027-03-28T01:30")


@given(st.integers(0, 59), st.sampled_from(CHANGES[:3]))
def test_an_hourly_loop_runs_every_real_hour_while_the_clocks_change(minute, change):
    slots = [utc(change[1])]
    for _ in range(50):
        slots.append(Schedule(minute).following(slots[-1], ZoneInfo(change[0])))

    assert {later - earlier for earlier, later in pairwise(slots[1:])} == {timedelta(hours=1)}


@given(minutes, st.integers(0, 22), st.sampled_from(CHANGES[:7]))
def test_a_daily_loop_runs_once_on_each_local_day(minute, hour, change):
    zone, slot, days = ZoneInfo(change[0]), utc(change[1]) - timedelta(days=1), []
    for _ in range(5):
        slot = Schedule(minute, hour).following(slot, zone)
        days.append(slot.astimezone(zone).toordinal())

    assert days == list(range(days[0], days[0] + 5))


@given(schedules, st.sampled_from(CHANGES), st.integers(0, 3 * 24 * 60))
def test_latest_and_following_are_neighbours_around_now(schedule, change, minute):
    zone, now = ZoneInfo(change[0]), utc(change[1]) + timedelta(minutes=minute)

    latest, following = schedule.latest(now, zone), schedule.following(now, zone)

    assert latest <= now < following
    assert schedule.following(latest, zone) == following


@given(schedules, st.sampled_from(CHANGES), st.lists(st.integers(-23 * 60, 9 * 24 * 60), max_size=15))
def test_slots_strictly_increase_unless_the_clock_falls_back_by_a_day(schedule, change, wakes):
    recorded, ran, furthest = None, [], 0
    for jump in wakes:
        minute = furthest + jump
        furthest = max(furthest, minute)
        slot = current_slot(schedule, ZoneInfo(change[0]), recorded, utc(change[1]) + timedelta(minutes=minute))
        if not slot.done:
            ran.append(slot.due_at)
            recorded = slot.finished()

    assert ran == sorted(set(ran))
    assert bool(ran) == bool(wakes)
