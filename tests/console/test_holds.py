"""Holds in the console."""

import html
import re

from tests.console.support import Person, press, words
from tests.local_api import LocalApi
from tests.stepping import ERROR
from timers.models import Hold


def test_an_outage_is_held_from_the_dashboard_and_released(api, service, clock, operator):
    api.set("t", {"after": 0})
    service.fire(ERROR)
    link = html.unescape(re.search(r'href="/admin/(timers/hold/add/\?[^"]+)"', operator.get("").text)[1])
    operator.submit(link, {"reason": "<b>Repairs</b>", "release_per_second": "5"})
    clock.advance("1m")
    assert service.fire() == []
    assert "On hold · shop → orders:8000 · <b>Repairs</b>" in words(operator.get("timers/timer/"))
    assert "Held by the hold 'orders:8000'. <b>Repairs</b>" in words(operator.get("timers/execution/"))

    press(operator, press(operator, operator.get("timers/hold/"), "release"), "confirmed")
    assert "Releasing" in words(operator.get(""))
    assert len(service.fire()) == 1
    assert "x-hold" not in operator.get("").text


def test_a_superuser_holds_one_host_for_several_apps_or_for_none(api, clock, superuser, operator):
    billing = LocalApi("billing")
    both = {"apps": [api.app.pk, billing.app.pk]}
    api.put("/endpoints/orders", {"url": "http://orders/"})
    refused = superuser.submit("timers/hold/add/", {**both, "host": "endpoint:orders"})
    assert (list(refused.context["form"].errors), Hold.objects.count()) == (["host"], 0)

    page = words(
        superuser.submit("timers/hold/add/", {**both, "host": "orders", "until": "2027-01-01 06:00"})
    )
    assert page.count("orders (all ports)") == 2
    assert billing.get("/holds/orders").json()["until"].startswith("2027-01-01T06:00:00")
    assert "billing" not in words(operator.get("timers/hold/"))


def test_nobody_changes_a_hold_beyond_their_role_and_apps(api, clock, operator):
    billing = LocalApi("billing")
    for each in (api, billing):
        each.put("/holds/window", {"all": True})
    own, theirs = (f"timers/hold/{Hold.objects.get(app=each.app).pk}" for each in (api, billing))
    viewer = Person("vera", "viewer", api.app)
    assert "All calls" in words(viewer.get("timers/hold/"))
    for person, path, status in ((viewer, own, 403), (operator, theirs, 404)):
        assert person.post(f"{path}/act/", {"action": "release", "confirmed": ""}).status_code == status
        assert person.post(f"{path}/change/", {"host": "other"}).status_code == status
    operator.submit("timers/hold/add/", {"apps": [billing.app.pk], "host": "orders"})
    assert list(Hold.objects.values_list("host", "ends_at")) == [(None, None)] * 2
