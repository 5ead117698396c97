"""Requests to one route, from 32 connections, each for another timer or execution.

Batches and lists count their items.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from operator import itemgetter
from typing import Any, TypeVar

from benchmarks import load
from benchmarks.meter import since
from benchmarks.orders import CONNECTIONS
from benchmarks.receiver import Call, Figures, faults
from benchmarks.stage import BATCH, Timer, instant
from benchmarks.wide.site import BATCH_CONNECTIONS, ENDPOINT, ONE, Site, microseconds_each

# A row ends after so many requests or so many seconds, whichever comes first.
REQUESTS, SECONDS = 4000, 1.0
EXECUTIONS = 2000
T = TypeVar("T")


def large_json(size: int) -> dict[str, Any]:
    return {"json": {"text": secrets.token_hex(size // 2)}}


def for_a_while(work: Iterable[T]) -> Iterator[T]:
    """Threads may share it, and it takes nothing from `work` that it does not hand out."""
    end = time.monotonic() + SECONDS
    in_time = iter(lambda: time.monotonic() < end, False)
    return map(itemgetter(1), zip(in_time, work, strict=False))


def _time(
    site: Site, requests: Sequence[bytes], items: int = 1, calls: int = 0, connections: int = CONNECTIONS
) -> Figures:
    """Each request counts as `items` operations, and leads to `calls` calls, whose CPU is counted too."""
    warm = min(2 * connections, len(requests) // 4)
    load.send(site.port, requests[:warm], connections, None)
    if calls:
        site.collect(warm * calls)
    before = site.cpu()
    sent = load.send(site.port, for_a_while(requests[warm:]), connections, None)
    count = len(sent.latencies_ms)
    checked = faults(site.collect(count * calls), count * calls) if calls else {}
    spent = microseconds_each(since(before, site.cpu()), count * items)
    return {"rate": sent.rate * items, **spent, **checked}


def create(site: Site, apps: Sequence[str] = ONE, count: int = REQUESTS, **fields: Any) -> Figures:
    timers = site.timers(site.scaled(count), **fields)
    return _time(site, [site.request("POST", "/timers", *pair) for pair in zip(timers, cycle(apps))])


def create_capped(site: Site, app: str) -> Figures:
    """The app is emptied afterwards, since counting its timers may take longer the more there are."""
    figures = create(site, [app])
    site.ask("POST", "/bulk", {"action": "delete", "all": True}, app)
    return figures


def on_timers(
    site: Site,
    method: str,
    action: str = "",
    body: Callable[[Timer], Any] = lambda timer: None,
    apps: Sequence[str] = ONE,
    count: int = REQUESTS,
    calls: int = 0,
    **fields: Any,
) -> Figures:
    """Each request goes to another stored timer, so none finds its work done."""
    site.store(timers := site.timers(site.scaled(count), **fields), apps)
    requests = [
        site.request(method, f"/timers/{timer['name']}{action}", body(timer), app)
        for timer, app in zip(timers, cycle(apps))
    ]
    return _time(site, requests, calls=calls)


def backfill(site: Site) -> Figures:
    day = {"start": instant(time.time() - 86400), "end": instant(time.time())}
    schedule = {"every": "1d", "start": instant(time.time() - 10.5 * 86400)}
    return on_timers(site, "POST", "/backfill", lambda _: day, count=EXECUTIONS, calls=1, schedule=schedule)


def _fire(site: Site, **fields: Any) -> tuple[list[Timer], list[Call]]:
    site.store(timers := site.timers(site.scaled(EXECUTIONS), schedule={"after": 0}, **fields))
    return timers, site.collect(len(timers))


def executions_of_timers(site: Site) -> Figures:
    timers, _ = _fire(site)
    return _time(site, [site.request("GET", f"/executions?timer={timer['name']}") for timer in 2 * timers])


def on_executions(
    site: Site, method: str, action: str = "", body: Any = None, calls: int = 0, long: bool = False
) -> Figures:
    """They have succeeded, or are `long` jobs that have yet to report."""
    _, made = _fire(
        site, target={"url": f"{site.receiver.url}/long", "complete_within": "1d"} if long else {}
    )
    requests = [site.request(method, f"/executions/{call.id}{action}", body) for call in made]
    return _time(site, requests, calls=calls)


def page(site: Site, path: str) -> Figures:
    _fire(site)
    items = len(site.ask("GET", path)["results"])
    return _time(site, [site.request("GET", path)] * site.scaled(REQUESTS // 4), items)


def repeat(site: Site, method: str, path: str, body: Any = None) -> Figures:
    """A `{}` in the path takes a new name each time."""
    paths = (path.format(secrets.token_hex(6)) for _ in range(site.scaled(REQUESTS // 2)))
    return _time(site, [site.request(method, each, body) for each in paths])


def batch(site: Site, action: str, entry: Callable[[Timer], Any] = lambda timer: timer) -> Figures:
    timers = site.timers(site.scaled(12 * BATCH))
    if action != "put":
        site.store(timers)
    size, entries = len(timers) // 12, list(map(entry, timers))
    requests = [site.request("POST", "/batch", {action: entries[n * size :][:size]}) for n in range(12)]
    return _time(site, requests, size, connections=BATCH_CONNECTIONS)


def _once(site: Site, path: str, body: Any, calls: bool = False) -> Figures:
    """One request that acts on many, and says on how many."""
    before, began = site.cpu(), time.perf_counter()
    count = site.ask("POST", path, body)["count"]
    checked = faults(site.collect(count), count) if calls else {}
    rate = count / (time.perf_counter() - began)
    return {"rate": rate, **microseconds_each(since(before, site.cpu()), count), **checked}


def bulk(site: Site, action: str) -> Figures:
    site.store(site.timers(site.scaled(REQUESTS), labels={"shop": (shop := secrets.token_hex(4))}))
    return _once(site, "/bulk", {"action": action, "label": [f"shop:{shop}"]})


def rotate_token(site: Site) -> Figures:
    """Of an endpoint that many timers use. The changes wait for each other, so they come one by one."""
    site.store(site.on_an_endpoint(site.scaled(REQUESTS)))
    bodies = (site.endpoint() for _ in range(site.scaled(REQUESTS // 4)))
    return _time(site, [site.request("PUT", ENDPOINT, body) for body in bodies], connections=1)


def replay(site: Site) -> Figures:
    began = instant(time.time() - 0.01)
    _fire(site, target={"url": f"{site.receiver.url}/fail"}, retry={"max_attempts": 1})
    return _once(site, "/executions/replay", {"since": began}, calls=True)
