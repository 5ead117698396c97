import pytest

from tests.console.support import controls, filled, timer_page, words
from tests.guards.support import PrivateCa
from timers.models import Endpoint
from timers.store.editing.endpoints import settings_of
from timers.targets import MASK

ADD = "timers/endpoint/add/"
HOURLY = {"every": 3600}


@pytest.fixture
def typed(tmp_path):
    return {
        "name": "orders",
        "url": " https://orders/api ",
        "headers": "X-Key: s3cret-key\r\n",
        "client_certificate": PrivateCa(tmp_path).client(days=3650).replace("\n", "\r\n"),
        "token_url": "https://login/token",
        "client_id": "xtimer",
        "client_secret": "s3cret-login",
    }


def page():
    return f"timers/endpoint/{Endpoint.objects.get().pk}/change/"


def stored():
    return settings_of(Endpoint.objects.get())


def test_secrets_are_never_shown_and_stay_until_the_server_changes(operator, typed, clock):
    listed, before = operator.submit(ADD, typed), stored()
    assert (before["headers"], before["oauth2"]["client_secret"]) == ({"X-Key": "s3cret-key"}, "s3cret-login")
    shown = operator.get(page())
    assert not [each for each in ("s3cret", "PRIVATE") if each in listed.text + shown.text]
    assert controls(shown)["client_certificate"] == MASK

    operator.submit(page(), {"url": "https://orders/v2"})
    assert stored() == {**before, "url": "https://orders/v2"}
    assert list(operator.submit(page(), {"url": "https://other/"}).context["form"].errors) == ["headers"]

    assert "It has expired." not in words(listed)
    clock.advance("36500d")
    assert "It has expired." in words(operator.get("timers/endpoint/"))

    operator.submit(page(), dict.fromkeys(typed.keys() - {"url"}, ""))
    assert stored() == {"url": "https://orders/v2", "headers": {}, "client_certificate": None, "oauth2": None}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"name": "8000"}, "name"),
        ({"url": "orders"}, "url"),
        ({"headers": "no colon"}, "headers"),
        ({"client_certificate": "client.pem"}, "client_certificate"),
        ({"token_url": ""}, "token_url"),
        ({"token_url": "login"}, "token_url"),
        ({"client_secret": MASK}, "client_secret"),
        ({"client_secret": "", "client_certificate": ""}, "client_secret"),
        ({"params": "grant_type: password"}, "params"),
        ({"headers": "Authorization: a"}, "token_url"),
    ],
)
def test_a_mistake_stands_beside_its_field(operator, typed, change, field):
    assert list(operator.submit(ADD, typed | change).context["form"].errors) == [field]
    assert not Endpoint.objects.exists()


def test_params_and_a_login_by_certificate_outlast_an_edit(operator, typed):
    operator.submit(ADD, typed | {"client_secret": "", "params": "audience: https://orders/"})
    operator.submit(page(), {"scope": "write"})

    wanted = {"client_secret": None, "params": {"audience": "https://orders/"}, "scope": "write"}
    assert stored()["oauth2"].items() >= wanted.items()


def test_a_token_that_was_rotated_meanwhile_is_not_replaced_unseen(operator, api):
    api.put("/endpoints/orders", {"url": "http://orders/", "headers": {"X-Key": "first"}})
    old = controls(operator.get(page()))
    api.put("/endpoints/orders", {"url": "http://orders/", "headers": {"X-Key": "second"}})
    assert "after you opened the page. Saving again" in words(
        operator.post(page(), {**old, "headers": "X-Key: mine"})
    )
    assert stored()["headers"] == {"X-Key": "second"}


def test_a_timer_takes_an_endpoint_which_then_cannot_be_deleted(operator, api):
    api.put("/endpoints/orders", {"url": "http://eu/api"})
    api.set("a", HOURLY)
    api.set("b", HOURLY)
    change, chosen = (
        timer_page("a") + "change/",
        {"target-http-endpoint": "orders", "target-http-path": "cancel"},
    )
    assert list(operator.submit(change, chosen).context["form"].errors) == ["target-http-endpoint"]
    assert "POST /cancel Endpointorders (http://eu/api)" in words(
        operator.submit(change, {**chosen, "target-http-urls": ""})
    )
    before = api.get("/timers/a").json()
    operator.submit(change)
    assert api.get("/timers/a").json() == before

    for asked in ({"endpoint": " orders"}, {"host": "EU"}):
        assert [row["timer"].name for row in operator.get("timers/timer/", **asked).context["rows"]] == ["a"]
    question = operator.client.post(*filled(operator.get(page()), "delete"))
    assert "such as: a." in words(operator.client.post(*filled(question, "confirmed")))

    operator.submit(change, dict.fromkeys(chosen, "") | {"target-http-urls": "http://us/"})
    assert "endpoint" not in api.get("/timers/a").json()["target"]
