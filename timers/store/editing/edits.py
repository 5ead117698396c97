"""Making stored timers, and their unfinished executions, match new definitions."""

import secrets
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timers import timing
from timers.definition.changes import Path, changed_paths
from timers.definition.timer import FOLLOW_UPS, Definition
from timers.errors import Invalid, InvalidBatch
from timers.messages import Message as _
from timers.models import SHARDS, App, Label, Phase, Timer
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import (
    cursors,
    deadlines,
    definitions,
    dismissals,
    follow_ups,
    former_targets,
    locks,
    names,
    quota,
    rearming,
    timer_rows,
)
from timers.store.editing.definitions import References
from timers.store.firing import edit_propagation, unfinished
from timers.store.groups import Unready

_TRACE = ("traceparent", "tracestate")
# These come with a definition, and are no part of what the timer does.
_NO_CHANGE = ("after", "reading", "source", *_TRACE)
# What was planned ahead is planned again, and what is due already stays as it was.
_REPLANNED = ("schedule", "parts", "paused", "succeed_within")
_NOT_FOR_EXECUTIONS = ("labels", "keep_finished")


class Wish(NamedTuple):
    actor: Actor
    # Whole, or some fields of a timer that exists.
    given: Definition
    # Locked.
    timer: Timer | None


class Saved(NamedTuple):
    timer: Timer
    outcome: str  # created, updated or unchanged
    throttle: str | None
    # What changed, and the masked definitions between which it did.
    paths: Sequence[Path] = ()
    before: Definition = {}
    after: Definition = {}


@dataclass
class _Edit:
    """A timer, or the lack of one, and what it is to become."""

    actor: Actor
    timer: Timer | None
    before: Definition | None  # masked
    wanted: Definition
    paths: list[Path] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)
    # It has a new schedule, which starts afresh.
    rearmed: bool = True
    first_due: int | None = None

    def touches(self, *fields: str) -> bool:
        return any(path[0] in fields for path in self.paths)


def _edit(wish: Wish, throttle: str | None) -> _Edit:
    actor, given, timer = wish
    if timer is None:
        wanted = {
            "paused": False,
            "source": None,
            "keep_finished": False,
            **given,
            "name": given.get("name") or secrets.token_hex(12),
        }
        wanted["target"] = definitions.unmask(given["target"], None)
        return _Edit(actor, None, None, wanted)
    before = definitions.masked_definition(timer, throttle)
    current = {**before, "target": definitions.open_target(timer), "after": timer.after}
    wanted = {**current, **given, "name": timer.name}
    if "target" in given:
        wanted["target"] = definitions.unmask(given["target"], current["target"])
    paths = [path for path in changed_paths(current, wanted) if path[0] not in _NO_CHANGE]
    rearmed = rearming.starts_afresh(timer, wanted["schedule"])
    if not rearmed:
        wanted["after"] = timer.after
    return _Edit(actor, timer, before, wanted, paths, rearmed=rearmed)


def _schedule(edit: _Edit, references: References, now: int) -> timing.Schedule:
    stored = edit.wanted["schedule"]
    anchor = rearming.anchor(edit.timer, stored, now)
    return timing.Schedule.load(stored, anchor, references.calendar(edit.actor.app, stored)[1])


def _check_schedule(edit: _Edit, references: References, now: int) -> None:
    """Also finds the first due time of a new one."""
    reading: timing.Reading = edit.wanted["reading"]
    if not (edit.rearmed or reading.cancelled):
        return
    schedule = _schedule(edit, references, now)
    definitions.require_unambiguous(reading, schedule, now, edit.timer)
    if not definitions.keeps_times(edit.timer, reading.stored):
        edit.columns["zone_given"] = reading.zone_given
    if edit.rearmed:
        edit.first_due = schedule.first_due(now)
        if edit.first_due is None and not schedule.manual:
            raise Invalid(
                _("This schedule has no future time. {}").format(schedule.why_never(now)), "schedule"
            )


def _is_slow(schedule: dict[str, Any]) -> bool:
    """It may take a tenth of a second to find its way through the days off."""
    return "working_day" in schedule or schedule.get("on_day_off", "skip") != "skip"


def _prepare(
    wishes: Mapping[int, Wish], now: int, may_wait: bool
) -> tuple[dict[int, _Edit], dict[int, Any], References]:
    """Check everything, before anything is written. Returns the sound edits and the others' problems."""
    throttles = definitions.throttle_names([wish.timer for wish in wishes.values() if wish.timer])
    edits: dict[int, _Edit] = {}
    problems: dict[int, Invalid | Unready] = {}
    for n, wish in wishes.items():
        try:
            edits[n] = _edit(wish, throttles.get(wish.timer.throttle_id) if wish.timer else None)
        except Invalid as error:
            problems[n] = error
    references = References([(edit.actor.app, edit.wanted) for edit in edits.values()], may_wait)
    for n, edit in edits.items():
        try:
            if not may_wait and _is_slow(edit.wanted["schedule"]):
                raise Unready
            new_target = edit.timer is None or edit.touches("target")
            edit.columns = definitions.columns_for(edit.actor.app, edit.wanted, references, new_target)
            if "reading" in edit.wanted:
                _check_schedule(edit, references, now)
            if edit.rearmed:
                one_shot = "at" in edit.wanted["schedule"]
                edit.columns |= {name: wishes[n].given.get(name) if one_shot else None for name in _TRACE}
        except (Invalid, Unready) as error:
            problems[n] = error
    return {n: edit for n, edit in edits.items() if n not in problems}, problems, references


def _by_app(edits: Iterable[_Edit]) -> Iterator[tuple[App, list[_Edit]]]:
    by_id = defaultdict(list)
    for edit in edits:
        by_id[edit.actor.app.pk].append(edit)
    return ((own[0].actor.app, own) for own in by_id.values())


def _create(edits: list[_Edit], now: int) -> None:
    timers, common = {}, {"anchor": now, "created_at": now, "updated_at": now}
    for edit in edits:
        app_id, name = edit.actor.app.pk, edit.wanted["name"]
        values = {**edit.columns, **common, "app_id": app_id, "name": name, "series": cursors.new_series()}
        values["shard"] = zlib.crc32(f"{app_id}/{name}".encode()) % SHARDS
        values["created_by_key"] = edit.actor.key_id if "at" in edit.wanted["schedule"] else 0
        edit.timer = timers[app_id, name] = timer = timer_rows.new(values)
        cursors.move(timer, edit.first_due, goes_on=True)
    timer_rows.save(list(timers.values()))
    # MySQL does not return the ids of a bulk insert, and only labels and follow-ups need them.
    needed = [name for name, t in timers.items() if t.labels or t.on_success or t.on_failure]
    for found, (timer_id,) in names.fetch("timer", "id", needed).items():
        timers[found].id = timer_id


def _pass_on(timers: Iterable[Timer], edits: Mapping[int, edit_propagation.Edit], now: int) -> None:
    by_app = defaultdict[int, dict[int, edit_propagation.Edit]](dict)
    for timer in timers:
        if timer.pk in edits:
            by_app[timer.app_id][timer.pk] = edits[timer.pk]
    # Most have no execution to tell, and one statement finds that out for all apps.
    waiting = unfinished.oldest(edits, 1) if len(by_app) > 1 else edits
    for app_id, own in by_app.items():
        edit_propagation.pass_on(app_id, {pk: edit for pk, edit in own.items() if pk in waiting}, now)


def _change(edits: list[_Edit], references: References) -> None:
    if not edits:
        return
    pairs = [(edit, edit.timer) for edit in edits if edit.timer]
    replanned = {timer.pk: timer for edit, timer in pairs if edit.touches(*_REPLANNED)}
    now = cursors.rewind(list(replanned.values()), clock.now())
    passed_on, former_series, replaced = {}, {}, []
    for edit, timer in pairs:
        if edit.touches("target") and cursors.may_have_executions(timer):
            replaced.append((timer, timer.target))
        if any(path[0] not in _NOT_FOR_EXECUTIONS for path in edit.paths):
            timer.revision += timer.pk not in replanned
            set_again = edit.rearmed and "at" in timer.schedule
            passed_on[timer.pk] = edit_propagation.Edit.at(timer.revision, edit.touches("paused"), set_again)
        if not edit.rearmed and edit.touches("parts") and timer.next_due is not None:
            former_series[timer.pk] = timer.series
        if edit.rearmed or (edit.touches("parts") and timer.phase == Phase.SCHEDULED):
            timer.series = cursors.new_series()
        if edit.rearmed:
            timer.runs, timer.anchor = 0, rearming.anchor(timer, edit.wanted["schedule"], now)
        for column, value in edit.columns.items():
            setattr(timer, column, value)
        if edit.paths:
            timer.updated_at = now
        if timer.ended_at is not None:  # so that retention, and a move, notice the change
            timer.ended_at = now
        if timer.pk in replanned:
            try:
                cursors.seek(timer, _schedule(edit, references, now), now)
            except timing.TimingError as error:  # it cannot be planned, and this edit does not mend that
                timer.plan_error = str(error)[:300]
                timer.plan_at = None if timer.paused else timer.next_due
    timer_rows.save([timer for _, timer in pairs])
    former_targets.keep(replaced, now)
    dismissals.carry_over(former_series, now)
    _pass_on([timer for _, timer in pairs], passed_on, now)
    deadlines.excuse([timer for edit, timer in pairs if edit.touches("paused") and not edit.rearmed], now)


def _write_labels(edits: Collection[_Edit]) -> None:
    relabelled = [edit.timer for edit in edits if edit.timer and edit.touches("labels")]
    if relabelled:
        Label.objects.filter(timer__in=relabelled).delete()
    timers = relabelled + [edit.timer for edit in edits if edit.timer and edit.before is None]
    rows = [(timer.pk, key, value) for timer in timers for key, value in timer.labels.items()]
    sql.insert("timers_label", ("timer_id", "key", "value"), rows)


def _write_follow_ups(edits: Collection[_Edit]) -> None:
    changed = [edit for edit in edits if edit.paths and edit.touches(*FOLLOW_UPS)]
    follow_ups.unlink([edit.timer.pk for edit in changed if edit.timer])
    new = [edit for edit in edits if edit.before is None and any(map(edit.wanted.get, FOLLOW_UPS))]
    for app, own in _by_app(changed + new):
        follow_ups.link(app, [edit.timer for edit in own if edit.timer])


def _saved(edit: _Edit) -> Saved:
    assert edit.timer
    throttle = edit.wanted["throttle"]
    if edit.before is None:
        return Saved(edit.timer, "created", throttle)
    after = definitions.masked_definition(edit.timer, throttle)
    return Saved(
        edit.timer, "updated" if edit.paths else "unchanged", throttle, edit.paths, edit.before, after
    )


def _needs_entry(saved: Saved) -> bool:
    return saved.outcome == "updated" or (saved.outcome == "created" and not saved.timer.created_by_key)


def _audit_entries(saved: Saved) -> Iterator[tuple[str, str, str]]:
    name, others = saved.timer.name, [path for path in saved.paths if path != ("paused",)]
    if not saved.paths:
        yield "timer.create", name, ""
    if others:
        yield "timer.update", name, audit.changes(saved.before, saved.after, others)
    if ("paused",) in saved.paths:
        yield "timer.pause" if saved.timer.paused else "timer.resume", name, ""


def _write(edits: Collection[_Edit], references: References, now: int) -> list[Saved]:
    changed = [e for e in edits if e.before and (e.paths or e.before["source"] != e.wanted["source"])]
    _create([edit for edit in edits if edit.before is None], now)
    _change(changed, references)
    _write_labels(edits)
    _write_follow_ups(edits)
    saved = [_saved(edit) for edit in edits]
    logged = [(edit.actor, each) for edit, each in zip(edits, saved, strict=True) if _needs_entry(each)]
    audit.log_each(now, [(actor, *entry) for actor, each in logged for entry in _audit_entries(each)])
    return saved


def put(actor: Actor, given: Sequence[Definition], existing: Mapping[str, Timer], now: int) -> list[Saved]:
    """All or nothing, inside `follow_ups.checked`. `existing` has the locked timers among the given names.

    A new timer may come back without its id.
    """
    wishes = {n: Wish(actor, each, existing.get(each.get("name", ""))) for n, each in enumerate(given)}
    edits, problems, references = _prepare(wishes, now, may_wait=True)
    if problems:
        raise InvalidBatch(problems)
    quota.make_room(actor.app, [edit.timer for edit in edits.values() if edit.rearmed])
    return _write(edits.values(), references, now)


def put_alone(wish: Wish, now: int) -> Saved:
    actor, given, timer = wish
    given = {**given, "name": timer.name} if timer else given
    try:
        with follow_ups.checked(actor.app, [given]):
            return put(actor, [given], {timer.name: timer} if timer else {}, now)[0]
    except InvalidBatch as error:
        raise error.problems[0] from None


def _with_sound_follow_ups(wishes: Mapping[int, Wish]) -> dict[int, Wish]:
    """Those that need no `follow_ups.checked`: only a timer that is a follow-up itself can close a cycle."""
    named = {
        n: {(wish.actor.app.pk, name) for field in FOLLOW_UPS if (name := wish.given.get(field))}
        for n, wish in wishes.items()
        if any(map(wish.given.get, FOLLOW_UPS))
    }
    held = locks.hold_follow_ups(set().union(*named.values()))
    return {
        n: wish
        for n, wish in wishes.items()
        if n not in named or (named[n] <= held and not (wish.timer and wish.timer.is_follow_up))
    }


def put_together(wishes: Mapping[int, Wish], now: int) -> dict[int, Saved | Invalid | Unready]:
    """Each on its own merits, without waiting. The rows of the apps that have caps are locked."""
    edits, problems, references = _prepare(_with_sound_follow_ups(wishes), now, may_wait=False)
    armed = _by_app(edit for edit in edits.values() if edit.rearmed and quota.counts(edit.actor.app))
    full = {app.pk for app, own in armed if not quota.is_within_bound(app, [edit.timer for edit in own])}
    edits = {n: edit for n, edit in edits.items() if not (edit.rearmed and edit.actor.app.pk in full)}
    return problems | dict(zip(edits, _write(edits.values(), references, now), strict=True))


def differences(actor: Actor, timer: Timer, definition: Definition) -> list[str]:
    """The first few fields in which a request to create `timer` differs from it. Pausedness is left out."""
    if definition["after"] is not None and definition["after"] == timer.after:
        definition = {**definition, "schedule": {**definition["schedule"], "at": timer.schedule["at"]}}
    edit = _edit(Wish(actor, definition, timer), definitions.throttle_names([timer]).get(timer.throttle_id))
    return [".".join(path) for path in [path for path in edit.paths if path != ("paused",)][:5]]
