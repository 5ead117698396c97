"""Sending to many addresses at once: they take turns, and each is sent no more than a chat bot allows."""

import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from django.conf import settings

from callbacks.guard import Guard, Refused
from monitoring.alerts import channels
from monitoring.alerts.messages import Message
from monitoring.models import Notice
from timers.sharing import Caps, FairQueue
from timers.store import databases
from timers.timing.durations import MINUTE, SECOND

log = logging.getLogger(__name__)

# Each takes two threads and two descriptors. The operator's addresses never wait for a place.
MOST_UNDER_WAY = 128
# DingTalk blocks a bot that gets over 20. The rest is left for test messages and a change of leader.
MESSAGES_A_MINUTE = 15
# Each database has its own sender, and they cannot see each other.
GAP = MINUTE // max(MESSAGES_A_MINUTE // len(databases.NAMES), 1)
# An address that fails rests twice as long each time, up to this. With a tick, that is under 30 s.
LONGEST_REST = 25 * SECOND


class Delivery(NamedTuple):
    """One message to one address, and the notices that it stands for."""

    url: str
    message: Message
    notices: list[Notice]

    @property
    def app_id(self) -> int | None:
        return self.notices[0].app_id


class Sender:
    """It never waits for an address. Its times are those of a monotonic clock."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MOST_UNDER_WAY + len(settings.ALERT_URLS), "Sending an alert")
        self._guard = Guard()
        self._under_way: dict[Future[bool], Delivery] = {}
        self._ready = FairQueue[str]()
        # By address, and by the recipient that several addresses may stand for.
        self._free_at = Counter[str]()
        self._failures = Counter[str]()

    def is_busy(self) -> bool:
        return bool(self._under_way)

    def finished(self, now: int) -> Iterator[tuple[Delivery, bool]]:
        """Each with whether it was taken."""
        for sending in [each for each in self._under_way if each.done()]:
            delivery, error = self._under_way.pop(sending), sending.exception()
            url, taken = delivery.url, not error and sending.result()
            self._failures[url] = 0 if taken else self._failures[url] + 1
            if self._failures[url] == 1:
                # Any other error may quote the address.
                cause = f" {error}" if isinstance(error, Refused) else ""
                log.error("An alert to %s was not taken, and is sent again.%s", channels.describe(url), cause)
            self._free_at[channels.recipient(url)] = now + GAP
            self._free_at[url] = now + max(GAP, min(GAP << self._failures[url], LONGEST_REST))
            yield delivery, taken

    def whose_turn(self, waiting: dict[str, int | None], now: int) -> list[str]:
        """Of these addresses, each with its app."""
        places = Caps(MOST_UNDER_WAY)
        for each in self._under_way.values():
            places.take(each.app_id)
        busy = {channels.recipient(each.url) for each in self._under_way.values()}
        for url in sorted(waiting, key=lambda url: self._free_at[url]):
            recipient = channels.recipient(url)
            if recipient not in busy and now >= max(self._free_at[url], self._free_at[recipient]):
                busy.add(recipient)
                self._ready.add(waiting[url] or 0, "", url)
        chosen: list[str] = []
        while ready := self._ready.pop():
            if waiting[ready] is None or places.left_for(waiting[ready]) > 0:
                places.take(waiting[ready])
                chosen.append(ready)
        if any(waiting[url] for url in chosen):
            self._guard.refresh()
        return chosen

    def start(self, delivery: Delivery) -> None:
        guard = self._guard if delivery.app_id else None
        self._under_way[self._threads.submit(channels.send, delivery.url, delivery.message, guard)] = delivery
