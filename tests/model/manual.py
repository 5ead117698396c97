"""The manual's rules for which calls come, and no more. It knows nothing of xtimer's code or tables.

Times are in seconds. Where the manual leaves a choice, such as which of two timers takes a throttle's one
place, the model is told what xtimer did, and says whether that was allowed.
"""

from dataclasses import dataclass, field

BACKOFF = 2
UNFINISHED = ("pending", "running")


@dataclass(eq=False)
class Timer:
    name: str
    fields: dict
    paused: bool = False
    # The first due time of its schedule, and the next.
    start: int | None = None
    next_due: int | None = None
    due_times_left: float = 0
    # Of a `fixed_delay`: the run that it waits for, and when the one before that ended.
    awaited: "Run | None" = None
    ended_at: int | None = None
    resumed_at: int = 0
    runs: list = field(default_factory=list)

    def __getitem__(self, name):
        return self.fields[name]

    def kind(self):
        return next(iter(self["schedule"]))

    def part_names(self):
        parts = self["parts"]
        return [f"{n}/{parts}" for n in range(parts)] if isinstance(parts, int) else parts or [None]


@dataclass(eq=False)
class Run:
    timer: Timer
    due: int
    origin: str
    parts: list = field(default_factory=list)
    followed: set = field(default_factory=set)
    stands_for_a_pause: bool = False
    deadline: float | None = None
    # Whether it has missed that, once this is certain.
    has_missed: bool | str | None = None

    def has(self, *states):
        return any(part.state in states for part in self.parts)

    def is_untried(self):
        by_hand = (part.state == "pending" and part.origin not in ("schedule", "run") for part in self.parts)
        return not any(by_hand) and not any(part.attempts for part in self.parts)

    def place(self):
        """Ids sort in due order, and settle a tie."""
        return self.due, self.parts[0].id or "~"


@dataclass(eq=False)
class Execution:
    run: Run
    part: str | None
    origin: str
    due_at: int
    ready_at: int
    paused: bool = False
    id: str | None = None
    state: str = "pending"
    attempts: int = 0
    failures: int = 0
    crashes: int = 0
    was_cut_off: bool = False
    may_have_acted: bool = False
    is_cancelled: bool = False
    is_replayed: bool = False
    is_overlapped: bool = False
    is_left_out: bool = False
    # The throttle in which its call counts. One that an edit has cancelled stays where it was.
    counts_in: str | None = None

    def __repr__(self):
        return f"<{self.run.timer.name} {self.origin} of {self.run.due} {self.part} {self.state} {self.id}>"


class Model:
    def __init__(self, now):
        self.now, self.timers, self.throttles, self.executions = now, {}, {}, []
        self.ended = []
        self.holds = {}

    def unfinished(self, timer=None):
        return [e for e in self.executions if e.state in UNFINISHED and timer in (None, e.run.timer)]

    def _add_part(self, run, name, origin, due_at, paused=False):
        run.parts.append(execution := Execution(run, name, origin, due_at, due_at, paused))
        self.executions.append(execution)

    def add_run(self, timer, due, origin, paused=False):
        timer.runs.append(run := Run(timer, due, origin))
        for name in timer.part_names():
            self._add_part(run, name, origin, due, paused)
        return run

    # Time

    def advance(self, seconds=0):
        self.now += seconds
        for timer in self.timers.values():
            while not timer.paused and timer.next_due is not None and timer.next_due <= self.now:
                run = self.add_run(timer, timer.next_due, "schedule")
                if timer["succeed_within"] and run.due >= timer.resumed_at:
                    run.deadline = run.due + timer["succeed_within"]
                timer.due_times_left -= 1
                goes_on = timer.kind() == "every" and timer.due_times_left
                timer.next_due = timer.next_due + timer["schedule"]["every"] if goes_on else None
                timer.awaited = run if timer.kind() == "fixed_delay" else None

    # What users do

    def set(self, name, fields):
        timer = self.timers.setdefault(name, Timer(name, {}))
        replanned = ("schedule", "parts", "succeed_within")
        if timer.paused and any(fields.get(key, timer[key]) != timer[key] for key in replanned):
            self._pass_over(timer)
        before, timer.fields = timer.fields, timer.fields | fields
        old = before.get("schedule")
        schedule, kind = timer["schedule"], timer.kind()
        if kind == "after" and "schedule" in fields and timer.start != self.now + schedule["after"]:
            timer.start = timer.next_due = self.now + schedule["after"]
            for execution in self.unfinished(timer):
                self._cancel(execution)
            return
        if {**before, "schedule": schedule if kind == "after" else old} != timer.fields:
            self._pass_on(timer)
        if kind == "every" and schedule != old:
            every = schedule["every"]
            if not old or old["every"] != every:  # or it keeps its grid
                timer.start = self.now + every
            timer.next_due = self.now + every - (self.now - timer.start) % every
            timer.due_times_left = schedule.get("max_runs", float("inf"))
        elif kind == "fixed_delay" and schedule != old and not timer.awaited:
            ended_at = self.now if timer.ended_at is None else timer.ended_at
            timer.next_due = max(self.now, ended_at + schedule["fixed_delay"])

    def _pass_on(self, timer):
        for execution in self.unfinished(timer):
            execution.counts_in = timer["throttle"]

    def _pass_over(self, timer):
        passed, backfilled = [], {run.due for run in timer.runs if run.origin == "schedule"}
        while timer.kind() == "every" and timer.next_due is not None and timer.next_due <= self.now:
            passed.append(timer.next_due)
            timer.next_due += timer["schedule"]["every"]
        for due in [due for due in passed if due not in backfilled][:1]:
            timer.runs.append(run := Run(timer, due, "schedule", stands_for_a_pause=True))
            self._add_part(run, timer.part_names()[0], "schedule", due)
            run.parts[0].state = "skipped"

    def pause(self, timer, paused):
        if timer.paused == paused:
            return
        timer.paused, timer.resumed_at = paused, self.now
        self._pass_on(timer)
        for execution in self.unfinished(timer):
            execution.paused = paused
        self._pass_over(timer)
        if timer.kind() == "fixed_delay" and timer.next_due is not None:
            timer.next_due = max(timer.next_due, self.now)

    def is_followed_by_name(self, name):
        return any(name in (timer["on_success"], timer["on_failure"]) for timer in self.timers.values())

    def delete(self, timer):
        """Returns the outcome."""
        del self.timers[timer.name]
        left = self.unfinished(timer)
        in_doubt = any(each.state == "running" or each.was_cut_off for each in left)
        if timer.kind() == "after":
            in_doubt |= any(part.may_have_acted for each in left for part in each.run.parts)
        remains = left or timer.next_due is not None or timer.kind() in ("manual", "fixed_delay")
        for execution in left:
            self._cancel(execution)
        return "in_flight" if in_doubt else "cancelled" if remains else "already_fired"

    def _cancel(self, execution):
        execution.is_cancelled = True
        if execution.state == "pending":
            self.end(execution, "cancelled")

    def cancel(self, execution):
        is_untried = execution.state == "pending" and not (execution.failures or execution.was_cut_off)
        if execution.is_replayed and is_untried:
            self.end(execution, "failed")
        else:
            self._cancel(execution)

    def send_again(self, execution, origin="retry", is_replayed=False):
        execution.state, execution.origin, execution.is_replayed = "pending", origin, is_replayed
        execution.due_at = execution.ready_at = self.now
        execution.failures = execution.crashes = 0
        execution.paused = execution.was_cut_off = execution.is_cancelled = False

    def replay(self):
        """Returns the count."""
        failed = [e for e in self.executions if e.state == "failed" and e.run.timer in self.timers.values()]
        for execution in failed:
            self.send_again(execution, is_replayed=True)
        return len(failed)

    def backfill(self, timer, due):
        runs = [run for run in timer.runs if run.due == due and run.origin == "schedule"]
        known = {part.part: part for run in runs for part in run.parts}
        kept = [known[name] for name in timer.part_names() if name in known]
        if not kept:
            timer.runs.append(Run(timer, due, "schedule"))
        for part in known.values():
            if any(part.run is each.run for each in kept):
                part.is_left_out = part not in kept
        for name in timer.part_names():
            if name not in known:
                self._add_part(kept[0].run if kept else timer.runs[-1], name, "backfill", self.now)
            elif known[name].state not in UNFINISHED:
                self.send_again(known[name], "backfill")

    # Why an execution does not start

    def is_expired(self, execution, at):
        limit = execution.run.timer["expires_after"]
        return limit is not None and at > execution.due_at + limit

    def is_superseded(self, execution):
        run, timer = execution.run, execution.run.timer
        later = (other for other in timer.runs if other.due > run.due and not other.stands_for_a_pause)
        newer = (part for other in later for part in other.parts)
        is_subject = timer["catch_up"] == "latest" and execution.origin == "schedule"
        return is_subject and any(part.origin == "schedule" for part in newer)

    def waits_for_its_throttle(self, execution):
        if (name := execution.run.timer["throttle"]) is None:
            return False
        calls = sum(e.state == "running" and e.counts_in == name for e in self.executions)
        return self.throttles[name]["paused"] or calls >= (self.throttles[name]["max_in_flight"] or calls + 1)

    def waits_for_another_run(self, execution):
        run, overlap = execution.run, execution.run.timer["overlap"]
        others = [other for other in run.timer.runs if other is not run and other.has(*UNFINISHED)]
        if overlap == "queue" and any(other.place() < run.place() for other in others):
            return True
        return overlap != "allow" and any(other.has("running") for other in others)

    def is_held(self, execution):
        """Every timer calls the same host, and no release has a rate that matters."""
        return any(
            hold.get("host") != "elsewhere" and hold["from"] <= self.now < (hold["until"] or self.now + 1)
            for hold in self.holds.values()
        )

    def waits(self, execution):
        if self.is_held(execution) or execution.paused or execution.ready_at > self.now:
            return True
        return self.waits_for_its_throttle(execution) or self.waits_for_another_run(execution)

    def overlapped_by(self, run):
        """What is due, and has not begun, while this run is under way."""
        later = [other for other in run.timer.runs if other.place() > run.place() and other.is_untried()]
        parts = [part for other in later for part in other.parts if part.state == "pending"]
        return [part for part in parts if run.timer["overlap"] == "skip" and not part.paused]

    def allowed_endings(self, execution):
        """For a pending one that no user has touched."""
        endings = set()
        if self.is_expired(execution, self.now):
            endings.add("failed" if execution.failures or execution.was_cut_off else "skipped")
        if self.is_superseded(execution) or execution.is_overlapped:
            endings.add("skipped")
        return endings

    # Attempts

    def start(self, execution):
        assert execution.state == "pending", f"{execution} was called"
        assert not self.waits(execution), f"{execution} had to wait"
        assert not self.is_expired(execution, self.now), f"{execution} had expired"
        assert not self.is_superseded(execution), f"{execution} was superseded"
        execution.state, execution.counts_in = "running", execution.run.timer["throttle"]
        execution.attempts += 1

    def finish_attempt(self, execution, result):
        timer = execution.run.timer
        execution.may_have_acted |= result != "error"
        execution.crashes = execution.crashes + 1 if result == "crash" else 0
        execution.was_cut_off |= result == "crash"
        execution.failures += result in ("error", "timeout")
        is_over = execution.failures >= timer["retry"]["max_attempts"]
        if result == "ok":
            self.end(execution, "succeeded")
        elif execution.is_cancelled:
            self.end(execution, "cancelled")
        elif result != "crash" and (is_over or self.is_expired(execution, self.now + BACKOFF)):
            self.end(execution, "failed")
        else:
            execution.state = "pending"
            execution.ready_at = execution.ready_at if result == "crash" else self.now + BACKOFF

    def end(self, execution, state):
        execution.state = state
        self.ended.append(run := execution.run)
        if run.deadline and self.now < run.deadline and run.has_missed is None:
            if state in ("failed", "skipped") and execution.origin == "schedule":
                run.has_missed = True
            elif all(part.state == "succeeded" for part in run.parts):
                run.has_missed = False

    def has_missed(self, run):
        """Asked while a dispatcher looks. None where that depends on what users did while none looked."""
        if run.deadline and self.now > run.deadline and run.has_missed is None:
            owed = [e for e in run.parts if e.origin == "schedule" and e.state in UNFINISHED]
            if any(not e.is_cancelled and not (e.paused and e.state == "pending") for e in owed):
                run.has_missed = True
            else:
                run.has_missed = "either"
        return None if run.has_missed == "either" else bool(run.has_missed)

    def follow(self):
        """What comes of the runs that have ended."""
        while self.ended:
            run = self.ended.pop(0)
            timer, states = run.timer, {part.state for part in run.parts if not part.is_left_out}
            is_going = any(part.state in UNFINISHED and part.origin == "schedule" for part in run.parts)
            if timer.awaited is run and not is_going:
                timer.awaited, timer.ended_at = None, self.now
                timer.next_due = self.now + timer["schedule"]["fixed_delay"]
            event = "on_failure" if "failed" in states else "on_success" if states == {"succeeded"} else None
            follower = event and self.timers.get(timer[event])
            if follower and not run.has(*UNFINISHED) and event not in run.followed:
                run.followed.add(event)
                self.add_run(follower, self.now, "follow_up", follower.paused)
