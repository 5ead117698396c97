"""Messages wait in the database until every address has taken them, each address in order."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from django.conf import settings

from monitoring.alerts import channels
from monitoring.alerts.messages import Message, combined
from monitoring.models import Address, Notice
from timers import timing
from timers.models import App
from timers.sealing import seal, unseal
from timers.store import homes

log = logging.getLogger(__name__)

GIVE_UP_AFTER = 3 * 24 * 3600 * 1000
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 30
DELAY_WORTH_SAYING = 60_000


def add(messages: Sequence[Message], now: int) -> None:
    audiences: dict[int | None, list[Message]] = defaultdict(list)
    for message in messages:
        for app_id in {None, message.app_id}:
            audiences[app_id].append(message)
    addresses, notices = _addresses(audiences), []
    for app_id, own in audiences.items():
        if addresses[app_id]:
            level, title, body, _ = combined(own)
            notices.append(Notice(app_id=app_id, created_at=now, level=level, title=title, body=body))
    Notice.objects.bulk_create(notices, batch_size=100)


class Courier:
    """Sends on threads of its own, one message at a time to each address, so that none waits for another."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(16, "Sending an alert")
        self._under_way: dict[str, tuple[object, Future[bool]]] = {}
        # For an address that failed: when to try it again, and how long that wait is.
        self._resting: dict[str, tuple[float, float]] = {}
        # By address, whether it took the latest message. Whoever reads one removes it.
        self.results: dict[str, bool] = {}

    def is_busy(self) -> bool:
        return any(not sending.done() for _, sending in self._under_way.values())

    def deliver(self, url: str, key: object, message: Message) -> bool:
        """Never blocks. Call it again until it says that the message with this key has arrived."""
        if url in self._under_way:
            sent_key, sending = self._under_way[url]
            if not sending.done():
                return False
            del self._under_way[url]
            if self._note(url, not sending.exception() and sending.result()) and sent_key == key:
                return True
        if time.monotonic() >= self._resting.get(url, (0, 0))[0]:
            self._under_way[url] = key, self._threads.submit(channels.send, url, message)
        return False

    def _note(self, url: str, arrived: bool) -> bool:
        self.results[url] = arrived
        _, waited = self._resting.pop(url, (0, 0))
        if not arrived:
            if not waited:
                log.error("An alert to %s was not taken, and is sent again later", channels.describe(url))
            wait = min(max(2 * waited, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
            self._resting[url] = time.monotonic() + wait, wait
        return arrived


def dated(message: Message, created_at: int, now: int) -> Message:
    if now - created_at < DELAY_WORTH_SAYING:
        return message
    return message._replace(
        body=f"Sent late: this is from {timing.format_instant(created_at)}.\n{message.body}"
    )


def _addresses(audiences: Collection[int | None]) -> dict[int | None, list[str]]:
    addresses = defaultdict[int | None, list[str]](list, {None: settings.ALERT_URLS})
    apps = App.objects.filter(pk__in=[pk for pk in audiences if pk])
    for pk, sealed in apps.values_list("pk", "alert_urls"):
        addresses[pk] = [
            url for url in channels.split(unseal(sealed or "")) if url not in settings.ALERT_URLS
        ]
    return addresses


def notes_of(app_id: int) -> dict[str, Address]:
    return {unseal(each.url): each for each in Address.objects.filter(app=app_id)}


def note(app_id: int, url: str, **facts: object) -> None:
    if known := notes_of(app_id).get(url):
        Address.objects.filter(pk=known.pk).update(**facts)
    else:
        Address.objects.create(app_id=app_id, url=seal(url), **facts)


def send(courier: Courier, now: int) -> None:
    """Addresses are read anew each time, so one that is corrected gets what is still waiting."""
    if not (notices := list(Notice.objects.exclude(app__in=homes.elsewhere()).order_by("pk"))):
        return
    addresses = _addresses({notice.app_id for notice in notices})
    behind: set[str] = set()
    for notice in notices:
        waiting = {url for url in addresses[notice.app_id] if channels.digest(url) not in notice.sent_to}
        message = dated(Message(notice.level, notice.title, notice.body), notice.created_at, now)
        arrived = {url for url in waiting - behind if courier.deliver(url, notice.pk, message)}
        behind |= waiting - arrived
        for url in waiting & courier.results.keys():
            taken = courier.results.pop(url)
            if notice.app_id:
                note(notice.app_id, url, tried_at=now, taken=taken)
        if arrived == waiting or now - notice.created_at > GIVE_UP_AFTER:
            notice.delete()
        elif arrived:
            Notice.objects.filter(pk=notice.pk).update(
                sent_to=[*notice.sent_to, *map(channels.digest, arrived)]
            )
