"""Reading and writing incidents, many in one statement."""

from collections.abc import Collection, Iterable

from django.db.models import Q

from monitoring.alerts.messages import plain
from monitoring.models import Incident
from timers.models import App, Marker
from timers.store import ownership, sql
from timers.store.queries.tallies import Destination, conditions_for
from timers.timing.durations import HOUR, SECOND

DESTINATION = "destination"
MARKER = "alerts"
# A moment's return is no recovery: two looks must find nothing wrong.
QUIET = 8 * SECOND
# Once in each shift.
REMIND_AFTER = 6 * HOUR
# Incidents that are taken up in one step, which keeps its transaction short.
MOST_AT_ONCE = 1000
TABLE = Incident._meta.db_table
COLUMNS = [field.attname for field in Incident._meta.fields]


def lock() -> Marker:
    """Whatever the alerts remember changes under this lock."""
    return Marker.objects.select_for_update().get_or_create(name=MARKER)[0]


def of_kinds(kinds: Collection[str]) -> Iterable[Incident]:
    return sql.pinned(Incident.objects.filter(kind__in=kinds), "incident_to_judge")


def told_of(app_id: int) -> list[Incident]:
    """Those of which more will be told."""
    lasting = Incident.objects.filter(Q(ended_at=None) | Q(recheck_at__isnull=False), app=app_id)
    return list(lasting.exclude(told_at=None)[:MOST_AT_ONCE])


def at(destinations: Collection[Destination]) -> dict[Destination, Incident]:
    query = f"SELECT {', '.join(COLUMNS)} FROM {TABLE} {sql.using('incident_at')} WHERE "
    rows = (row for where, hosts in conditions_for(destinations) for row in sql.fetch(query + where, hosts))
    found = (Incident.from_db(None, COLUMNS, row) for row in rows)
    return {each.destination: each for each in found if each.kind == DESTINATION}


def due(now: int, most: int) -> list[Destination]:
    """Those whose incidents are to be judged. The apps take turns."""
    # With `host`, the index does not cover the query. If it did, MySQL might read all of it.
    return list(
        sql.fetch(
            "SELECT app_id, host FROM (SELECT app_id, host, judge_at, "
            "ROW_NUMBER() OVER (PARTITION BY app_id ORDER BY judge_at) AS turn "
            f"FROM {TABLE} {sql.using('incident_to_judge')} WHERE kind = %s AND judge_at <= %s "
            f"AND {ownership.owned()} ORDER BY turn, judge_at LIMIT {most:d}) chosen",
            [DESTINATION, now],
        )
    )


def app_names(ids: Iterable[int | None]) -> dict[int, str]:
    """Ready to put in a message."""
    apps = App.objects.filter(pk__in={pk for pk in ids if pk})
    return {pk: plain(name) for pk, name in apps.values_list("pk", "name")}


def write(changed: Iterable[Incident], over: Iterable[Incident]) -> None:
    rows = [[getattr(incident, column) for column in COLUMNS] for incident in changed]
    sql.insert(TABLE, COLUMNS, rows, key=["id"], replace=COLUMNS[1:])
    if ids := [incident.pk for incident in over if incident.pk]:
        sql.execute(f"DELETE FROM {TABLE} WHERE id IN {sql.numbers(ids)}")
