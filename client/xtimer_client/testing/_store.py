"""What the fake holds, and each change to it."""

from collections.abc import Collection, Iterator
from datetime import datetime

from ._definitions import DEFAULTS, FOLLOW_UPS, Json, check_name, clean, unmasked
from ._timers import FakeExecution, FakeTimer
from ._values import NotImitated, Refusal, seconds


class FakeStore:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.timers: dict[str, FakeTimer] = {}
        self.executions: dict[str, FakeExecution] = {}
        self.endpoints: dict[str, Json] = {}

    def timer(self, name: str) -> FakeTimer:
        if name not in self.timers:
            raise Refusal(404, f"No timer is named {name!r}.")
        return self.timers[name]

    def execution(self, id: str) -> FakeExecution:
        if id not in self.executions:
            raise Refusal(404, f"No execution has the id {id!r}.")
        return self.executions[id]

    def endpoint(self, name: str) -> Json:
        if name not in self.endpoints:
            raise Refusal(404, f"No endpoint is named {name!r}.")
        return self.endpoints[name]

    def add(self, execution: FakeExecution) -> FakeExecution:
        self.executions[execution.id] = execution
        return execution

    def draft(self, name: str, raw: Json) -> FakeTimer:
        check_name(name)
        for key in ("schedule", "target"):
            if raw.get(key) is None:
                raise Refusal(400, "This field is required.", key)
        fields, after = DEFAULTS | clean(raw, self.now), raw["schedule"].get("after")
        timer = FakeTimer(name, fields, after and seconds(after, "schedule.after"), self.now, self.now)
        timer.start(self.now)
        return timer

    def check_references(self, name: str, changed: dict[str, Json], deleted: Collection[str] = ()) -> None:
        """Of one of the timers that are about to get these fields."""
        endpoint = changed[name].get("target", {}).get("endpoint")
        if endpoint is not None and endpoint not in self.endpoints:
            raise Refusal(400, f"No endpoint is named {endpoint!r}.", "target.endpoint")
        for field in filter(changed[name].get, FOLLOW_UPS):
            follower = changed[name][field]
            if follower in deleted or not (follower in self.timers or follower in changed):
                raise Refusal(400, f"No timer is named {follower!r}.", field)
            reached, front = set[str](), {follower}
            while front:
                reached |= front
                front = {after for each in front for after in self._followers(each, changed)} - reached
            if name in reached:
                raise Refusal(400, "These timers would run each other without end.", field)

    def check_unused(self, deleted: Collection[str], changed: dict[str, Json]) -> None:
        for name in self.timers.keys() - deleted if deleted else ():
            for follower in self._followers(name, changed):
                if follower in deleted:
                    raise Refusal(409, f"The timer {follower!r} is a follow-up of {name!r}.")

    def _followers(self, name: str, changed: dict[str, Json]) -> Iterator[str]:
        fields = (self.timers[name].fields if name in self.timers else {}) | changed.get(name, {})
        return (fields[field] for field in FOLLOW_UPS if fields.get(field))

    def create(self, new: FakeTimer) -> FakeTimer:
        stored = self.timers.setdefault(new.name, new)
        is_same_delay = new.after is not None and new.after == stored.after
        compared = new.fields.keys() - ({"paused", "schedule"} if is_same_delay else {"paused"})
        if any(new.fields[key] != stored.fields[key] for key in compared):
            raise Refusal(409, "This name holds another definition.", "name")
        return stored

    def replace(self, new: FakeTimer, given: Collection[str]) -> FakeTimer:
        if (stored := self.timers.setdefault(new.name, new)) is not new:
            kept = {
                key: stored.fields[key] for key in ("paused", "source", "keep_finished") if key not in given
            }
            self.change(stored, new.fields | kept).after = new.after
        return stored

    def change(self, timer: FakeTimer, changes: Json) -> FakeTimer:
        if "target" in changes:
            changes = changes | {"target": unmasked(changes["target"], timer.fields["target"])}
        if timer.fields | changes != timer.fields:
            timer.after = None if "schedule" in changes else timer.after
            timer.change(changes, self.now)
        return timer

    def delete(self, timer: FakeTimer) -> str:
        remained = not timer.is_over
        unsure = "at" in timer.fields["schedule"] and any(each.may_have_acted for each in timer.unfinished)
        del self.timers[timer.name]
        timer.deleted = True
        timer.cancel_pending("The timer was deleted.", self.now)
        return "in_flight" if timer.unfinished or unsure else "cancelled" if remained else "already_fired"

    def delete_endpoint(self, name: str) -> None:
        self.endpoint(name)
        if any(timer.fields["target"].get("endpoint") == name for timer in self.timers.values()):
            raise Refusal(409, "A timer uses it.")
        del self.endpoints[name]

    def retry(self, execution: FakeExecution) -> None:
        if execution.finished_at is None or execution.timer.deleted:
            raise Refusal(409, "It is unfinished, or its timer was deleted.")
        execution.start_afresh(self.now)

    def cancel(self, execution: FakeExecution) -> None:
        if execution.state == "running":
            raise NotImitated("cancelling a call that is under way")
        if execution.state != "pending":
            raise Refusal(409, f"It has ended: it is {execution.state}.")
        execution.finish("cancelled", "Cancelled by hand.", self.now)

    def follow_up(self, ended: FakeExecution) -> None:
        """Once for each outcome, however often the execution is sent again."""
        field = {"succeeded": "on_success", "failed": "on_failure"}.get(ended.state)
        if field and field not in ended.followed and (follower := self.timers.get(ended.timer.fields[field])):
            ended.followed.add(field)
            event = {
                "event": ended.state,
                "execution": ended.in_full(),
                "labels": ended.timer.fields["labels"],
            }
            self.add(FakeExecution(follower, self.now, self.now, event=event))
