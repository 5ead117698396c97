"""Making a restored copy harmless: it calls nobody, and lets nobody in with what the original gave out."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from django.apps import apps
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session

from timers.definition import endpoints
from timers.errors import Conflict
from timers.models import ApiKey, App, Broker, Endpoint, Home, Marker, Miss, Receipt, Stay
from timers.models.fields import to_json
from timers.sealing import WrongSecretKey, seal, unseal
from timers.store import audit, clock, databases, heartbeats, sql
from timers.store.accounts import secret_key
from timers.store.accounts.apps import new_signing_secret
from timers.store.audit import Actor
from timers.store.editing import holds
from timers.store.moving import tables
from timers.targets import MASK

HOLD = "sanitized"
_EVERYTHING = {
    **dict.fromkeys(("host", "from", "until", "release_per_second")),
    "reason": "This database is a copy.",
}
# In each database that is done, until all are. So a run that dies between two commits can be repeated.
_DONE = "sanitized"
BATCH = 2000


def _can_decrypt(sealed: str) -> bool:
    with suppress(WrongSecretKey):
        return bool(unseal(sealed))
    return False


def _require_unused() -> None:
    # The heartbeats that came with a fresh copy run out by themselves.
    deadline = time.monotonic() + heartbeats.TERM / 1000 + 0.5
    while live := list(heartbeats.alive(clock.now()).values_list("name", flat=True)):
        if time.monotonic() > deadline:
            raise Conflict(
                f"Nothing was changed, because the {databases.in_words()} is in use: {', '.join(live)}."
            )
        time.sleep(0.25)


def _signing_secrets() -> dict[int, str]:
    """An app that is only listed here, and lives in another database, may have none."""
    return dict(App.objects.exclude(signing_secrets="").values_list("pk", "signing_secrets"))


def _needs_sanitizing() -> bool:
    """Raises Conflict unless it is a copy that nobody uses."""
    readable = list(map(_can_decrypt, _signing_secrets().values()))
    if all(readable) and Marker.objects.filter(name=_DONE).exists():
        return False
    if any(readable):
        raise Conflict(
            f"Nothing was changed, because the configured keys can decrypt the {databases.in_words()}, so it "
            "may be the original. Give a copy a new XTIMER_SECRET_KEY, and no XTIMER_SECRET_KEY_FALLBACKS."
        )
    _require_unused()
    return True


def _drop_secrets() -> Iterator[None]:
    """Those of timers then read as their mask."""
    for model, name in secret_key.sealed_columns():
        for ids in sql.id_batches(model.objects.all(), BATCH):
            model.objects.filter(pk__in=ids).exclude(**{name: ""}).update(**{name: ""})
            yield


def _sanitize(by: str) -> Iterator[None]:
    """The database in use, in steps."""
    now, signing_apps = clock.now(), list(_signing_secrets())
    emptied: list[tables.Table] = [Broker, Receipt, Miss, *apps.get_app_config("monitoring").get_models()]
    for model in emptied:
        model._default_manager.all().delete()
    yield from _drop_secrets()
    for endpoint in Endpoint.objects.all():
        settings = {**endpoint.masked, "client_certificate": None}
        del settings["certificate_expires_at"]
        if settings["oauth2"]:
            settings["oauth2"] = {**settings["oauth2"], "client_secret": MASK}
        endpoint.settings, endpoint.masked = seal(to_json(settings)), endpoints.mask(settings)
        endpoint.save()
        yield
    ApiKey.objects.filter(revoked_at=None).update(revoked_at=now)
    for pk in signing_apps:
        App.objects.filter(pk=pk).update(signing_secrets=seal(new_signing_secret()))
        yield
    # A copy that a move has left ready, or that is stale, may yet become the app.
    cannot_fire = Home.objects.filter(state__in=(Stay.GONE, Stay.ARRIVING)).values("pk")
    for app in App.objects.filter(removed_at=None).exclude(pk__in=cannot_fire):
        holds.put(Actor(app, by), HOLD, _EVERYTHING)
        yield
    if databases.current() == databases.DEFAULT:
        User.objects.update(password=make_password(None))
        Session.objects.all().delete()
    audit.log_outside_apps(by, now, "database.sanitize", databases.current())
    Marker.objects.create(name=_DONE, value="")


def sanitize(by: str) -> None:
    """Every database is checked before any is changed, and changed before any commits."""
    left, has_secrets = [], False
    for name in databases.NAMES:
        with databases.use(name):
            has_secrets |= bool(_signing_secrets())
            if _needs_sanitizing():
                left.append(name)
    if not has_secrets:
        raise Conflict("Nothing was changed, because there is no app, by whose secrets a copy is known.")
    with ExitStack() as transactions:
        for done, name in enumerate(left):
            transactions.enter_context(databases.use(name))
            transactions.enter_context(tables.long_transaction())
            Marker.objects.filter(name=_DONE).delete()
            for _ in _sanitize(by):
                for earlier in left[:done]:  # or its server would end its transaction as idle
                    with databases.use(earlier):
                        clock.now()
    for name in databases.NAMES:
        with databases.use(name):
            Marker.objects.filter(name=_DONE).delete()
