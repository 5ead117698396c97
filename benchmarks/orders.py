"""Taking orders: one request sets a timer, and a second one deletes it."""

import secrets
from collections.abc import Iterable

from benchmarks import load
from benchmarks.meter import counters, since
from benchmarks.receiver import Figures
from benchmarks.stage import BATCH, Stage, Timer, timer

ORDERS, CONNECTIONS = 6000, 32
WARM_ORDERS, LONE_ORDERS = 1000, 200
BATCHES, BATCH_CONNECTIONS = 10, 5
FIFTEEN_MINUTES = 900


class Till:
    """Sends the same requests to xtimer or to a peer."""

    def __init__(self, stage: Stage, port: int, prefix: str) -> None:
        self.stage, self.port, self.prefix = stage, port, prefix
        self.created = self.deleted = 0

    def order(self, number: int, after: float = FIFTEEN_MINUTES) -> Timer:
        return timer(f"{self.prefix}-{number}", {"after": after}, self.stage.fast, number)

    def create(self, number: int, after: float = FIFTEEN_MINUTES) -> bytes:
        return load.request("POST", "/api/v1/timers", self.stage.api.key, self.order(number, after))

    def delete(self, number: int) -> bytes:
        return load.request("DELETE", f"/api/v1/timers/{self.prefix}-{number}", self.stage.api.key)

    def _next(self, count: int) -> range:
        self.created += count
        return range(self.created - count, self.created)

    def _send(self, requests: Iterable[bytes], connections: int, status: int) -> load.Sent:
        return load.send(self.port, list(requests), connections, status)

    def _take(self, count: int, connections: int) -> tuple[load.Sent, load.Sent]:
        numbers = self._next(count)
        self.deleted += count
        created = self._send(map(self.create, numbers), connections, 201)
        return created, self._send(map(self.delete, numbers), connections, 200)

    def warm_up(self) -> None:
        self._take(self.stage.scaled(WARM_ORDERS, 4 * CONNECTIONS), CONNECTIONS)

    def orders(self) -> Figures:
        created, deleted = self._take(count := self.stage.scaled(ORDERS, 100), CONNECTIONS)
        return {
            "rate": count / (created.seconds + deleted.seconds),
            "create_rate": created.rate,
            "delete_rate": deleted.rate,
            "p99": max(created.latency(99), deleted.latency(99)),
        }

    def lone_orders(self) -> Figures:
        created, deleted = self._take(self.stage.scaled(LONE_ORDERS, 20), 1)
        return {"lone_create_ms": created.latency(50), "lone_delete_ms": deleted.latency(50)}

    def batches(self) -> Figures:
        count, key = self.stage.scaled(BATCHES), self.stage.api.key
        bodies = ({"put": list(map(self.order, self._next(BATCH)))} for _ in range(count))
        sent = self._send(
            (load.request("POST", "/api/v1/batch", key, b) for b in bodies), BATCH_CONNECTIONS, 200
        )
        return {"batch_rate": count * BATCH / sent.seconds}


def own_till(stage: Stage) -> Till:
    """Its names fall among those of the orders that may be stored, and meet none of them."""
    return Till(stage, stage.cluster.port, f"order-{secrets.randbelow(10**6)}")


def orders(stage: Stage) -> Figures:
    """After a warm-up, single creates and then their deletes, from 32 connections.

    The rate counts the time of both, and the p99 is the worse of the two. Then come lone requests from one
    connection, which count by their median, and batches.
    """
    till, first_id = own_till(stage), stage.sql("SELECT COALESCE(MAX(id), 0) + 1 FROM timers_timer")[0][0]
    till.warm_up()
    meter, warm = stage.meter(), till.deleted
    before = {**meter.cpu(), **counters(stage.database, stage.redis)}
    figures, count = till.orders(), till.deleted - warm
    spent = since(before, {**meter.cpu(), **counters(stage.database, stage.redis)})
    figures |= till.lone_orders() | till.batches()

    stored = dict(stage.sql("SELECT phase, COUNT(*) FROM timers_timer WHERE id >= %s GROUP BY 1", first_id))
    expected = {"deleted": till.deleted, "scheduled": till.created - till.deleted}
    # They would fall due in the middle of a later scenario.
    stage.sql("DELETE FROM timers_timer WHERE id >= %s", first_id)
    return {
        **figures,
        "statements_each": spent["statements"] / count,
        "web_cpu_ms_each": 1000 * spent[stage.cluster.web.name] / count,
        "database_cpu_ms_each": 1000 * spent[stage.database.name] / count,
        "missing": sum(abs(number - stored.get(phase, 0)) for phase, number in expected.items()),
    }
