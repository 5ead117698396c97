"""Bursts through Squid, and to Kafka or RocketMQ, which is also killed in one. See docs/performance.md."""

import argparse
import statistics
import sys
import time

from benchmarks import bursts, report
from benchmarks.neighbours.ticker import Ticker
from benchmarks.receiver import Figures
from benchmarks.results import FAULTS
from benchmarks.stage import APP, Stage, instant, sleep_until
from rig import Missing
from rig.api import wait_for
from rig.squid import Squid
from rig.topics import Kafka, RocketMQ, TopicServer

BROKERS = {"kafka": Kafka, "rocketmq": RocketMQ}
LEAST_SHARE_OF_DIRECT = 0.5
BYSTANDER_P99_MS = 250
# Enough to store, plan and load a burst.
LEAD_SECONDS = 5


def through_squid(stage: Stage, runs: int) -> bool:
    """An HTTPS burst, in turns directly and through Squid with a login."""
    rates: dict[bool, list[float]] = {False: [], True: []}
    faults = 0
    with Squid() as squid:
        for is_proxied in (True, False) * runs:
            for worker in stage.cluster.workers:
                worker.stop()
                worker.env["XTIMER_CALLBACK_PROXY"] = squid.url if is_proxied else ""
            stage.cluster.start()
            stage.clear()
            figures = bursts.over_https(stage)
            print(report.one_run("through Squid" if is_proxied else "direct", figures), flush=True)
            rates[is_proxied].append(figures["rate"])
            faults += sum(figures[each] for each in FAULTS)
        share = statistics.median(rates[True]) / statistics.median(rates[False])
        print(f"{share:.2f} of the direct rate, in {len(squid.requests())} tunnels")
    return share >= LEAST_SHARE_OF_DIRECT and not faults


def _count(stage: Stage, *states: str) -> int:
    table = "timers_history" if states == ("succeeded",) else "timers_execution"
    query = f"SELECT COUNT(*) FROM {table} WHERE app_id = %s AND state IN %s"
    return stage.sql(query, stage.app_id(APP), states)[0][0]


def _burst(stage: Stage, server: TopicServer, topic: str) -> Figures:
    """Timed until the last message is recorded, while another app rings 20 times a second.

    The maker's consumer then checks each message's key, headers and body. For the topic `killed`, the broker
    is killed after a fifth. It is one node, and RocketMQ writes every message to disk before it answers.
    """
    count = stage.scaled(bursts.BURST)
    stage.clear()
    due = round(time.time()) + LEAD_SECONDS
    target = {"type": "queue", "broker": "events", "queue": topic, "json": {"order": 0}}
    retry = {"backoff": "1s", "max_backoff": "1s", "max_attempts": 100}
    stage.put_copies(
        {"name": topic, "schedule": {"at": instant(due)}, "target": target, "retry": retry}, count
    )
    ticker = Ticker(stage.other, due - 1)
    stage.put(ticker.timers(), "bystander")
    sleep_until(due)
    figures: Figures = {}
    if topic == "killed":
        wait_for(lambda: _count(stage, "succeeded") >= count / 5, 60, 0.02)
        server.kill()
        figures["left_at_the_kill"] = _count(stage, "pending", "running")
        time.sleep(6)  # longer than an attempt
        server.start()
    wait_for(lambda: not _count(stage, "pending", "running"), 180, 0.1)
    seconds = time.time() - due
    bystander = ticker.figures(due, due + seconds)
    for each in ticker.timers():
        stage.send("DELETE", f"/timers/{each['name']}", app="bystander")
    messages = server.consume(topic, count)
    whole = {
        each.key
        for each in messages
        if each.headers["xtimer-timer"] == each.key
        and each.headers["xtimer-scheduled-for"][:19] == instant(due)[:19]
        and each.body == b'{"order":%b}' % each.key.rpartition("-")[2].encode()
    }
    return figures | {
        "rate": count / seconds,
        "seconds": seconds,
        "missing": count - len(whole) + bystander["missing"],
        "repeated": len(messages) - len(whole),
        "bystander_p99": bystander["p99"],
    }


def to_a_broker(stage: Stage, server: TopicServer) -> bool:
    stage.app("bystander")
    stage.clear()
    stage.cluster.run("broker", "set", "events", server.url, "--grant", APP)
    # So that the workers have loaded the client, and Java has compiled the broker's code.
    target = {"type": "queue", "broker": "events", "queue": "orders", "json": 0}
    stage.put(
        [{"name": f"{server.name}-{n}", "schedule": {"after": 1}, "target": target} for n in range(1000)]
    )
    wait_for(lambda: _count(stage, "succeeded") >= 1000, 60, 0.2)
    has_held = True
    for topic in ("burst", "killed"):
        print(report.one_run(f"{server.name} {topic}", figures := _burst(stage, server, topic)), flush=True)
        has_held &= not figures["missing"] and figures["bystander_p99"] <= BYSTANDER_P99_MS
    return has_held


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.egress", description=__doc__)
    parser.add_argument("scenarios", nargs="+", choices=["proxy", *BROKERS])
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    parser.add_argument("--runs", type=int, default=3, help="of each way, for `proxy`")
    options = parser.parse_args()
    has_held = True
    with Stage(options.scale, {}) as stage:
        for scenario in options.scenarios:
            if scenario == "proxy":
                has_held &= through_squid(stage, options.runs)
            else:
                with BROKERS[scenario]() as server:
                    has_held &= to_a_broker(stage, server)
    return has_held


if __name__ == "__main__":
    try:
        sys.exit(not main())
    except Missing as missing:
        sys.exit(str(missing))
