"""What is due next, in the API and the console."""

from collections import Counter

import pytest

from tests.api.support import refusal, timer
from tests.console.support import Person, words
from tests.stepping import LocalApi
from timers import timing
from timers.store.queries import due_times

HOUR = 3_600_000
SCHEDULES = {
    "soon": {"after": 5},
    "later": {"after": "2h"},
    "cron": {"cron": "*/30 * * * *"},
    "same": {"cron": "*/30 * * * *"},
    "grid": {"every": "47m"},
    "thrice": {"every": "50m", "max_runs": 3},
    "ending": {"cron": "0 * * * *", "end": "2027-01-01T02:00:00Z"},
    "rule": {"rrule": "FREQ=HOURLY;BYMINUTE=10", "start": "2027-01-01T00:00:00Z"},
    "manual": {"manual": True},
}


def upcoming(api, query=""):
    page, found = {"next": f"/upcoming?{query}"}, []
    while page["next"]:
        page = api.get(page["next"]).json()
        found += [(each["scheduled_for"], each["timer"]) for each in page["results"]]
    return found


@pytest.fixture
def shop(api, service):
    for name, schedule in SCHEDULES.items():
        api.set(name, schedule, labels={"kind": next(iter(schedule))})
    api.set("paused", {"every": "1m"}, paused=True)
    LocalApi("other").set("theirs", {"every": "1m"})
    service.plan()
    return api


def test_it_lists_what_then_fires_and_the_chart_counts_that(shop, service):
    span = "until=2027-01-01T04:00:00Z"
    listed, now = upcoming(shop, span), service.clock.now
    assert upcoming(shop, f"{span}&limit=1") == listed
    later = upcoming(shop, f"{span}&since=2027-01-01T02:00:00Z&limit=3")
    counts = due_times.counts([shop.app.pk], range(now, now + 4 * HOUR, HOUR), now)

    service.clock.advance("4h")
    service.plan(lookahead=0)
    fired = [(each["scheduled_for"], each["timer"]) for each in shop.executions()]
    assert sorted(listed) == sorted(fired)
    assert [at for at, _ in listed] == [at for at, _ in fired]
    assert later == [each for each in listed if each[0] >= "2027-01-01T02"]
    by_hour = Counter((timing.parse_instant(at) - now) // HOUR for at, name in fired if name != "soon")
    assert counts == [by_hour[hour] for hour in range(4)]


def test_it_takes_the_timer_lists_filters(shop):
    assert [name for _, name in upcoming(shop, "label=kind:after")] == ["soon", "later"]
    assert [name for _, name in upcoming(shop, "prefix=th")] == ["thrice"] * 3
    assert upcoming(shop, "state=paused") == upcoming(shop, "host=elsewhere") == []


def test_of_a_fixed_delay_only_the_next_is_known(api, clock):
    api.set("poll", {"fixed_delay": "1h"})
    assert upcoming(api) == [("2027-01-01T01:00:00.000Z", "poll")]


def test_a_search_that_runs_out_of_time_goes_on_where_it_stopped(api, clock, monkeypatch):
    monkeypatch.setattr(due_times, "WINDOW", 4)
    monkeypatch.setattr(due_times, "SEARCH_SECONDS", 0)
    api.post("/batch", {"put": [timer(name=f"order-{n}") for n in range(30)]})
    api.set("order-2x", {"every": "5m", "max_runs": 5})
    found = upcoming(api, "prefix=order-2")
    assert (len(found), len(set(found))) == (16, 16)
    assert [at for at, _ in found] == sorted(at for at, _ in found)


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("until=2027-02-01T00:00:01Z", "until"),
        ("since=2027-03-01T00:00:00Z", "since"),
        ("since=2026-12-01T00:00:00Z&until=2027-01-02T00:00:00Z", "until"),
        ("since=2027-01-03T00:00:00Z&until=2027-01-02T00:00:00Z", "until"),
        ("cursor=YQ", "cursor"),
    ],
)
def test_a_bad_span_is_refused_by_field(api, clock, query, field):
    assert refusal(api.get(f"/upcoming?{query}"))[0] == field


def test_the_console_shows_the_peak_and_lists_a_span(shop):
    viewer = Person("vera", "viewer", shop.app)
    page = viewer.get("timers/upcoming/")
    assert "The peak is at 02:00, with 5." in words(page)
    assert "theirs" not in page.text
    following = viewer.get("timers/upcoming/", cursor=page.context["next_cursor"])
    assert following.context["rows"][0][0] > page.context["rows"][-1][0]
    found = viewer.get("timers/upcoming/", since="2027-01-01 02:05", until="2027-01-01 02:15")
    assert [due.name for due, _ in found.context["rows"]] == ["rule"]
    assert "at most 31 days ahead" in words(viewer.get("timers/upcoming/", until="2027-06-01"))
