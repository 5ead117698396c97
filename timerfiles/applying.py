"""Make an app match a file: first a plan, from dry runs of every batch, then the changes."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from os.path import commonprefix
from typing import Any, cast

from xtimer_client import ApiError, Client, Problem, Timer, TimerDefinition, XtimerError

from timerfiles import linking
from timerfiles.connecting import PAGE_SIZE, explain
from timerfiles.errors import CommandError, FileError
from timerfiles.reading import KINDS, Entry
from timerfiles.schedule_warnings import warner
from timers.timing import Schedule, clean_schedule, parse_instant

BATCH_TIMERS = 1000
BATCH_BYTES = 7 * 2**20  # a request may be 8 MiB
DEFAULT_SOURCE = "apply"
READ_SINGLY = 100  # timers; for more, the app's list is quicker
STALE_AFTER_MS = 24 * 3600 * 1000  # however long the app's retention is now: it may have been shorter

# Told a phase's name, how many timers it has done and how many it has in all.
Progress = Callable[[str, int, int], None]


@dataclass
class Step:
    name: str
    outcome: str  # created, updated, unchanged, skipped or deleted
    entry: Entry | None = None
    changes: list[dict[str, Any]] = field(default_factory=list)
    note: str = ""
    warnings: list[str] = field(default_factory=list)

    @property
    def needs_write(self) -> bool:
        return self.outcome in ("created", "updated")


def plan(
    client: Client, entries: list[Entry], named_source: str | None, prune: bool, progress: Progress
) -> list[Step]:
    """What applying would do. Raises FileError with everything in the file that the service refuses."""
    source = named_source or DEFAULT_SOURCE
    named = {entry.name: entry for entry in entries if entry.kind != "timers"}
    entries = [entry for entry in entries if entry.kind == "timers"]
    for entry in entries:
        entry.fields["source"] = source
        if _counts_from_its_creation(entry.fields.get("schedule")):  # once purged, it would start anew
            entry.fields.setdefault("keep_finished", True)
    entries, names = linking.follow_ups_first(entries), {entry.name for entry in entries}
    steps = _check(client, [*named.values(), *entries], names, named, progress)
    if pinned := [entry for entry in entries if _keep_first_time(entry, steps[entry.name])]:
        for name, step in _check(client, pinned, names, named, progress).items():
            steps[name] = step
            step.note = "`after` counted from its first apply; write `at` to move it"
    existing = {name for name in names if steps[name].outcome != "created"}
    listed = client.timers(source=source, limit=PAGE_SIZE) if prune or existing else ()
    owned = {timer.name: {key: getattr(timer, key) for key in linking.FIELDS} for timer in listed}
    # A dry run leaves the source out of its changes.
    for name, owner in _sources(client, existing - owned.keys()):
        steps[name].outcome = "updated"
        steps[name].changes.append({"field": "source", "from": owner, "to": source})
    _skip_what_may_have_fired(client, [entry for entry in entries if entry.name not in existing], steps)
    warn = warner(client, named, int(time.time() * 1000))
    for entry in entries:
        if (step := steps[entry.name]).needs_write:
            step.warnings = list(map(entry.hide_secrets, warn(entry.fields["schedule"])))
    gone = {name: owned[name] for name in owned.keys() - names} if prune else {}
    if gone and not named_source:
        raise _may_be_another_files(sorted(gone))
    if mistakes := [
        (entry.line_of([key]), f"{entry.name}: {key}: --prune would delete '{name}'")
        for entry in entries
        for key, name in linking.links(entry.fields, gone).items()
    ]:
        raise FileError(mistakes)
    return [*steps.values(), *(Step(name, "deleted") for name in linking.users_first(gone))]


def carry_out(client: Client, steps: list[Step], progress: Progress) -> None:
    entries = [step.entry for step in steps if step.entry and step.needs_write]
    names = [step.name for step in steps if step.outcome == "deleted"]
    done, total = 0, len(entries) + len(names)
    try:
        for entry in (entry for entry in entries if entry.kind != "timers"):
            getattr(client, f"set_{entry.kind.removesuffix('s')}")(**entry.fields)
            done += 1
        for batch in _batches([entry for entry in entries if entry.kind == "timers"]):
            done += len(client.batch(put=_definitions([entry.fields for entry in batch])))
            progress("Applying", done, total)
        for first in range(0, len(names), BATCH_TIMERS):
            done += len(client.batch(delete=names[first : first + BATCH_TIMERS]))
            progress("Applying", done, total)
    except XtimerError as error:
        raise CommandError(
            f"{explain(error)}\nStopped after {done:,} of {total:,} changes. Apply again to finish."
        ) from None


def _named_by(timer: dict[str, Any]) -> Iterator[str]:
    yield f"throttles/{timer.get('throttle')}"
    for section, key in (("schedule", "calendar"), ("target", "endpoint")):
        if isinstance(timer.get(section), dict):
            yield f"{key}s/{timer[section].get(key)}"


def _check(
    client: Client, entries: list[Entry], in_file: set[str], named: dict[str, Entry], progress: Progress
) -> dict[str, Step]:
    steps, mistakes, done = {}, [], 0
    for batch in _batches(entries):
        # A dry run knows nothing of the other batches. So it is given what its timers name,
        # and is not told of follow-ups that are in the others.
        own = {entry.name: entry for entry in batch}
        used = {name: named[name] for entry in batch for name in _named_by(entry.fields) if name in named}
        lists = {kind: [entry for entry in (own | used).values() if entry.kind == kind] for kind in KINDS}
        elsewhere = in_file - own.keys()
        left_out = {entry.name: linking.links(entry.fields, elsewhere) for entry in lists["timers"]}
        body = {
            kind: [entry.fields | dict.fromkeys(left_out.get(entry.name, ())) for entry in some]
            for kind, some in lists.items()
        }
        try:
            results = client.plan(**body)
        except ApiError as refusal:
            located = [place for problem in refusal.problems if (place := _locate(problem, lists))]
            if refusal.status != 400 or len(located) < len(refusal.problems):
                raise
            mistakes += located
        else:
            for entry, result in zip(chain(*lists.values()), results, strict=True):
                steps[entry.name] = step = Step(entry.name, result.outcome, entry, result.changes)
                if (links := left_out.get(entry.name)) and step.outcome != "created":
                    step.changes = linking.with_links(step.changes, links)
                    step.outcome = "updated" if step.changes else "unchanged"
        done += len(batch)
        progress("Checking", done, len(entries))
    if mistakes:
        raise FileError(mistakes)
    return steps


def _batches(entries: list[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    room = BATCH_BYTES
    for entry in entries:
        size = len(json.dumps(entry.fields))
        if size > BATCH_BYTES:
            raise FileError.at(entry.line, f"this is over {BATCH_BYTES >> 20} MiB; a body may be 256 KiB")
        if size > room or len(batch) == BATCH_TIMERS:
            yield batch
            batch, room = [], BATCH_BYTES
        batch.append(entry)
        room -= size
    if batch:
        yield batch


def _definitions(timers: list[dict[str, Any]]) -> list[TimerDefinition]:
    return cast(list[TimerDefinition], timers)  # the service is the one to check them


def _locate(problem: Problem, lists: dict[str, list[Entry]]) -> tuple[int, str] | None:
    match (problem.field or "").split("."):
        case [kind, index, *path] if index.isdecimal():
            entry = lists[kind][int(index)]
            where = ".".join(step for step in path if step != "non_field_errors")
            parts = (entry.name, where, entry.hide_secrets(problem.detail))
            return entry.line_of(path), ": ".join(filter(None, parts))
    return None


def _counts_from_its_creation(schedule: Any) -> bool:
    return isinstance(schedule, dict) and any(schedule.get(key) is not None for key in ("after", "max_runs"))


def _keep_first_time(entry: Entry, step: Step) -> bool:
    """Swap `after` for the time it gave on the first apply. Left in, it would re-arm at each one."""
    schedule = entry.fields["schedule"]
    at = next((change["from"] for change in step.changes if change["field"] == "schedule.at"), None)
    if at is None or schedule.get("after") is None:
        return False
    del schedule["after"]
    schedule["at"] = at
    return True


def _sources(client: Client, names: set[str]) -> Iterator[tuple[str, str | None]]:
    """The source that each of these timers has now."""
    found: Iterator[Timer]
    if len(names) <= READ_SINGLY:
        found = map(client.get, names)
    else:
        found = client.timers(prefix=commonprefix(list(names)), limit=PAGE_SIZE)
    return islice(((timer.name, timer.source) for timer in found if timer.name in names), len(names))


def _may_be_another_files(names: list[str]) -> CommandError:
    some = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")
    return CommandError(
        "Nothing was changed. No source is named, so what --prune would delete may be another file's "
        f"({some}).\n"
        "Give each file a `source: NAME` of its own at the top. "
        f"If this is the app's only file, add --source {DEFAULT_SOURCE}."
    )


def _skip_what_may_have_fired(client: Client, new: list[Entry], steps: dict[str, Step]) -> None:
    """A finished timer is purged after the app's retention. Creating it anew would fire it a second time."""
    if not (one_shots := [entry for entry in new if _has_fixed_instant(entry.fields["schedule"])]):
        return
    now = parse_instant(client.now())
    limit = min(client.app()["retention"] * 1000, STALE_AFTER_MS)
    for entry in one_shots:
        due = Schedule.load(clean_schedule(entry.fields["schedule"], now), now).first_due(now)
        if due is not None and due < now - limit:
            step = steps[entry.name]
            step.outcome, step.note = "skipped", "its time has passed, and it may have fired and been purged"


def _has_fixed_instant(schedule: dict[str, Any]) -> bool:
    return schedule.get("at") is not None or "at(" in (schedule.get("cron") or "").lower()
