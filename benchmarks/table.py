"""The rows of the result tables, each with its target."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.results import Results, Unmeasured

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
        Figure("{} times BullMQ", "large", "rate", "≥", 1, over="bullmq large"),
        Figure("{} times Graphile Worker", "large", "rate", "≥", 1, over="graphile large"),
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
    "10,000 one-shots due at one instant": _against_peers("burst"),
    "10,000 cron timers due at one instant": _against_peers("cron"),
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
        Figure("{} of BullMQ", "orders", "batch_rate", "≥", 0.6, over="bullmq orders"),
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
    "planning 10,000 cron timers": [Figure("{} s", "cron", "planning_seconds", "≤", 1)],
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
    return _own(text, name, "≤", 0)


BYSTANDER = {
    "the bystander's p99, ms": _own("{}", "p99", "≤", 250),
    "its worst call, ms": _own("{}", "p100", "≤", 1000),
    "its failed attempts": _none("{}", "failed"),
    "its missing calls": _none("{}", "missing"),
}
EVERY_ROW = {
    "refused requests": _none("{}", "refused"),
    "largest process, MB": _own("{}", "peak_mb", "≤", 400),
}
DRAINING = [_own("{} calls a second", "neighbour_rate", "≥", 500)]
ALL_ARRIVE = _none("{} of its calls missing", "neighbour_missing")
ALL_TRIED = _none("{} destinations not tried", "untried")
ATTEMPTS = _own("{} attempts ended", "neighbour_attempts", "≥", 1)
FIFTY = _own("`per_second: 50` delivers {}", "delivered_rate", "≥", 45)
BESIDE_HUNG = [
    _own("a healthy app's burst makes {} calls a second", "beside_rate"),
    _own("{} of its rate alone", "share_kept", "≥", 0.5),
    ALL_TRIED,
]
IN_THE_BACKGROUND = [
    _own(f"the bystander's {what} is at most {{}} ms late", name, "≤", 1000)
    for what, name in (("`fixed_delay`", "delay_ms"), ("follow-up", "follow_up_ms"), ("answer", "request_ms"))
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
            _own("the bystander's own follow-up comes after {} ms", "follow_up_ms", "≤", 1000),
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
            _own("its other destination has a p99 of {} ms", "sibling_p99", "≤", 250),
            _none("{} calls missing there", "sibling_missing"),
            ATTEMPTS,
        ],
    ),
    "lookups": (
        "300 host names whose lookup fails after 10 s",
        [_own("calls to a healthy name have a p99 of {} ms", "named_p99", "≤", 250), ATTEMPTS],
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
        "200 and then 2,000 paused throttles, each with a due execution",
        [
            _own("{} statements a second with 200", "few_statements_a_second"),
            _own("{} with 2,000", "all_statements_a_second"),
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
        "a label edit, a pause and a delete of a timer with 200,000 executions waiting",
        [
            _own("{} were waiting", "waiting", "≥", 200_000),
            *(_own(f"{name} {{}} ms", f"{name}_ms", "≤", 1000) for name in ("edit", "pause", "delete")),
            _own("{} cancelled when the window closed", "cleared", "≥", 1),
        ],
    ),
    "small-apps": (
        "100 apps with one `fixed_delay` each, 15 ms from the database",
        [*IN_THE_BACKGROUND, _own("their own worst call {} ms", "neighbour_p100", "≤", 1000)],
    ),
    "slow-apps": ("250 apps whose receivers take 2 to 9 s", IN_THE_BACKGROUND),
    "dear-plans": (
        "150 timers that are dear to plan",
        [*IN_THE_BACKGROUND, _own("{} planned", "neighbour_planned", "≥", 1)],
    ),
    "long-histories": (
        "100 timers with 100 long URLs and 30 failed attempts succeed, each with a follow-up",
        [*IN_THE_BACKGROUND, ALL_ARRIVE],
    ),
    "long-retention": (
        "retention meets 500 executions with 5,000 attempts each",
        [*IN_THE_BACKGROUND, _own("{} attempts deleted", "deleted", "≥", 1)],
    ),
    "wide-follow-ups": ("ten failures whose follow-up has 1,000 parts", [*IN_THE_BACKGROUND, ALL_ARRIVE]),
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
    "stored_bytes": "stored with its attempt and indexes, bytes",
    "timer_bytes": "its timer, stored with indexes, bytes",
    "redis_commands": "Redis commands",
    "redis_bytes": "sent to Redis, bytes",
    "redis_us": "Redis CPU, µs",
    "dispatcher_us": "dispatcher CPU, µs",
    "worker_us": "worker CPU, µs",
}


def markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |\n" for line in lines)


def _target_row(work: str, figures: list[Figure], results: Results) -> list[str]:
    shown, met, gaps = [], [], []
    for figure in figures:
        try:
            value = figure.value(results)
        except Unmeasured as reason:
            gaps.append(str(reason))
            continue
        text = figure.text.format(number(value))
        if figure.comparison:
            met.append(COMPARISONS[figure.comparison](value, figure.target))
        shown.append(f"**{text}**" if figure.comparison and not met[-1] else text)
    own = list(dict.fromkeys(figure.measurement for figure in figures))
    if faults := [fault for name in own for fault in results.faults(name)]:
        verdict = f"**failed**: {', '.join(faults)}"
    elif not all(met):
        verdict = "**missed**"
    elif gaps:
        verdict = f"open: {gaps[0]}"
    else:
        verdict = "met" if met else "no target"
    used = [results.measurements.get(name, {}) for name in own + [figure.over for figure in figures]]
    if conditions := sorted({condition for each in used for condition in each.get("conditions", [])}):
        verdict += f" (with {', '.join(conditions)})"
    targets = [f.text.format(f"{f.comparison} {number(f.target)}") for f in figures if f.comparison]
    runs = " or ".join(sorted({str(len(results.runs(name))) for name in own}))
    return [work, "; ".join(dict.fromkeys(shown)), "; ".join(targets), runs, verdict]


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
    targets = [_target_row(work, figures, results) for work, figures in TARGETS.items()]
    contestants = [_contestant_row(label, *names, results) for label, names in CONTESTANTS.items()]
    costs = [[text, cell(results, "large", n), cell(results, "sustained", n)] for n, text in COSTS.items()]
    queues = [
        [text, *(cell(results, prefix + name, figure) for prefix in QUEUES.values())]
        for text, (name, figure) in QUEUE_FIGURES.items()
    ]
    lateness = ["burst: p99, ms", "20 a second: p50, ms", "20 a second: p99, ms"]
    return "\n".join(
        [
            f"Measured on {results.machine or 'no machine yet'}.\n",
            markdown(["work", "measured", "target", "runs", "result"], targets),
            markdown(["with every commit on disk", *QUEUES], queues),
            markdown(["contestant", "burst: calls", "burst: a second", *lateness, "notes"], contestants),
            markdown(["for one execution", "100,000 at one instant", "2,000 a second"], costs),
        ]
    )


def _neighbour_row(
    name: str, load: str, columns: list[Figure], own: list[Figure], results: Results
) -> list[str]:
    def judge(*figures: Figure) -> list[str]:
        return _target_row(load, [figure._replace(measurement=name) for figure in figures], results)

    described = [
        f"{shown} ({figure.comparison} {number(figure.target)})" if figure.target else shown
        for figure in own
        if (shown := judge(figure)[1])
    ]
    return [load, *(judge(figure)[1] for figure in columns), "; ".join(described), judge(*columns, *own)[-1]]


def neighbour_tables(results: Results) -> str:
    texts = [f"Measured on {results.machine or 'no machine yet'}.\n"]
    for title, last, columns, rows in (
        (
            "the neighbour's load",
            "the neighbour's progress, and other figures",
            BYSTANDER | EVERY_ROW,
            BESIDE_A_BYSTANDER,
        ),
        ("the cluster's load", "measured", EVERY_ROW, WHOLE_CLUSTER),
    ):
        heads = [
            f"{head} (≤ {number(figure.target)})" if figure.target else head
            for head, figure in columns.items()
        ]
        figures = list(columns.values())
        lines = [_neighbour_row(name, load, figures, own, results) for name, (load, own) in rows.items()]
        texts.append(markdown([title, *heads, last, "result"], lines))
    return "\n".join(texts)
