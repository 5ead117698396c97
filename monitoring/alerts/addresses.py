"""An app's own alert addresses, and what is known of each. Pages know one by its digest alone."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.conf import settings

from callbacks.guard import Guard, Refused
from monitoring.alerts import channels, conditions, destinations, incidents
from monitoring.alerts.messages import SUCCESS, Message, combined, link
from monitoring.models import Address
from timers.errors import Invalid, NotFound
from timers.messages import Message as _
from timers.models import App
from timers.sealing import seal, unseal
from timers.store import audit, clock, sql
from timers.store.accounts import apps
from timers.store.audit import Actor

# Addresses of one app. Each gets every alert of it.
MOST = 20


class Listed(NamedTuple):
    digest: str
    # What can be shown of the address.
    hint: str
    label: str
    tried_at: int | None
    taken: bool


def _urls(app: App) -> list[str]:
    return channels.split(unseal(app.alert_urls))


def _find(app: App, digest: str) -> str:
    for url in _urls(app):
        if channels.digest(url) == digest:
            return url
    raise NotFound(_("This address has been removed."))


def _locked(app: App) -> App:
    return App.objects.select_for_update().get(pk=app.pk)


def _notes(app_ids: Collection[int]) -> dict[tuple[int, str], Address]:
    return {(each.app_id, unseal(each.url)): each for each in Address.objects.filter(app__in=app_ids)}


def _guard() -> Guard:
    guard = Guard()
    guard.refresh()
    return guard


def of_audiences(audiences: Collection[int | None]) -> dict[int | None, list[str]]:
    """By app, and under None the operator's. Those get every alert, so an app's copy of one is left out."""
    urls = defaultdict[int | None, list[str]](list, {None: list(dict.fromkeys(settings.ALERT_URLS))})
    for app in App.objects.filter(pk__in=[pk for pk in audiences if pk]).only("alert_urls"):
        urls[app.pk] = [url for url in dict.fromkeys(_urls(app)) if url not in settings.ALERT_URLS]
    return urls


def note_results(results: dict[tuple[int, str], bool], now: int) -> None:
    known = _notes({app_id for app_id, _ in results})
    for taken in (True, False):
        keys = [key for key in results if results[key] == taken]
        noted = Address.objects.filter(pk__in=[known[key].pk for key in keys if key in known])
        noted.update(tried_at=now, taken=taken)
        new = [key for key in keys if key not in known]
        Address.objects.bulk_create(
            Address(app_id=pk, url=seal(url), tried_at=now, taken=taken) for pk, url in new
        )


def listed(app: App) -> list[Listed]:
    notes = {url: (note.label, note.tried_at, note.taken) for (_, url), note in _notes([app.pk]).items()}
    return [
        Listed(channels.digest(url), channels.hint(url), *notes.get(url, ("", None, False)))
        for url in _urls(app)
    ]


def add(actor: Actor, url: str, label: str) -> None:
    if len(channels.split(url)) > 1:
        raise Invalid(_("These are several addresses. Add one at a time."), "alert_urls")
    channels.check_url(url)
    try:
        channels.check_reach(url, _guard())
    except Refused as refusal:
        raise Invalid(str(refusal), "alert_urls") from None
    _store(actor, url, label)


@sql.transaction
def _store(actor: Actor, url: str, label: str) -> None:
    """It is told at once of the incidents that the others have heard of."""
    incidents.lock()
    urls, now = _urls(app := _locked(actor.app)), clock.now()
    if url in urls:
        raise Invalid(_("This address has been added already."), "alert_urls")
    if len(urls) >= MOST:
        raise Invalid(_("An app can have {} addresses.").format(MOST), "alert_urls")
    apps.set_alert_urls(actor, [*urls, url], f"+ {channels.hint(url)} {label}".strip())
    note = _notes([app.pk]).get((app.pk, url)) or Address(app=app, url=seal(url))
    note.label = label
    note.save()
    told = incidents.told_of(app.pk)
    if alerts := [*destinations.retold(told), *conditions.retold(told, now)]:
        notice = combined([alert.as_reminder() for alert in alerts]).notice(app.pk, now)
        notice.sent_to = list(map(channels.digest, urls))
        notice.save()


@sql.transaction
def remove(actor: Actor, digest: str) -> None:
    url = _find(app := _locked(actor.app), digest)
    apps.set_alert_urls(actor, [each for each in _urls(app) if each != url], f"− {channels.hint(url)}")
    if note := _notes([app.pk]).get((app.pk, url)):
        note.delete()


def test(actor: Actor, digest: str) -> str:
    """Why the address did not take a test message; empty if it did. Blocks until it has answered."""
    url, app = _find(actor.app, digest), incidents.app_names([actor.app.pk])[actor.app.pk]
    message, taken = Message(SUCCESS, "A test", f"Alerts about {app} will arrive here.\n{link()}"), False
    try:
        taken = not (why_not := channels.try_to_send(url, message, _guard()))
    except Refused as refusal:
        raise Invalid(str(refusal), "alert_urls") from None
    finally:
        note_results({(actor.app.pk, url): taken}, now := clock.now())
        audit.log(actor, now, "app.test_alert", actor.app.name, channels.hint(url))
    return why_not
