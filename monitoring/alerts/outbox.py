"""Notices wait here until every address has taken them. Each address gets them in order."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count

from monitoring.alerts import addresses, channels
from monitoring.alerts.messages import Message, combined, merged
from monitoring.alerts.sender import Delivery, Sender
from monitoring.models import Notice
from timers import timing
from timers.models import App
from timers.store import ownership
from timers.timing.durations import DAY, MINUTE

log = logging.getLogger(__name__)

# Outlasts a long weekend.
GIVE_UP_AFTER = 3 * DAY


def add(messages: Sequence[Message], now: int) -> None:
    audiences: dict[int | None, list[Message]] = defaultdict(list)
    apps = {each.app_id for each in messages if each.app_id}
    removed = App.objects.filter(pk__in=apps, removed_at__isnull=False)
    gone = set(removed.values_list("pk", flat=True))
    for message in (each for each in messages if each.app_id not in gone):
        for app_id in {None, message.app_id}:
            audiences[app_id].append(message)
    urls = addresses.of_audiences(audiences)
    notices = [combined(own).notice(app_id, now) for app_id, own in audiences.items() if urls[app_id]]
    Notice.objects.bulk_create(notices, batch_size=100)


def _dated(notice: Notice, now: int) -> Message:
    late = f"Sent late: this is from {timing.format_instant(notice.created_at)}.\n"
    return Message(notice.level, notice.title, late * (now - notice.created_at >= MINUTE) + notice.body)


def _delivery(url: str, notices: list[Notice], now: int) -> Delivery:
    """As many of the oldest as the service takes in one message."""
    message, number = merged((_dated(each, now) for each in notices), channels.most_bytes(url))
    return Delivery(url, message, notices[:number])


class Outbox:
    def __init__(self, renew_lease: Callable[[], bool]) -> None:
        self.sender, self._renew_lease = Sender(), renew_lease
        self._unstored: list[Notice] = []
        self._unstored_ids = count(-1, -1)
        # Not yet written down: the digests that took each notice, and each app's address's last result.
        self._taken_by = defaultdict[int, set[str]](set)
        self._results: dict[tuple[int, str], bool] = {}

    def add_unstored(self, message: Message, now: int) -> None:
        """For the operator, while the database can take nothing."""
        notice = message.notice(None, now)
        notice.pk = next(self._unstored_ids)
        self._unstored.append(notice)

    def send(self, leads: bool, now: int, steady_now: int) -> None:
        """Only the leader sends what is stored."""
        self._collect_results(steady_now)
        stored = list(Notice.objects.exclude(app__in=ownership.elsewhere()).order_by("pk")) if leads else []
        queues = self._queues([*stored, *self._unstored], now)
        waiting = {notice.pk for queue in queues.values() for notice in queue}
        self._unstored = [notice for notice in self._unstored if notice.pk in waiting]
        chosen = self.sender.whose_turn({url: queue[0].app_id for url, queue in queues.items()}, steady_now)
        # Loading apprise or finding Redis can outlast the lease, and the next leader would send it too.
        if leads and chosen and not self._renew_lease():
            return
        for url in chosen:
            self.sender.start(_delivery(url, queues[url], now))
        if leads:
            self._write(stored, waiting, now)

    def _collect_results(self, steady_now: int) -> None:
        for delivery, taken in self.sender.finished(steady_now):
            for notice in delivery.notices:
                if taken:
                    self._taken_by[notice.pk].add(channels.digest(delivery.url))
                if notice.app_id:
                    self._results[notice.app_id, delivery.url] = taken

    def _queues(self, notices: list[Notice], now: int) -> dict[str, list[Notice]]:
        """Addresses are read anew, so one that is corrected gets what still waits."""
        urls = addresses.of_audiences({notice.app_id for notice in notices})
        digests = {url: channels.digest(url) for own in urls.values() for url in own}
        queues = defaultdict[str, list[Notice]](list)
        for notice in sorted(notices, key=lambda notice: notice.created_at):
            notice.sent_to = sorted({*notice.sent_to, *self._taken_by.get(notice.pk, ())})
            if now - notice.created_at > GIVE_UP_AFTER:
                log.error("An alert was given up, as an address has not taken it: %s", notice.title)
                continue
            for url in urls[notice.app_id]:
                if digests[url] not in notice.sent_to:
                    queues[url].append(notice)
        return queues

    def _write(self, stored: list[Notice], waiting: set[int], now: int) -> None:
        changed = [notice for notice in stored if notice.pk in self._taken_by and notice.pk in waiting]
        Notice.objects.bulk_update(changed, ["sent_to"], batch_size=100)
        Notice.objects.filter(pk__in=[notice.pk for notice in stored if notice.pk not in waiting]).delete()
        addresses.note_results(self._results, now)
        self._taken_by.clear()
        self._results.clear()
