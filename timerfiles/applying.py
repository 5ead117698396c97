"""Make an app's timers match a file: first a plan, from dry runs of every batch, then the changes."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from os.path import commonprefix
from typing import Any, cast

from xtimer_client import ApiError, Client, Problem, Timer, TimerDefinition, XtimerError

from timerfiles import linking
from timerfiles.connecting import PAGE_SIZE, explain
from timerfiles.errors import CommandError, FileError
from timerfiles.reading import Entry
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
    for entry in entries:
        entry.timer["source"] = source
        if _counts_from_its_creation(entry.timer.get("schedule")):  # once purged, it would start anew
            entry.timer.setdefault("keep_finished", True)
    entries, names = linking.follow_ups_first(entries), {entry.timer["name"] for entry in entries}
    steps = _check(client, entries, names, progress)
    if pinned := [entry for entry in entries if _keep_first_time(entry, steps[entry.timer["name"]])]:
        for name, step in _check(client, pinned, names, progress).items():
            steps[name] = step
            step.note = "`after` counted from its first apply; write `at` to move it"
    existing = {name for name, step in steps.items() if step.outcome != "created"}
    listed = client.timers(source=source, limit=PAGE_SIZE) if prune or existing else ()
    owned = {timer.name: {key: getattr(timer, key) for key in linking.FIELDS} for timer in listed}
    # A dry run leaves the source out of its changes.
    for name, owner in _sources(client, existing - owned.keys()):
        steps[name].outcome = "updated"
        steps[name].changes.append({"field": "source", "from": owner, "to": source})
    _skip_what_may_have_fired(
        client, [entry for entry in entries if entry.timer["name"] not in existing], steps
    )
    warn = warner(client, int(time.time() * 1000))
    for step in steps.values():
        if step.entry and step.needs_write:
            step.warnings = list(map(step.entry.hide_secrets, warn(step.entry.timer["schedule"])))
    gone = {name: owned[name] for name in owned.keys() - names} if prune else {}
    if gone and not named_source:
        raise _may_be_another_files(sorted(gone))
    if mistakes := [
        (entry.line_of([key]), f"{entry.timer['name']}: {key}: --prune would delete '{name}'")
        for entry in entries
        for key, name in linking.links(entry.timer, gone).items()
    ]:
        raise FileError(mistakes)
    return [*steps.values(), *(Step(name, "deleted") for name in linking.users_first(gone))]


def carry_out(client: Client, steps: list[Step], progress: Progress) -> None:
    entries = [step.entry for step in steps if step.entry and step.needs_write]
    names = [step.name for step in steps if step.outcome == "deleted"]
    done, total = 0, len(entries) + len(names)
    try:
        for batch in _batches(entries):
            done += len(client.batch(put=_definitions([entry.timer for entry in batch])))
            progress("Applying", done, total)
        for first in range(0, len(names), BATCH_TIMERS):
            done += len(client.batch(delete=names[first : first + BATCH_TIMERS]))
            progress("Applying", done, total)
    except XtimerError as error:
        raise CommandError(
            f"{explain(error)}\nStopped after {done:,} of {total:,} timers. Apply again to finish."
        ) from None


def _check(client: Client, entries: list[Entry], in_file: set[str], progress: Progress) -> dict[str, Step]:
    steps, mistakes, done = {}, [], 0
    for batch in _batches(entries):
        # A dry run knows nothing of the other batches, so it is not told of follow-ups that are in them.
        elsewhere = in_file.difference(entry.timer["name"] for entry in batch)
        left_out = [linking.links(entry.timer, elsewhere) for entry in batch]
        timers = [entry.timer | dict.fromkeys(keys) for entry, keys in zip(batch, left_out, strict=True)]
        try:
            results = client.compare(_definitions(timers))
        except ApiError as refusal:
            located = [place for problem in refusal.problems if (place := _locate(problem, batch))]
            if refusal.status != 400 or len(located) < len(refusal.problems):
                raise
            mistakes += located
        else:
            for entry, result, links in zip(batch, results, left_out, strict=True):
                name = entry.timer["name"]
                steps[name] = step = Step(name, result.outcome, entry, result.changes)
                if links and step.outcome != "created":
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
        size = len(json.dumps(entry.timer))
        if size > BATCH_BYTES:
            raise FileError.at(
                entry.line, f"this timer is over {BATCH_BYTES >> 20} MiB; a body may be 256 KiB"
            )
        if size > room or len(batch) == BATCH_TIMERS:
            yield batch
            batch, room = [], BATCH_BYTES
        batch.append(entry)
        room -= size
    if batch:
        yield batch


def _definitions(timers: list[dict[str, Any]]) -> list[TimerDefinition]:
    return cast(list[TimerDefinition], timers)  # the service is the one to check them


def _locate(problem: Problem, batch: list[Entry]) -> tuple[int, str] | None:
    match (problem.field or "").split("."):
        case ["put", index, *path] if index.isdecimal():
            entry = batch[int(index)]
            where = ".".join(step for step in path if step != "non_field_errors")
            parts = (entry.timer["name"], where, entry.hide_secrets(problem.detail))
            return entry.line_of(path), ": ".join(filter(None, parts))
    return None


def _counts_from_its_creation(schedule: Any) -> bool:
    return isinstance(schedule, dict) and any(schedule.get(key) is not None for key in ("after", "max_runs"))


def _keep_first_time(entry: Entry, step: Step) -> bool:
    """Swap `after` for the time it gave on the first apply. Left in, it would re-arm at each one."""
    schedule = entry.timer["schedule"]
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
    if not (one_shots := [entry for entry in new if _has_fixed_instant(entry.timer["schedule"])]):
        return
    now = parse_instant(client.now())
    limit = min(client.app()["retention"] * 1000, STALE_AFTER_MS)
    for entry in one_shots:
        due = Schedule.load(clean_schedule(entry.timer["schedule"], now), now).first_due(now)
        if due is not None and due < now - limit:
            step = steps[entry.timer["name"]]
            step.outcome, step.note = "skipped", "its time has passed, and it may have fired and been purged"


def _has_fixed_instant(schedule: dict[str, Any]) -> bool:
    return schedule.get("at") is not None or "at(" in (schedule.get("cron") or "").lower()
