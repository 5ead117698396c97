"""Making stored timers, and their unfinished executions, match new definitions."""

import secrets
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timers import timing
from timers.definition.changes import Path, changed_paths
from timers.definition.timer import FOLLOW_UPS, Definition
from timers.errors import Invalid, InvalidBatch
from timers.messages import Message as _
from timers.models import SHARDS, Label, Phase, Timer
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import cursors, definitions, dismissals, follow_ups, quota, rearming, timer_rows
from timers.store.editing.definitions import References
from timers.store.firing import edit_propagation
from timers.store.queries import lookup

_TRACE = ("traceparent", "tracestate")
# These come with a definition, and are no part of what the timer does.
_NO_CHANGE = ("after", "reading", "source", *_TRACE)
_NOT_FOR_EXECUTIONS = ("labels", "keep_finished")


class Saved(NamedTuple):
    timer: Timer
    outcome: str  # created, updated or unchanged
    # What changed, and the masked definitions between which it did.
    paths: Sequence[Path] = ()
    before: Definition = {}
    after: Definition = {}


@dataclass
class _Edit:
    """A timer, or the lack of one, and what it is to become."""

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


def _edit(timer: Timer | None, given: Definition, throttle: str | None) -> _Edit:
    if timer is None:
        wanted = {
            "paused": False,
            "source": None,
            "keep_finished": False,
            **given,
            "name": given.get("name") or secrets.token_hex(12),
        }
        wanted["target"] = definitions.unmask(given["target"], None)
        return _Edit(None, None, wanted)
    before = definitions.masked_definition(timer, throttle)
    current = {**before, "target": definitions.open_target(timer), "after": timer.after}
    wanted = {**current, **given, "name": timer.name}
    if "target" in given:
        wanted["target"] = definitions.unmask(given["target"], current["target"])
    paths = [path for path in changed_paths(current, wanted) if path[0] not in _NO_CHANGE]
    rearmed = rearming.starts_afresh(timer, wanted["schedule"])
    if not rearmed:
        wanted["after"] = timer.after
    return _Edit(timer, before, wanted, paths, rearmed=rearmed)


def _schedule(edit: _Edit, references: References, now: int) -> timing.Schedule:
    stored = edit.wanted["schedule"]
    anchor = rearming.anchor(edit.timer, stored, now)
    return timing.Schedule.load(stored, anchor, references.calendar(stored)[1])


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


def _prepare(
    actor: Actor, given: Sequence[Definition], existing: dict[str, Timer], now: int
) -> tuple[list[_Edit], References]:
    """Check everything, before anything is written."""
    throttles = definitions.throttle_names(list(existing.values()))
    edits: dict[int, _Edit] = {}
    problems: dict[int, Invalid] = {}
    for position, each in enumerate(given):
        timer = existing.get(each.get("name", ""))
        try:
            edits[position] = _edit(timer, each, throttles.get(timer.throttle_id) if timer else None)
        except Invalid as error:
            problems[position] = error
    references = References(actor.app, [edit.wanted for edit in edits.values()])
    for position, edit in edits.items():
        try:
            new_target = edit.timer is None or edit.touches("target")
            edit.columns = definitions.columns_for(edit.wanted, references, new_target)
            if "reading" in edit.wanted:
                _check_schedule(edit, references, now)
            if edit.rearmed:
                one_shot = "at" in edit.wanted["schedule"]
                edit.columns |= {name: given[position].get(name) if one_shot else None for name in _TRACE}
        except Invalid as error:
            problems[position] = error
    if problems:
        raise InvalidBatch(problems)
    return list(edits.values()), references


def _create(actor: Actor, edits: list[_Edit], now: int) -> None:
    if not edits:
        return
    timers, common = {}, {"app_id": actor.app.pk, "anchor": now, "created_at": now, "updated_at": now}
    for edit in edits:
        name = edit.wanted["name"]
        shard = zlib.crc32(f"{actor.app.pk}/{name}".encode()) % SHARDS
        values = {**edit.columns, **common, "name": name, "shard": shard, "series": cursors.new_series()}
        values["created_by_key"] = actor.key_id if "at" in edit.wanted["schedule"] else 0
        edit.timer = timers[name] = timer = timer_rows.new(values)
        cursors.move(timer, edit.first_due, goes_on=True)
    timer_rows.save(list(timers.values()))
    # MySQL does not return the ids of a bulk insert, and only labels and follow-ups need them.
    needed = [t.name for t in timers.values() if t.labels or t.on_success or t.on_failure]
    for name, timer_id in lookup.timer_ids(actor.app, needed).items():
        timers[name].id = timer_id


def _change(actor: Actor, edits: list[_Edit], references: References) -> None:
    if not edits:
        return
    pairs = [(edit, edit.timer) for edit in edits if edit.timer]
    replanned = {timer.pk: timer for edit, timer in pairs if edit.touches("schedule", "parts", "paused")}
    now = cursors.rewind(list(replanned.values()), clock.now())
    passed_on, former_series = {}, {}
    for edit, timer in pairs:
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
    dismissals.carry_over(former_series, now)
    edit_propagation.pass_on(actor.app.pk, passed_on, now)


def _write_labels(edits: list[_Edit]) -> None:
    relabelled = [edit.timer for edit in edits if edit.timer and edit.touches("labels")]
    if relabelled:
        Label.objects.filter(timer__in=relabelled).delete()
    timers = relabelled + [edit.timer for edit in edits if edit.timer and edit.before is None]
    rows = [(timer.pk, key, value) for timer in timers for key, value in timer.labels.items()]
    sql.insert("timers_label", ("timer_id", "key", "value"), rows)


def _write_follow_ups(actor: Actor, edits: list[_Edit]) -> None:
    changed = [edit.timer for edit in edits if edit.timer and edit.paths and edit.touches(*FOLLOW_UPS)]
    follow_ups.unlink([timer.pk for timer in changed])
    follow_ups.link(actor.app, changed + [edit.timer for edit in edits if edit.timer and edit.before is None])


def _saved(edit: _Edit) -> Saved:
    assert edit.timer
    if edit.before is None:
        return Saved(edit.timer, "created")
    after = definitions.masked_definition(edit.timer, edit.wanted["throttle"])
    return Saved(edit.timer, "updated" if edit.paths else "unchanged", edit.paths, edit.before, after)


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


def put(actor: Actor, given: Sequence[Definition], existing: dict[str, Timer], now: int) -> list[Saved]:
    """`existing` has the locked timers among the given names. A new timer may come back without its id."""
    with follow_ups.checked(actor.app, given):
        return put_piece(actor, given, existing, now)


def put_piece(actor: Actor, given: Sequence[Definition], existing: dict[str, Timer], now: int) -> list[Saved]:
    """`put` for a piece of a batch, whose follow-ups are checked as a whole."""
    edits, references = _prepare(actor, given, existing, now)
    changed = [e for e in edits if e.before and (e.paths or e.before["source"] != e.wanted["source"])]
    quota.make_room(actor.app, [edit.timer for edit in edits if edit.rearmed])
    _create(actor, [edit for edit in edits if edit.before is None], now)
    _change(actor, changed, references)
    _write_labels(edits)
    _write_follow_ups(actor, edits)
    saved = [_saved(edit) for edit in edits]
    audit.log_many(
        actor, now, [entry for each in saved if _needs_entry(each) for entry in _audit_entries(each)]
    )
    return saved


def differences(timer: Timer, definition: Definition) -> list[str]:
    """The first few fields in which a request to create `timer` differs from it. Pausedness is left out."""
    if definition["after"] is not None and definition["after"] == timer.after:
        definition = {**definition, "schedule": {**definition["schedule"], "at": timer.schedule["at"]}}
    edit = _edit(timer, definition, definitions.throttle_names([timer]).get(timer.throttle_id))
    return [".".join(path) for path in [path for path in edit.paths if path != ("paused",)][:5]]
