"""One app's evidence: what the API promised, what the receiver saw, and what was broken when.

Due times are whole Unix milliseconds, so that they compare exactly. Other times are Unix seconds.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rig.receiver import Call

FOLLOW_UP_PATH = "/follow-up"


class Run(NamedTuple):
    """One execution, named without trusting xtimer's id for it."""

    timer: str
    due: int
    part: int = 0
    cause: str = ""  # of a follow-up: the id of the execution that it tells of


@dataclass
class Reply:
    """One request, repeated until it got an answer. It took effect between `sent` and `answered`."""

    request: str
    sent: float
    answered: float
    status: int
    body: Any = None
    repeated: bool = False


@dataclass
class Promise:
    """What the API's replies about one timer commit xtimer to."""

    timer: str
    must: set[int] = field(default_factory=set)
    may: set[int] = field(default_factory=set)  # a change raced with these, so either outcome is right
    parts: int = 1
    owed_from: float = 0  # lateness counts from here, if that is after the due time
    held_until: float = 0
    hangs_until: float = 0  # calls before this may time out
    cancelled_at: float | None = None
    body: bytes | None = None
    overlap: str = "allow"
    throttle: str = ""
    max_in_flight: int | None = None
    backlog_pace: float | None = None  # its throttle has a backlog of this many seconds for each call
    complete_within: float | None = None
    answer: int = 200  # what the receiver says to its last attempt
    follow_up: str = ""  # the timer that must run after each due time
    # The due times of these two kinds are not known beforehand.
    delay: float | None = None  # a `fixed_delay`
    manual: bool = False
    timed: bool = True
    misses_its_deadline: bool = False

    @property
    def waits_its_turn(self) -> bool:
        return self.overlap != "allow" or bool(self.throttle)


@dataclass
class Outage:
    fault: str
    began: float
    ended: float
    cuts_calls: bool = False
    freezes: bool = False
    stops_database: bool = False


@dataclass
class Ledger:
    calls: list[Call] = field(default_factory=list)
    promises: dict[str, Promise] = field(default_factory=dict)
    outages: list[Outage] = field(default_factory=list)
    reports: dict[str, float] = field(default_factory=dict)  # when each long job's report was accepted
    refusals: list[Reply] = field(default_factory=list)  # each 503
    turned_away: list[Reply] = field(default_factory=list)  # each 429 for a lock that was not had in time
    surprises: list[Reply] = field(default_factory=list)  # answers that the contract does not allow
    unfinished: list[str] = field(default_factory=list)  # what the API still listed at the end
    missed: set[str] = field(default_factory=set)  # the timers that it said had missed a deadline
    deaths: list[str] = field(default_factory=list)
    app: str = ""
    database: str = "default"
    _runs: dict[Run, list[Call]] = field(default_factory=lambda: defaultdict(list))
    _sorted: int = 0

    def runs(self) -> dict[Run, list[Call]]:
        """The calls so far, by execution, in order of arrival."""
        fresh = self.calls[self._sorted :]
        self._sorted += len(fresh)
        for call in fresh:
            part = int(call.headers.get("xtimer-part-index", 0))
            cause = call.json()["execution"]["id"] if call.path == FOLLOW_UP_PATH else ""
            self._runs[Run(call.timer, round(call.due * 1000), part, cause)].append(call)
        return self._runs

    def owed(self) -> list[Run]:
        """The executions that were promised and have not had their answer yet."""
        runs = self.runs()
        promised = (
            (Run(promise.timer, due, part), promise.answer)
            for promise in list(self.promises.values())
            for due in promise.must
            for part in range(promise.parts)
        )
        return [
            run
            for run, answer in promised
            if not any(call.status == answer or call.id in self.reports for call in runs.get(run, ()))
        ]
