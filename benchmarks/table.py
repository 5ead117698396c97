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
        Figure("{} of the limit", name, "rate", "≥", 0.7, over="limit"),
        Figure("{} times Quartz", name, "rate", "≥", 25, over="quartz"),
    ]


TARGETS = {
    "10,000 one-shots due at one instant": _against_peers("burst"),
    "10,000 cron timers due at one instant": _against_peers("cron"),
    "100,000 at one instant": [
        Figure("{} a second", "large", "rate"),
        Figure("{} of the rate at 10,000", "large", "rate", "≥", 0.8, over="burst"),
        _memory("large", 400),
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
        Figure("{} of the burst's rate", "history burst", "rate", "≥", 0.9, over="burst"),
        Figure("{} times the p99 at 20 a second", "history steady", "p99", "≤", 1.1, over="steady"),
        Figure("slowest list page {} ms", "history lists", "slowest_ms", "≤", 100),
    ],
    "creating timers": [
        Figure("{} a second in batches", "create", "batch_rate", "≥", 3000),
        Figure("{} a second singly", "create", "single_rate", "≥", 300),
    ],
    "idle": [
        Figure("busiest process {}% of a core", "idle", "cpu_percent", "<", 2),
        Figure("embedded {}% of a core", "embedded", "cpu_percent", "<", 2),
        Figure("embedded {} MB", "embedded", "peak_mb", "<", 250),
    ],
    "planning 10,000 cron timers": [Figure("{} s", "cron", "planning_seconds", "≤", 1)],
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
CONTESTANTS = {
    "the limit": ("limit", "limit steady"),
    "xtimer": ("burst", "steady"),
    "clustered Quartz": ("quartz", "quartz steady"),
    "django-celery-beat": ("beat", "beat steady"),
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


def _markdown(head: list[str], rows: list[list[str]]) -> str:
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


def _cell(results: Results, name: str, figure: str) -> str:
    try:
        return number(results.median(name, figure))
    except Unmeasured:
        return "–"


def _contestant_row(label: str, burst: str, steady: str, results: Results) -> list[str]:
    notes = [run["unavailable"] for run in results.runs(burst)[:1] if "unavailable" in run]
    for name, where in ((burst, "in bursts"), (steady, "at 20 a second")):
        notes += [f"{fault} {where}" for fault in results.faults(name)]
    cells = [_cell(results, burst, figure) for figure in ("calls", "rate", "p99")]
    return [label, *cells, _cell(results, steady, "p50"), _cell(results, steady, "p99"), "; ".join(notes)]


def tables(results: Results) -> str:
    targets = [_target_row(work, figures, results) for work, figures in TARGETS.items()]
    contestants = [_contestant_row(label, *names, results) for label, names in CONTESTANTS.items()]
    costs = [[text, _cell(results, "large", n), _cell(results, "sustained", n)] for n, text in COSTS.items()]
    lateness = ["burst: p99, ms", "20 a second: p50, ms", "20 a second: p99, ms"]
    return "\n".join(
        [
            f"Measured on {results.machine or 'no machine yet'}.\n",
            _markdown(["work", "measured", "target", "runs", "result"], targets),
            _markdown(["contestant", "burst: calls", "burst: a second", *lateness, "notes"], contestants),
            _markdown(["for one execution", "100,000 at one instant", "2,000 a second"], costs),
        ]
    )
