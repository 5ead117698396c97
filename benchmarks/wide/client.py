"""The same requests through the Python client, from one process."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from xtimer_client import AsyncClient, Client

from benchmarks.meter import since
from benchmarks.receiver import Figures
from benchmarks.stage import BATCH
from benchmarks.wide.routes import EXECUTIONS, for_a_while
from benchmarks.wide.site import ONE, Site, microseconds_each

AT_ONCE = 8
T = TypeVar("T")


def _time(site: Site, work: Sequence[T], send: Callable[[Iterator[T]], object], items: int = 1) -> Figures:
    left, before, began = iter(work), site.cpu(), time.perf_counter()
    send(for_a_while(left))
    seconds, count = time.perf_counter() - began, (len(work) - len(list(left))) * items
    return {"rate": count / seconds, **microseconds_each(since(before, site.cpu()), count)}


def _from_threads(
    site: Site, work: Sequence[T], call: Callable[[Client, T], object], items: int = 1
) -> Figures:
    with Client(site.url, site.keys[ONE[0]], trust_env=False) as client, ThreadPoolExecutor(AT_ONCE) as pool:

        def send(left: Iterator[T]) -> None:
            list(pool.map(lambda _: [call(client, each) for each in left], range(AT_ONCE)))

        return _time(site, work, send, items)


def create(site: Site) -> Figures:
    return _from_threads(
        site, site.timers(site.scaled(EXECUTIONS)), lambda client, each: client.create(**each)
    )


def on_timers(site: Site, method: str, **arguments: Any) -> Figures:
    site.store(timers := site.timers(site.scaled(EXECUTIONS)))
    return _from_threads(
        site, timers, lambda client, each: getattr(client, method)(each["name"], **arguments)
    )


def batch(site: Site) -> Figures:
    batches: list[Any] = [site.timers(site.scaled(BATCH)) for _ in range(AT_ONCE)]
    return _from_threads(site, batches, lambda client, each: client.batch(put=each), len(batches[0]))


def create_async(site: Site) -> Figures:
    client = AsyncClient(site.url, site.keys[ONE[0]], trust_env=False)

    async def one_task(left: Iterator[Any]) -> None:
        for each in left:
            await client.create(**each)

    async def send(left: Iterator[Any]) -> None:
        async with client:
            await asyncio.gather(*(one_task(left) for _ in range(AT_ONCE)))

    return _time(site, site.timers(site.scaled(EXECUTIONS)), lambda left: asyncio.run(send(left)))
