"""One kind of background work, done step after step.

A step that fails is halved until the item that fails is alone. That one is set aside, and tried again ever
more rarely. Only the memory of its failures is here: the item itself stays in the database.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from timers.background import step as steps
from timers.background.step import Item, Step
from timers.sharing import AppTurns, FairQueue

log = logging.getLogger(__name__)

# An item that fails rests for as long as it has been failing, up to this. Then a cure shows within a minute.
LONGEST_REST_SECONDS = 60


class Found(NamedTuple):
    items: list[Item]
    # Whether a limit may have hidden more.
    is_cut: bool = False


class _Aside(NamedTuple):
    item: Item
    since: float
    until: float


class Stage:
    """`find` is given the ids to leave out, and `do` is one transaction.

    `check` is given its error, and raises if the database is to blame and not the items.
    """

    def __init__(
        self,
        name: str,
        do: Callable[[Step], object],
        check: Callable[[Exception], None],
        find: Callable[[Collection[Any]], Found] = lambda _: Found([]),
    ) -> None:
        self.name, self._do, self._check, self._find = name, do, check, find
        # Whether the next step looks for work. Any thread may set it.
        self.is_wanted = False
        self._turns = AppTurns[Hashable]()
        # Groups of items that share no step with others, and their ids. A mixed one counts as app 0's.
        self._apart = FairQueue[list[Item]]()
        self._apart_ids: set[Any] = set()
        self.set_aside: dict[Any, _Aside] = {}
        self._trying_since = math.inf

    def has_work(self) -> bool:
        now = steps.monotonic()
        return self.is_wanted or bool(self._apart) or any(a.until <= now for a in self.set_aside.values())

    def seconds_stuck(self) -> float:
        """For how long a step has hung, the steps have failed, or an item has. Any thread may ask."""
        since = min([self._trying_since, *(each.since for each in self.set_aside.copy().values())])
        return max(steps.monotonic() - since, 0)

    def step(self) -> bool:
        """One step for all apps, and one for a group that is kept apart. Returns whether either got on."""
        self._trying_since = min(self._trying_since, now := steps.monotonic())
        self.is_wanted = False
        try:
            found = self._find(self._apart_ids.union(self.set_aside))
            shared = self._share(found.items)
            self._try_again(now)
            got_on = self._step_apart() or bool(shared.rows)
        except Exception:
            self.is_wanted = True
            raise
        if got_on and (found.is_cut or shared.left):
            self.is_wanted = True
        self._trying_since = math.inf
        return got_on

    def work_off(self, sources: Iterable[Iterator[list[Item]]]) -> None:
        """For work that is searched for only once. Each source of batches has a share of each step."""
        waiting = {source: list[Item]() for source in sources}
        while waiting := {each: items for each, rest in waiting.items() if (items := rest or next(each, []))}:
            share = math.ceil(steps.BATCH / len(waiting))
            left = self._share([item for items in waiting.values() for item in items[:share]]).left
            for items in waiting.values():
                items[:share] = [item for item in items[:share] if item.id in left]
            while self._apart:
                self._step_apart()

    def _try_again(self, now: float) -> None:
        """Only for an app that has no other group waiting, or its failing items would starve the rest."""
        for item, _, until in sorted(self.set_aside.values(), key=lambda aside: aside.until):
            if until <= now and not self._apart.waiting_in(item.app_id, ""):
                self._keep_apart([item])

    def _keep_apart(self, group: list[Item]) -> None:
        self._apart.add(_sole_app(group), "", group)
        self._apart_ids.update(item.id for item in group)

    def _share(self, items: list[Item]) -> Step:
        """An app that has a failing item may have more, so its others are kept apart too."""
        troubled = {each.item.app_id for each in self.set_aside.values()}
        shared, own = [], defaultdict[int, list[Item]](list)
        for item in items:
            if item.app_id in troubled or (self._apart_ids and self._apart.waiting_in(item.app_id, "")):
                own[item.app_id].append(item)
            else:
                shared.append(item)
        for app_id, group in own.items():
            if not self._apart.waiting_in(app_id, ""):
                self._keep_apart(group)
        step = Step(shared, self._turns)
        if shared and self._attempt(step):
            self._halve(step)
            return Step()
        return step

    def _step_apart(self) -> bool:
        if not (group := self._apart.pop(lambda _: 0)):
            return False
        self._apart_ids.difference_update(item.id for item in group)
        began, step = steps.monotonic(), Step(group, self._turns)
        error = self._attempt(step)
        self._apart.charge(_sole_app(group), "", steps.monotonic() - began)
        if error and len(group) == 1:
            self._put_aside(group[0], error)
        elif error:
            self._halve(step)
        else:
            for item in group:
                self.set_aside.pop(item.id, None)
            if left := [item for item in group if item.id in step.left]:
                self._keep_apart(left)
        return bool(error or step.rows)

    def _attempt(self, step: Step) -> Exception | None:
        try:
            self._do(step)
        except Exception as error:
            self._check(error)
            return error
        step.charge_shared_time()
        return None

    def _halve(self, failed: Step) -> None:
        """Around the item that was in hand, or else between apps, so that the others are soon free of it."""
        items = sorted(failed.items, key=lambda item: (item.id != failed.in_hand, item))
        if failed.in_hand is not None:
            middle = 1
        elif len(apps := sorted({item.app_id for item in items})) > 1:
            middle = sum(item.app_id < apps[len(apps) // 2] for item in items)
        else:
            middle = len(items) // 2
        for half in filter(None, (items[:middle], items[middle:])):
            self._keep_apart(half)

    def _put_aside(self, item: Item, error: Exception) -> None:
        now = steps.monotonic()
        if not (earlier := self.set_aside.get(item.id)):
            text = "In the stage '%s', item %s of app %s fails. It is set aside, and tried again later."
            log.error(text, self.name, item.id, item.app_id, exc_info=error)
        since = earlier.since if earlier else now
        rest = min(max(now - since, steps.SECONDS), LONGEST_REST_SECONDS)
        self.set_aside[item.id] = _Aside(item, since, now + rest)


def _sole_app(group: list[Item]) -> int:
    return group[0].app_id if group[0].app_id == group[-1].app_id else 0
