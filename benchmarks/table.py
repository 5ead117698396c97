"""The rows of the result tables, each with its target."""

import operator
from collections.abc import Callable, Iterable
from itertools import groupby
from statistics import mode
from typing import NamedTuple

from benchmarks.results import Results, Unmeasured
from rig.tables import markdown

COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == round(value) else f"{value:.3g}"


class Figure(NamedTuple):
    """A figure of one measurement, or its ratio to the same figure of another."""

    text: str  # with {} for the value
    measurement: str
    name: str
    comparison: str = ""
    target: float = 0
    over: str = ""

    def value(self, results: Results) -> float:
        # Memory is judged by its worst run, because one run past the limit is enough to be killed.
        pick: Callable[[str, str], float] = results.worst if self.name.endswith("_mb") else results.median
        value = pick(self.measurement, self.name)
        return value / pick(self.over, self.name) if self.over else value

    @property
    def bound(self) -> str:
        return f"{self.comparison} {number(self.target)}"


def _p99(name: str, most: float) -> Figure:
    return Figure("p99 {} ms", name, "p99", "≤", most)


def _memory(name: str, most: float) -> Figure:
    return Figure("largest process {} MB", name, "peak_mb", "≤", most)


def _against_peers(name: str) -> list[Figure]:
    return [
        Figure("{} a second", name, "rate"),
        Figure("{} of the limit", name, "rate", over="limit"),
        Figure("{} times Quartz", name, "rate", "≥", 25, over="quartz"),
    ]


TARGETS = {
    "100,000 at one instant": [
        Figure("{} a second", "large", "rate"),
        Figure("{} times BullMQ", "large", "rate", "≥", 1.4, over="bullmq large"),
        Figure("{} times Graphile Worker", "large", "rate", "≥", 1.4, over="graphile large"),
        Figure("{} of the rate at 10,000", "large", "rate", "≥", 0.8, over="burst"),
        Figure("{} of the limit", "large", "rate", over="limit large"),
        _memory("large", 400),
    ],
    "100,000 at one instant, over HTTPS": [Figure("{} a second", "large https", "rate")],
    "100,000 at one instant from two apps, in a database each": [
        Figure("{} a second", "two databases", "rate"),
        Figure("{} of the rate with one database", "two databases", "rate", "≥", 0.85, over="one database"),
        Figure(
            "the busier server spends {} of its CPU",
            "two databases",
            "database_us",
            "≤",
            0.6,
            over="one database",
        ),
        Figure("and writes {} of its rows", "two databases", "rows_written", "≤", 0.6, over="one database"),
    ],
    "10,000 one-shots at one instant": _against_peers("burst"),
    "10,000 cron timers at one instant": [
        *_against_peers("cron"),
        Figure("planned in {} s", "cron", "planning_seconds", "≤", 1),
    ],
    "20 a second": [Figure("p50 {} ms", "steady", "p50"), _p99("steady", 20)],
    "2,000 a second for two minutes": [
        _p99("sustained", 100),
        Figure("p50 grew {} ms", "sustained", "lateness_growth", "≤", 10),
        Figure("memory grew {} MB", "sustained", "growth_mb", "≤", 10),
    ],
    "20 a second while 5,000 calls to another receiver hang": [
        _p99("hang", 100),
        Figure("{} of them open at once", "hang", "open_calls"),
    ],
    "10,000 at one instant to a receiver that takes 100 ms": [
        Figure("{} a second", "slow", "rate", "≥", 3000)
    ],
    "a timer created 100 ms before it is due": [_p99("notice", 250)],
    "with 1,000,000 timers and 2,000,000 past executions stored": [
        Figure("{} of the burst's rate", "history burst", "rate", "≥", 0.9, over="no history burst"),
        Figure(
            "{} times the p99 at 20 a second", "history steady", "p99", "≤", 1.1, over="no history steady"
        ),
        Figure("slowest list page {} ms", "history lists", "slowest_ms", "≤", 100),
    ],
    "with 3,000,000 timers stored and a buffer pool of 256 MB": [
        Figure("{} of the order rate", "outgrown orders", "rate", "≥", 0.7, over="not outgrown orders"),
        Figure("{} of the burst's rate", "outgrown burst", "rate", "≥", 0.7, over="not outgrown burst"),
    ],
    "orders, each a create and a delete, from 32 connections": [
        Figure("{} a second", "orders", "rate"),
        Figure("{} of BullMQ", "orders", "rate", "≥", 0.4, over="bullmq orders"),
        Figure("{} times Graphile Worker", "orders", "rate", "≥", 1.4, over="graphile orders"),
        Figure("p99 {} ms", "orders", "p99", "<", 50),
        Figure("{} statements each", "orders", "statements_each"),
    ],
    "creating timers in batches": [
        Figure("{} a second", "orders", "batch_rate"),
        Figure("{} of BullMQ", "orders", "batch_rate", "≥", 0.7, over="bullmq orders"),
    ],
    "a shop for 12 minutes at half the order rate, with a retention of 2 minutes": [
        Figure("{} orders a second", "shop", "order_rate"),
        Figure("lateness p99 {} ms", "shop", "p99", "<", 50),
        Figure("{} times the rows", "shop", "rows_growth", "≤", 1.02),
        Figure("memory grew {} MB", "shop", "growth_mb", "≤", 10),
    ],
    "what an order leaves in all tables": [
        Figure("{} bytes", "storage", "order_bytes"),
        Figure("{} bytes of audit entries", "storage", "audit_bytes"),
        Figure("{} GB at 100 orders a second", "storage", "steady_gb"),
    ],
    "idle": [
        Figure("busiest process {}% of a core", "idle", "cpu_percent", "<", 2),
        Figure("embedded {}% of a core", "embedded", "cpu_percent", "<", 2),
        Figure("embedded {} MB", "embedded", "peak_mb", "<", 250),
    ],
    "idle, with two dispatchers, two workers and beat": [
        Figure("{} bytes of binary log a second", "silence", "binary_log_bytes"),
        Figure("{} statements a second", "silence", "statements"),
    ],
    "idle, while 1,000 destinations wait for a retry": [
        Figure("{} rows read a second", "retries", "rows_read"),
        Figure("{} times as many as with 100", "retries", "growth", "≤", 1.2),
    ],
    "planning 10,000 `rrule` timers in 50 zones": [Figure("{} s", "rrule", "planning_seconds", "≤", 2)],
    "a one-second timer that missed a month": [
        Figure("caught up in {} s", "month", "seconds", "≤", 5),
        Figure("memory grew {} MB", "month", "growth_mb", "≤", 20),
    ],
    "10,000 at one instant, two dispatchers": [
        Figure("{} a second", "pair", "rate", "≥", 3000),
        _memory("pair", 300),
    ],
    "1,000 under `per_second: 50`, two dispatchers": [
        Figure("{} s", "throttle", "seconds", "≥", 19),
        Figure("{} s", "throttle", "seconds", "≤", 22),
        Figure("{} in the fullest second", "throttle", "fullest_second", "≤", 60),
    ],
    "20 a second while 100,000 wait behind a throttle, two dispatchers": [
        _p99("backlog", 100),
        Figure("latest {} ms", "backlog", "p100"),
        Figure("largest worker {} MB", "backlog", "peak_mb", "≤", 300),
    ],
    "10,000 at one instant amid ordered timers, four dispatchers and eight workers": [
        Figure("{} a second", "crowd", "rate"),
        Figure("{} lock waits", "crowd", "lock_waits"),
        Figure("{} ms waited in all", "crowd", "lock_wait_ms"),
        Figure("{} deadlocks", "crowd", "deadlocks"),
        Figure("{} database connections", "crowd", "connections"),
    ],
}
# The rows about neighbours are by scenario, so their figures leave the measurement to be filled in.


def _own(text: str, name: str, comparison: str = "", target: float = 0) -> Figure:
    return Figure(text, "", name, comparison, target)


def _none(text: str, name: str) -> Figure:
    """A count that must be zero, and is shown only if it is not."""
    return _own(text, name, "≤", 0)


BYSTANDER = {"the bystander's p99": _own("{}", "p99", "≤", 250), "its worst": _own("{}", "p100", "≤", 1000)}
ITS_CHAINS = {
    "its `fixed_delay`": _own("{}", "delay_ms", "≤", 1000),
    "its follow-up": _own("{}", "follow_up_ms", "≤", 1000),
    "its requests": _own("{}", "request_ms", "≤", 1000),
}
NONE_FAILED = _none("{} of the bystander's attempts failed", "failed")
NONE_REFUSED = _none("{} requests refused", "refused")
MEMORY = _memory("", 400)
DRAINING = [_own("{} calls a second", "neighbour_rate", "≥", 500)]
ALL_ARRIVE = _none("{} of its calls missing", "neighbour_missing")
ALL_TRIED = _none("{} destinations not tried", "untried")
ATTEMPTS = _own("{} attempts ended", "neighbour_attempts", "≥", 1)
FIFTY = _own("`per_second: 50` delivers {}", "delivered_rate", "≥", 45)
BESIDE_HUNG = [
    _own("a third app's burst: {} a second", "beside_rate"),
    _own("{} of its rate alone", "share_kept", "≥", 0.5),
    ALL_TRIED,
]
BESIDE_A_BYSTANDER = {
    "catch-up": ("20,000 one-minute timers catch up on an hour", DRAINING),
    "parts": ("one batch of 1,000 timers with 1,000 parts each", DRAINING),
    "failures": (
        "10,000 failures at one instant, each with a follow-up",
        [
            _own("all followed up in {} s", "followed_seconds"),
            ALL_ARRIVE,
            _none("{} repeated", "neighbour_repeated"),
            _own("the bystander's follow-up {} ms", "follow_up_ms", "≤", 1000),
        ],
    ),
    "https": (
        "5,000 HTTPS calls at one instant to 100 destinations",
        [
            _own("{} s", "many_seconds"),
            _own("{} times as long as to one", "times_one", "≤", 3),
            _none("{} failed attempts", "neighbour_failed"),
            ALL_ARRIVE,
        ],
    ),
    "hung-100": ("100 destinations hang", BESIDE_HUNG),
    "hung-1000": ("1,000 destinations hang", BESIDE_HUNG),
    "hung-one": (
        "5,000 calls to one hung destination, past their `timeout`",
        [
            _own("its other destination's p99 {} ms", "sibling_p99", "≤", 250),
            _none("{} calls missing there", "sibling_missing"),
            ATTEMPTS,
        ],
    ),
    "lookups": (
        "300 host names whose lookup fails after 10 s",
        [_own("a healthy name's p99 {} ms", "named_p99", "≤", 250), ATTEMPTS],
    ),
    "descriptors": (
        "five hung destinations, with 1,024 descriptors for a worker",
        [
            _none("{} one-shots with `max_attempts: 1` failed", "one_shots_failed"),
            _none("{} missing", "one_shots_missing"),
            ALL_TRIED,
        ],
    ),
    "paused": (
        "200 and then 2,000 paused throttles with due calls",
        [
            _own("{} statements a second", "few_statements_a_second"),
            _own("then {}", "all_statements_a_second"),
            _none("{} calls while paused", "leaked"),
            _own("a resumed one calls in {} ms", "resumed_ms", "≤", 1000),
        ],
    ),
    "far-throttles": (
        "200 timers with a throttle each, 10 ms from the database",
        [_own("{} s for all", "neighbour_seconds"), ALL_ARRIVE, FIFTY],
    ),
    "busy-throttle": (
        "eight clients create timers on one throttle",
        [_own("{} created a second", "created_rate"), FIFTY],
    ),
    "locked": ("one of its rows stays locked for 3.5 s", [ALL_ARRIVE]),
    "edit": (
        "changes to a timer with a backlog",
        [
            _own("{} executions waiting", "waiting", "≥", 200_000),
            *(_own(f"{name} {{}} ms", f"{name}_ms", "≤", 1000) for name in ("edit", "pause", "delete")),
            _own("{} cancelled meanwhile", "cleared", "≥", 1),
        ],
    ),
}
IN_THE_BACKGROUND = {
    "small-apps": (
        "100 apps with one `fixed_delay` each, 15 ms from the database",
        [_own("their worst call {} ms", "neighbour_p100", "≤", 1000)],
    ),
    "slow-apps": ("250 apps whose receivers take 2 to 9 s", []),
    "dear-plans": (
        "150 timers that are dear to plan",
        [_own("{} planned", "neighbour_planned", "≥", 1)],
    ),
    "long-histories": (
        "100 timers with 100 long URLs and 30 failed attempts succeed, each with a follow-up",
        [ALL_ARRIVE],
    ),
    "long-retention": (
        "retention meets 500 executions with 5,000 attempts each",
        [_own("{} attempts deleted", "deleted", "≥", 1)],
    ),
    "wide-follow-ups": ("ten failures whose follow-up has 1,000 parts", [ALL_ARRIVE]),
}
WHOLE_CLUSTER = {
    "waiting": (
        "500 apps, 5,000 destinations and 2,000 paused throttles all wait",
        [
            _own("database {}% of a core", "database_percent", "<", 10),
            _own("busiest worker {}%", "worker_percent", "<", 10),
            ALL_TRIED,
        ],
    ),
    "far-burst": (
        "10,000 at one instant, 10 ms from the database",
        [
            _own("{} a second", "far_rate"),
            _own("{} of the rate without the distance", "share_kept"),
            _none("{} calls missing", "far_left"),
        ],
    ),
}
ABOUT_NEIGHBOURS = [*BESIDE_A_BYSTANDER, *IN_THE_BACKGROUND, *WHOLE_CLUSTER]
CONTESTANTS = {
    "the limit": ("limit", "limit steady"),
    "xtimer": ("burst", "steady"),
    "clustered Quartz": ("quartz", "quartz steady"),
    "django-celery-beat": ("beat", "beat steady"),
}
QUEUES = {"xtimer": "", "BullMQ": "bullmq ", "Graphile Worker": "graphile "}
QUEUE_FIGURES = {
    "single creates a second": ("orders", "create_rate"),
    "single deletes a second": ("orders", "delete_rate"),
    "orders a second": ("orders", "rate"),
    "their p99, ms": ("orders", "p99"),
    "a lone create, ms": ("orders", "lone_create_ms"),
    "a lone delete, ms": ("orders", "lone_delete_ms"),
    "creates a second in batches": ("orders", "batch_rate"),
    "100,000 at one instant, a second": ("large", "rate"),
}
COSTS = {
    "statements": "SQL statements",
    "rows_read": "rows and index entries read",
    "rows_written": "rows written",
    "database_us": "database CPU, µs",
    "log_bytes": "redo log, bytes",
    "stored_bytes": "stored, bytes",
    "timer_bytes": "its timer, bytes",
    "redis_commands": "Redis commands",
    "redis_bytes": "sent to Redis, bytes",
    "redis_us": "Redis CPU, µs",
    "dispatcher_us": "dispatcher CPU, µs",
    "worker_us": "worker CPU, µs",
}


def _joined(texts: Iterable[str]) -> str:
    return "; ".join(filter(None, texts))


def shown(figures: list[Figure], results: Results, with_targets: bool = True) -> str:
    """Each with its target, or with both if it is listed twice. One that misses is bold, and says so."""
    texts = []
    for figure, alike in groupby(figures, lambda each: each._replace(comparison="", target=0)):
        try:
            value = figure.value(results)
        except Unmeasured:
            continue
        targets = [each for each in alike if each.comparison]
        text, bounds = figure.text.format(number(value)), ", ".join(each.bound for each in targets)
        if not all(COMPARISONS[each.comparison](value, each.target) for each in targets):
            texts.append(f"**{text} ({bounds}, missed)**")
        elif not targets or not with_targets:
            texts.append(text)
        elif any(each.target for each in targets):
            texts.append(f"{text} ({bounds})")
    return _joined(texts)


def remarks(figures: list[Figure], results: Results) -> str:
    """What went wrong or was not measured, and how the runs differed from the standard one."""
    own, gaps = dict.fromkeys(figure.measurement for figure in figures), []
    for figure in figures:
        try:
            figure.value(results)
        except Unmeasured as reason:
            gaps.append(f"open: {reason}")
    faults = ", ".join(fault for name in own for fault in results.faults(name))
    used = [results.measurements.get(name, {}) for name in [*own, *(figure.over for figure in figures)]]
    conditions = ", ".join(sorted({condition for each in used for condition in each.get("conditions", [])}))
    return _joined(
        [f"**failed**: {faults}" if faults else _joined(gaps[:1]), conditions and f"with {conditions}"]
    )


class Runs:
    """The usual number of runs is said once, and only a row that differs has its own."""

    def __init__(self, results: Results, names: Iterable[str]) -> None:
        self.results = results
        self.usual = mode([len(runs) for name in names if (runs := results.runs(name))] or [1])

    def __str__(self) -> str:
        return "one run" if self.usual == 1 else f"the median of {self.usual} runs"

    def noted(self, work: str, *names: str) -> str:
        counts = sorted({len(self.results.runs(name)) for name in names} - {0})
        if counts in ([], [self.usual]):
            return work
        return f"{work} ({' or '.join(map(str, counts))} run{'s' * (counts != [1])})"


def cell(results: Results, name: str, figure: str) -> str:
    try:
        return number(results.median(name, figure))
    except Unmeasured:
        return "–"


def _contestant_row(label: str, burst: str, steady: str, results: Results) -> list[str]:
    notes = [run["unavailable"] for run in results.runs(burst)[:1] if "unavailable" in run]
    for name, where in ((burst, "in bursts"), (steady, "at 20 a second")):
        notes += [f"{fault} {where}" for fault in results.faults(name)]
    cells = [cell(results, burst, figure) for figure in ("calls", "rate", "p99")]
    return [label, *cells, cell(results, steady, "p50"), cell(results, steady, "p99"), "; ".join(notes)]


def tables(results: Results) -> str:
    runs = Runs(results, (figures[0].measurement for figures in TARGETS.values()))
    targets = [
        [
            runs.noted(work, *(figure.measurement for figure in figures)),
            _joined([shown(figures, results), remarks(figures, results)]),
        ]
        for work, figures in TARGETS.items()
    ]
    contestants = [_contestant_row(label, *names, results) for label, names in CONTESTANTS.items()]
    costs = [[text, cell(results, "large", n), cell(results, "sustained", n)] for n, text in COSTS.items()]
    queues = [
        [text, *(cell(results, prefix + name, figure) for prefix in QUEUES.values())]
        for text, (name, figure) in QUEUE_FIGURES.items()
    ]
    lateness = ["their p99, ms", "p50 at 20 a second", "p99"]
    return "\n".join(
        [
            f"Measured on {results.machine or 'no machine yet'}. Each row is {runs}.\n",
            markdown(["work", "measured (target)"], targets),
            markdown(["with every commit on disk", *QUEUES], queues),
            markdown(["contestant", "calls at once", "a second", *lateness, "notes"], contestants),
            markdown(["for one execution", "100,000 at one instant", "2,000 a second"], costs),
        ]
    )


def _neighbour_row(
    name: str, load: str, columns: list[Figure], own: list[Figure], results: Results
) -> list[str]:
    def of_it(*figures: Figure) -> list[Figure]:
        return [figure._replace(measurement=name) for figure in figures]

    own = [*own, NONE_REFUSED, *[NONE_FAILED] * bool(columns)]
    memory = shown(of_it(MEMORY), results)
    others = [shown(of_it(*own), results), memory * memory.startswith("**")]
    return [
        load,
        *(shown(of_it(figure), results, with_targets=False) or "–" for figure in columns),
        _joined([*others, remarks(of_it(*columns, *own, MEMORY), results)]),
    ]


def neighbour_tables(results: Results) -> str:
    runs = Runs(results, ABOUT_NEIGHBOURS)
    peak = max((run.get("peak_mb", 0) for name in ABOUT_NEIGHBOURS for run in results.runs(name)), default=0)
    texts = [
        f"Measured on {results.machine or 'no machine yet'}. Each row is {runs}, with targets in brackets. "
        "Unless it says otherwise, no request was refused, no call failed unexpectedly, went missing or "
        "was made during a pause, and every destination was tried. "
        f"The largest process took {number(peak)} MB ({MEMORY.bound}).\n"
    ]
    headed: set[str] = set()
    for title, columns, rows in (
        ("the neighbour's load", BYSTANDER, BESIDE_A_BYSTANDER),
        ("the neighbour's load", BYSTANDER | ITS_CHAINS, IN_THE_BACKGROUND),
        ("a load without a bystander", {}, WHOLE_CLUSTER),
    ):
        heads = [head if head in headed else f"{head} ({each.bound} ms)" for head, each in columns.items()]
        headed |= set(columns)
        lines = [
            _neighbour_row(name, runs.noted(load, name), list(columns.values()), own, results)
            for name, (load, own) in rows.items()
        ]
        texts.append(markdown([title, *heads, "other figures" if columns else "measured"], lines))
    return "\n".join(texts)
