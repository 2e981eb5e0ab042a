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
forms = ["hourly@{0}", "daily@{1}:{0}", "weekly@SUN,{1}:{0}", "weekly@SAT-MON,{1}:{0}", "monthly@3,LAST,{1}:{0}"]
forms += ["{0} 1-3 * * *", "*/20 {1} * * 0,6"]
schedules = st.builds(str.format, st.sampled_from(forms), minutes, hours).map(Schedule.parse)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("hourly", "hourly@00"),
        ("HOURLY@5", "hourly@05"),
        (" weekly@sun, 4:00", "weekly@SUN,04:00"),
        ("weekly@sat-mon, wed,4:00", "weekly@MON,WED,SAT,SUN,04:00"),
        ("monthly@last,15,01,4:00", "monthly@1,15,LAST,04:00"),
        (" 0  4 * * mon", "0 4 * * MON"),
    ],
)
def test_case_spaces_and_a_leading_zero_do_not_matter(typed, meant):
    assert str(Schedule.parse(typed)) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "daily@25:00",
        "hourly@60",
        "weekly@XYZ,04:00",
        "daily",
        "monthly@31,04:00",
        "0 25 * * *",
        "0 0 30 2 *",
        "0 0 2 * * *",
    ],
)
def test_a_bad_schedule_is_refused_with_the_fix(typed):
    with pytest.raises(ValueError, match=r"use|write"):
        Schedule.parse(typed)


@pytest.mark.parametrize(
    ("typed", "latest", "following"),
    [
        ("weekly@MON,THU,04:00", "2027-02-15T03:00", "2027-02-18T03:00"),
        ("monthly@1,LAST,04:00", "2027-02-01T03:00", "2027-02-28T03:00"),
        ("30 9 * 1,7 MON#1", "2027-01-04T08:30", "2027-07-05T07:30"),
        ("0 0 29 2 *", "2024-02-28T23:00", "2028-02-28T23:00"),
    ],
)
def test_weekdays_dates_and_cron_fields_name_local_times(typed, latest, following):
    schedule, at = Schedule.parse(typed), (utc("2027-02-16T12:00"), ZoneInfo("Europe/Berlin"))

    assert (schedule.latest(*at), schedule.following(*at)) == (utc(latest), utc(following))


def test_a_time_that_the_clocks_skip_runs_just_after_the_gap():
    found = Schedule.parse("daily@02:30").following(utc("2027-03-27T12:00"), ZoneInfo("Europe/Berlin"))

    assert found == utc("2027-03-28T01:30")


@given(st.integers(0, 59), st.sampled_from(CHANGES[:3]))
def test_an_hourly_loop_runs_every_real_hour_while_the_clocks_change(minute, change):
    slots = [utc(change[1])]
    for _ in range(50):
        slots.append(Schedule.parse(f"hourly@{minute}").following(slots[-1], ZoneInfo(change[0])))

    assert {later - earlier for earlier, later in pairwise(slots[1:])} == {timedelta(hours=1)}


@given(minutes, st.integers(0, 22), st.sampled_from(CHANGES[:7]))
def test_a_daily_loop_runs_once_on_each_local_day(minute, hour, change):
    zone, slot, days = ZoneInfo(change[0]), utc(change[1]) - timedelta(days=1), []
    for _ in range(5):
        slot = Schedule.parse(f"daily@{hour}:{minute}").following(slot, zone)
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
