"""What setting endpoints, throttles, calendars and timers together would change. Nothing is kept."""

from collections.abc import Mapping, Sequence
from typing import Any

from timers.definition import endpoints as settings
from timers.definition.changes import ChangeReport, changed_paths
from timers.definition.timer import Definition
from timers.errors import Conflict, Invalid, InvalidBatch
from timers.models import App, Calendar, Endpoint, Throttle
from timers.store.audit import Actor
from timers.store.editing import batches, calendars, cursors, endpoints, locks
from timers.store.editing.batches import Result
from timers.targets import MASK

Fields = dict[str, Any]
# What is stored, if anything, what is wanted, and both as they may be shown.
Sides = tuple[Fields | None, Fields, Fields, Fields]


def _endpoint(app: App, name: str, given: Fields, blind: bool) -> Sides:
    row, is_new = Endpoint.objects.get_or_create(app=app, name=name, defaults={"masked": {}})
    if blind:  # only the masks are compared. A certificate's end would tell one from another
        stored = None if is_new else row.masked | {"certificate_expires_at": None}
        shown = settings.mask(settings.unmask(given | {"client_certificate": None}, stored, app))
        shown["client_certificate"] = given["client_certificate"] and MASK
        return stored, shown, row.masked, shown
    stored = None if is_new else endpoints.settings_of(row)
    wanted = settings.unmask(given, stored, app)
    return stored, wanted, row.masked, settings.mask(wanted)


def _throttle(app: App, name: str, given: Fields, blind: bool) -> Sides:
    row, is_new = Throttle.objects.get_or_create(app=app, name=name)
    stored = {key: getattr(row, key) for key in given}
    return None if is_new else stored, given, stored, given


def _calendar(app: App, name: str, given: Fields, blind: bool) -> Sides:
    calendars.require_fit(app, name, given)
    row, is_new = Calendar.objects.get_or_create(app=app, name=name, defaults={"days": given})
    if row.days != given:  # for the timers' schedules to be checked against
        Calendar.objects.filter(pk=row.pk).update(days=given)
    return None if is_new else row.days, given, row.days, given


_KINDS = {"endpoints": _endpoint, "throttles": _throttle, "calendars": _calendar}


@cursors.transaction
def plan(
    actor: Actor, named: Mapping[str, Sequence[tuple[str, Fields]]], timers: Sequence[Definition], blind: bool
) -> list[Result]:
    """If `blind`, no stored secret is read, so that a read-only key cannot try guesses at one."""
    results, report = [], ChangeReport()
    if named["calendars"]:  # timers before their calendar, as their editors lock
        locks.hold_named(actor.app, [each["name"] for each in timers])
    for kind, compare in _KINDS.items():
        problems = {}
        for position, (name, given) in enumerate(named[kind]):
            try:
                stored, wanted, before, after = compare(actor.app, name, given, blind)
            except (Invalid, Conflict) as error:
                problems[position] = Invalid(error.detail, error.attr)
            else:
                changes = report.of(before, after, changed_paths(stored, wanted)) if stored else []
                outcome = "created" if stored is None else "updated" if changes else "unchanged"
                results.append(Result(f"{kind}/{name}", outcome, changes))
        if problems:
            raise InvalidBatch(problems, kind)
    try:
        return results + batches.try_out(actor, timers, blind)
    except InvalidBatch as error:
        raise InvalidBatch(error.problems, "timers") from None
