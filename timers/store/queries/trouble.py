"""Each destination's trouble now: what is being retried, and what has failed and was not made good.

No index serves these questions, so each search gives up after a fixed number of rows, and says so.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from timers.models import Attempt
from timers.models.execution import first_id_at
from timers.store import ownership, sql
from timers.store.queries import backlog, counting, executions, tallies
from timers.store.queries.counting import LEAST_SHARE, MOST_COUNTED, Count
from timers.store.queries.failures import HOST_OF_RETRY
from timers.store.queries.tallies import Destination

SEARCHED_FOR_A_SUCCESS = 1000
READ = "id, app_id, host, started_at"


@dataclass
class Trouble:
    retrying: Count = Count()
    failed: Count = Count()
    # Of those executions: the one that was due first, and the one tried last, with that attempt's start.
    first: str = "~"
    last: tuple[int, str] = (0, "")


class Troubles(NamedTuple):
    at: dict[Destination, Trouble]
    retrying: Count
    failed: Count


class Story(NamedTuple):
    since: int | None
    last_failure: Attempt | None
    # A later call that got through.
    succeeded_at: int | None


class _Group(NamedTuple):
    """What one search found at one destination."""

    destination: Destination
    found: Count
    first: str
    last: tuple[int, str]


class _Search(NamedTuple):
    # Whose rows it may hold.
    apps: Collection[int]
    # A query that lacks only its limit.
    rows: str
    params: Sequence[Any] = ()


def _groups(searches: Sequence[_Search], wanted: str, most: int) -> tuple[list[_Group], set[int]]:
    """The wanted rows by destination, and the apps of the searches that gave up. They share `most` rows."""
    share = max(LEAST_SHARE, most // max(len(searches), 1))
    last = "CONCAT(started_at, id)" if sql.is_mysql() else "started_at || id"
    queries = []
    for place, (apps, rows, params) in enumerate(searches):
        # The other rows form one group, and show only whether the search gave up.
        own = f"CASE WHEN {wanted} AND app_id IN {sql.numbers(apps)} THEN"
        columns = f"{place:d}, {own} app_id END, {own} host END, COUNT(*), MIN(id), MAX({last})"
        queries.append((f"SELECT {columns} FROM ({rows} LIMIT {share:d}) seen GROUP BY 2, 3", params))
    found, seen = list(counting.fetch_all(queries)), Counter[int]()
    for place, _, _, number, _, _ in found:
        seen[place] += number
    groups = [
        _Group((app, host), Count(number, seen[place] == share), first, (int(last[:-32]), last[-32:]))
        for place, app, host, number, first, last in found
        if app
    ]
    return groups, {app for place in seen if seen[place] == share for app in searches[place].apps}


def _by_app(groups: Iterable[_Group]) -> Counter[int]:
    numbers = Counter[int]()
    for group in groups:
        numbers[group.destination[0]] += group.found.number
    return numbers


def _failed(apps: Collection[int]) -> tuple[list[_Group], set[int]]:
    latest = (
        f"SELECT {READ} FROM timers_history {sql.using('history_by_state')} "
        "WHERE state = 'failed' ORDER BY id DESC"
    )
    groups, unsure = _groups([_Search(apps, latest)], "TRUE", MOST_COUNTED)
    if not unsure:
        return groups, unsure
    # Other apps' failures may hide these apps'. Of many, all that ever failed have been found, though.
    found, ever = _by_app(groups), dict(tallies.totals().filter(app__in=apps).values_list("app", "failed"))
    unsure = {app for app in unsure if found[app] != ever.get(app, 0)}
    own = f"SELECT {READ}, state FROM timers_history {sql.using('history_of_app')} WHERE app_id = %s"
    hidden = [app for app in unsure if found[app] < MOST_COUNTED // len(unsure)]
    searches = [_Search([app], f"{own} ORDER BY id DESC", [app]) for app in hidden]
    more, long = _groups(searches, "state = 'failed'", MOST_COUNTED)
    found_more = _by_app(more)
    better = {app for app in hidden if app not in long or found_more[app] > found[app]}
    unsure -= better - long
    return [
        *(each for each in more if each.destination[0] in better),
        *(
            each._replace(found=replace(each.found, at_least=each.destination[0] in unsure))
            for each in groups
            if each.destination[0] not in better
        ),
    ], unsure


def _unfinished(apps: Collection[int], now: int) -> Iterator[_Search]:
    columns = f"id, app_id, {HOST_OF_RETRY}, started_at, failures, lost"
    rows = f"SELECT {columns} FROM timers_execution {sql.using('execution_by_state')}"
    yield _Search(apps, f"{rows} WHERE state = 'running'")
    for app, names in backlog.pending_lanes(apps, now):
        # Retries lie beyond what is planned, so they come first from the far end.
        where = f"state = 'pending' AND lane IN {sql.marks(names)}"
        yield _Search([app], f"{rows} WHERE {where} ORDER BY lane DESC, wake_at DESC", names)


def find(apps: Collection[int], now: int) -> Troubles:
    retrying, _ = _groups(list(_unfinished(apps, now)), "(failures > 0 OR lost)", 2 * MOST_COUNTED)
    failed, unsure = _failed(apps)
    at = defaultdict[Destination, Trouble](Trouble)
    for column, groups in (("retrying", retrying), ("failed", failed)):
        for destination, found, first, last in groups:
            trouble = at[destination]
            setattr(trouble, column, getattr(trouble, column) + found)
            trouble.first, trouble.last = min(trouble.first, first), max(trouble.last, last)
    lacking = ownership.lacking_history(apps)
    for (app, _), trouble in at.items():
        trouble.failed += Count(at_least=app in lacking)
    return Troubles(
        dict(at),
        sum((each.found for each in retrying), Count()),
        sum((each.found for each in failed), Count(at_least=bool(unsure or lacking))),
    )


def stories(some: dict[Destination, Trouble], now: int) -> dict[Destination, Story]:
    """For a page's worth of destinations."""
    latest = (
        f"SELECT app_id, host, state, started_at FROM timers_history {sql.using('history_of_app')} "
        f"WHERE app_id = %s AND id < %s ORDER BY id DESC LIMIT {SEARCHED_FOR_A_SUCCESS}"
    )
    query = (
        f"SELECT app_id, host, MAX(started_at) FROM ({latest}) seen WHERE state = 'succeeded' GROUP BY 1, 2"
    )
    successes = counting.fetch_all([(query, [app, first_id_at(now + 1)]) for app in {app for app, _ in some}])
    succeeded_at = {row[:2]: row[2] for row in successes}
    failed = defaultdict[str, list[Attempt]](list)
    ids = {pk for each in some.values() for pk in (each.first, each.last[1])}
    # A call that is under way has no row yet, so the one before it is read too.
    numbers = {1, *(each.attempt_count - back for each in executions.load(list(ids)) for back in (0, 1))}
    for attempt in Attempt.objects.filter(execution_id__in=ids, number__in=numbers).order_by("number"):
        if attempt.error:
            failed[attempt.execution_id].append(attempt)
    return {
        destination: Story(
            next((attempt.started_at for attempt in failed[each.first]), None),
            next(reversed(failed[each.last[1]]), None),
            at if (at := succeeded_at.get(destination, 0)) > each.last[0] else None,
        )
        for destination, each in some.items()
    }
