from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from monitoring import broker, health, load
from monitoring.alerts import channels, messages
from monitoring.logs import one_line
from monitoring.models import Notice
from timers import timing
from timers.errors import Invalid
from timers.store import availability, databases, ownership
from timers.store.housekeeping import conversion
from timers.store.moving import move
from timers.store.queries import ambiguous, backlog, holds, upcoming
from timers.store.queries.counting import Count
from xtimer_project import startup

MOST_LISTED = 10


def _processes(status: health.Status) -> Iterator[str]:
    for node in status.nodes:
        shards = f", {status.shards[node.name]} shards" if node.role == "dispatcher" else ""
        yield f"{node.name} (up {messages.span(status.now - node.started_at)}{shards})"


def _broker() -> str:
    if not broker.is_external():
        return "Broker: in the process"
    if problem := broker.problem():
        return f"Broker: {problem}; timers fire from the database, a little late"
    return "Broker: reachable"


def _backlog(now: int) -> Iterator[str]:
    totals, late = backlog.totals(now), sum(backlog.overdue(now - health.OVERDUE).values(), Count())
    yield "Executions: " + ", ".join(f"{number:,} {state}" for state, number in totals.unfinished.items())
    yield f"Waiting for a throttle: {totals.throttled:,}"
    if late.since is not None:
        more = " or more" if late.at_least else ""
        yield f"Overdue: {late.number:,}{more}, the oldest by {messages.span(now - late.since)}"
    else:
        yield "Overdue: none"


def _load_of_app(each: load.AppLoad) -> str:
    due, throttled, later, running, waiting, held = each.backlog
    facts = [f"{due} due"]
    if each.longest_wait is not None:
        throttled_ones = f"{throttled} throttled, " if throttled.number else ""
        facts[0] += f" ({throttled_ones}the oldest for {messages.span(each.longest_wait)})"
    others = {"on hold": held, "due later": later, "running": running, "awaiting a report": waiting}
    facts += [f"{count} {words}" for words, count in others.items() if count.number]
    text = f"{', '.join(facts)}; {messages.counted(each.attempts, 'attempt')}"
    if each.lateness:
        side = "over" if each.lateness.is_more else "within"
        text += f", p99 lateness {side} {timing.format_duration(each.lateness.bound)}"
    return text


def _load(now: int, all_apps: bool) -> Iterator[str]:
    apps = dict(ownership.own_apps().values_list("pk", "name"))
    loads = load.heaviest_first(load.of_apps(apps, backlog.by_app(apps, now), now))
    shown = loads if all_apps else loads[:MOST_LISTED]
    if loads:
        yield f"Load by app, with the attempts of the last {load.RECENT_MINUTES} minutes:"
    for each in shown:
        yield f"  {apps[each.app_id]}: {_load_of_app(each)}"
    if len(shown) < len(loads):
        yield f"  and {len(loads) - len(shown):,} more, which --all-apps lists"


def _warnings(now: int) -> Iterator[str]:
    unplannable, apps = upcoming.unplannable(now), dict(ownership.own_apps().values_list("pk", "name"))
    for timer in unplannable[:MOST_LISTED]:
        yield f"The timer '{timer.name}' of {apps[timer.app_id]} cannot be planned: {timer.error}"
    if len(unplannable) > MOST_LISTED:
        yield f"{len(unplannable) - MOST_LISTED:,} more timers cannot be planned."
    for each in ambiguous.stored(now):  # all of them, because nothing else lists them
        name, app = each.timer.name, apps[each.timer.app_id]
        yield f"The timer '{name}' of {app} fires as it did, but maybe not when it should. {each.advice}"
    for calendar, warning in upcoming.calendar_warnings(now):
        yield f"The calendar '{calendar.name}' of {calendar.app.name}: {warning}"
    for hold in holds.listed(apps, now):
        if hold.state(now) == "holding":
            calls = f"the calls to {hold.host}" if hold.host else "all calls"
            yield f"The hold '{hold.name}' of {hold.app.name} keeps {calls} waiting. {hold.reason}".strip()
    yield from move.unfinished()
    yield from conversion.unfinished()
    if unsent := Notice.objects.filter(created_at__lt=now - 60_000).count():
        yield f"{messages.counted(unsent, 'alert')} could not be sent yet."


def _wrong_addresses() -> Iterator[str]:
    for number, url in enumerate(settings.ALERT_URLS, 1):
        try:
            channels.check_url(url)
        except Invalid as error:
            yield f"Warning: Address {number} of XTIMER_ALERT_URLS: {error.detail}"


class Command(startup.Command):
    help = "Show the cluster at a glance. Exits with 1 when timers cannot fire."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--test-alert", action="store_true", help="only send one to XTIMER_ALERT_URLS")
        parser.add_argument("--all-apps", action="store_true", help="list the load of more than ten apps")

    def handle(self, test_alert: bool, all_apps: bool, **options: Any) -> None:
        if test_alert:
            self._test_alert()
            return
        found = availability.ask_each(lambda: self._show_database(all_apps))
        found.require_one()
        for line in _wrong_addresses():
            self.stdout.write(one_line(line))
        if problems := health.problems_of(found):
            raise CommandError(
                f"{'Not all timers can' if databases.SEVERAL else 'Timers cannot'} fire. {' '.join(problems)}"
            )
        self.stdout.write("Timers can fire.")

    def _show_database(self, all_apps: bool) -> health.Status:
        status = health.status()
        warnings = [f"Warning: {warning}" for warning in _warnings(status.now)]
        work = [*_backlog(status.now), *_load(status.now, all_apps)]
        if databases.SEVERAL:
            apps = ownership.own_apps().filter(removed_at=None).count()
            self.stdout.write(f"The {databases.in_words()}, with {messages.counted(apps, 'app')}:")
        for line in [*_processes(status), _broker(), *work, *warnings]:
            self.stdout.write("  " * databases.SEVERAL + one_line(line))
        return status

    def _test_alert(self) -> None:
        if not settings.ALERT_URLS:
            raise CommandError("XTIMER_ALERT_URLS is not set.")
        message = messages.Message(messages.SUCCESS, "A test", f"Alerts arrive here.\n{messages.link()}")
        taken = [channels.send(url, message) for url in settings.ALERT_URLS]
        for number, (url, arrived) in enumerate(zip(settings.ALERT_URLS, taken, strict=True), 1):
            self.stdout.write(f"{number}. {channels.describe(url)} {'took it' if arrived else 'FAILED'}")
        if not all(taken):
            raise CommandError("Not every address took the alert.")
