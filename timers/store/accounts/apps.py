"""Apps, their keys and their signing secrets."""

import base64
import hashlib
import re
import secrets
from typing import Any, NamedTuple

from timers import timing
from timers.errors import Conflict, Invalid, NotFound
from timers.messages import Message as _
from timers.models import ApiKey, App
from timers.sealing import seal, unseal
from timers.store import audit, clock, databases, fences, ownership, sql
from timers.store.audit import Actor

PREFIX_LENGTH = 11
# How a key starts says what it may do.
FULL, READ_ONLY = "xt_", "xtr_"
GIVEN_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){8,21}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


class NewApp(NamedTuple):
    app: App
    api_key: str
    signing_secret: str


def is_read_only(key_or_prefix: str) -> bool:
    return key_or_prefix.startswith(READ_ONLY)


def digest_of(key: str) -> str:
    # Keys are long and random, so a fast hash is enough.
    # Read-only keys are stored under another digest, and a stored key cannot be hashed again.
    hashed = hashlib.sha3_256 if is_read_only(key) else hashlib.sha256
    return hashed(key.encode(errors="replace")).hexdigest()


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


@sql.transaction
def create_app(name: str, by: str, key: str | None = None, secret: str | None = None) -> NewApp:
    """With this key and this signing secret, or else with new ones."""
    if secret is not None and not GIVEN_SECRET.fullmatch(secret):
        raise Invalid(_("A signing secret is whsec_ and 24 to 64 random bytes in Base64."))
    if App.objects.filter(name=name).exists():
        raise Conflict(_("An app named '{}' exists already.").format(name), "name")
    secret, now = secret or new_signing_secret(), clock.now()
    actor = Actor(App.objects.create(name=name, signing_secrets=seal(secret), created_at=now), by)
    ownership.settle_in([actor.app.pk])
    audit.log(actor, now, "app.create", name)
    return NewApp(actor.app, add_key(actor, key=key), secret)


@sql.transaction
def set_caps(actor: Actor, max_timers: int | None, max_requests_per_second: int | None) -> None:
    caps = {"max_timers": max_timers, "max_requests_per_second": max_requests_per_second}
    before: Any = App.objects.select_for_update().values(*caps).get(pk=actor.app.pk)
    App.objects.filter(pk=actor.app.pk).update(**caps)
    audit.log(actor, clock.now(), "app.cap", actor.app.name, audit.changes(before, caps))


@sql.transaction
def set_alert_urls(actor: Actor, urls: list[str], detail: str = "") -> None:
    """`detail` is for the audit log, and has no secret."""
    before = unseal(App.objects.get(pk=actor.app.pk).alert_urls).splitlines()
    if urls != before:
        App.objects.filter(pk=actor.app.pk).update(alert_urls=seal("\n".join(urls)))
        detail = f"addresses: {len(before)} → {len(urls)}\n{detail}".strip()
        audit.log(actor, clock.now(), "app.alerts", actor.app.name, detail)


def refuse_if_taken(key: str, app: App | None) -> None:
    """For a key that the operator made. Its own database cannot see the others' keys."""
    for name in databases.NAMES if databases.SEVERAL else ():
        with databases.use(name):
            if ApiKey.objects.filter(digest=digest_of(key)).exclude(app=app and app.pk).exists():
                raise Conflict(_("This key belongs to another app."))


def _has_already(app: App, key: str, start: str) -> bool:
    """For a key that the operator made. Raises a refusal if the app cannot have it."""
    if not re.fullmatch(f"{start}[A-Za-z0-9_-]{{32,200}}", key):
        raise Invalid(_("The key must be {} and 32 to 200 random letters, digits, '-' or '_'.").format(start))
    for known in ApiKey.objects.filter(digest=digest_of(key)):
        if known.app_id != app.pk:
            raise Conflict(_("This key belongs to another app."))
        if known.revoked_at is not None:
            raise Conflict(_("This key was revoked, and cannot be used again."))
        return True
    if app.keys.filter(prefix=key[:PREFIX_LENGTH], revoked_at=None).exists():
        raise Conflict(
            _("Another key starts with {}, and that is how keys are told apart.").format(key[:PREFIX_LENGTH])
        )
    return False


def own_retention(app: App) -> int | None:
    return App.objects.values_list("retention", flat=True).get(pk=app.pk)


@sql.transaction
def set_retention(actor: Actor, retention: int | None) -> None:
    before = App.objects.select_for_update().get(pk=actor.app.pk).retention
    App.objects.filter(pk=actor.app.pk).update(retention=retention)
    old, new = (
        "the default" if each is None else timing.format_duration(each) for each in (before, retention)
    )
    audit.log(actor, clock.now(), "app.retention", actor.app.name, f"{old} → {new}")


@sql.transaction
def add_key(actor: Actor, label: str = "", read_only: bool = False, key: str | None = None) -> str:
    """Returns the key, which cannot be read again. Adding a given `key` again changes nothing."""
    start, now = READ_ONLY if read_only else FULL, clock.now()
    if key is None:
        key = start + secrets.token_hex(24)
    elif _has_already(actor.app, key, start):
        return key
    row = ApiKey.objects.create(
        app=actor.app, digest=digest_of(key), prefix=key[:PREFIX_LENGTH], label=label, created_at=now
    )
    audit.log(actor, now, "key.create", row.prefix, label)
    return key


@sql.transaction
def revoke_key(actor: Actor, key_or_prefix: str) -> None:
    now, prefix = clock.now(), key_or_prefix.strip()[:PREFIX_LENGTH]
    live = actor.app.keys.filter(prefix=prefix, revoked_at=None)
    if not (prefix.isascii() and live.update(revoked_at=now)):
        raise NotFound(_("'{}' has no key that starts with {}.").format(actor.app.name, prefix))
    audit.log(actor, now, "key.revoke", prefix)


def signing_secrets(app: App) -> list[str]:
    return unseal(app.signing_secrets).split()


def _store_secrets(app: App, signing: list[str]) -> None:
    App.objects.filter(pk=app.pk).update(signing_secrets=seal(" ".join(signing)))
    fences.move(app.pk)


@sql.transaction
def start_rotation(actor: Actor) -> str:
    """From now on calls carry a second signature, made with the secret that this returns."""
    app = App.objects.select_for_update().get(pk=actor.app.pk)
    current = signing_secrets(app)
    if len(current) > 1:
        raise Conflict(_("A rotation is under way: finish it first."))
    secret = new_signing_secret()
    _store_secrets(app, [secret, *current])
    audit.log(actor, clock.now(), "secret.rotate", app.name)
    return secret


@sql.transaction
def finish_rotation(actor: Actor) -> None:
    app = App.objects.select_for_update().get(pk=actor.app.pk)
    _store_secrets(app, signing_secrets(app)[:1])
    audit.log(actor, clock.now(), "secret.retire", app.name)


@sql.transaction
def cancel_rotation(actor: Actor) -> None:
    """Drops the new secret, for when nobody has it."""
    app = App.objects.select_for_update().get(pk=actor.app.pk)
    if len(current := signing_secrets(app)) < 2:
        raise Conflict(_("No rotation is under way."))
    _store_secrets(app, current[-1:])
    audit.log(actor, clock.now(), "secret.cancel", app.name)
