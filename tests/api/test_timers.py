from urllib.parse import quote

import pytest

from tests.api.support import TIMER, names, refusal, target, timer
from tests.stepping import URL
from timers.models import AuditEntry, Timer

EVERYTHING = {
    "target": {
        "urls": ["https://u:one@a.test/1", "https://u:two@a.test/2", "https://u:three@a.test/2", URL],
        "route": "round_robin",
        "method": "PATCH",
        "headers": {"X-Token": "secret", "Empty": ""},
        "json": {"z": 1152921506151679042, "a": [1.1, True, None, "订单😀"]},
        "timeout": "1500ms",
        "complete_within": "1h",
    },
    "paused": True,
    "retry": {"max_attempts": 3, "backoff": "1ms", "max_backoff": "1001ms", "stop_on": []},
    "expires_after": "1003ms",
    "catch_up": "latest",
    "overlap": "queue",
    "throttle": "bank",
    "parts": ["北", "south"],
    "labels": {"team": "pay", "empty": ""},
    "source": "file",
}
BOUNDS = {"start": "2026-12-01", "end": "2028-01-01", "max_runs": 9, "jitter": "1.5s", "calendar": "cn"}


def stored():
    return list(Timer.objects.values()), AuditEntry.objects.count()


def test_a_new_timer_reads_back_with_the_documented_defaults(api, clock):
    response = api.post("/timers", timer(name="a"))
    assert response.status_code == 201
    assert response.json() == api.get("/timers/a/").json()
    assert response.json() == {
        "name": "a",
        "schedule": {"at": "2027-01-01T00:15:00.000Z", "timezone": "UTC"},
        "target": {"type": "http", "url": URL, "method": "POST", "headers": {}, "timeout": 10},
        "paused": False,
        "retry": {"max_attempts": 30, "backoff": 1, "max_backoff": 7200, "stop_on": [410]},
        "expires_after": None,
        "succeed_within": None,
        "catch_up": "all",
        "overlap": "allow",
        "throttle": None,
        "parts": None,
        "labels": {},
        "on_success": None,
        "on_failure": None,
        "source": None,
        "keep_finished": False,
        "state": "active",
        "next_run_at": "2027-01-01T00:15:00.000Z",
        "created_at": "2027-01-01T00:00:00.000Z",
        "updated_at": "2027-01-01T00:00:00.000Z",
    }


@pytest.mark.parametrize(
    "given",
    [
        timer(),
        target(json=None),
        target(body=""),
        target(url="http://u:@orders/"),
        timer(schedule={"every": "90s", "timezone": "UTC", **BOUNDS}, **EVERYTHING),
        timer(schedule={"cron": "CRON_TZ=Asia/Shanghai 30 0 * * *", **BOUNDS}, **EVERYTHING),
        timer(schedule={"cron": "0 15 10 ? * 6L", "dialect": "quartz"}, parts=3),
        timer(schedule={"at": "2027-06-01 10:00:00.0005", "timezone": "Europe/Berlin", "jitter": 0}),
    ],
)
def test_what_get_returns_can_be_sent_back_and_changes_nothing(api, clock, given):
    api.put("/throttles/bank", {})
    api.put("/calendars/cn", {"country": "CN"})
    assert api.put("/timers/a", given).status_code == 201
    clock.advance("1s")
    shown, before = api.get("/timers/a").json(), stored()
    for response in (api.put("/timers/a", shown), api.patch("/timers/a", shown), api.post("/timers", shown)):
        assert (response.status_code, response.json()) == (200, shown)
    assert api.post("/batch", {"put": [shown]}).json() == {"results": [{"name": "a", "outcome": "unchanged"}]}
    assert stored() == before


@pytest.mark.parametrize(
    "schedule",
    [{"after": 60}, {"every": 60, "max_runs": 1}, {"cron": "1 * * * *", "end": "2027-01-01T00:30Z"}],
)
def test_a_finished_timer_that_is_sent_again_stays_finished(api, service, clock, schedule):
    body = timer(name="a", schedule=schedule)
    api.post("/timers", body)
    assert len(service.fire_at("2027-01-01T01:00Z")) == 1
    shown = api.get("/timers/a").json()
    assert (shown["state"], shown["next_run_at"]) == ("finished", None)
    for response in (api.put("/timers/a", shown), api.post("/timers", body)):
        assert (response.status_code, response.json()) == (200, shown)
    assert service.fire_at("2027-01-02T00:00Z") == []


def test_creating_twice_keeps_the_first_deadline_and_setting_pushes_it_back(api, clock):
    first = api.post("/timers", timer(name="a")).json()
    clock.advance("5m")
    again = api.post("/timers", timer(name="a"))
    assert (again.status_code, again.json()) == (200, first)
    assert api.put("/timers/a", TIMER).json()["next_run_at"] == "2027-01-01T00:20:00.000Z"


@pytest.mark.parametrize(
    ("other", "field"),
    [
        ({"schedule": {"after": "16m"}}, "schedule.at"),
        ({"target": {"url": URL, "json": True, "headers": {"A": "1"}}}, "target.json"),
        ({"target": {"url": URL, "json": 1, "headers": {"A": "2"}}}, "target.headers.A"),
        ({"labels": {"a": "b"}}, "labels.a"),
    ],
)
def test_creating_another_definition_under_a_name_is_a_conflict(api, other, field):
    body = {**target(json=1, headers={"A": "1"}), "name": "a"}
    first = api.post("/timers", body).json()
    attr, detail = refusal(api.post("/timers", {**body, **other}), 409)
    assert attr == "name"
    assert field in detail
    assert api.get("/timers/a").json() == first


def test_timers_without_a_name_each_get_their_own(api):
    assert sorted(api.post("/timers", TIMER).json()["name"] for _ in range(2)) == names(api)


def test_names_are_compared_exactly_in_any_script(api):
    different = [
        "order-aB",
        "order-Ab",
        "a",
        "a ",
        " a",
        "á",
        "a\u0301",
        "ß",
        "ss",
        "😀",
        "😁",
        "订单",
        "طلب",
    ]
    different += ["50%", "%41", "A", "a?b#c", "a+b", "a b", "a\\b", "...", "'; --", "<b>", "pause"]
    for name in different:
        assert api.put(f"/timers/{quote(name)}", target(json=name)).status_code == 201
    assert names(api) == sorted(different)
    for name in different:
        assert api.get(f"/timers/{quote(name)}").json()["target"]["json"] == name
        assert api.delete(f"/timers/{quote(name)}").json() == {"outcome": "cancelled"}


def test_patch_replaces_the_given_fields_and_put_resets_the_rest(api):
    api.set("a", {"every": 60}, paused=True, labels={"a": "1"}, overlap="skip", source="file", parts=2)
    patched = api.patch("/timers/a", {"labels": {"b": "2"}, "parts": None, "state": "ignored"}).json()
    assert (patched["labels"], patched["overlap"], patched["parts"]) == ({"b": "2"}, "skip", None)
    put = api.set("a", {"every": 60})
    assert (put["labels"], put["overlap"], put["paused"], put["source"]) == ({}, "allow", True, "file")


def test_a_timer_cannot_be_renamed(api):
    api.set("a", {"every": 60})
    assert refusal(api.patch("/timers/a", {"name": "b"}))[0] == "name"
    assert refusal(api.put("/timers/a", timer(name="b")))[0] == "name"


def test_a_deleted_name_is_free_and_deleting_it_again_is_404(api):
    api.set("a", {"every": 60})
    api.delete("/timers/a")
    refusal(api.delete("/timers/a"), 404)
    assert api.post("/timers", timer(name="a")).status_code == 201


def test_a_preview_counts_from_the_given_instant_and_time_is_the_services(api, clock):
    def upcoming(schedule, **fields):
        return api.post("/schedules/preview", {"schedule": schedule, "count": 1, **fields}).json()["next"]

    shanghai = {"cron": "30 0 * * *", "timezone": "Asia/Shanghai"}
    assert upcoming(shanghai) == ["2027-01-01T16:30:00.000Z"]
    assert upcoming(shanghai, **{"from": "2027-03-01 00:30"}) == ["2027-03-01T16:30:00.000Z"]
    assert upcoming({"every": "1h"}, **{"from": "2027-03-01T00:10Z"}) == ["2027-03-01T01:10:00.000Z"]
    assert upcoming({"cron": "@daily", "end": "2020-01-01"}) == []
    assert refusal(api.post("/schedules/preview", {"schedule": {"cron": "x"}}))[0] == "schedule.cron"
    assert refusal(api.post("/schedules/preview", {"schedule": shanghai, "from": "soon"}))[0] == "from"
    assert api.get("/time").json() == {"now": "2027-01-01T00:00:00.000Z"}
