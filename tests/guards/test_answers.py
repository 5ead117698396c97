"""`expect`, `follow_redirects`, long answers and URLs."""

import asyncio
import time
from dataclasses import replace
from urllib.parse import quote

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from callbacks.networks import Networks
from callbacks.targets.http.pool import Pool
from rig.receiver import Receiver
from tests.api.support import refusal, target
from tests.guards.support import PrivateCa, call_to, raw_receiver, send, with_target
from tests.guards.test_receivers import OK, answered, dripping, reset
from timers.models import Timer
from timers.targets import Shortage

pytestmark = [pytest.mark.usefixtures("names"), pytest.mark.timeout(120)]

MIB = 1 << 20
CODE = {"json": {"code": 0}}


def whole(body, charset="utf-8"):
    head = f"Content-Type: text/plain; charset={charset}\r\nContent-Length: {len(body)}\r\n\r\n"
    return OK + head.encode() + body


@pytest.mark.parametrize(
    ("expect", "answer", "unmet"),
    [
        (CODE, whole(b' {"msg": "ok", "code": 0}\n'), ""),
        (CODE, whole(b'\xef\xbb\xbf{"code": 0.0}'), ""),
        (CODE, whole(b'{"list": "' + b"x" * 900_000 + b'", "code": 0}'), ""),
        (CODE, OK + b'\r\n{"code": 0}', ""),
        (CODE, whole(b'{"code": false}'), 'its "code" is false, not 0'),
        (CODE, whole(b'{"code": "0"}'), 'its "code" is "0", not 0'),
        (CODE, whole(b'{"data": {"code": 0}}'), 'its JSON has no "code"'),
        (CODE, whole(b"[0]"), "its JSON is not an object"),
        (CODE, whole(b""), "its body is not JSON"),
        (CODE, whole(b"[" * 100_000), "its body is not JSON"),
        (CODE, whole(b'{"code": 0}' + b" " * MIB), "over 1 MiB"),
        (CODE, whole(b'{"code": 0} ')[:-1], "cut off"),
        ({"json": {"a": [{"b": True}]}}, whole(b'{"a": [{"b": 1}]}'), 'its "a" is'),
        ({"json": {"a": None}}, whole(b"{}"), 'no "a"'),
        ({"json": {"msg": "成功"}}, whole('{"msg": "成功"}'.encode("gbk"), "gb2312"), ""),
        ({"text": "成功"}, whole("已成功".encode("gbk"), '"GBK"'), ""),
        ({"text": "DONE"}, whole(b"x" * (MIB - 4) + b"DONE" + b"x" * MIB), ""),
        ({"text": "DONE"}, whole(b"x" * (MIB - 3) + b"DONE"), 'first 1 MiB does not contain "DONE"'),
        ({"text": "DONE"}, OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nDO\r\n2\r\nNE\r\n0\r\n\r\n", ""),
        ({"text": "DONE"}, OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\nDONE\r\n", "cut off"),
        ({"text": "DONE", **CODE}, whole(b'{"code": 0}'), 'body does not contain "DONE"'),
    ],
    ids=lambda value: str(value[-20:] if isinstance(value, bytes) else value),
)
def test_a_2xx_must_also_meet_what_is_expected(expect, answer, unmet):
    with raw_receiver(answered(answer)) as url:
        outcome = send(url, expect=expect, timeout=60)

    assert (outcome.status_code, bool(outcome.error)) == (200, bool(unmet))
    assert unmet in outcome.error


@pytest.mark.parametrize(
    ("answer", "how"),
    [
        (dripping(OK + b"\r\n"), "when the timeout passed"),
        (answered(whole(b"cut off")[:-1]), "was closed"),
        (lambda peer: (peer.sendall(OK + b"\r\nhalf"), time.sleep(0.2), reset(peer)), "broke"),
        (answered(OK + b"Transfer-Encoding: chunked\r\n\r\nno chunk"), "not valid HTTP"),
    ],
)
def test_a_2xx_that_is_cut_off_fails_unless_only_the_status_is_asked_for(answer, how):
    with raw_receiver(answer) as url:
        plain, lenient = send(url, timeout=1), send(url, timeout=1, expect={"complete": False})

    assert (how in plain.error, plain.status_code) == (True, 200)
    assert (lenient.error, lenient.note) == ("", plain.error)


@pytest.mark.parametrize(
    ("status", "fields", "waits"),
    [
        (202, {"complete_within": 60}, True),
        (202, {"complete_within": 60, "expect": {"complete": True}}, False),
        (202, {"complete_within": 60, "expect": {"text": "a"}}, False),
        (202, {}, False),
        (200, {"complete_within": 60}, False),
    ],
)
def test_a_long_jobs_report_decides_although_its_202_is_cut_off(status, fields, waits):
    with raw_receiver(answered(b"HTTP/1.1 %d OK\r\nContent-Length: 9\r\n\r\na" % status)) as url:
        outcome = send(url, **fields)

    assert (outcome.wait_for_report, "cut off" in outcome.error) == (
        (60_000, False) if waits else (None, True)
    )


def compressing(call):
    response = web.json_response({"code": 0})
    response.enable_compression()  # if the request allows it
    return response


@pytest.mark.parametrize("accepted", ["gzip", "identity, BR;q=0.5", "*"])
def test_expecting_a_body_that_may_come_compressed_is_refused(api, accepted):
    headers = {"accept-encoding": accepted}
    api.put("/endpoints/orders", {"url": "http://orders/"})
    shown = api.put("/timers/a", target(headers=headers, expect={"complete": False})).json()["target"]

    for given in (
        target(headers=headers, expect=CODE),
        target(url=None, endpoint="orders", headers=headers, expect={"text": "DONE"}),
        target(**shown | {"expect": CODE}),  # with the header's value masked
    ):
        assert refusal(api.put("/timers/a", given))[0] == "target.headers.accept-encoding"


@pytest.mark.parametrize("accepted", ["Identity", "", "gzip; q=0, identity;q=1"])
def test_expect_may_stand_beside_a_header_that_declines_compression(api, accepted):
    assert api.put("/timers/a", target(headers={"Accept-Encoding": accepted}, expect=CODE)).status_code == 201


def test_a_timer_stored_with_expect_and_compression_succeeds_and_stays_editable(api, receiver):
    receiver.handlers["/"] = compressing
    fields = {"headers": {"accept-encoding": "gzip"}}
    shown = api.put("/timers/a", target(**fields)).json()["target"] | {"expect": CODE}
    Timer.objects.update(target=shown)

    assert send(receiver.url, expect=CODE, **fields).error == ""
    assert send(receiver.url, **fields).response.startswith("\x1f")
    assert api.patch("/timers/a", {"target": shown | {"timeout": 5}}).json()["target"]["timeout"] == 5


@pytest.mark.parametrize(
    ("traceparent", "headers", "sent"),
    [
        ("00-ours", {}, ["00-ours", "shop=1"]),
        (None, {}, [None, None]),
        ("00-ours", {"TraceParent": "00-own"}, ["00-own", None]),
        ("00-ours", {"TraceState": "own=1"}, ["00-ours", "own=1"]),
    ],
)
def test_tracestate_goes_only_with_the_traceparent_that_it_came_with(receiver, traceparent, headers, sent):
    call = replace(call_to(receiver.url, headers=headers), traceparent=traceparent, tracestate="shop=1")

    with_target(lambda kind: kind.send(call))

    assert [receiver.calls[0].headers.get(name) for name in ("traceparent", "tracestate")] == sent


@pytest.mark.parametrize("length", [b"", b"Content-Length: 900004\r\n"])
def test_a_long_answer_over_tls_is_whole_although_the_receiver_closes_first(tmp_path, settings, length):
    ca = PrivateCa(tmp_path)
    settings.CALLBACK_CA_FILE = str(ca.path)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK + length + b"\r\n" + b"x" * 900_000 + b"DONE")
        writer.close()

    async def calls(kind):
        server = await asyncio.start_server(answer, "127.0.0.1", 0, ssl=ca.server())
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return await asyncio.gather(
            *(kind.send(call_to(url, expect={"text": "DONE"}, timeout=60)) for _ in range(8))
        )

    assert {outcome.error for outcome in with_target(calls)} == {""}


def test_a_kept_connection_that_proves_dead_is_replaced_once():
    requests = []

    def answers_once(peer):
        requests.append("new")
        if len(requests) == 1:
            peer.sendall(whole(b""))
            requests.append(peer.recv(65536) and "kept")

    with raw_receiver(answers_once) as url:
        assert "closed the connection before answering" in send(url, times=2).error

    assert requests == ["new", "kept", "new"]


def redirect(to, status=307):
    return f"/?status={status}&header=Location:{quote(to, safe='')}"


def test_a_redirect_to_another_origin_is_signed_and_gets_no_secret(receiver):
    headers = {"X-Token": "secret", "Content-Type": "application/x-www-form-urlencoded"}
    with Receiver() as other:
        url = receiver.url.replace("//", "//user:password@") + redirect(redirect(other.url))
        assert send(url, headers=headers, body="a=1", follow_redirects=True).error == ""

    own = [
        [name in call.headers for name in ("X-Token", "Authorization")]
        for call in receiver.calls + other.calls
    ]
    assert own == [[True, True], [True, True], [False, False]]
    [last] = other.calls
    assert (last.body, last.headers["Content-Type"], last.attempt) == (b"a=1", headers["Content-Type"], 1)
    assert last.headers["webhook-signature"] == receiver.calls[0].headers["webhook-signature"]


@pytest.mark.parametrize("body", [None, "a=1"])
def test_the_standard_library_verifies_a_body_that_is_not_json_as_the_manual_says(receiver, body):
    call = call_to(receiver.url + redirect("/", 302), body=body, follow_redirects=True)
    call.started_at = int(time.time() * 1000)

    with_target(lambda kind: kind.send(call))

    assert [each.body for each in receiver.calls] == [(body or "").encode(), b""]
    for each in receiver.calls:
        Webhook(call.signing_secrets[0]).verify(each.body, dict(each.headers), json_parse=False)


def test_the_guard_checks_each_hop(receiver, settings):
    settings.CALLBACK_NETWORKS = Networks.parse("127.0.0.2")
    with Receiver("127.0.0.2") as allowed:
        outcome = send(allowed.url + redirect(receiver.url), follow_redirects=True)

    assert "redirected the call. Not called: 127.0.0.1" in outcome.error
    assert receiver.calls == []


@pytest.mark.parametrize(
    ("location", "words", "calls"),
    [("/", "at most 5 redirects", 6), ("ftp://127.0.0.1/", "valid http", 1), ("http://[", "valid http", 1)],
)
def test_a_redirect_that_leads_nowhere_fails(receiver, location, words, calls):
    receiver.handlers["/"] = lambda call: web.Response(status=302, headers={"Location": location})

    assert words in send(receiver.url, follow_redirects=True).error
    assert len(receiver.calls) == calls


def test_an_error_that_quotes_the_receiver_hides_secrets(receiver):
    headers = {"X-Token": "token-123456"}
    moved = send(receiver.url + redirect("http://u:password@127.0.0.1/?token-123456"), headers=headers)
    unmet = send(receiver.url + '/?body={"code":"token-123456"}', headers=headers, expect=CODE)

    assert moved.error.endswith("Location: http://u:********@127.0.0.1/?********")
    assert 'is "********"' in unmet.error


def test_each_url_that_is_tried_is_named_without_its_password(receiver):
    host = receiver.url.removeprefix("http://")

    outcome = send([f"http://u:password@{host}/?status=500", f"http://{host}/", f"http://{host}/unused"])

    assert outcome.error == ""
    assert outcome.tried == (
        (host, f"http://u:********@{host}/?status=500", 500, f"{host} answered 500."),
        (host, f"http://{host}/", 200, ""),
    )


def test_a_shortage_after_the_first_call_is_waited_out(receiver, monkeypatch):
    lacking, get = iter([False, True, True, False]), Pool.get

    async def sometimes(*args):
        if next(lacking):
            raise Shortage
        return await get(*args)

    monkeypatch.setattr(Pool, "get", sometimes)

    outcome = send([f"{receiver.url}/?status=500&header=Connection:close", receiver.url])

    assert (
        [each.status_code for each in outcome.tried] == [call.status for call in receiver.calls] == [500, 200]
    )


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"expect": {"json": {"ok": False}, "text": "1"}}, {"expect": {"json": {"ok": False}, "text": "1"}}),
        (
            {"expect": {"complete": True}, "follow_redirects": "yes"},
            {"expect": {"complete": True}, "follow_redirects": True},
        ),
        ({"expect": {"complete": False}, "follow_redirects": False}, {"expect": {"complete": False}}),
        ({"expect": {"complete": None}}, {}),
        ({"expect": None, "follow_redirects": None}, {}),
    ],
)
def test_the_fields_are_stored_only_if_they_say_something(api, given, stored):
    shown = api.put("/timers/a", target(**given)).json()["target"]

    assert {key: shown[key] for key in given if key in shown} == stored


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"expect": "DONE"}, "target.expect"),
        ({"expect": {"code": 200}}, "target.expect.code"),
        ({"expect": {"json": [1]}}, "target.expect.json"),
        ({"expect": {"text": ""}}, "target.expect.text"),
        ({"expect": {"text": "x" * 1001}}, "target.expect.text"),
        ({"expect": {"text": "a", "complete": False}}, "target.expect.complete"),
        ({"expect": {"text": "a"}, "method": "HEAD"}, "target.expect"),
        ({"follow_redirects": 3}, "target.follow_redirects"),
    ],
)
def test_a_wrong_field_is_refused_by_name(api, fields, attr):
    assert refusal(api.put("/timers/a", target(**fields)))[0].startswith(attr)


def test_a_new_url_is_saved_and_sent_as_rfc_3986_asks(api, receiver):
    typed = f"{receiver.url}/a|b^%2f?ids[]=1&q={{`\\}}&sale=5%&kept=%5b+订"

    first, again = (api.put("/timers/a", target(url=typed)).json() for _ in range(2))
    send(first["target"]["url"])

    assert (
        receiver.calls[0].raw_path == "/a%7Cb%5E%2f?ids%5B%5D=1&q=%7B%60%5C%7D&sale=5%25&kept=%5b+%E8%AE%A2"
    )
    assert again["target"] == first["target"]
    assert api.put("/timers/a", target(url="http://[::1]/[")).json()["target"]["url"] == "http://[::1]/%5B"


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("“http://shop.test/”", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("http://shop.test/?a=\u2019", "U+2019"),
        ("http://shop.test/job\u200b", "U+200B ZERO WIDTH SPACE"),
        ("http://sh\u00adop.test/", "U+00AD"),
        ("\ufeffhttp://shop.test/", "U+FEFF"),
        ("http://shop.test/a\u00a0b", "U+00A0"),
    ],
)
def test_a_pasted_character_is_refused_by_name(api, url, named):
    attr, detail = refusal(api.put("/timers/a", target(url=url)))

    assert attr == "target.url"
    assert named in detail


def test_a_stored_url_keeps_its_bytes_through_an_edit(api):
    url = "http://shop.test/“a”\u200b?ids[]=1"
    shown = api.put("/timers/a", target()).json()
    Timer.objects.update(target={**shown["target"], "url": url})

    edited = api.patch("/timers/a", {"target": {**api.get("/timers/a").json()["target"], "timeout": 5}})

    assert edited.json()["target"] == {**shown["target"], "url": url, "timeout": 5}


@pytest.mark.parametrize(
    ("before", "timeout", "query", "error"),
    [(1, 60, "delay=1.3", ""), (60, 0.2, "hang=1", "within 200ms"), (1, 1.4, "hang=1", "within 1s400ms")],
)
def test_each_call_on_a_kept_connection_has_its_own_timeout(receiver, before, timeout, query, error):
    async def one_after_the_other(kind):
        await kind.send(call_to(receiver.url, timeout=before))
        began = time.monotonic()
        return await kind.send(call_to(f"{receiver.url}/?{query}", timeout=timeout)), time.monotonic() - began

    outcome, seconds = with_target(one_after_the_other)

    assert error in outcome.error and bool(outcome.error) == bool(error)
    assert not error or timeout - 0.01 <= seconds < 50
