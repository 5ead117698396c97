"""Prometheus metrics. They are read from the database, so every web server reports the whole cluster."""

from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from monitoring import broker, health
from monitoring.models import Notice
from timers.models import FINISHED, SHARDS, UNFINISHED, Tally
from timers.models.history import LATENESS_BOUNDS, LATENESS_COLUMNS
from timers.store import availability, databases, ownership
from timers.store.queries import backlog, tallies, upcoming
from timers.store.queries.counting import Count

ROLES = ("web", "dispatcher", "worker", "beat", "flower")
# A tally's column, with its metric's name and help.
COUNTERS = {
    "attempts": ("attempts", "Attempts that ended."),
    "failed_attempts": ("failed_attempts", "Attempts that failed, whether or not a retry followed."),
    "lost_attempts": ("lost_attempts", "Attempts whose worker died, so that their result is unknown."),
    "rescued": ("rescued_attempts", "Attempts that were found in the database, as no message came in time."),
    "missed_deadlines": ("missed_deadlines", "Due times that did not succeed within `succeed_within`."),
}


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"xtimer_{name}", text, value)


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"xtimer_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _Reading(NamedTuple):
    """Of one database. Its apps are by name."""

    status: health.Status
    tallies: dict[str, Tally]
    overdue: dict[str, Count]
    totals: backlog.Totals
    unplannable: int
    unsent_alerts: int


def _read() -> _Reading:
    status, apps = health.status(), dict(ownership.own_apps().order_by("pk").values_list("pk", "name"))
    counted, late = (
        {tally.app_id: tally for tally in tallies.totals()},
        backlog.overdue(status.now - health.OVERDUE),
    )
    return _Reading(
        status,
        # Zeros for a new app, or Prometheus would miss its first increase.
        {name: counted.get(pk) or Tally() for pk, name in apps.items()},
        {name: late.get(pk, Count()) for pk, name in apps.items()},
        backlog.totals(status.now),
        len(upcoming.unplannable(status.now)),
        Notice.objects.count(),
    )


def _history(readings: Collection[_Reading]) -> Iterator[Metric]:
    by_name = {app: tally for each in readings for app, tally in each.tallies.items()}
    outcomes = CounterMetricFamily("xtimer_executions", "Executions that ended.", labels=["app", "outcome"])
    lateness = HistogramMetricFamily(
        "xtimer_lateness_seconds", "How long after its due time a first attempt started.", labels=["app"]
    )
    bounds = [*(str(bound / 1000) for bound in LATENESS_BOUNDS), "+Inf"]
    for app, tally in by_name.items():
        for state in FINISHED:
            outcomes.add_metric([app, state.value], getattr(tally, state.value))
        counts = accumulate(getattr(tally, column) for column in LATENESS_COLUMNS)
        lateness.add_metric([app], list(zip(bounds, counts, strict=True)), tally.lateness_sum / 1000)
    yield from (outcomes, lateness)
    for column, (name, text) in COUNTERS.items():
        family = CounterMetricFamily(f"xtimer_{name}", text, labels=["app"])
        for app, tally in by_name.items():
            family.add_metric([app], getattr(tally, column))
        yield family


def _backlog(readings: Collection[_Reading]) -> Iterator[Metric]:
    overdue = [(app, late, each.status.now) for each in readings for app, late in each.overdue.items()]
    numbers = {app: late.number for app, late, _ in overdue}
    ages = {app: (now - (late.since or now)) / 1000 for app, late, now in overdue}
    unfinished = {
        state.value: sum(each.totals.unfinished[state] for each in readings) for state in UNFINISHED
    }
    throttled = sum(each.totals.throttled for each in readings)
    yield _gauges("unfinished_executions", "Executions that have not ended.", "state", unfinished)
    yield _gauge("throttled_executions", "Executions that are due and wait for a throttle.", throttled)
    yield _gauges("overdue_executions", "Due and not started, though nothing holds them.", "app", numbers)
    yield _gauges("oldest_overdue_seconds", "How late the oldest overdue execution is.", "app", ages)
    yield _gauge("unplannable_timers", "Timers whose next time fails.", sum(r.unplannable for r in readings))


def _cluster(readings: Mapping[str, _Reading]) -> Iterator[Metric]:
    statuses = [each.status for each in readings.values()]
    # A web server is known to every database.
    alive = {role: len({n.name for s in statuses for n in s.nodes if n.role == role}) for role in ROLES}
    held = [each.shards[node.name] for each in statuses for node in each.nodes if node.role == "dispatcher"]
    # Numbered, because every restart brings a new name.
    shards = {str(number): count for number, count in enumerate(held)}
    up = {name: name in readings for name in databases.NAMES}
    firing = {name: up[name] and not readings[name].status.problems for name in up}
    unowned, unsent = SHARDS * len(statuses) - sum(held), sum(r.unsent_alerts for r in readings.values())
    yield _gauge(
        "can_fire", "1 while work passes through planning, claiming and recording.", all(firing.values())
    )
    yield _gauges("database_up", "1 if the database answers this web server.", "database", up)
    yield _gauges("database_can_fire", "1 while the timers in the database can fire.", "database", firing)
    yield _gauges("nodes", "Processes that are alive.", "role", alive)
    yield _gauges("owned_shards", "Shards that each live dispatcher holds.", "dispatcher", shards)
    yield _gauge("unowned_shards", "Shards without a dispatcher.", unowned)
    brokers_answer = not any(map(broker.problem, broker.one_database_of_each()))
    yield _gauge("broker_up", "1 if xtimer's own brokers answer this web server.", brokers_answer)
    yield _gauge("unsent_alerts", "Alerts that some address has yet to take.", unsent)


class ClusterCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        readings = availability.ask_each(_read).require_one()
        yield from _history(readings.values())
        yield from _backlog(readings.values())
        yield from _cluster(readings)
