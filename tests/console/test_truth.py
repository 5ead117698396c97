"""Pages and their answers say what is so."""

import re

import pytest

from tests.console.support import Person, controls, press, timer_page, words
from tests.stepping import URL, LocalApi
from timers.admin.middleware import BROWSER_ZONE
from timers.admin.views import timer_actions
from timers.models import Timer

LIST, ADD = "timers/timer/", "timers/timer/add/"


def test_a_paused_one_shot_that_is_overdue_says_so_and_asks_before_it_fires(api, service, clock, operator):
    api.set("t", {"after": "1m"}, paused=True)
    assert "If its time passes meanwhile" in words(operator.get(timer_page("t")))
    clock.advance("2m")

    page = operator.get(timer_page("t"))
    assert "overdue. It fires on Resume" in words(page) and "No run is ahead" not in words(page)
    assert "Overdue; fires on Resume" in words(operator.get(LIST))
    question = press(operator, page, "resume")
    assert "shop / t (Overdue" in words(question) and service.fire() == []
    press(operator, question, "confirmed")
    assert len(service.fire()) == 1


def test_an_answer_counts_only_what_really_happened(api, service, operator):
    api.put("/throttles/bank", {"paused": True})
    api.set("over", {"after": 0})
    service.fire()
    api.set("held", {"every": "1h"}, throttle="bank")
    both = {"id": list(Timer.objects.order_by("pk").values_list("pk", flat=True))}

    said = words(
        press(operator, press(operator, operator.get(LIST), "run", {"id": both["id"][1:]}), "confirmed")
    )
    assert "waits until their throttle is resumed: 1" in said and "run now:" not in said
    said = words(press(operator, operator.get(LIST), "pause", both))
    assert "Timers paused: 1." in said and "finished or paused already: 1." in said


def test_a_cancelled_call_that_is_under_way_says_so(api, service, operator):
    api.set("t", {"after": 0})
    service.plan()
    (running,) = service.claim()

    said = words(press(operator, operator.get(f"timers/execution/{running.id}/"), "cancel"))

    assert "under way, and will not be retried: 1." in said and "Executions cancelled" not in said
    assert "under way, and will not be retried" in api.executions()[0]["reason"]


def test_an_old_page_does_not_lift_a_newer_pause(api, clock, operator):
    api.set("t", {"every": "1h"}, paused=True)
    page = operator.get(timer_page("t"))
    clock.advance("1s")
    api.post("/timers/t/resume")
    api.post("/timers/t/pause")

    assert "left alone" in words(press(operator, page, "resume"))
    assert api.get("/timers/t").json()["paused"]


@pytest.mark.parametrize(("most", "paused"), [(5000, 60), (55, 55)])
def test_all_that_match_are_those_that_were_counted(api, operator, monkeypatch, most, paused):
    monkeypatch.setattr(timer_actions, "MOST_AT_ONCE", most)
    timer = {"schedule": {"every": "1h"}, "target": {"url": URL}}
    api.post(
        "/batch", {"put": [{**timer, "name": name} for name in ("other", *map("job-{}".format, range(60)))]}
    )

    question = press(operator, operator.get(LIST, q="job"), "pause", {"all": "on"})
    assert f"In all: {paused}." in words(question)
    assert ("More may match" in words(question)) == (paused < 60)
    api.set("job-0-later", {"every": "1h"})

    assert f"Timers paused: {paused}." in words(press(operator, question, "confirmed"))
    assert set(Timer.objects.filter(paused=False).values_list("name", flat=True)) >= {"other", "job-0-later"}


@pytest.mark.parametrize(
    ("stored", "edit", "at"),
    [
        (
            "2027-01-15 09:00",
            lambda shown: {"schedule-at": shown.replace("-01-", "-07-")},
            "2027-07-15T07:00",
        ),
        ("2027-01-15 09:00", lambda shown: {"schedule-timezone": "Asia/Shanghai"}, "2027-01-15T01:00"),
        (
            "2027-10-31 02:30+01:00",
            lambda shown: {"schedule-at": shown.replace(":30", ":45")},
            "2027-10-31T01:45",
        ),
    ],
    ids=["another month", "another zone", "the hour that repeats"],
)
def test_a_time_stays_on_its_clock(api, clock, operator, stored, edit, at):
    api.set("t", {"at": stored, "timezone": "Europe/Berlin"})
    path = timer_page("t") + "change/"

    operator.submit(path, edit(controls(operator.get(path))["schedule-at"]))

    assert api.get("/timers/t").json()["schedule"]["at"] == f"{at}:00.000Z"


def test_the_preview_leaves_out_runs_that_are_used_up(api, service, operator):
    api.set("t", {"every": "1h", "max_runs": 2})

    def preview(**typed):
        opened = controls(operator.get(timer_page("t") + "change/"))
        return operator.get(timer_page("t") + "preview/", **{**opened, **typed})

    service.fire_at("2027-01-01T01:00:00Z")
    assert len(preview().context["times"]) == 1
    service.fire_at("2027-01-01T02:00:00Z")
    assert preview().context["times"] == [] and "has finished" in words(preview())
    assert len(preview(**{"schedule-max_runs": "3"}).context["times"]) == 3


def test_next_runs_show_on_the_timers_clock_too(api, clock, operator):
    api.set("t", {"cron": "0 10 * * *", "timezone": "Asia/Shanghai"})
    assert re.search("02:00:00 UTC ?2027-01-01 10:00:00 Asia/Shanghai", words(operator.get(timer_page("t"))))


def test_a_browser_in_a_zone_without_a_place_can_set_a_timer(api, clock, operator):
    operator.client.cookies[BROWSER_ZONE] = "Etc%2FGMT-8"

    operator.submit(
        ADD, {"name": "t", "kind": "at", "schedule-at": "2027-02-01 08:00", "target-http-urls": URL}
    )

    assert api.get("/timers/t").json()["next_run_at"] == "2027-02-01T00:00:00.000Z"
    assert not operator.get("timers/execution/", since="2027-01-01").context["filters"].errors


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        (
            {"schedule-start": "2027-03-01 09:00", "schedule-end": "2027-02-01 09:00"},
            "“End” (2027-02-01 09:00:00) is before “Start” (2027-03-01 09:00:00).",
        ),
        ({"schedule-end": "2020-01-01 09:00"}, "Its end, 2020-01-01 09:00:00, has passed."),
        ({"retry-backoff": "3h"}, "less than “First wait”"),
        ({"schedule-max_runs": "0"}, "“Most runs” is a whole number"),
    ],
)
def test_a_refusal_speaks_of_what_was_typed(api, clock, operator, typed, said):
    hourly = {"kind": "every", "schedule-every": "1h", "schedule-timezone": "Asia/Shanghai"}
    assert said in words(operator.submit(ADD, {**hourly, "target-http-urls": URL, **typed}))


def test_a_search_ignores_the_case_of_any_letter(api, operator):
    api.set("Tages-Übersicht (neu)", {"every": "1h"})
    for typed in ("Übersicht", "übersicht (", "ÜBERSICHT"):
        assert len(operator.get(LIST, q=typed).context["rows"]) == 1


@pytest.mark.parametrize("kind", ["throttle", "calendar"])
def test_a_throttle_or_calendar_leads_to_its_own_apps_timers(api, kind):
    other = LocalApi("billing")
    for app in (api, other):
        app.put(f"/{kind}s/a b", {})
        app.set("loose", {"every": "1h"})
        app.set("bound", {"every": "1h"})
        app.patch(
            "/timers/bound",
            {"throttle": "a b"} if kind == "throttle" else {"schedule": {"every": 9, kind: "a b"}},
        )
    person = Person("olga", "operator", api.app, other.app)

    link = re.search(r'href="/admin/([^"]+)">Its timers', person.get(f"timers/{kind}/").text)[1]

    rows = person.get(link.replace("&amp;", "&")).context["rows"]
    assert [(row["app"].name, row["timer"].name) for row in rows] == [("shop", "bound")]
