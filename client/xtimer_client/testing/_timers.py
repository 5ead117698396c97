"""The fake's timers and executions, and how time moves them. Instants are Unix milliseconds."""

import hashlib
import json
from dataclasses import dataclass, field
from uuid import uuid4

from ._definitions import FIXED, Json, NotImitated, Refusal, masked
from ._timing import Schedule, format_instant, retry_delay


@dataclass(eq=False)
class FakeExecution:
    timer: "FakeTimer"
    scheduled_for: int
    by_hand: bool = False  # such a one runs during a pause
    body: Json = field(default_factory=dict)  # of a run, in place of the target's
    event: Json | None = None  # of a follow-up, if the target has no body
    followed: dict[str, str] = field(default_factory=dict)  # by field, the follow-up's id
    id: str = field(default_factory=lambda: uuid4().hex)
    attempts: list[Json] = field(default_factory=list)
    reason: str | None = None
    finished_at: int | None = None
    report: Json | None = None  # of the end of a long job's latest attempt

    def __post_init__(self) -> None:
        self._start(self.scheduled_for)

    def _start(self, at: int) -> None:
        self.state, self.reason, self.finished_at = "pending", None, None
        self.due_at, self.ready_at, self.failures = at, at, 0
        self.timer.unfinished.append(self)

    def retry(self, now: int) -> None:
        if self.finished_at is None or self.timer.deleted:
            raise Refusal(409, "It is unfinished, or its timer was deleted.")
        self._start(now)

    def cancel(self, now: int) -> None:
        if self.state == "running":
            raise NotImitated("cancelling a call that is under way")
        if self.finished_at is not None:
            raise Refusal(409, f"It has ended: it is {self.state}.")
        self.finish("cancelled", "Cancelled by hand.", now)

    @property
    def may_start(self) -> bool:
        return self.state == "pending" and (self.by_hand or not self.timer.fields["paused"])

    def has_expired(self, at: int) -> bool:
        limit = self.timer.fields["expires_after"]
        return limit is not None and at > self.due_at + limit * 1000

    def finish(self, state: str, reason: str | None, now: int) -> None:
        self.timer.unfinished.remove(self)
        if self.timer.awaited is self:
            self.timer.awaited = None
            self.timer.move_to(self.timer.schedule.after_run(now))
        self.state, self.reason, self.finished_at = state, reason, now

    def record(self, status: int, now: int) -> None:
        error = None if 200 <= status < 300 else f"The receiver answered {status}."
        attempt = {"number": len(self.attempts) + 1, "started_at": format_instant(now), "duration_ms": 0}
        attempt |= {"status_code": status, "error": None, "response": "", "worker": "fake"}
        self.attempts.append(attempt)
        if status != 202 or "complete_within" not in self.timer.fields["target"]:
            self.end_attempt(error, now)
        else:
            self.state = "waiting"
            self.hear(self.report or {"attempt": len(self.attempts)}, now)

    def hear(self, report: Json, now: int) -> None:
        """A long job's heartbeat or, with `ok`, its end. Either may come before the 202, and again."""
        is_repeat = report == self.report and self.state not in ("running", "waiting")
        is_current = report["attempt"] == len(self.attempts) + (self.state == "running")
        if not is_repeat and not (is_current and self.state in ("running", "waiting")):
            raise Refusal(409, "That attempt is over.")
        self.report = report if "ok" in report else self.report
        if self.state == "waiting" and "ok" in report:
            self.end_attempt(None if report["ok"] else report["message"] or "The job failed.", now)
        elif self.state == "waiting":
            self.ready_at = now + round(self.timer.fields["target"].get("complete_within", 0) * 1000)

    def end_attempt(self, error: str | None, now: int) -> None:
        self.attempts[-1]["error"], status = error, self.attempts[-1]["status_code"]
        retry = self.timer.fields["retry"]
        self.failures += 1
        backoff, longest = round(retry["backoff"] * 1000), round(retry["max_backoff"] * 1000)
        wait = retry_delay(self.failures, backoff, longest, retry_after=None, chance=0)
        is_last = status in retry["stop_on"] or self.failures >= retry["max_attempts"]
        if not error:
            self.finish("succeeded", None, now)
        elif self.timer.deleted:
            self.finish("cancelled", "The timer was deleted.", now)
        elif is_last or self.has_expired(now + wait):
            self.finish("failed", error, now)
        else:
            self.state, self.reason, self.ready_at = "pending", error, now + wait

    def shown(self) -> Json:
        return {
            "id": self.id,
            "timer": self.timer.name,
            "scheduled_for": format_instant(self.scheduled_for),
            "state": self.state,
            "reason": self.reason,
            "attempt_count": len(self.attempts),
            "next_attempt_at": format_instant(self.ready_at) if self.may_start else None,
            "lateness_ms": 0 if self.attempts else None,
            **dict.fromkeys(["part_index", "part_count", "part"]),
            "origin": "run" if self.by_hand else "follow_up" if self.event else "schedule",
            "caused_by": self.event and self.event["execution"]["id"],
            "missed_deadline": None if self.timer.fields["succeed_within"] else False,  # it is not imitated
            "finished_at": self.finished_at and format_instant(self.finished_at),
            "duration_ms": 0 if self.attempts and self.finished_at else None,
        }

    def in_full(self) -> Json:
        return self.shown() | {"followed_by": [*self.followed.values()], "attempts": self.attempts[-100:]}


class FakeTimer:
    def __init__(self, name: str, fields: Json, now: int) -> None:
        self.name, self.fields, self.deleted = name, fields, False
        self.created_at = self.updated_at = self.anchor = now
        self.unfinished: list[FakeExecution] = []
        self._arm(now)

    def _arm(self, now: int) -> None:
        self.schedule, self.armed_at, self.runs = Schedule.load(self.fields["schedule"], self.anchor), now, 0
        self.awaited: FakeExecution | None = None  # a `fixed_delay` counts from its end
        self.move_to(self.schedule.first_due(now))

    def move_to(self, due: int | None) -> None:
        self.next_due = None if self.runs == self.schedule.max_runs else due

    @property
    def state(self) -> str:
        goes_on = self.next_due or self.unfinished or self.schedule.manual
        return "finished" if not goes_on else "paused" if self.fields["paused"] else "active"

    @property
    def etag(self) -> str:
        return f'"{hashlib.sha256(json.dumps(self.fields, sort_keys=True).encode()).hexdigest()[:32]}"'

    def change(self, fields: Json, now: int) -> str:
        if fields == self.fields:
            return "unchanged"
        old, new = self.fields["schedule"], fields["schedule"]
        was_paused, rearmed = self.fields["paused"], new.get("at", new) != old.get("at", old)
        if self.schedule.fixed_delay and (rearmed or fields["paused"] != was_paused):
            raise NotImitated("pausing or rescheduling a timer with a 'fixed_delay'")
        self.fields, self.updated_at = fields, now
        if rearmed:
            if self.schedule.one_shot:
                self._cancel_pending("The timer got another schedule.", now)
            if "every" not in new or new["every"] != old.get("every"):  # an interval keeps its grid
                self.anchor = now
            self._arm(now)
        elif was_paused and self.next_due:
            self.move_to(self.schedule.first_due(now))
        return "updated"

    def passed_over(self, fields: Json, now: int) -> FakeExecution | None:
        """The record of a pause that these fields would end."""
        first, moves = self.next_due, any(fields[key] != self.fields[key] for key in ("paused", "schedule"))
        is_made_up_for = self.schedule.one_shot or self.schedule.fixed_delay
        if not (self.fields["paused"] and moves and first and first <= now) or is_made_up_for:
            return None
        record, count = FakeExecution(self, first), self.schedule.count_between(first, now)
        record.finish("skipped", f"A pause passed over {count} due times.", now)
        return record

    def delete(self, now: int) -> str:
        remained, self.deleted = self.state != "finished", True
        # A gateway answers so when the job behind it gave no answer.
        unsure = any(sent["status_code"] in (502, 504) for each in self.unfinished for sent in each.attempts)
        self._cancel_pending("The timer was deleted.", now)
        if self.unfinished or (unsure and self.schedule.one_shot):
            return "in_flight"
        return "cancelled" if remained else "already_fired"

    def matches(self, filters: Json) -> bool:
        endpoint, source = self.fields["target"].get("endpoint"), self.fields["source"]
        has = {"state": self.state, "source": source, "endpoint": endpoint}
        return (
            all(filters.get(key, value) == value for key, value in has.items())
            and self.name.startswith(filters.get("prefix", ""))
            and set(map(":".join, self.fields["labels"].items())).issuperset(filters.get("label", ()))
        )

    def _cancel_pending(self, reason: str, now: int) -> None:
        for execution in [each for each in self.unfinished if each.state == "pending"]:
            execution.finish("cancelled", reason, now)

    def plan(self) -> FakeExecution:
        assert self.next_due
        execution = FakeExecution(self, self.next_due)
        self.runs += 1
        self.awaited = execution if self.schedule.fixed_delay else None
        self.move_to(None if self.awaited else self.schedule.next_after(self.next_due))
        return execution

    def shown(self) -> Json:
        return {
            "name": self.name,
            **FIXED,
            **self.fields,
            "target": masked(self.fields["target"]),
            "state": self.state,
            "next_run_at": None if self.fields["paused"] else self.next_due and format_instant(self.next_due),
            "created_at": format_instant(self.created_at),
            "updated_at": format_instant(self.updated_at),
        }
