"""Whose key a request carries, in whichever database that app lives."""

from collections.abc import Sequence
from dataclasses import replace

from timers.errors import Moving
from timers.store import availability, databases, groups, ownership, sql
from timers.store.accounts import keys
from timers.store.accounts.apps import digest_of
from timers.store.accounts.keys import Caller

# By digest, the keys that this process has found good.
_last_seen: dict[str, Caller] = {}
# By digest, the database in which this process last found a key.
_found_in: dict[str, str] = {}


def _look_up_together(digests: Sequence[str]) -> dict[int, Caller | None]:
    with groups.or_each_alone():
        return dict(enumerate(map(keys.look_up(set(digests)).get, digests)))


_lookups = groups.Groups(_look_up_together, lambda digest: keys.look_up([digest]).get(digest))


def _search(digest: str) -> Caller | None:
    """Its app's database has the last word on a key. It is unknown only if every database has said so."""
    likely, unsure = _found_in.get(digest), list[Exception]()
    for name in sorted(databases.NAMES, key=lambda name: name != likely):
        try:
            with databases.use(name):
                availability.require(patiently=name == likely)
                caller = _lookups.ask(digest, owner="keys")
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
    caller = _search(digest) if databases.SEVERAL else _lookups.ask(digest, owner="keys")
    if not caller or caller.is_revoked:
        _last_seen.pop(digest, None)
        return None
    _last_seen[digest] = caller._replace(actor=replace(caller.actor, unconfirmed=digest))
    return caller


def presume(key: str) -> Caller | None:
    """As the key was last found, for a job whose group will confirm it. That saves waiting twice."""
    caller = _last_seen.get(digest_of(key))
    return None if caller and availability.is_doubted(caller.actor.app.database) else caller
