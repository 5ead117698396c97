import pytest

from tests.api.support import names, refusal

KINDS = {
    "calendars": (
        {"country": "cn", "off": ["2027/3/1"], "on": []},
        {"country": "CN", "off": ["2027-03-01"], "on": []},
        {"schedule": {"cron": "@daily", "timezone": "Asia/Shanghai", "calendar": "班"}},
    ),
    "throttles": (
        {"per_second": "0.5"},
        {"per_second": 0.5, "max_in_flight": None, "paused": False},
        {"schedule": {"cron": "@daily"}, "throttle": "班"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_set_read_listed_and_deleted_once_no_timer_uses_it(api, kind):
    given, expected, user = KINDS[kind]
    path, expected = f"/{kind}/班", {"name": "班", **expected}
    created = api.put(path, given)
    assert (created.status_code, created.json()) == (201, expected)
    again = api.put(path, api.get(path).json())
    assert (again.status_code, again.json()) == (200, expected)
    api.put(f"/{kind}/a", given)
    assert api.get(api.get(f"/{kind}?limit=1").json()["next"]).json() == {"results": [expected], "next": None}
    api.set("report", **user)
    assert "report" in refusal(api.delete(path), 409)[1]
    api.delete("/timers/report")
    assert api.delete(path).status_code == 204
    refusal(api.delete(path), 404)
    assert names(api, f"/{kind}") == ["a"]


@pytest.mark.parametrize(
    ("path", "body", "attr"),
    [
        ("/calendars/a", {"country": "Atlantis"}, "country"),
        ("/calendars/a", {"off": ["2027-02-30"]}, "off"),
        ("/calendars/a", {"of": []}, "of"),
        ("/calendars/" + "x" * 201, {}, "name"),
        ("/throttles/a%0A", {}, "name"),
        ("/throttles/a", {"per_second": 0}, "per_second"),
        ("/throttles/a", {"per_second": "nan"}, "per_second"),
        ("/throttles/a", {"per_second": True}, "per_second"),
        ("/throttles/a", {"max_in_flight": 1.5}, "max_in_flight"),
        ("/throttles/a", {"rate": 1}, "rate"),
    ],
    ids=range(10),
)
def test_a_wrong_one_is_refused_by_field(api, path, body, attr):
    assert refusal(api.put(path, body))[0] == attr
    assert names(api, "/calendars") == names(api, "/throttles") == []


def test_a_changed_calendar_moves_its_timers(api, clock):
    api.put("/calendars/work", {"on": ["2027-01-02"]})
    assert api.set("a", {"cron": "@daily", "calendar": "work"})["next_run_at"][:10] == "2027-01-02"
    api.put("/calendars/work", {"off": ["2027-01-02", "2027-01-03", "2027-01-04"]})
    assert api.get("/timers/a").json()["next_run_at"][:10] == "2027-01-05"


def test_a_throttle_stays_paused_when_its_limits_are_set(api):
    api.put("/throttles/a", {"paused": True, "per_second": 5})
    shown = api.put("/throttles/a", {"max_in_flight": 1}).json()
    assert shown == {"name": "a", "per_second": None, "max_in_flight": 1, "paused": True}
