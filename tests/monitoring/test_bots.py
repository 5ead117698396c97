"""Alerts to chat services, which are mocks that answer as their documentation says."""

import base64
import hashlib
import hmac
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from monitoring.alerts import channels, messages
from monitoring.alerts.messages import FAILURE, Message
from monitoring.models import Notice
from tests.monitoring.conftest import address
from tests.monitoring.test_alerts import NOW, ONCE, fail
from tests.stepping import ERROR, LocalApi
from timers.store.accounts import apps

ALERT = Message(FAILURE, "订单 failed", "Why.")
SECRET = "SEC0a1b"
PATHS = {
    "dingtalk": "/oapi.dingtalk.com/robot/send",
    "wecombot": "/qyapi.weixin.qq.com/cgi-bin/webhook/send",
    "feishu": "/open.feishu.cn/open-apis/bot/v2/hook/t0ken",
    "lark": "/open.larksuite.com/open-apis/bot/v2/hook/t0ken",
}


def signed(key, text):
    return base64.b64encode(hmac.new(key.encode(), text.encode(), hashlib.sha256).digest()).decode()


class Chat:
    """Every request that `requests` makes comes here instead, with its host as the start of the path."""

    def __init__(self, receiver, monkeypatch):
        self.shown, self.secret, self.refusal = [], None, 0
        send = requests.adapters.HTTPAdapter.send

        def to_the_mock(adapter, request, **options):
            request.url = f"{receiver.url}/{request.url.partition('://')[2]}"
            return send(adapter, request, **{**options, "proxies": {}})

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_the_mock)
        answers = (self.dingtalk, self.wecom, self.feishu, self.feishu)
        receiver.handlers.update(zip(PATHS.values(), answers, strict=True))
        receiver.handlers[PATHS["feishu"] + "/"] = self.feishu

    def answer(self, text, code, fields=("errcode", "errmsg")):
        if not (code := code or self.refusal):
            self.shown.append(text)
        return web.json_response(dict(zip(fields, (code, "t0ken refused" if code else "ok"), strict=True)))

    def dingtalk(self, call):
        query = {name: value for name, [value] in parse_qs(urlsplit(call.raw_path).query).items()}
        stamp = query.get("timestamp", "0")
        fresh = abs(int(stamp) / 1000 - time.time()) < 3600
        bad = self.secret and not (
            fresh and query.get("sign") == signed(self.secret, f"{stamp}\n{self.secret}")
        )
        assert query["access_token"] == "t0ken" and len(call.body) <= 20_000
        return self.answer(call.json()["text"]["content"], 310000 if bad else 0)

    def wecom(self, call):
        text = call.json()["text"]["content"]
        assert call.raw_path.endswith("?key=t0ken")
        return self.answer(text, 40058 if len(text.encode()) > 2048 else 0)

    def feishu(self, call):
        body = call.json()
        stamp = body.get("timestamp", "0")
        fresh = abs(int(stamp) - time.time()) < 3600
        bad = self.secret and not (fresh and body.get("sign") == signed(f"{stamp}\n{self.secret}", ""))
        assert len(call.body) <= 20_000
        return self.answer(body["content"]["text"], 19021 if bad else 0, ("code", "msg"))


@pytest.fixture
def chat(receiver, monkeypatch):
    return Chat(receiver, monkeypatch)


@pytest.mark.parametrize("bot", PATHS)
def test_an_alert_refused_with_status_200_is_sent_again(bot, watch, chat, settings, caplog):
    settings.ALERT_URLS = [f"{bot}://t0ken"]
    chat.refusal = 310000
    watch.alive = watch.alive[1:]
    watch.during("20s")
    assert (chat.shown, Notice.objects.count()) == ([], 1)
    assert "310000" in caplog.text and "t0ken" not in caplog.text

    chat.refusal = 0
    watch.during("12s")
    assert [text.splitlines()[0] for text in chat.shown] == ["xtimer: No worker is alive"]
    assert not Notice.objects.exists()


@pytest.mark.parametrize("bot", PATHS)
@pytest.mark.parametrize("body", ["<html>Log in to the proxy</html>", "{}", "[]"])
def test_an_answer_that_is_not_the_services_is_no_delivery(chat, receiver, bot, body):
    receiver.handlers[PATHS[bot]] = lambda call: web.Response(text=body)

    assert not channels.send(f"{bot}://t0ken", ALERT)
    assert len(receiver.calls) == 1


@pytest.mark.parametrize("bot", ["dingtalk", "feishu", "lark"])
@pytest.mark.parametrize("form", ["{}@t0ken", "t0ken?secret={}"])
def test_a_bot_with_a_secret_gets_signed_messages(chat, bot, form):
    chat.secret = SECRET

    assert not channels.send(f"{bot}://t0ken", ALERT)
    assert not channels.send(f"{bot}://{form.format('wrong')}", ALERT)
    assert channels.send(f"{bot}://{form.format(SECRET)}", ALERT)
    assert chat.shown == ["xtimer: 订单 failed\nWhy."]


def test_an_alert_about_twelve_destinations_fits_wecom(api, service, watch, chat, settings):
    settings.ALERT_URLS = ["wecombot://t0ken"]
    for number in range(12):
        fail(api, service, target={"url": f"http://orders-{number}.shop.internal.example.com/"})
    watch.during("20s")

    [text] = chat.shown
    assert "(and 11 more)" in text and "answered 500" in text and "And 2 more" in text
    assert len({line for line in text.splitlines()[1:] if "failed for good" in line}) == 10
    assert text.endswith("https://timers.example/admin/")


@pytest.mark.parametrize("bot", PATHS)
def test_the_longest_alert_fits_every_bot(chat, bot):
    long = Message(FAILURE, "库" * 700, '"' * 900 + "\n" + "存" * 900)

    assert channels.send(f"{bot}://t0ken", messages.combined([long] * 50))


def test_another_services_limit_is_kept_too(chat, receiver):
    long = messages.combined([Message(FAILURE, "A title", "x" * 900)] * 12)

    assert channels.send(f"discord://{'1' * 18}/{'t' * 68}", long)
    assert 1000 < len(receiver.calls[0].json()["content"]) <= 2000


def test_a_service_without_a_limit_gets_the_whole_alert(receiver):
    long = messages.combined([Message(FAILURE, "A title", "x" * 900)] * 12)

    assert channels.send(address(receiver), long)
    assert receiver.calls[0].json()["message"] == long.body


@given(st.text("a库😀", max_size=900), st.lists(st.text("a库😀\n", max_size=400)), st.integers(500, 3000))
def test_any_message_can_be_made_to_fit(title, paragraphs, most):
    message = Message(FAILURE, title * 5, "\n\n".join(paragraphs * 5))
    fitted = messages.fitted(message, most)

    def size(each):
        return len(f"{each.title}\r\n{each.body}".encode())

    assert size(fitted) <= most
    assert (fitted == message) == (size(message) <= most)


def apps_that_fail_together(service, urls):
    for number, url in enumerate(urls):
        api = LocalApi(f"app{number}")
        apps.set_alert_urls(api.actor, [url])
        api.set("t", NOW, retry=ONCE)
    service.fire(ERROR)


@pytest.mark.parametrize(
    ("form", "count", "most_messages"),
    [
        ("dingtalk://t0ken", 25, 1),
        ("wecombot://t0ken", 25, 4),
        ("dingtalk://t0ken/138000000{:02}", 25, 25),  # each mentions somebody else
    ],
)
def test_apps_that_share_a_bot_are_all_told_within_its_limit(
    service, watch, chat, settings, form, count, most_messages
):
    settings.ALERT_URLS = []
    apps_that_fail_together(service, map(form.format, range(count)))

    watch.watchers = watch.watchers[:1]
    watch.during("1m", every="2s")
    assert 0 < len(chat.shown) <= min(most_messages, 20)

    watch.during("1m")
    told = re.findall(
        r"^1 execution of (\w+) failed|^xtimer: 1 execution of (\w+) failed .*0$", "\n".join(chat.shown), re.M
    )
    assert sorted(map("".join, told)) == sorted(f"app{number}" for number in range(count))
    assert len(chat.shown) <= most_messages and not Notice.objects.exists()
