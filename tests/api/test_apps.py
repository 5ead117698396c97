"""Keys and caps, managed as an operator does: through `xtimer app`."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

from tests.api.support import TIMER, names, refusal, timer
from tests.local_api import ApiClient, LocalApi
from timers.models import ApiKey, App, AuditEntry


def app(*arguments):
    return json.loads(call_command("app", *arguments, "--json", stdout=io.StringIO()))


def ask(authorization):
    return ApiClient().get("/api/v1/time", headers={"Authorization": authorization})


def test_an_app_has_several_keys_and_a_revoked_one_stops_at_once(db):
    first, second = app("create", "shop")["api_key"], app("add-key", "shop")["api_key"]
    assert ask(f"Bearer {first}").status_code == ask(f" bearer  {second} ").status_code == 200
    prefix = app("show", "shop")["keys"][0]
    assert app("revoke-key", "shop", prefix)["keys"] == [second[: len(prefix)]]
    assert "revoked" in refusal(ask(f"Bearer {first}"), 401)[1]
    assert ask(f"Bearer {second}").status_code == 200


def test_keys_and_signing_secrets_are_not_stored_as_they_are(db):
    made = app("create", "shop")
    rows = str([list(model.objects.values()) for model in (App, ApiKey, AuditEntry)])
    assert made["api_key"][11:] not in rows
    assert made["signing_secret"][6:] not in rows
    refusal(ask(f"Bearer {ApiKey.objects.get().digest}"), 401)


def test_only_the_whole_key_opens_the_api(api):
    for wrong in ("", "Bearer", "Bearer é", api.key, f"Basic {api.key}", f"Bearer {api.key[:-1]}"):
        response = ask(wrong)
        refusal(response, 401)
        assert response["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "shop"], "exists already"),
        (["create", "a/b"], "'/'"),
        (["add-key", "Shop"], "no app named"),
        (["revoke-key", "shop", "xt_"], "no key"),
        (["cap", "shop", "--timers", "0"], "at least 1"),
    ],
)
def test_the_command_says_what_is_wrong(api, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        app(*arguments)


def test_the_cap_on_timers_counts_unfinished_ones_of_that_app(api, service):
    app("cap", "shop", "--timers", "2")
    api.set("a", {"after": 0})
    api.set("b", {"every": 3600}, paused=True)
    assert "at most 2" in refusal(api.post("/timers", TIMER), 409)[1]
    assert LocalApi("other").post("/timers", TIMER).status_code == 201
    api.set("b", {"every": 7200})
    service.fire()
    refusal(api.post("/batch", {"put": [TIMER, TIMER]}), 409)
    assert api.post("/batch", {"put": [timer(name="c"), timer(name="d")], "delete": ["b"]}).status_code == 200
    assert names(api) == ["a", "c", "d"]
    app("cap", "shop")
    assert api.post("/timers", TIMER).status_code == 201


def test_setting_a_finished_timer_again_counts_against_the_cap(api, service):
    app("cap", "shop", "--timers", "1")
    api.set("a", {"after": 0})
    service.fire()
    api.set("b", {"after": 3600})
    refusal(api.put("/timers/a", TIMER), 409)
    assert api.put("/timers/b", TIMER).status_code == 200
    assert api.patch("/timers/a", {"labels": {"still": "finished"}}).status_code == 200


@pytest.mark.parametrize("cap", [1, 3, 7])
def test_the_cap_on_requests_allows_that_many_each_second(api, clock, cap):
    other = LocalApi("other")
    app("cap", "shop", "--requests-per-second", str(cap))
    for wait in ("1s", "1h", "1s"):
        assert [api.get("/time").status_code for _ in range(cap)] == [200] * cap
        refused = api.post("/timers", TIMER)
        assert f"at most {cap}" in refusal(refused, 429)[1]
        assert refused["Retry-After"] == "1"
        assert other.get("/time").status_code == 200
        clock.advance(wait)
    assert names(api) == []
