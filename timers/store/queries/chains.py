"""Which execution a follow-up follows, and the other way round."""

from collections import defaultdict
from collections.abc import Sequence

from timers.models import Execution, Origin
from timers.models.execution import end_of, run_of
from timers.store import sql
from timers.store.firing import both_tables
from timers.store.queries import sent


def caused_by(some: Sequence[Execution]) -> dict[str, str]:
    """Of the follow-ups among these. Their events say it."""
    firsts = {e.pk: pk for e in some if e.origin == Origin.FOLLOW_UP and (pk := sent.holder_of_extras(e))}
    if not firsts:
        return {}
    query = "SELECT id, JSON_EXTRACT(extras, '$.event.execution.id') FROM {table} WHERE id IN "
    causes = dict(both_tables.fetch(query + sql.ids(set(firsts.values()))))
    return {pk: causes[first].strip('"') for pk, first in firsts.items() if causes.get(first)}


def followed_by(some: Sequence[Execution]) -> dict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    if ids := [each.pk for each in some if each.followed]:
        query = f"SELECT run, execution_id FROM timers_followuprun WHERE execution_id IN {sql.ids(ids)}"
        causes = dict(sql.fetch(query))
        spans = [(run, end_of(run)) for run in causes]
        for (pk,) in sorted(both_tables.fetch("SELECT id FROM {table} WHERE id > %s AND id < %s", spans)):
            found[causes[run_of(pk)]].append(pk)
    return found
