import subprocess
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.timing.support import NOW, load, upcoming
from timers.timing import Calendar, TimingError, clean_calendar, data_version, parse_instant

STUDY_NOTICE = {"cron": "0 10 * * *", "timezone": "Asia/Shanghai"}


@pytest.mark.parametrize(
    "raw", [STUDY_NOTICE, {"every": "1d", "start": "2025-01-01 10:00", "timezone": "Asia/Shanghai"}]
)
def test_chinas_make_up_workdays_fire_and_its_holidays_do_not(raw):
    times = upcoming(raw, "2025-09-26T12:00Z", 6, Calendar("CN"))

    assert times == [f"2025-{day}T02:00" for day in ("09-28", "09-29", "09-30", "10-09", "10-10", "10-11")]


def test_own_dates_win_over_the_countrys():
    calendar = Calendar.load(clean_calendar({"country": "CN", "off": ["2025-09-28"], "on": ["2025-10-01"]}))

    times = upcoming(STUDY_NOTICE, "2025-09-26T12:00Z", 4, calendar)

    assert [time[5:10] for time in times] == ["09-29", "09-30", "10-01", "10-09"]


def test_the_working_day_is_the_local_one():
    times = upcoming({"cron": "0 1 * * *", "timezone": "Asia/Shanghai"}, "2027-01-01T00:00Z", 1, Calendar())

    assert times == ["2027-01-03T17:00"]  # Monday in Shanghai, still Sunday in UTC


@pytest.mark.parametrize("raw", [{"cron": "0 0 * * SUN"}, {"every": "7d", "start": "2027-01-03"}])
def test_an_own_working_day_is_found_however_far_ahead(raw):
    calendar = Calendar("US", on=frozenset({date(2199, 12, 1), date(2199, 12, 2)}))

    assert upcoming(raw, "2027-01-01T00:00Z", 5, calendar) == ["2199-12-01T00:00"]


def test_years_of_own_days_off_do_not_end_the_search():
    calendar = Calendar(off=frozenset(date(year, 6, 1) for year in range(2027, 2060)))

    assert upcoming({"cron": "0 0 1 6 *"}, "2027-01-01T00:00Z", 1, calendar) == ["2060-06-01T00:00"]


@pytest.mark.parametrize(
    ("country", "year", "warning"),
    [
        ("CN", 2025, None),
        ("CN", 2090, "调休"),
        ("US", 2090, None),
        ("US", 2190, "no holidays"),
        (None, 2190, None),
    ],
)
def test_a_year_that_the_holiday_data_lacks_is_pointed_out(country, year, warning):
    times = [parse_instant(f"{year}-06-0{day}T00:00Z") for day in (1, 2)]

    warnings = load(STUDY_NOTICE, Calendar(country), NOW).warnings(times)

    assert [warning in text and str(year) in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize("country", ["CN", " cn ", "CHN", "China"])
def test_a_calendar_is_stored_in_one_spelling(country):
    stored = clean_calendar(
        {"country": country, "off": ["2027/6/18", "", " 2027-06-18", date(2027, 1, 4)], "on": None}
    )

    assert stored == {"country": "CN", "off": ["2027-01-04", "2027-06-18"], "on": []}
    assert len({Calendar.load(stored), Calendar.load(clean_calendar(stored))}) == 1


@pytest.mark.parametrize(
    ("raw", "field", "cause"),
    [
        ({"country": "XX"}, "country", "country code"),
        ({"country": False}, "country", "country code"),
        ({"off": "2027-01-01"}, "off", "list"),
        ({"off": ["01/02/2027"]}, "off", "year first"),
        ({"on": ["2027-01-01"] * 1001}, "on", "at most 1000"),
        ({"off": ["2027-01-01"], "on": ["2027-1-1"]}, "on", "both off and on"),
        ({"holidays": []}, "holidays", "Unknown field"),
    ],
)
def test_a_bad_calendar_is_refused_naming_the_field(raw, field, cause):
    with pytest.raises(TimingError, match=cause) as refusal:
        clean_calendar(raw)

    assert refusal.value.field == field


def test_the_data_version_covers_zones_and_holidays():
    assert version("tzdata") in data_version()
    assert version("holidays") in data_version()


def test_the_holiday_data_stays_out_of_memory_until_a_calendar_needs_it():
    program = "import sys, timers.timing as t; t.data_version(); sys.exit('holidays' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode == 0
