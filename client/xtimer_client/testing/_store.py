"""What the fake holds. Every request that changes timers is one `write`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeVar

from ._definitions import FOLLOW_UPS, Json, Refusal, draft, within
from ._timers import FakeExecution, FakeTimer

T = TypeVar("T")


class ByName(dict[str, T]):
    def __missing__(self, name: str) -> T:
        raise Refusal(404, f"There is no {name!r}.")


class Edit(NamedTuple):
    name: str
    given: Json
    whole: bool = False  # as with PUT
    place: str = ""  # in a batch


class FakeStore:
    def __init__(self, now: int) -> None:
        self.now = now
        self.timers = ByName[FakeTimer]()
        self.executions = ByName[FakeExecution]()
        self.endpoints = ByName[Json]()

    def add(self, execution: FakeExecution) -> FakeExecution:
        self.executions[execution.id] = execution
        return execution

    def write(self, edits: Sequence[Edit] = (), deleted: Collection[str] = ()) -> dict[str, str]:
        """All or nothing, so everything is checked first. Gives each name's outcome."""
        wanted: dict[str, Json | None] = dict.fromkeys(deleted)
        for name, given, whole, place in edits:
            with within(place):
                if name in wanted:
                    raise Refusal(400, "This name is in the batch twice.", "name")
                stored = self._fields(name, {})
                wanted[name] = draft(name, stored, given, whole, self.now) if stored or whole else None
        for edit in edits:
            with within(edit.place):
                self._check_references(edit.name, wanted)
        for name in self.timers if deleted else ():
            if needed := self._followers(name, wanted).intersection(deleted):
                raise Refusal(409, f"The timer {needed.pop()!r} is a follow-up of {name!r}.")
        return {name: self._save(name, wanted[name]) for name in [*(edit.name for edit in edits), *deleted]}

    def _fields(self, name: str, wanted: Json) -> Json:
        """Those that the timer is about to have, which are none if it will not exist."""
        return wanted.get(name, name in self.timers and self.timers[name].fields) or {}

    def _followers(self, name: str, wanted: Json) -> set[str]:
        return {follower for field in FOLLOW_UPS if (follower := self._fields(name, wanted).get(field))}

    def _check_references(self, name: str, wanted: Json) -> None:
        fields = self._fields(name, wanted)
        if (endpoint := fields.get("target", {}).get("endpoint")) and endpoint not in self.endpoints:
            raise Refusal(400, f"No endpoint is named {endpoint!r}.", "target.endpoint")
        for field in filter(fields.get, FOLLOW_UPS):
            if not self._fields(fields[field], wanted):
                raise Refusal(400, f"No timer is named {fields[field]!r}.", field)
            reached = [fields[field]]
            for each in reached:
                reached += self._followers(each, wanted).difference(reached)
            if name in reached:
                raise Refusal(400, "These timers would run each other without end.", field)

    def _save(self, name: str, fields: Json | None) -> str:
        if not fields:
            return self.timers.pop(name).delete(self.now) if name in self.timers else "not_found"
        if name in self.timers:
            if record := self.timers[name].passed_over(fields, self.now):
                self.add(record)
            return self.timers[name].change(fields, self.now)
        self.timers[name] = FakeTimer(name, fields, self.now)
        return "created"

    def follow_up(self, ended: FakeExecution) -> None:
        """Once for each outcome, however often the execution is sent again."""
        field, fields = (
            {"succeeded": "on_success", "failed": "on_failure"}.get(ended.state),
            ended.timer.fields,
        )
        if field and field not in ended.followed and (follower := self.timers.get(fields[field])):
            told_of = ended.shown() | {"attempts": ended.attempts[-100:]}
            event = {"event": ended.state, "execution": told_of, "labels": fields["labels"]}
            ended.followed[field] = self.add(FakeExecution(follower, self.now, event=event)).id
