"""The schedules without fixed due times: `fixed_delay` and `manual`."""

import pytest

from tests.timing.support import HOUR, MINUTE, NOW, in_chinese, load
from timers.timing import TimingError, clean_schedule


@pytest.mark.parametrize(
    ("start", "first"),
    [(None, NOW + 30 * MINUTE), ("2027-01-01T05:00Z", NOW + 5 * HOUR), ("2020-01-01T00:00Z", NOW)],
)
def test_a_fixed_delay_is_first_due_at_its_start_or_one_delay_after_it_is_set(start, first):
    schedule = load({"fixed_delay": "30m", "start": start})

    assert schedule.first_due(NOW) == first
    assert schedule.upcoming(NOW, 5) == [first]
    assert schedule.next_after(first) is None


def test_a_fixed_delay_counts_from_the_end_of_a_run_within_its_bounds():
    schedule = load({"fixed_delay": "30m", "start": "2027-01-01T01:00Z", "end": "2027-01-01T03:00Z"})

    assert schedule.after_run(NOW) == NOW + HOUR
    assert schedule.after_run(NOW + HOUR + 7) == NOW + 90 * MINUTE + 7
    assert schedule.after_run(NOW + HOUR, not_before=NOW + 2 * HOUR) == NOW + 2 * HOUR
    assert schedule.after_run(NOW + 150 * MINUTE) == NOW + 3 * HOUR
    assert schedule.after_run(NOW + 150 * MINUTE + 1) is None


def test_a_manual_schedule_is_never_due():
    schedule = load({"manual": True})

    assert (schedule.first_due(NOW), schedule.upcoming(NOW, 5)) == (None, [])


@pytest.mark.parametrize(
    ("raw", "stored"),
    [
        ({"manual": " True"}, {"manual": True}),
        ({"manual": False, "fixed_delay": "1h 30m"}, {"fixed_delay": 5400}),
    ],
)
def test_they_are_stored_in_one_form(raw, stored):
    clean = clean_schedule(raw, NOW)

    assert clean == clean_schedule(clean, NOW) == {**stored, "timezone": "UTC"}


@pytest.mark.parametrize(
    ("raw", "field"),
    [
        ({"manual": 1}, "manual"),
        ({"manual": False}, None),
        ({"manual": True, "every": 5}, None),
        ({"manual": True, "jitter": 5}, "jitter"),
        ({"manual": True, "end": "2030-01-01"}, "end"),
        ({"fixed_delay": "500ms"}, "fixed_delay"),
        ({"fixed_delay": 5, "calendar": "work"}, "calendar"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(raw, field):
    with pytest.raises(TimingError) as refusal:
        clean_schedule(raw, NOW)

    assert refusal.value.field == field


def test_they_are_put_in_words():
    delay, manual = load({"fixed_delay": "30m", "max_runs": 3}), load({"manual": True})

    assert delay.describe() == "30 minutes after the previous run has ended (UTC), at most 3 times"
    assert in_chinese(delay.describe()) == "上一次执行结束30分钟后（UTC），最多3次"
    assert manual.describe() == "Only when it is run by hand or as a follow-up"
    assert in_chinese(manual.describe()) == "仅在手动执行或作为后续定时器时执行"
