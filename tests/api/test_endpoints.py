import json

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.api.support import names, refusal, timer
from tests.guards.support import PrivateCa
from tests.stepping import ERROR
from timers.models import AuditEntry, Endpoint
from timers.sealing import unseal
from timers.targets import MASK

OAUTH2 = {"token_url": "https://login/token", "client_id": "xtimer", "client_secret": "s3cret", "scope": None}
ORDERS = {"url": "https://orders:8443/api", "headers": {"X-Key": "s3cret"}}
HOURLY = {"every": 3600}


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("ca"))


def stored():
    return json.loads(unseal(Endpoint.objects.get().settings))


def test_secrets_are_encrypted_masked_and_kept_when_sent_back(api, ca, settings):
    made = api.put("/endpoints/orders", {**ORDERS, "oauth2": OAUTH2, "client_certificate": ca.client()})
    shown, before = made.json(), stored()
    assert (made.status_code, shown["headers"], shown["client_certificate"]) == (201, {"X-Key": MASK}, MASK)
    assert shown["oauth2"] == {**OAUTH2, "client_secret": MASK}
    assert api.get("/endpoints").json()["results"] == [api.get("/endpoints/orders").json()] == [shown]
    assert api.put("/endpoints/orders", shown).status_code == 200
    assert AuditEntry.objects.filter(action="endpoint.set").count() == 1
    api.put("/endpoints/orders", {**shown, "url": "https://ORDERS:8443/v2"}).json()
    rows = str([list(model.objects.values()) for model in (Endpoint, AuditEntry)])
    assert "s3cret" not in rows
    assert "PRIVATE KEY" not in rows

    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new" * 20, [settings.SECRET_KEY]
    call_command("rekey", verbosity=0)
    settings.SECRET_KEY_FALLBACKS = []
    assert stored() == {**before, "url": "https://ORDERS:8443/v2"}


@pytest.mark.parametrize(
    ("change", "attr"),
    [
        ({"url": "https://elsewhere:8443/api"}, "headers.X-Key"),
        ({"url": "https://orders/api", "headers": {}}, "client_certificate"),
        ({"url": "https://orders/api", "headers": {}, "client_certificate": None}, "oauth2.client_secret"),
        ({"oauth2": {**OAUTH2, "token_url": "https://elsewhere/"}}, "client_certificate"),
        (
            {
                "oauth2": {**OAUTH2, "token_url": "http://login/", "client_secret": MASK},
                "client_certificate": None,
            },
            "oauth2.client_secret",
        ),
    ],
)
def test_a_kept_secret_cannot_be_pointed_at_another_server(api, ca, change, attr):
    shown = api.put(
        "/endpoints/orders", {**ORDERS, "oauth2": OAUTH2, "client_certificate": ca.client()}
    ).json()
    assert refusal(api.put("/endpoints/orders", shown | change))[0] == attr
    assert refusal(api.put("/endpoints/copy", shown))[0] == "headers.X-Key"
    assert api.get("/endpoints").json()["results"] == [shown]


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"url": None}, "url"),
        ({"url": "orders/api"}, "url"),
        ({"url": "http://127.0.0.1:1/"}, "url"),
        ({"headers": {"Host": "a"}}, "headers.Host"),
        ({"headers": {"A": "b\r\nC: d"}}, "headers.A"),
        ({"oauth2": {**OAUTH2, "token_url": "http://127.0.0.1:1/"}}, "oauth2.token_url"),
        ({"oauth2": {**OAUTH2, "token_url": "login"}}, "oauth2.token_url"),
        ({"oauth2": {**OAUTH2, "token_url": "https://a:b@login/"}}, "oauth2.token_url"),
        ({"oauth2": {**OAUTH2, "client_secret": " "}}, "oauth2.client_secret"),
        ({"oauth2": {**OAUTH2, "client_secret": None}}, "oauth2.client_secret"),
        ({"oauth2": {**OAUTH2, "params": "audience=a"}}, "oauth2.params"),
        *(
            ({"oauth2": {**OAUTH2, "params": {name: "a"}}}, f"oauth2.params.{name}")
            for name in (
                "grant_type",
                "Scope",
                "client_id",
                "client_secret",
                "password",
                "client_assertion",
                "a b",
            )
        ),
        ({"oauth2": OAUTH2, "headers": {"authorization": "a"}}, "oauth2"),
        ({"client_certificate": MASK}, "client_certificate"),
    ],
)
def test_a_wrong_endpoint_is_refused_by_field(api, settings, fields, attr):
    settings.CALLBACK_NETWORKS = settings.CALLBACK_NETWORKS.parse("private")
    assert refusal(api.put("/endpoints/orders", ORDERS | fields))[0] == attr


def test_a_login_by_certificate_has_no_secret_to_mask_or_keep(api, ca):
    login = {**OAUTH2, "client_secret": None, "params": {"audience": "orders"}}
    shown = api.put(
        "/endpoints/orders", {**ORDERS, "oauth2": login, "client_certificate": ca.client()}
    ).json()

    assert shown["oauth2"] == login
    assert api.put("/endpoints/orders", shown).json() == shown
    for field, value in {"client_secret": MASK, "token_url": "http://login/token"}.items():
        changed = {**shown, "oauth2": {**login, field: value}}
        assert refusal(api.put("/endpoints/orders", changed))[0] == f"oauth2.{field}"


def test_a_broken_certificate_is_refused_with_its_cause_and_a_pasted_one_is_read(api, ca):
    def parts(pem):
        return pem[: pem.index("-----BEGIN PRIVATE")], pem[pem.index("-----BEGIN PRIVATE") :]

    def put(pem, **fields):
        return api.put("/endpoints/orders", {**ORDERS, "client_certificate": pem, **fields})

    (certificate, key), (_, other_key) = parts(ca.client()), parts(ca.client())
    for pem, cause in {
        "client.pem": "no whole PEM certificate",
        certificate: "holds 0 keys",
        certificate + other_key: "does not belong",
        certificate[:60] + certificate[70:] + key: "damaged",
        certificate + key.replace("PRIVATE", "ENCRYPTED PRIVATE"): "has a password",
        ca.client(days=-1): "expired",
        certificate * 100: "At most",
    }.items():
        attr, detail = refusal(put(pem))
        assert (attr, cause in detail) == ("client_certificate", True), detail
    assert "https" in refusal(put(certificate + key, url="http://orders/"))[1]
    for pasted in ("\r\n  ", " ", "\\n"):
        assert put(f"Bag Attributes\n{key}{certificate}".replace("\n", pasted)).status_code in (200, 201)
        assert stored()["client_certificate"] == certificate + key


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"endpoint": "Orders"}, "endpoint"),
        ({"url": "http://orders/"}, "endpoint"),
        ({"endpoint": None, "url": "http://orders/", "path": "/a"}, "path"),
        *(
            ({"path": each}, "path")
            for each in ("//other/", "https://other/", "\\\\other", "/a/%2E./b", "/#a")
        ),
        ({"headers": {"X-Api-Key": "a"}}, "headers.X-Api-Key"),
        ({"headers": {"X-Auth": "a"}}, "headers.X-Auth"),
        ({"headers": {"A": MASK}}, "headers.A"),
    ],
)
def test_a_target_stays_inside_an_endpoint_that_exists(api, fields, attr):
    api.put("/endpoints/orders", ORDERS)
    assert refusal(api.post("/timers", timer(target={"endpoint": "orders", **fields})))[0] == f"target.{attr}"


def test_an_endpoint_moves_without_its_timers_and_is_not_deleted_under_them(api, service):
    api.put("/endpoints/Orders", ORDERS)
    target = {"endpoint": "Orders", "path": " cancel[1]", "headers": {"X-Tenant": "acme"}}
    shown = api.set("a", HOURLY, target=target, retry={"max_attempts": 1})
    assert shown["target"].items() >= {**target, "path": "/cancel%5B1%5D"}.items()
    api.set("b", HOURLY, paused=True)
    service.fire_at("2027-01-01T01:00Z", ERROR)
    assert (names(api, "/timers?endpoint=Orders"), names(api, "/timers?host=orders")) == (["a"], ["a", "b"])

    with CaptureQueriesContext(connection) as queries:
        assert api.put("/endpoints/Orders", {"url": "https://eu/"}).status_code == 200
    assert not [each for each in queries if "timers_timer" in each["sql"] or "timers_exec" in each["sql"]]
    assert (names(api, "/timers?host=EU"), names(api, "/timers?host=orders")) == (["a"], ["b"])
    assert api.states("host=eu") == api.states("host=endpoint:Orders") == ["failed"]

    assert refusal(api.delete("/endpoints/Orders"), 409)[1].endswith("such as: a.")
    assert api.post("/bulk", {"action": "delete", "endpoint": "Orders"}).json() == {"count": 1}
    assert api.delete("/endpoints/Orders").status_code == 204
    refusal(api.get("/endpoints/Orders"), 404)
    assert refusal(api.put("/endpoints/8000", ORDERS))[0] == "name"


def test_a_host_that_is_called_endpoint_is_not_every_endpoint(api):
    for name in ("orders", "2fa"):
        api.put(f"/endpoints/{name}", ORDERS)
        api.set(name, HOURLY, target={"endpoint": name})
    api.set("direct", HOURLY, target={"url": "http://endpoint:8090/"})
    assert api.post("/bulk", {"action": "delete", "host": "endpoint"}).json() == {"count": 1}
    assert names(api, "/timers") == ["2fa", "orders"]
    assert refusal(api.post("/bulk", {"action": "pause", "host": "https://orders/"}))[0] == "host"


def test_a_condition_on_an_endpoint_is_refused_and_not_ignored(api):
    api.put("/endpoints/orders", ORDERS)
    for method, body in (("PUT", '{"url": "http://eu/"}'), ("DELETE", "")):
        reply = api.client.generic(method, "/api/v1/endpoints/orders", body, headers={"If-Match": "a"})
        assert refusal(reply)[0] == "If-Match"
    assert stored()["url"] == ORDERS["url"]
