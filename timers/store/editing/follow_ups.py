"""Keeping `on_success` and `on_failure` sound: each names a timer that exists, and they form no cycle.

A timer that has ever been named is marked as a follow-up, so the others are saved and deleted with no
further statement. Marking takes its row's lock, and so waits for whoever is changing it unawares.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from timers.definition.timer import FOLLOW_UPS, Definition
from timers.errors import Conflict, Invalid, InvalidBatch
from timers.messages import Message as _
from timers.models import App, FollowUp, Timer
from timers.store import sql
from timers.store.queries import lookup
from timers.store.queries.pages import Condition, among, select

# How many timers may be reached from one, through follow-ups of follow-ups.
MOST_REACHED = 1000

# By timer and field, the name in it.
Graph = dict[str, dict[str, str | None]]


def _hold(app: App, names: Collection[str]) -> dict[str, int]:
    """The ids of those that exist, which are now marked and cannot be deleted."""
    # Only the index entries are locked, which leaves the rows to the dispatchers.
    found = dict(
        sql.fetch(
            f"SELECT name, id FROM {lookup.by_name()} "
            f"WHERE app_id = %s AND name IN {sql.marks(names)} AND tombstone = 0 {sql.for_share()}",
            [app.pk, *names],
        )
    )
    unmarked = Timer.objects.filter(pk__in=found.values(), is_follow_up=False)
    # Read first, since even an update that matches nothing may wait for the row.
    if new := list(unmarked.values_list("pk", flat=True)):
        Timer.objects.filter(pk__in=new).update(is_follow_up=True)
    return found


def _stored(app: App, names: Collection[str], condition: str = "TRUE") -> Graph:
    rows = sql.fetch(
        f"SELECT name, on_success, on_failure FROM {lookup.by_name()} "
        f"WHERE app_id = %s AND name IN {sql.marks(names)} AND tombstone = 0 AND {condition}",
        [app.pk, *names],
    )
    return {name: dict(zip(FOLLOW_UPS, named, strict=True)) for name, *named in rows}


def _way_back(app: App, graph: Graph, name: str, follow_up: str, field: str) -> list[str] | None:
    """From `follow_up` to `name`. Reads what it needs into `graph`."""
    ways, front = {follow_up: [follow_up]}, [follow_up]
    while front and name not in ways:
        if unread := [each for each in front if each not in graph]:
            graph.update({each: {} for each in unread} | _stored(app, unread))
        reached = {
            to: [*ways[each], to] for each in front for to in graph[each].values() if to and to not in ways
        }
        ways, front = ways | reached, list(reached)
        if len(ways) > MOST_REACHED:
            raise Invalid(_("Leads on to more than {} follow-ups.").format(f"{MOST_REACHED:,}"), field)
    return ways.get(name)


def _cycles(app: App, given: Sequence[Definition], named: set[str]) -> dict[int, Invalid]:
    """The last link that is needed for a cycle takes the blame."""
    linking = {each["name"]: each for each in given if "name" in each and any(map(each.get, FOLLOW_UPS))}
    # Only a timer that is itself a follow-up can close one.
    suspects = named.intersection(linking).union(_stored(app, linking, "is_follow_up") if linking else ())
    if not suspects:
        return {}
    # Two edits that each add half of a cycle take turns here, and the second sees the first.
    App.objects.select_for_update().filter(pk=app.pk).exists()
    graph = _stored(app, [each["name"] for each in given if "name" in each])
    for each in given:
        if "name" in each:
            kept = graph.get(each["name"], {})
            graph[each["name"]] = {field: to for field, to in kept.items() if each.get(field, to) == to}
    problems = {}
    for position, each in enumerate(given):
        name = each.get("name", "")
        try:
            for field in filter(each.get, FOLLOW_UPS) if name in suspects else ():
                if field not in graph[name] or graph[name][field] != each[field]:
                    if way := _way_back(app, graph, name, each[field], field):
                        cycle = " → ".join([name, *way] if len(way) < 10 else [name, way[0], "…", name])
                        raise Invalid(
                            _("These timers would run each other without end: {}.").format(cycle), field
                        )
                    graph[name][field] = each[field]
        except Invalid as error:
            problems[position] = error
    return problems


@contextmanager
def checked(app: App, given: Sequence[Definition]) -> Iterator[None]:
    """Around saving whole or partial definitions, whose timers are locked. Raises InvalidBatch first."""
    if not (named := {name for each in given for field in FOLLOW_UPS if (name := each.get(field))}):
        yield
        return
    outside = named.difference(each.get("name") for each in given)
    missing = outside.difference(_hold(app, outside)) if outside else set()
    problems = {
        position: Invalid(_("There is no timer named '{}'. Create it first.").format(each[field]), field)
        for position, each in enumerate(given)
        for field in FOLLOW_UPS
        if each.get(field) in missing
    }
    if problems := problems or _cycles(app, given, named):
        raise InvalidBatch(problems)
    yield
    if inside := named - outside:
        _hold(app, inside)


def link(app: App, timers: Sequence[Timer]) -> None:
    """Record what these saved timers name, once `unlink` has removed what they named before."""
    rows = [
        (t.pk, field, app.pk, name) for t in timers for field in FOLLOW_UPS if (name := getattr(t, field))
    ]
    sql.insert("timers_followup", ("timer_id", "field", "app_id", "name"), rows)


def unlink(timer_ids: Collection[int]) -> None:
    if timer_ids:
        sql.execute(f"DELETE FROM timers_followup WHERE timer_id IN {sql.numbers(timer_ids)}")


def release(app: App, deleted: Sequence[Timer], saved_next: Sequence[Definition]) -> None:
    """Raises Conflict if one of these is still named, unless in a field that `saved_next` replaces.

    Call it once they are saved as deleted: that waits for whoever is naming them just now.
    """
    unlink([timer.pk for timer in deleted if timer.on_success or timer.on_failure])
    for timer in deleted:
        if timer.is_follow_up:
            replaced = {each.get("name"): each for each in saved_next}
            users = FollowUp.objects.filter(app=app, name=timer.name).values_list("timer__name", "field")
            for user, field in users[: len(FOLLOW_UPS) * len(replaced) + 1]:
                if field not in replaced.get(user, ()):
                    raise _in_use(timer.name, field, user)


def _in_use(name: str, field: str, user: str) -> Conflict:
    words = _("The timer '{}' is the {} of '{}', and maybe of others. Change or delete them first.")
    return Conflict(words.format(name, _(field), user))


def any_in_use(app: App, where: Sequence[Condition]) -> bool:
    """Of timers `t` that are to be deleted together. Raises Conflict if one that stays names any of them."""
    names = FollowUp.objects.filter(app=app).order_by().values_list("name", flat=True).distinct()
    live = [("t.app_id = %s AND t.tombstone = 0", app.pk), *where]
    chosen = [
        name
        for chunk in sql.chunks(list(names))
        for (name,) in select("t.name", "timers_timer t", [among("t.name", chunk), *live])
    ]
    goes = " AND ".join(each[0] for each in where)
    stays = (f"({goes}) IS NOT TRUE", *(value for each in where for value in each[1:]))
    for chunk in sql.chunks(chosen):
        users = [("f.app_id = %s", app.pk), among("f.name", chunk), stays]
        source = "timers_followup f JOIN timers_timer t ON t.id = f.timer_id"
        for found in select("f.name, f.field, t.name", source, users, "LIMIT 1"):
            raise _in_use(*found)
    return bool(chosen)


def forget(app: App, timer_ids: Sequence[int]) -> None:
    """Lets these be deleted whoever names them, for an app that is being removed."""
    names = Timer.objects.filter(pk__in=timer_ids, is_follow_up=True).values_list("name", flat=True)
    FollowUp.objects.filter(app=app, name__in=list(names)).delete()


# For a query on `timers_timer t`.
IS_IN_USE = (
    "(t.is_follow_up AND t.tombstone = 0 "
    "AND EXISTS (SELECT 1 FROM timers_followup f WHERE f.app_id = t.app_id AND f.name = t.name))"
)
