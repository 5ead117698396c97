"""An app's cap on requests. Its allowance holds a second's worth, for all web servers together."""

from collections.abc import Collection

from timers.messages import Message as _
from timers.models import App
from timers.store import sql
from timers.store.accounts.jobs import Turn


class OverAllowance(Exception):
    pass


class Allowances:
    """Of some apps, whose rows it locks. A group passes over those that are locked."""

    def __init__(self, app_ids: Collection[int], turn: Turn) -> None:
        query = (
            f"SELECT id, requests_spent_until FROM timers_app {sql.using()} "
            f"WHERE id IN {sql.numbers(app_ids)} {sql.for_update(skip_locked=not turn.is_alone)}"
        )
        rows = sql.fetch(query) if app_ids else ()
        now = turn.now_under_locks()
        self._before = {pk: max(until, now) for pk, until in rows}
        self._spent_until, self._now = dict(self._before), now

    def holds(self, app: App) -> bool:
        return app.pk in self._before

    def spend(self, app: App) -> OverAllowance | None:
        if (cap := app.max_requests_per_second) is None:
            return None
        # Not quite the whole cost, or rounding could refuse the last request that the cap allows.
        if self._spent_until[app.pk] + 0.9 * _cost(cap) > self._now + 1000:
            return OverAllowance(_("This app may make at most {} requests a second.").format(cap))
        self._spent_until[app.pk] += _cost(cap)
        return None

    def give_back(self, app: App) -> None:
        if app.max_requests_per_second is not None:
            self._spent_until[app.pk] -= _cost(app.max_requests_per_second)

    def save(self) -> None:
        if changed := {pk: until for pk, until in self._spent_until.items() if until > self._before[pk]}:
            cases = " ".join(f"WHEN {pk:d} THEN {until!r}" for pk, until in changed.items())
            sql.execute(
                f"UPDATE timers_app {sql.using()} SET requests_spent_until = CASE id {cases} END "
                f"WHERE id IN {sql.numbers(changed)}"
            )


def _cost(cap: int) -> float:
    return 1000 / max(cap, 1)
