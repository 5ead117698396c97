"""POST /plan, which tests/timerfiles also drives through `apply`."""

from unittest import mock

from tests.api.support import timer
from tests.local_api import ApiClient
from timers.store.accounts import apps

SECRET = {"url": "http://orders/", "headers": {"X-Key": "secret"}}
FILE = {
    "endpoints": [{"name": "e", **SECRET}],
    "throttles": [{"name": "t"}],
    "calendars": [{"name": "c", "off": ["2097-01-01"]}],
    "timers": [
        timer(name="a", target={"endpoint": "e"}, throttle="t", schedule={"every": 60, "calendar": "c"})
    ],
}


def outcomes(response):
    return {each["name"]: each["outcome"] for each in response.json()["results"]}


def test_a_plan_knows_what_is_planned_beside_a_timer_and_keeps_nothing(api):
    names = ["endpoints/e", "throttles/t", "calendars/c", "a"]

    assert outcomes(api.post("/plan", FILE)) == dict.fromkeys(names, "created")
    assert [api.get(f"/{kind}").json()["results"] for kind in FILE] == [[]] * 4


def test_a_name_may_be_in_a_list_once(api):
    refused = api.post("/plan", {"timers": [timer(name="a")] * 2})

    assert (refused.status_code, refused.json()["errors"][0]["attr"]) == (400, "timers.1.name")


def test_no_secret_is_decrypted_for_a_read_only_key(api):
    api.put("/endpoints/e", SECRET)
    api.put("/timers/a", timer(schedule={"every": 60}, target=SECRET))
    other = SECRET | {"headers": {"X-Key": "another"}}
    body = {
        "endpoints": [{"name": "e", **other}],
        "timers": [timer(name="a", schedule={"every": 60}, target=other)],
    }
    assert set(outcomes(api.post("/plan", body)).values()) == {"updated"}
    api.client = ApiClient(headers={"Authorization": f"Bearer {apps.add_key(api.actor, read_only=True)}"})

    with mock.patch("cryptography.fernet.MultiFernet.decrypt", side_effect=AssertionError):
        assert set(outcomes(api.post("/plan", body)).values()) == {"unchanged"}
