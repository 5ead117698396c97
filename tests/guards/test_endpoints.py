"""Calls through endpoints: to servers that demand a certificate, and with tokens from oauthlib's server."""

import asyncio
import base64
import json
import ssl
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote_plus

import pytest
from oauthlib import oauth2

from callbacks.networks import Networks
from callbacks.targets.http import endpoints, tokens
from rig.api import wait_for
from rig.process import HOST, free_port
from rig.webservers import Apache
from tests.conftest import or_skip
from tests.guards.support import PrivateCa, call_to, with_target
from tests.guards.test_answers import compressing
from tests.stepping import LocalApi
from timers.targets import MASK

SECRET = "p@ss: w+rd/%41"


@contextmanager
def serving(answer, tls=None):
    """`answer` gets the request, and returns headers, a body and a status, as oauthlib does."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            shown = tls and self.connection.getpeercert()
            request = SimpleNamespace(
                path=self.path, headers=dict(self.headers), body=body, certificate=shown
            )
            server.seen.append(request)
            headers, text, status = answer(request)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(text)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(100)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.url = [], f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Authority(oauth2.RequestValidator):
    """One client and its tokens, for oauthlib to speak the protocol with."""

    def __init__(self, login="basic"):
        self.login, self.issued, self.revoked = login, [], set()
        # Longer than what is kept of an answer, as a JWT often is.
        self.server = oauth2.BackendApplicationServer(self, lambda _: f"{len(self.issued)}{'t' * 1500}", 3600)

    def authenticate_client(self, request):
        given = [request.client_id, request.client_secret]
        if self.login == "basic":
            pair = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
            given = [unquote_plus(each) for each in pair.split(":")]
        request.client = SimpleNamespace(client_id=given[0])
        return given == ["xtimer", SECRET]

    def validate_grant_type(self, *arguments):
        return True

    def validate_scopes(self, client_id, scopes, *arguments):
        return scopes == ["orders", "refunds"]

    def save_bearer_token(self, token, request):
        self.issued.append(token["access_token"])

    def validate_bearer_token(self, token, scopes, request):
        return token in self.issued and token not in self.revoked

    def answer(self, request):
        uri = f"https://authority{request.path}"
        if request.path == "/token":
            return self.server.create_token_response(uri, "POST", request.body, request.headers)
        valid, _ = self.server.verify_request(uri, "POST", None, request.headers)
        return {}, request.headers["Authorization"], 200 if valid else 401


def login(url, **fields):
    client = {"client_id": "xtimer", "client_secret": SECRET, "scope": "orders  refunds"}
    return {"token_url": f"{url}/token", **client, **fields}


def ok(request):
    return {}, "", 200


def send(kind, app="shop", **fields):
    return kind.send(call_to(None, app, endpoint="orders", **fields))


def outcome(**fields):
    return with_target(lambda kind: send(kind, **fields))


@pytest.fixture
def put(api, names, monkeypatch):
    """Sets the endpoint, and reads it for the target, whose thread cannot see the test's transaction."""
    read, rows = endpoints._read, {}
    monkeypatch.setattr(endpoints, "_read", lambda app, names: rows[app])

    def put(caller=api, **fields):
        response = caller.put("/endpoints/orders", fields)
        assert response.status_code in (200, 201), response.json()
        rows[caller.app.name] = read(caller.app.name, ["orders"])

    return put


@pytest.fixture
def ca(tmp_path, settings):
    made = PrivateCa(tmp_path)
    settings.CALLBACK_CA_FILE = str(made.path)
    return made


@pytest.fixture
def seconds(monkeypatch):
    """The clock by which tokens age, which the test sets."""
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: clock.now, time=time.time))
    return clock


def issuing(**fields):
    numbers = count()
    return lambda request: (
        {},
        json.dumps({"access_token": f"t{next(numbers)}", "expires_in": 86400, **fields}),
        200,
    )


def at_each(seconds, times, **fields):
    """The outcomes of a call at each of these times."""

    async def calls(kind):
        outcomes = []
        for now in times:
            seconds.now = now
            outcomes.append(await send(kind, **fields))
        return outcomes

    return with_target(calls)


def demanding(ca, mode=ssl.CERT_REQUIRED):
    context = ca.server()
    context.verify_mode = mode
    context.load_verify_locations(ca.path)
    return context


@pytest.mark.parametrize(
    ("own", "path", "sent"),
    [
        ("", None, "/"),
        ("/api/", "cancel", "/api/cancel"),
        ("/api?v=2", "/取 消?a=/../", "/api/%E5%8F%96%20%E6%B6%88?v=2&a=/../"),
        ("/api/", "?a=1", "/api/?a=1"),
        ("", "@other:1/", "/@other:1/"),
    ],
)
def test_a_call_has_the_endpoints_address_and_headers_with_its_own(put, own, path, sent):
    with serving(lambda request: ({}, request.headers["X-Key"], 200)) as server:
        put(url=server.url + own, headers={"X-Key": "s3cret-key", "X-Tenant": "any"})
        assert outcome(path=path, headers={"x-tenant": "acme"}).response == MASK
    [request] = server.seen
    assert (request.path, request.headers["X-Key"], request.headers["x-tenant"]) == (
        sent,
        "s3cret-key",
        "acme",
    )
    assert "X-Tenant" not in request.headers


def test_a_server_that_demands_a_certificate_gets_the_endpoints_and_only_on_its_calls(put, ca, tmp_path):
    (tmp_path / "other").mkdir()
    with serving(ok, demanding(ca)) as server:
        put(url=server.url, client_certificate=ca.client())
        put(LocalApi("plain"), url=server.url)
        put(LocalApi("foreign"), url=server.url, client_certificate=PrivateCa(tmp_path / "other").client())

        async def each_app(kind):
            return [await send(kind, app) for app in ("shop", "plain", "foreign")]

        shop, plain, foreign = with_target(each_app)
    assert (shop.error, [each.certificate["subject"] for each in server.seen]) == (
        "",
        [((("commonName", "xtimer"),),)],
    )
    assert "client certificate" in plain.error
    assert foreign.error


def test_a_redirect_carries_no_credential_to_another_origin(put, ca):
    authority = Authority()
    with ExitStack() as stack:
        token_server = stack.enter_context(serving(authority.answer))
        elsewhere = stack.enter_context(serving(ok, demanding(ca, ssl.CERT_OPTIONAL)))
        onward = {"/": "/moved", "/moved": elsewhere.url}
        first = stack.enter_context(serving(lambda r: ({"Location": onward[r.path]}, "", 307), demanding(ca)))
        put(
            url=first.url,
            headers={"X-Key": "k"},
            client_certificate=ca.client(),
            oauth2=login(token_server.url),
        )
        assert outcome(follow_redirects=True).status_code == 200
    credentials = [
        (bool(each.certificate), "X-Key" in each.headers, "Authorization" in each.headers)
        for each in (*first.seen, *elsewhere.seen)
    ]
    assert credentials == [(True, True, True), (True, True, True), (False, False, False)]


@pytest.mark.parametrize("takes", ["basic", "body"])
def test_many_calls_share_one_token_until_it_is_rejected(put, takes):
    authority = Authority(takes)

    async def calls(kind):
        burst = await asyncio.gather(*(send(kind) for _ in range(20)))
        assert {(each.error, each.response) for each in burst} == {("", MASK)}
        assert len(authority.issued) == 1
        authority.revoked.update(authority.issued)
        return [(await send(kind)).status_code for _ in range(3)]

    with serving(authority.answer) as server:
        put(url=server.url, oauth2=login(server.url))
        assert with_target(calls) == [401, 200, 200]
    assert len(authority.issued) == 2


def test_a_token_is_renewed_early_and_serves_on_while_its_server_fails(put, seconds):
    authority, down = Authority(), []

    async def at(kind, now):
        seconds.now = now
        sent = await send(kind)
        await (await kind._endpoints.get("shop", "orders")).tokens._fetch
        return sent.error or server.seen[-1].headers["Authorization"][7]

    async def calls(kind):
        assert [await at(kind, now) for now in (1, 3500, 3550, 3551)] == ["0", "0", "0", "1"]
        down.append(True)
        return [await at(kind, now) for now in (7100, 7101, 7150)]

    token_server = serving(lambda request: ({}, "", 503) if down else authority.answer(request))
    with token_server as issuer, serving(authority.answer) as server:
        put(url=server.url, oauth2=login(issuer.url))
        failure = f"The token server gave no token. {issuer.url[7:]} answered 503."
        assert with_target(calls) == ["1", "1", failure]


def test_a_token_that_cannot_be_had_fails_the_attempt_in_words(put, names, settings):
    def error(token_url, timeout=10, **fields):
        put(url=receiver.url, oauth2=login(token_url, **fields))
        failed = outcome(timeout=timeout)
        assert (failed.status_code, failed.may_have_acted, receiver.seen) == (None, False, [])
        return failed.error

    with serving(ok) as receiver:
        with serving(Authority().answer) as server:
            assert error(server.url, client_secret="wrong").endswith("answered 401 (invalid_client).")
            assert error(server.url, scope="all").endswith("answered 400 (invalid_scope).")
        assert "Could not connect" in error(server.url)
        for body in ("<html>", json.dumps({"access_token": "a\r\nX-Evil: b"})):
            with serving(lambda request, body=body: ({}, body, 200)) as server:
                assert "usable access_token" in error(server.url)
        with serving(lambda request: ({"Location": receiver.url}, "", 307)) as server:
            assert error(server.url).endswith("answered 307.")
        with serving(lambda request: time.sleep(1) or ok(request)) as server:
            assert error(server.url, timeout=0.05).endswith("within 50ms.")
        with serving(ok) as server:
            names.update(login=["127.0.0.1"], orders=["127.0.0.1"])
            settings.CALLBACK_NETWORKS = Networks.parse("127.0.0.2/32")
            put(
                url=f"http://orders:{receiver.server_port}",
                oauth2=login(f"http://login:{server.server_port}"),
            )
            assert "XTIMER_CALLBACK_NETWORKS" in outcome().error
            assert server.seen == []


@pytest.mark.parametrize("status", [401, 403])
def test_a_fresh_token_that_is_refused_starts_a_growing_pause(put, seconds, status):
    asked, issue = [], issuing()
    token_server = serving(lambda request: asked.append(seconds.now) or issue(request))
    with token_server as issuer, serving(lambda request: ({}, "", status)) as server:
        put(url=server.url, oauth2=login(issuer.url))
        outcomes = at_each(seconds, [*(1 + n / 2 for n in range(60)), *range(100, 4000, 100)])

    assert {each.status_code for each in outcomes} == {status}
    assert asked[:6] == [1, 1.5, 2.5, 4.5, 8.5, 16.5]
    assert (len(asked), asked[-1] - asked[-2]) == (16, 600)


@pytest.mark.parametrize("status", [401, 403])
def test_a_token_that_dies_after_it_has_served_is_replaced_at_once_each_time(put, seconds, status):
    def answer(request):
        is_current = request.headers["Authorization"] == f"Bearer t{seconds.now // 60:.0f}"
        return {}, "", 200 if is_current else status

    with serving(issuing()) as issuer, serving(answer) as server:
        put(url=server.url, oauth2=login(issuer.url))
        outcomes = at_each(seconds, [1, *(minute * 60 for minute in range(1, 9) for _ in range(2))])

    assert [each.status_code for each in outcomes] == [200, *[status, 200] * 8]


def test_a_forbidden_path_costs_few_tokens_and_stops_no_other_path(put, seconds):
    issue = issuing()

    async def calls(kind):
        statuses = set()
        for now in range(1, 40):
            seconds.now = now
            statuses.add(tuple([(await send(kind, path=path)).status_code for path in ("/ok", "/no")]))
        return statuses

    token_server = serving(lambda r: issue(r) if seconds.now < 10 else ({"Retry-After": 600}, "", 429))
    with token_server as issuer, serving(lambda r: ({}, "", 200 if r.path == "/ok" else 403)) as server:
        put(url=server.url, oauth2=login(issuer.url))
        assert with_target(calls) == {(200, 403)}
    assert len(issuer.seen) == 6


@pytest.mark.parametrize("status", [429, 503, 403])
def test_the_token_servers_retry_after_is_obeyed_and_passed_on_to_the_retry(put, seconds, status):
    issue = issuing()
    token_server = serving(lambda r: issue(r) if seconds.now > 1 else ({"Retry-After": 600}, "", status))
    with token_server as issuer, serving(ok) as server:
        put(url=server.url, oauth2=login(issuer.url))
        outcomes = at_each(seconds, [1, 2, 600, 601])

    assert [each.retry_after for each in outcomes] == [600_000, 599_000, 1000, None]
    assert (outcomes[-1].error, len(issuer.seen)) == ("", 2)


@pytest.mark.parametrize(("status", "requests"), [(429, 6), (503, 20)])
def test_a_token_server_that_refuses_is_asked_less_and_less_often(put, seconds, status, requests):
    with serving(lambda request: ({}, "", status)) as issuer:
        put(url=issuer.url, oauth2=login(issuer.url))
        at_each(seconds, range(1, 21))

    assert len(issuer.seen) == requests


def test_params_go_into_the_form_and_apigees_token_type_is_bearer(put):
    params = {"audience": "https://orders/?a=1&b=订"}
    with serving(issuing(token_type="BearerToken")) as issuer, serving(ok) as server:
        put(url=server.url, oauth2=login(issuer.url))
        assert outcome().error == ""
        put(url=server.url, oauth2=login(issuer.url, params=params, scope=None))
        assert outcome().error == ""

    assert dict(parse_qsl(issuer.seen[1].body)) == {"grant_type": "client_credentials", **params}
    assert server.seen[0].headers["Authorization"] == "Bearer t0"


def test_a_certificate_alone_logs_in(put, ca):
    with serving(issuing(), demanding(ca)) as issuer, serving(ok) as server:
        put(
            url=server.url,
            client_certificate=ca.client(),
            oauth2=login(issuer.url, client_secret=None, scope=None),
        )
        assert outcome().error == ""

    [request] = issuer.seen
    assert (request.body, bool(request.certificate)) == (
        "grant_type=client_credentials&client_id=xtimer",
        True,
    )
    assert "Authorization" not in request.headers


def test_an_endpoints_accept_encoding_does_not_spoil_a_timers_expect(put, receiver):
    receiver.handlers["/"] = compressing
    put(url=receiver.url, headers={"Accept-Encoding": "gzip"})

    assert outcome(expect={"json": {"code": 0}}).error == ""


def test_apache_gets_the_certificate_that_it_demands_for_one_path(put, ca):
    ca.server()
    port, php = free_port(), '<?php echo $_SERVER["SSL_PROTOCOL"], " ", $_SERVER["SSL_CLIENT_VERIFY"];'
    settings = (
        *(f"Listen {HOST}:{port}", f"<VirtualHost {HOST}:{port}>", "SSLEngine on", "SSLOptions +StdEnvVars"),
        *(f"SSLCertificateFile {ca.directory}/server.pem", f"SSLCACertificateFile {ca.path}"),
        *("<Location /require>", "SSLVerifyClient require", "</Location>"),
        *("<Location /optional>", "SSLVerifyClient optional", "</Location>", "</VirtualHost>"),
    )

    async def calls(kind):
        made = [("shop", "require"), ("shop", "require"), ("plain", "optional"), ("plain", "require")]
        return [await send(kind, app, path=f"/{path}/", json={"order": 1}) for app, path in made]

    with or_skip(lambda: Apache({"require/index.php": php, "optional/index.php": php}, *settings)):
        put(url=f"https://{HOST}:{port}", client_certificate=ca.client())
        put(LocalApi("plain"), url=f"https://{HOST}:{port}")
        *admitted, refused = with_target(calls)

    assert [each.error or each.response for each in admitted] == [*["TLSv1.3 SUCCESS"] * 2, "TLSv1.3 NONE"]
    assert ("demands a client certificate" in refused.error, refused.may_have_acted) == (True, False)


def test_a_running_service_follows_a_change_within_a_second(embedded):
    """The executions are planned, and read by the worker, before the change."""
    authority = Authority()
    with serving(ok) as old, serving(authority.answer) as new, closing(embedded.create_app("moving")) as api:
        api.put("/endpoints/orders", json={"url": old.url}).raise_for_status()
        timer = {"schedule": {"every": 1}, "target": {"endpoint": "orders", "path": "/cancel"}}
        api.put("/timers/a", json=timer).raise_for_status()
        wait_for(lambda: old.seen)
        api.put("/endpoints/orders", json={"url": new.url, "oauth2": login(new.url)}).raise_for_status()
        changed = time.time()
        wait_for(lambda: sum(each.path == "/cancel" for each in new.seen) >= 2)
        api.delete("/timers/a")
    assert max(int(each.headers["webhook-timestamp"]) for each in old.seen) < changed + 1
    assert len(authority.issued) == 1
