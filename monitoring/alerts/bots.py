"""The group bots of DingTalk, WeCom, Feishu and Lark.

They refuse a message with status 200 and a code in the body. apprise reads their addresses, but it takes
most such refusals for successes and cannot sign for Feishu, so the requests are made here.
"""

import base64
import hmac
import json
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from monitoring.alerts.messages import Message, fitted, plain

log = logging.getLogger(__name__)


class Post(NamedTuple):
    url: str
    body: dict[str, Any]
    query: dict[str, str] | None = None


class Bot(NamedTuple):
    # Given apprise's reading of the address, the address itself and the text.
    post: Callable[[Any, str, str], Post]
    most_bytes: int
    code_field: str
    reason_field: str


def _signature(key: str, text: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), text.encode(), "sha256")).decode()


def _dingtalk(service: Any, address: str, text: str) -> Post:
    body = {"msgtype": "text", "text": {"content": text}, "at": {"atMobiles": service.targets}}
    stamp, secret = str(int(time.time() * 1000)), service.secret
    signed = {"timestamp": stamp, "sign": _signature(secret, f"{stamp}\n{secret}")} if secret else None
    return Post(service.notify_url.format(token=service.token), body, signed)


def _wecom(service: Any, address: str, text: str) -> Post:
    return Post(service.notify_url.format(key=service.key), {"msgtype": "text", "text": {"content": text}})


def _feishu(service: Any, address: str, text: str) -> Post:
    body: dict[str, Any] = {"msg_type": "text", "content": {"text": text}}
    parts, stamp = urlsplit(address), str(int(time.time()))
    if secret := parse_qs(parts.query).get("secret", [unquote(parts.username or "")])[0]:
        body |= {"timestamp": stamp, "sign": _signature(f"{stamp}\n{secret}", "")}
    return Post(service.notify_url.removesuffix("{token}/") + service.token, body)


# By apprise's name. DingTalk and Feishu take a request of 20 kB, in which JSON may double the text.
BOTS = {
    "dingtalk": Bot(_dingtalk, 9000, "errcode", "errmsg"),
    "wecombot": Bot(_wecom, 2048, "errcode", "errmsg"),
    "feishu": Bot(_feishu, 9000, "code", "msg"),
    "lark": Bot(_feishu, 9000, "code", "msg"),
}


def of(service: Any) -> Bot | None:
    return BOTS.get(str(service.secure_protocol)) if service is not None else None


def token(service: Any) -> str:
    return getattr(service, "token", None) or service.key


def send(bot: Bot, service: Any, address: str, message: Message) -> bool:
    import requests  # on first use, like apprise

    message = fitted(message, bot.most_bytes)
    post = bot.post(service, address, f"{message.title}\n{message.body}")
    try:
        response = requests.post(
            post.url,
            params=post.query,
            data=json.dumps(post.body, ensure_ascii=False).encode(),
            headers={"Content-Type": "application/json; charset=utf-8"},
            verify=service.verify_certificate,
            timeout=service.request_timeout,
        )
        answer = json.loads(response.content)
        code = answer[bot.code_field]
    except (requests.RequestException, ValueError, LookupError, TypeError):
        return False  # the error's text holds the URL, and so the token
    if code != 0:
        reason = plain(f"{code}, {answer.get(bot.reason_field)}".replace(token(service), "…"))
        log.warning("%s://… refused an alert: %s", service.secure_protocol, reason)
    return code == 0 and response.status_code == 200
