"""Which database owns an app after one of them was restored: the one that got it last.

`Home.copied_at` rises with each move. A database that finds a later time for its app in any other has a stale
copy, and never takes the app back by itself. So it is safe to act on the answers of only some databases.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from django.db import ProgrammingError

from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import ELSEWHERE, App, Home, Marker, Stay
from timers.store import availability, clock, databases, sql
from timers.store.accounts import directory
from timers.store.databases import DEFAULT
from timers.store.housekeeping import time_data
from timers.store.moving import handover, strides

log = logging.getLogger(__name__)

COMPARE_EVERY_SECONDS = 2
# In the default database: the ids of the apps that no database owns.
OWNERLESS = "apps without an owner"
WHOLE_COPIES = (Stay.READY, Stay.STALE)


class Word(NamedTuple):
    """What one database says of an app."""

    database: str
    state: str
    other: str
    move: str
    copied_at: int

    @property
    def owns(self) -> bool:
        return self.state not in ELSEWHERE

    @property
    def points_to(self) -> str:
        return self.database if self.owns else self.other


class Survey(NamedTuple):
    answered: list[str]
    # By the app's id and the time of its creation, since a restored directory can give an id out again.
    words: dict[tuple[int, int], dict[str, Word]]

    def of(self, app: App) -> dict[str, Word]:
        return self.words.get((app.pk, app.created_at), {})


def _rows(installation: str) -> list[tuple[int, int, str, str, str, int]] | None:
    with suppress(ProgrammingError):  # it has no tables yet
        if (known := strides.read()) and known[:2] == (installation, databases.current()):
            columns = "a.id, a.created_at, h.state, h.other, h.move, h.copied_at"
            return list(
                sql.fetch(f"SELECT {columns} FROM timers_home h JOIN timers_app a ON a.id = h.app_id")
            )
    return None


def _survey(names: Collection[str]) -> Survey:
    """Of those that answer, and belong with the database in use."""
    survey = Survey([], defaultdict(dict))
    if own := strides.read():
        answers = availability.ask_each(lambda: _rows(own.installation), names, always=True)
        for name, rows in answers.given.items():
            if rows is not None:
                survey.answered.append(name)
                for app_id, created_at, *word in rows:
                    survey.words[app_id, created_at][name] = Word(name, *word)  # type: ignore[arg-type]
    return survey


def _latest(words: Collection[Word]) -> Word | None:
    """A move that has not handed the app over proves nothing."""
    proven = [word for word in words if word.state not in (Stay.ARRIVING, Stay.READY)]
    return max(proven, key=lambda word: (word.copied_at, word.owns), default=None)


def _has_owner(words: Collection[Word]) -> bool:
    handed_over = {word.move for word in words if word.state == Stay.GONE}
    return any(word.owns or (word.state == Stay.READY and word.move in handed_over) for word in words)


@sql.transaction
def _give_way(app_id: int, own: Word, latest: Word) -> bool:
    """Returns whether the app's rows here have become a stale copy."""
    has_rows = own.state not in (Stay.GONE, Stay.STALE)
    unchanged = Home.objects.filter(pk=app_id, state=own.state, move=own.move, copied_at=own.copied_at)
    state = Stay.STALE if has_rows else own.state
    if not (unchanged.update(state=state, other=latest.points_to, copied_at=latest.copied_at) and has_rows):
        return False
    handover.close_fence(app_id)
    return True


@sql.transaction
def _list(app: App, latest: Word) -> None:
    """An app that was created after the directory's backup."""
    if not App.objects.filter(pk=app.pk).exists():
        name = f"app-{app.pk}" if App.objects.filter(name=app.name).exists() else app.name
        App.objects.create(pk=app.pk, name=name, created_at=app.created_at, removed_at=app.removed_at)
        Home(app.pk, Stay.GONE, latest.points_to, copied_at=latest.copied_at).save()
        handover.close_fence(app.pk)


def _follow(survey: Survey) -> None:
    """Brings the database in use in line with the latest word on each app."""
    here, was_restored = databases.current(), False
    for (app_id, _unused), words in survey.words.items():
        if not (latest := _latest(words.values())):
            continue
        if own := words.get(here):
            is_behind = own.copied_at < latest.copied_at and own.state != Stay.ARRIVING
            if is_behind and _give_way(app_id, own, latest):
                log.warning("App %d has moved on, so its copy in '%s' is set aside", app_id, here)
                was_restored = True
        elif here == DEFAULT and not App.objects.filter(pk=app_id).exists():
            _list(App.objects.using(latest.database).get(pk=app_id), latest)
            was_restored = True
    if was_restored:  # it would count again through the ids that left with those apps
        strides.start_above_the_others(survey.answered)


def _ownerless(survey: Survey) -> set[int]:
    if len(survey.answered) < len(databases.NAMES):
        return set()
    return {app_id for (app_id, _), words in survey.words.items() if not _has_owner(words.values())}


def _noted_as_ownerless() -> list[int]:
    return [pk for marker in Marker.objects.filter(name=OWNERLESS) for pk in json.loads(marker.value)]


def _note_the_ownerless(survey: Survey) -> None:
    # Asked twice, because an app can move from a database that has yet to answer to one that has answered.
    found = _ownerless(survey)
    if (ids := sorted(found and found & _ownerless(_survey(databases.NAMES)))) != _noted_as_ownerless():
        Marker.objects.update_or_create(name=OWNERLESS, defaults={"value": json.dumps(ids)})


def settle(names: Collection[str], asked: Collection[str] = databases.NAMES) -> None:
    """Before anything works in these databases, which answer. Those that are `asked` need not."""
    with databases.use(next(iter(names))):
        survey = _survey(asked)
    for name in names:
        with databases.use(name):
            if name not in survey.answered and strides.read():
                raise availability.StillAway("The server did not answer.")
            if not sql.is_read_only():
                _follow(survey)
                if name == DEFAULT:
                    _note_the_ownerless(survey)


def compare() -> float:
    """A dispatcher's tick, for the databases that were away when it started."""
    settle([databases.current()])
    time_data.adopt_for_arrivals()  # in case their move has died
    return COMPARE_EVERY_SECONDS


def problems() -> list[str]:
    """Sentences about the database in use."""
    if not databases.SEVERAL:
        return []
    ownerless = _noted_as_ownerless()
    stale = dict(Home.objects.filter(state=Stay.STALE).values_list("pk", "other"))
    return [
        directory.no_owner(app).detail
        if app.pk in ownerless
        else _(
            "It has a stale copy of '{}', which has moved on and does not fire here. "
            "To delete the copy, run 'xtimer app move {} {}'."
        ).format(app, app, stale[app.pk])
        for app in App.objects.filter(pk__in=[*ownerless, *stale], removed_at=None).order_by("name")
    ]


def _check_recovery(app: App, database: str, survey: Survey) -> None:
    words = survey.of(app)
    own = words.get(database)
    for word in words.values():
        if word.owns and word != own:
            raise Conflict(f"'{app}' lives in '{word.database}', so it needs no recovery.")
    if own and own.state == Stay.FILLING and own.other in survey.answered:
        raise Conflict(
            f"'{own.other}' answers, so run 'xtimer app move {app} {database}' to keep the history."
        )
    if own and (own.owns or own.state in WHOLE_COPIES):
        return
    for word in words.values():
        if word.state in WHOLE_COPIES:
            raise Conflict(f"'{word.database}' has a copy of '{app}', and '{database}' has none.")
    for name in databases.NAMES:
        if name not in survey.answered:
            raise Conflict(f"'{database}' has no copy of '{app}', and '{name}', which may, does not answer.")
    if not own:
        raise Conflict(f"'{database}' has nothing of '{app}'. It can begin again in '{DEFAULT}'.")


@sql.transaction
def _take(app_id: int, own: Word, copied_at: int) -> None:
    unchanged = Home.objects.filter(pk=app_id, state=own.state, move=own.move)
    if not unchanged.update(state=Stay.HERE, copied_at=copied_at):
        raise Conflict("Another command is moving this app.")
    handover.open_fence(app_id)
    if not own.owns:
        time_data.note_arrival(app_id, "")


def recover(app: App, database: str) -> None:
    """The app goes on with what this database has of it. Any other copy is stale from now on."""
    with databases.use(database):
        _check_recovery(app, database, survey := _survey(databases.NAMES))
        words = survey.of(app)
        if words[database].state in (*ELSEWHERE, Stay.FILLING):
            later = max(clock.now(), *(word.copied_at + 1 for word in words.values()))
            _take(app.pk, words[database], later)
        time_data.adopt_for_arrivals()
        directory.mirror_brokers()
    settle(survey.answered, survey.answered)
