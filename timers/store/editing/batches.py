"""Setting and deleting many timers, all or nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from timers.definition.changes import Change, ChangeReport, changed_paths
from timers.definition.timer import Definition
from timers.errors import Invalid, InvalidBatch
from timers.store import clock, sql
from timers.store.audit import Actor
from timers.store.editing import cursors, deletes, edits, follow_ups, locks, timer_rows

# A batch reads about this much of its timers at a time.
PIECE_BYTES = 2 << 20


class Result(NamedTuple):
    name: str
    outcome: str
    changes: list[Change]


def _pieces(puts: Sequence[Definition], held: dict[str, locks.Held]) -> Iterator[tuple[range, list[int]]]:
    """Positions in `puts`, and the ids of the timers that they replace."""
    start, size, ids = 0, 0, []
    for end, definition in enumerate(puts, 1):
        if timer := held.get(definition.get("name", "")):
            size += timer.stored_bytes
            ids.append(timer.id)
        if size >= PIECE_BYTES or end == len(puts):
            yield range(start, end), ids
            start, size, ids = end, 0, []


def _result(saved: edits.Saved, report: ChangeReport, blind: bool) -> Result:
    paths = saved.paths
    if blind:  # only what shows through the masks
        paths = [path for path in changed_paths(saved.before, saved.after) if path != ("source",)]
    changes = report.of(saved.before, saved.after, paths)
    is_same = saved.outcome == "updated" and not changes
    return Result(saved.timer.name, "unchanged" if is_same else saved.outcome, changes)


def _put_many(
    actor: Actor, puts: Sequence[Definition], held: dict[str, locks.Held], blind: bool = False
) -> list[Result]:
    results, report = [], ChangeReport()
    problems: dict[int, Invalid] = {}
    for positions, ids in _pieces(puts, held):
        existing = {timer.name: timer for timer in timer_rows.load(ids)}
        for timer in existing.values() if blind else ():
            timer.secrets = ""  # which leaves their masks
        try:
            results += [
                _result(each, report, blind)
                for each in edits.put(actor, [puts[n] for n in positions], existing, clock.now())
            ]
        except InvalidBatch as error:
            problems |= {positions[n]: Invalid(e.detail, e.attr) for n, e in error.problems.items()}
        except cursors.Behind:
            raise cursors.Behind([timer.id for timer in held.values()]) from None
    if problems:
        raise InvalidBatch(problems)
    return results


def _patch_many(actor: Actor, patches: Sequence[Definition], held: dict[str, locks.Held]) -> list[Result]:
    positions = [n for n, each in enumerate(patches) if each["name"] in held]
    try:
        done = dict(zip(positions, _put_many(actor, [patches[n] for n in positions], held), strict=True))
    except InvalidBatch as error:
        raise InvalidBatch({positions[n]: each for n, each in error.problems.items()}, "patch") from None
    return [done.get(n) or Result(each["name"], "not_found", []) for n, each in enumerate(patches)]


def _in_its_list(error: InvalidBatch, puts: int) -> InvalidBatch:
    """Of an error whose positions count on from the puts through the patches."""
    if of_puts := {n: each for n, each in error.problems.items() if n < puts}:
        return InvalidBatch(of_puts)
    return InvalidBatch({n - puts: each for n, each in error.problems.items()}, "patch")


def try_out(actor: Actor, puts: Sequence[Definition], blind: bool) -> list[Result]:
    """Has the caller's transaction rolled back. If `blind`, it compares no secrets."""
    held = locks.hold_named(actor.app, [each["name"] for each in puts])
    with follow_ups.checked(actor.app, puts):
        results = _put_many(actor, puts, held, blind)
    sql.roll_back_at_the_end()
    return results


@cursors.transaction
def batch(
    actor: Actor,
    puts: Sequence[Definition],
    gone: Sequence[str],
    dry_run: bool,
    patches: Sequence[Definition] = (),
) -> list[Result]:
    """The results of `puts`, of `patches`, and then of deleting the names in `gone`."""
    named = [each["name"] for each in (*puts, *patches) if "name" in each]
    held = locks.hold_named(actor.app, [*gone, *named])
    # Deletes go first, to make room under the app's cap.
    ids = [held.pop(name).id for name in gone if name in held]
    # A patch that finds no timer names nothing, and keeps its position.
    saved = [*puts, *(each if each["name"] in held else {} for each in patches)]
    deleted = deletes.delete(actor, ids, saved)
    with ExitStack() as saving:
        try:
            saving.enter_context(follow_ups.checked(actor.app, saved))
        except InvalidBatch as error:
            raise _in_its_list(error, len(puts)) from None
        results = _put_many(actor, puts, held) + _patch_many(actor, patches, held)
    if dry_run:
        sql.roll_back_at_the_end()
    return results + [Result(name, deleted.get(name, "not_found"), []) for name in gone]
