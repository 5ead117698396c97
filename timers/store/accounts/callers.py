"""Whose key a request carries, and whether that app may make another request."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from django.db.models import F, Value
from django.db.models.functions import Greatest

from timers.errors import Moving
from timers.models import ELSEWHERE, App
from timers.store import audit, availability, clock, databases, groups, ownership, pool, sql
from timers.store.accounts.apps import digest_of, is_read_only
from timers.store.audit import Actor


class Caller(NamedTuple):
    actor: Actor
    # The database's time when the key was found good, which is after the request was sent.
    now: int
    read_only: bool
    # This database has only a copy of the key.
    is_elsewhere: bool = False
    is_revoked: bool = False


_STAY = "(SELECT state FROM timers_home WHERE app_id = a.id)" if databases.SEVERAL else "NULL"


def _look_up(digest: str) -> Caller | None:
    fields = ("id", "name", "max_timers", "max_requests_per_second")
    for now, stay, key_id, prefix, revoked_at, *values in sql.fetch(
        f"SELECT {sql.now_sql()}, {_STAY}, k.id, k.prefix, k.revoked_at, a.{', a.'.join(fields)} "
        "FROM timers_apikey k JOIN timers_app a ON a.id = k.app_id WHERE k.digest = %s",
        [digest],
    ):
        actor = Actor(App.from_db(databases.current(), fields, values), audit.key_name(prefix), key_id)
        return Caller(actor, now, is_read_only(prefix), stay in ELSEWHERE, revoked_at is not None)
    return None


def _look_up_together(digests: Sequence[str]) -> list[Caller | None]:
    began = time.monotonic()
    try:
        return [_look_up(digests[0])] * len(digests)
    except sql.DatabaseAway as error:
        if not groups.is_worth_trying_alone(error, began):
            raise
        sql.disconnect()  # it was not checked first, and another may well work
        return [groups.ALONE] * len(digests)


_lookups = groups.Groups(_look_up_together, _look_up)


# By digest, the keys that this process has found good, of apps without a request allowance.
_last_seen: dict[str, Caller] = {}
# By digest, the database in which this process last found a key.
_found_in: dict[str, str] = {}


def _search(digest: str) -> Caller | None:
    """Its app's database has the last word on a key. It is unknown only if every database has said so."""
    likely, unsure = _found_in.get(digest), list[Exception]()
    for name in sorted(databases.NAMES, key=lambda name: name != likely):
        try:
            with databases.use(name):
                availability.require(patiently=name == likely)
                caller = _lookups.ask(digest, digest, owner="keys")
        except sql.DatabaseAway as error:
            availability.failed(error)
            unsure.append(error)
            continue
        if caller and not caller.is_elsewhere:
            _found_in[digest] = name
            return caller
        if caller and not caller.is_revoked:
            unsure.append(Moving(ownership.MOVING))
    if unsure:
        raise unsure[0]
    return None


def find(key: str) -> Caller | None:
    """Never cached, so that revoking a key takes effect at once. Concurrent requests share the query."""
    digest = digest_of(key)
    caller = _search(digest) if databases.SEVERAL else _lookups.ask(digest, digest, owner="keys")
    if caller and caller.is_revoked:
        caller = None
    if caller and caller.actor.app.max_requests_per_second is None:
        _last_seen[digest] = caller._replace(actor=replace(caller.actor, unconfirmed=digest))
    else:
        _last_seen.pop(digest, None)
    return caller


def presume(key: str) -> Caller | None:
    """As the key was last found, for a transaction that will `confirm` it. That saves waiting twice."""
    caller = _last_seen.get(digest_of(key))
    return None if caller and availability.is_doubted(caller.actor.app.database) else caller


class PresumedWrongly(Exception):
    pass


def confirm(presumed: Actor) -> Caller:
    caller = _look_up(presumed.unconfirmed)
    if not caller or caller.is_revoked:
        raise PresumedWrongly
    if caller.actor.app != presumed.app or caller.actor.app.max_requests_per_second:
        raise PresumedWrongly
    return caller


def _spend(app: App, requests: int) -> bool:
    now, cost = clock.now(), 1000 / max(app.max_requests_per_second or 0, 1)
    # Not quite the whole cost, or rounding could refuse the last request that the cap allows.
    latest = now + 1000 - (requests - 0.1) * cost
    spent_until = Greatest(F("requests_spent_until"), Value(float(now))) + requests * cost
    has_allowance = App.objects.filter(pk=app.pk, requests_spent_until__lte=latest)
    return has_allowance.update(requests_spent_until=spent_until) == 1


def _spend_together(apps: Sequence[App]) -> list[bool]:
    pool.check()
    if _spend(apps[-1], len(apps)):
        return [True] * len(apps)
    admitted = 0
    while admitted < len(apps) - 1 and _spend(apps[-1], 1):
        admitted += 1
    return [n < admitted for n in range(len(apps))]


_admissions = groups.Groups(_spend_together, lambda app: _spend(app, 1))


def admit_request(app: App) -> bool:
    """Spend one request of a capped app's allowance, which holds a second's worth for all web servers."""
    return app.max_requests_per_second is None or _admissions.ask(app.pk, app, owner=app.pk)
