"""Which measurements there are, and in what order they run."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import bursts, orders, service, shop, silence, spread, streams
from benchmarks.neighbours import background, backlogs, cluster, receivers, throttles
from benchmarks.peers import beat, limit, quartz, queues
from benchmarks.receiver import Figures
from benchmarks.stage import Stage
from benchmarks.wide import shares
from benchmarks.wide.rows import PREFIX, ROWS

PEER_BURST = 2000
PEER_STEADY = 200
QUEUES = ("bullmq", "graphile")
Peer = Callable[[Stage, int, float], Figures]


class Measurement(NamedTuple):
    name: str
    scenario: str  # its name for --only
    run: Callable[[Stage], Figures]
    # Long and steady in itself, so it is repeated only on request.
    once: bool = False
    # Another product: its faults are reported, and fail nothing.
    peer: bool = False
    # It runs on a second stage, with empty tables. A ratio needs figures that were taken in turns.
    aside: bool = False
    # It starts with empty tables.
    clears: bool = True

    @property
    def is_xtimer(self) -> bool:
        return not (self.peer or self.aside or self.name.startswith("limit"))


class Act(NamedTuple):
    """Measurements that share a cluster. They take turns, one run of each at a time."""

    dispatchers: int
    workers: int
    measurements: list[Measurement]
    prepare: Callable[[Stage], None] | None = None


def _burst(peer: Peer, count: int) -> Callable[[Stage], Figures]:
    return lambda stage: peer(stage, stage.scaled(count), 0)


def _steady(peer: Peer) -> Callable[[Stage], Figures]:
    return lambda stage: peer(stage, stage.scaled(PEER_STEADY, least=40), streams.GAP)


def _queue_burst(queue: str) -> Callable[[Stage], Figures]:
    return lambda stage: queues.burst(queue, stage, stage.scaled(bursts.LARGE))


STANDARD = [
    Measurement("idle", "idle", service.idle),
    Measurement("embedded", "idle", service.embedded, once=True),
    Measurement("silence", "silence", silence.binary_log, once=True),
    Measurement("retries", "retries", silence.waiting_retries, once=True),
    Measurement("cron", "cron", bursts.cron),
    Measurement("rrule", "rrule", bursts.rrule),
    Measurement("quartz", "burst", _burst(quartz.run, PEER_BURST), peer=True),
    Measurement("beat", "burst", _burst(beat.run, PEER_BURST), peer=True),
    Measurement("steady", "steady", streams.steady),
    Measurement("limit steady", "steady", _steady(limit.run), once=True),
    Measurement("quartz steady", "steady", _steady(quartz.run), once=True, peer=True),
    Measurement("beat steady", "steady", _steady(beat.run), once=True, peer=True),
    Measurement("notice", "notice", streams.short_notice),
    Measurement("hang", "hang", streams.beside_hung_calls),
    Measurement("slow", "slow", bursts.slow_receiver),
    Measurement("month", "month", service.missed_month),
    Measurement("orders", "orders", orders.orders),
    *(Measurement(f"{q} orders", "orders", partial(queues.take_orders, q), peer=True) for q in QUEUES),
    Measurement("sustained", "sustained", streams.sustained, once=True),
    # Those whose rates are closest follow each other, since a machine's speed drifts.
    Measurement("limit", "burst", _burst(limit.run, bursts.BURST)),
    Measurement("burst", "burst", bursts.one_shots),
    Measurement("large", "large", bursts.large),
    *(Measurement(f"{q} large", "large", _queue_burst(q), peer=True) for q in reversed(QUEUES)),
    Measurement("limit large", "large", _burst(limit.run, bursts.LARGE)),
    Measurement("large https", "large-https", bursts.over_https, once=True),
    Measurement("one database", "databases", spread.one_database),
    Measurement("two databases", "databases", spread.two_databases),
    Measurement("storage", "storage", shop.storage, once=True),
    Measurement("shop", "shop", shop.shop, once=True),
]
TWO_DISPATCHERS = [
    Measurement("pair", "pair", bursts.one_shots),
    Measurement("throttle", "throttle", bursts.throttled, once=True),
    Measurement("backlog", "backlog", streams.beside_a_backlog),
]
NEIGHBOURS: dict[str, Callable[[Stage], Figures]] = {
    "catch-up": backlogs.catch_up,
    "parts": backlogs.parts,
    "failures": backlogs.failures,
    "https": receivers.https,
    "hung-100": partial(receivers.hung_destinations, destinations=100),
    "hung-one": receivers.one_hung_destination,
    "lookups": receivers.slow_lookups,
    "descriptors": receivers.few_descriptors,
    "paused": throttles.paused,
    "far-throttles": throttles.distant,
    "locked": backlogs.locked_row,
    "edit": backlogs.edit,
}
STRAINS: dict[str, Callable[[Stage], Figures]] = {
    "hung-1000": partial(receivers.hung_destinations, destinations=1000),
    "busy-throttle": throttles.busy,
    "waiting": cluster.waiting,
    "far-burst": cluster.distant_burst,
    "small-apps": background.small_apps,
    "slow-apps": background.slow_apps,
    "dear-plans": background.dear_plans,
    "long-histories": background.long_histories,
    "long-retention": background.retention,
    "wide-follow-ups": background.wide_follow_ups,
}
WIDE = [
    Measurement(PREFIX + name, PREFIX + name, partial(shares.measure, name), clears=False) for name in ROWS
]
# Names for --only that stand for several scenarios.
GROUPS = {
    "neighbours": list(NEIGHBOURS),
    "strains": list(STRAINS),
    "wide": [each.name for each in WIDE],
    "wide-targets": [
        PREFIX + name for name, row in ROWS.items() if row.target or name in ("create", "burst")
    ],
}
WITH_HISTORY = [
    Measurement("no history burst", "history", bursts.one_shots, aside=True),
    Measurement("history burst", "history", bursts.one_shots),
    Measurement("no history steady", "history", streams.steady, aside=True),
    Measurement("history steady", "history", streams.steady),
    Measurement("history lists", "history", service.list_pages),
]
OUTGROWN = [
    Measurement("not outgrown orders", "outgrown", orders.orders, aside=True),
    Measurement("outgrown orders", "outgrown", orders.orders),
    Measurement("not outgrown burst", "outgrown", bursts.one_shots, aside=True),
    Measurement("outgrown burst", "outgrown", bursts.one_shots),
]
# History comes last, because it stays in the tables.
ACTS = [
    Act(1, 2, STANDARD),
    Act(2, 2, TWO_DISPATCHERS),
    Act(4, 8, [Measurement("crowd", "crowd", bursts.crowd, once=True)]),
    Act(1, 2, [Measurement(name, name, run, once=True) for name, run in (NEIGHBOURS | STRAINS).items()]),
    Act(1, 2, WIDE, Stage.clear),
    Act(1, 2, WITH_HISTORY, service.store_history),
    Act(1, 2, OUTGROWN, service.outgrow_memory),
]
MEASUREMENTS = {each.name: each for act in ACTS for each in act.measurements}
SCENARIOS = list(dict.fromkeys(each.scenario for each in MEASUREMENTS.values()))
# The others take a quarter of an hour each.
BY_DEFAULT = [name for name in SCENARIOS if name not in ("shop", "outgrown")]
