"""Random timers that mix the features, under random requests and crashes, held to a model of the manual.

XTIMER_TEST_OPERATIONS=100000 runs it long.
"""

import os
import random

import pytest

from tests.executions import Execution
from tests.model.manual import BACKOFF, UNFINISHED, Model
from tests.stepping import ERROR, OK, URL, finish
from timers import timing
from timers.models.execution import due_of, first_id_at
from timers.targets import Outcome

OPERATIONS_OF_A_SEED = 125
SEEDS = int(os.environ.get("XTIMER_TEST_OPERATIONS", 2000)) // OPERATIONS_OF_A_SEED
# A timer is followed only by a later one, so that there is no cycle.
NAMES = "abcd"
OUTCOMES = {"ok": OK, "error": ERROR, "timeout": Outcome("No answer.", may_have_acted=True)}
CHOICES = {
    "catch_up": ["all", "latest"],
    "overlap": ["allow", "skip", "queue"],
    "parts": [None, None, None, 2, 3, ["x", "y"], ["y", "z", "x"], ["u"]],
    "throttle": [None, None, "gate", "narrow"],
    "expires_after": [None, None, 3, 12],
    "succeed_within": [None, 2.5, 7.5],
}


class Trial:
    """Does each thing to both, and compares them."""

    def __init__(self, api, service, seed):
        self.api, self.service, self.chance = api, service, random.Random(seed)
        self.model, self.calls, self.seen = Model(service.clock.now // 1000), {}, set()
        random.seed(seed)
        for name, places in (("gate", None), ("narrow", 1)):
            self.model.throttles[name] = {"paused": False, "max_in_flight": places}
            self.ask("PUT", f"/throttles/{name}", self.model.throttles[name])

    def ask(self, method, path, body=None):
        print(self.model.now % 10_000, method, path, body or "")
        response = self.api.request(method, path, body)
        assert response.status_code < 300, response.json()
        return response.json()

    def one_of(self, some):
        return self.chance.choice(some) if (some := list(some)) else None

    def a_timer(self):
        return self.model.timers[self.one_of(self.model.timers)]

    def a_schedule(self, kind):
        if kind == "manual":
            return {"manual": True}
        limit = {"max_runs": 4} if kind == "every" and self.chance.random() < 0.2 else {}
        return {kind: self.chance.randint(1, 5), **limit}

    def some_fields(self, name):
        later = [None, *(other for other in self.model.timers if other > name)]
        choices = {**CHOICES, "on_success": later, "on_failure": later}
        return {field: self.chance.choice(values) for field, values in choices.items()}

    # What happens

    def create(self):
        if name := self.one_of(name for name in NAMES[::-1] if name not in self.model.timers):
            kind = self.one_of(["every", "every", "every", "after", "fixed_delay", "manual"])
            retry = {"max_attempts": self.chance.randint(1, 3), "backoff": BACKOFF, "max_backoff": BACKOFF}
            fields = {"schedule": self.a_schedule(kind), "retry": retry, **self.some_fields(name)}
            self.ask("PUT", f"/timers/{name}", {**fields, "target": {"url": URL}})
            self.model.set(name, fields)

    def edit(self):
        timer = self.a_timer()
        fields = {**self.some_fields(timer.name), "schedule": self.a_schedule(timer.kind())}
        change = dict(self.chance.sample(list(fields.items()), 2))
        self.ask("PATCH", f"/timers/{timer.name}", change)
        self.model.set(timer.name, change)

    def pause(self):
        timer, paused = self.a_timer(), self.chance.random() < 0.4
        self.ask("PATCH", f"/timers/{timer.name}", {"paused": paused})
        self.model.pause(timer, paused)

    def pause_a_throttle(self):
        name = self.one_of(self.model.throttles)
        self.model.throttles[name]["paused"] = self.chance.random() < 0.4
        self.ask("PUT", f"/throttles/{name}", self.model.throttles[name])

    def hold(self):
        name, begins = self.one_of(["window", "outage"]), self.model.now + self.one_of([0, 0, 3])
        calls = self.one_of([{"all": True}, *({"host": h} for h in ("orders", "orders:8000", "elsewhere"))])
        span = {"from": begins, "until": self.one_of([None, begins + 2, begins + 6])}
        self.model.holds[name] = {**calls, **span, "release_per_second": self.one_of([None, 10**6])}
        self.ask("PUT", f"/holds/{name}", self.model.holds[name])

    def release(self):
        if name := self.one_of(self.model.holds):
            until = self.model.holds.pop(name)["until"]
            assert self.api.delete(f"/holds/{name}").status_code == 204 or until <= self.model.now

    def delete(self):
        if not self.model.is_followed_by_name((timer := self.a_timer()).name):
            assert self.ask("DELETE", f"/timers/{timer.name}")["outcome"] == self.model.delete(timer)

    def run(self):
        self.ask("POST", f"/timers/{(timer := self.a_timer()).name}/run")
        self.model.add_run(timer, self.model.now, "run")

    def backfill(self):
        timer = self.a_timer()
        if timer.kind() != "every" or "max_runs" in timer["schedule"]:
            return
        if times := range(timer.start, self.model.now + 1, timer["schedule"]["every"])[-4:][:3]:
            span = {"start": timing.format_instant(times[0] * 1000), "end": times[-1]}
            assert self.ask("POST", f"/timers/{timer.name}/backfill", span)["count"] == len(times)
            for due in times:
                self.model.backfill(timer, due)

    def replay(self):
        assert self.ask("POST", "/executions/replay", {})["count"] == self.model.replay()

    def retry_or_cancel(self):
        live = [e for e in self.model.executions[-12:] if e.id and e.run.timer in self.model.timers.values()]
        if execution := self.one_of(e for e in live if not (e.run.stands_for_a_pause and e.part)):
            is_over = execution.state not in UNFINISHED
            self.ask("POST", f"/executions/{execution.id}/{'retry' if is_over else 'cancel'}")
            (self.model.send_again if is_over else self.model.cancel)(execution)

    def wait(self, seconds=None):
        self.service.clock.advance(seconds := seconds or self.chance.randint(1, 3))
        self.model.advance(seconds)

    def answer(self, results=("ok", "ok", "ok", "error", "timeout"), share=0.7):
        for execution in [each for each in self.calls if self.chance.random() < share]:
            print("  answers", execution, result := self.one_of(results))
            self.service.record([self.calls.pop(execution)], OUTCOMES[result])
            self.end_attempts([execution], result)

    def restart(self):
        """Every process dies, and the calls under way with it."""
        if all(execution.crashes < 2 for execution in self.calls):  # or they would wait for a random time
            print("  restart")
            self.wait(9)
            self.service.reap()
            self.end_attempts(list(self.calls), "crash")
            self.calls.clear()

    # Comparing

    def end_attempts(self, executions, result):
        self.learn_ids()
        overlapped = [each for ended in executions for each in self.model.overlapped_by(ended.run) if each.id]
        for execution in overlapped:
            execution.is_overlapped = True
        for execution in executions:
            self.model.finish_attempt(execution, result)
        self.compare()
        assert not [each for each in overlapped if each.state == "pending"], "These overlapped a run"

    def learn_ids(self):
        """Each execution that xtimer has made for a time that has come is one that the model expects."""
        made = Execution.objects.filter(pk__lt=first_id_at(self.model.now * 1000 + 1)).order_by("pk")
        columns = ("pk", "timer__name", "origin", "part", "part_count")
        expected = [each for each in self.model.executions if not each.id]
        for pk, name, origin, part, count in made.values_list(*columns):
            if pk not in self.seen:
                key = name, due_of(pk) // 1000, origin, f"{part}/{count}" if part and part.isdigit() else part
                alike = [e for e in expected if (e.run.timer.name, e.run.due, e.origin, e.part) == key]
                assert alike, f"Nothing asks for {key}"
                alike[0].id = pk
                expected.remove(alike[0])
                self.seen.add(pk)

    def compare(self):
        finish(self.service.stages().edits)  # or executions would show as they were before a large edit
        self.learn_ids()
        states = dict(Execution.objects.values_list("pk", "state"))
        for execution in self.model.executions:
            if execution.id and (state := states[execution.id]) != execution.state:
                allowed = self.model.allowed_endings(execution) if execution.state == "pending" else ()
                assert state in allowed, f"{execution} is {state}"
                self.model.end(execution, state)
            execution.is_overlapped = False
        self.service.follow()
        self.model.follow()

    def compare_deadlines(self):
        flagged = set(Execution.objects.filter(missed_deadline=True).values_list("pk", flat=True))
        for run in {each.run for each in self.model.executions}:
            is_flagged = any(part.id in flagged for part in run.parts)
            assert self.model.has_missed(run) in (None, is_flagged), f"{run.parts}, by {run.deadline}"

    def make_calls(self):
        """Until nothing more starts."""
        self.model.advance()
        self.service.plan()
        self.learn_ids()
        self.compare_deadlines()
        known, tickets = {each.id: each for each in self.model.executions}, self.service.claim()
        assert None not in known, f"{known[None]} was not planned"
        states = dict(Execution.objects.values_list("pk", "state"))
        self.calls |= {known[ticket.id]: ticket for ticket in tickets}
        for each in self.calls:
            for later in self.model.overlapped_by(each.run):
                later.is_overlapped = True
        ended = [each for each in self.model.unfinished() if states[each.id] not in UNFINISHED]
        for execution in ended:
            assert states[execution.id] in self.model.allowed_endings(execution), f"{execution} has ended"
            self.model.end(execution, states[execution.id])
        for ticket in tickets:
            print("  calls", known[ticket.id])
            self.model.start(known[ticket.id])
        self.compare()
        if tickets or ended:
            self.make_calls()
        else:
            left = [e for e in self.model.unfinished() if e.state == "pending" and not self.model.waits(e)]
            assert not left, "These were neither called nor ended"

    def operate(self):
        often = [self.wait, self.answer] * 5 + [self.create, self.edit, self.run, self.backfill] * 2
        seldom = [self.pause, self.pause_a_throttle, self.delete, self.replay, self.retry_or_cancel]
        seldom += [self.hold, self.release, self.release]
        self.one_of([*often, *seldom, self.restart] if self.model.timers else [self.create])()
        self.model.advance()
        self.compare()
        if self.chance.random() < 0.75:  # or else the dispatchers and workers are away
            self.make_calls()

    def let_everything_end(self):
        while self.model.holds:
            self.release()
        for name, throttle in self.model.throttles.items():
            throttle.update(paused=False, max_in_flight=None)
            self.ask("PUT", f"/throttles/{name}", throttle)
        for timer in self.model.timers.values():
            self.ask("PATCH", f"/timers/{timer.name}", {"paused": False, "on_success": None})
            self.model.pause(timer, False)
            self.model.set(timer.name, {"on_success": None})
        self.wait(BACKOFF)
        self.make_calls()
        while self.calls:
            self.answer(["ok"], share=1)
            self.make_calls()
        assert not self.model.unfinished()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_calls_are_those_that_the_manual_promises(api, service, seed):
    trial = Trial(api, service, seed)
    for _ in range(OPERATIONS_OF_A_SEED):
        trial.operate()
    trial.let_everything_end()
