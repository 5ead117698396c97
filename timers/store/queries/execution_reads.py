"""The two reads of executions that apps make often, as jobs that share their statements."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from timers.models import App, Execution
from timers.store import sql
from timers.store.accounts import shared_reads
from timers.store.accounts.jobs import Job, Turn
from timers.store.audit import Actor
from timers.store.queries import execution_json, executions, lookup
from timers.store.queries.executions import ExecutionSelection

# Beyond these, a job would keep the others of its group waiting.
FEW_ATTEMPTS, ROWS_OF_A_GROUP = 3, 500


class _Asked(NamedTuple):
    timer: str
    after: str | None
    limit: int


def _load(ids: Collection[str]) -> dict[str, Execution]:
    return {each.pk: each for each in executions.load(list(ids))}


def shown(asked: Mapping[int, tuple[App, str]], turn: Turn) -> dict[int, dict[str, Any]]:
    """Each with its attempts. A group leaves out those that have many, or that it does not find."""
    if turn.is_alone:
        return {n: execution_json.in_full(lookup.execution(*each)) for n, each in asked.items()}
    found = _load({pk for _app, pk in asked.values()})
    small = [each for each in found.values() if each.attempt_count <= FEW_ATTEMPTS]
    jsons = execution_json.with_attempts(small, FEW_ATTEMPTS) if small else []
    own = {(each.app_id, each.pk): json for each, json in zip(small, jsons, strict=True)}
    return {n: own[app.pk, pk] for n, (app, pk) in asked.items() if (app.pk, pk) in own}


def of_changed(asked: Mapping[int, tuple[App, str]], turn: Turn) -> dict[int, dict[str, Any]]:
    """For jobs that have written, and so must not go alone as well."""
    found = shown(asked, turn)
    return found | shown({n: each for n, each in asked.items() if n not in found}, Turn(turn.now, True))


def _show(jobs: Mapping[int, Job[str]], turn: Turn) -> dict[int, Any]:
    return shown({n: (job.actor.app, job.item) for n, job in jobs.items()}, turn)


def in_full(actor: Actor, execution_id: str) -> dict[str, Any]:
    return shared_reads.ask(Job(_show, actor, execution_id))


def _list(jobs: Mapping[int, Job[_Asked]], turn: Turn) -> dict[int, Any]:
    # Deleted timers of that name count too. Two are enough to tell that there are several.
    query = "SELECT app_id, name, id FROM timers_timer WHERE app_id = %s AND name = %s LIMIT 2"
    named = {(job.actor.app.pk, job.item.timer) for job in jobs.values()}
    timer_ids = defaultdict(list)
    for app_id, name, pk in sql.fetch_together([(query, each) for each in named]):
        timer_ids[app_id, name].append(pk)
    pages, room = {}, ROWS_OF_A_GROUP
    for n, job in jobs.items():
        name, after, limit = job.item
        own = timer_ids[job.actor.app.pk, name]
        if turn.is_alone or (len(own) <= 1 and limit <= room):
            chosen = ExecutionSelection([job.actor.app.pk], own[0] if len(own) == 1 else name)
            ids = [pk for _key, pk in chosen.latest_first().matches(after, limit + 1)]
            pages[n], room = (ids[:limit], ids[limit - 1] if len(ids) > limit else None), room - len(ids)
    found = _load({pk for ids, _last in pages.values() for pk in ids})
    jsons = dict(zip(found, execution_json.listed(list(found.values())), strict=True))
    return {n: ([jsons[pk] for pk in ids if pk in jsons], last) for n, (ids, last) in pages.items()}


def of_timer(
    actor: Actor, name: str, after: str | None, limit: int
) -> tuple[list[dict[str, Any]], str | None]:
    """A page, the latest first, and the id to go on after if more follow."""
    return shared_reads.ask(Job(_list, actor, _Asked(name, after, limit)))
