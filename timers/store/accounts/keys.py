"""Looking up API keys, any number in one statement."""

from collections.abc import Collection
from typing import NamedTuple

from timers.models import ELSEWHERE, App
from timers.store import audit, databases, sql
from timers.store.accounts.apps import is_read_only
from timers.store.audit import Actor

# In the model's order.
_APP = ("id", "name", "max_timers", "max_requests_per_second", "timers_at_most")
_STAY = "(SELECT state FROM timers_home WHERE app_id = a.id)" if databases.SEVERAL else "NULL"


class Caller(NamedTuple):
    actor: Actor
    # The database's time when the key was looked up.
    now: int
    read_only: bool
    # This database has only a copy of the key.
    is_elsewhere: bool = False
    is_revoked: bool = False


def look_up(digests: Collection[str]) -> dict[str, Caller]:
    """Those that the database in use has, by digest."""
    if not digests:
        return {}
    found, database = {}, databases.current()
    for digest, now, stay, key_id, prefix, revoked_at, *values in sql.fetch(
        f"SELECT k.digest, {sql.now_sql()}, {_STAY}, k.id, k.prefix, k.revoked_at, a.{', a.'.join(_APP)} "
        f"FROM timers_apikey k JOIN timers_app a ON a.id = k.app_id WHERE k.digest IN {sql.ids(digests)}"
    ):
        actor = Actor(App.from_db(database, _APP, values), audit.key_name(prefix), key_id)
        found[digest] = Caller(actor, now, is_read_only(prefix), stay in ELSEWHERE, revoked_at is not None)
    return found
