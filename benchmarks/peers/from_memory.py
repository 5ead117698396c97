"""The limit's two processes: aiohttp on uvloop, with nothing stored. Arguments: URL COUNT GAP."""

import asyncio
import gc
import os
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import aiohttp
import uvloop
from yarl import URL

from benchmarks.peers.request import signed

CONNECTIONS = 32
WARM_UP_CALLS = 200
LEAD_SECONDS = 2
Plan = tuple[int, float, str]


async def send(session: aiohttp.ClientSession, url: URL, plans: Iterator[Plan]) -> None:
    for number, due, due_text in plans:
        while (wait := due - time.time()) > 0:
            await asyncio.sleep(wait)
        headers, body = signed(number, due_text)
        async with session.post(url, headers=headers, data=body, allow_redirects=False) as response:
            response.raise_for_status()


async def send_all(url: URL, plans: Iterable[Plan]) -> None:
    """Connections are opened at the due time, as xtimer's are."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None),
        skip_auto_headers=["Accept-Encoding"],
    ) as session:
        shared = iter(plans)
        await asyncio.gather(*(send(session, url, shared) for _ in range(CONNECTIONS)))


def plan(number: int, due: float) -> Plan:
    moment = datetime.fromtimestamp(round(due, 3), UTC)
    return number, moment.timestamp(), moment.isoformat(timespec="milliseconds")


def main(url: URL, count: int, gap: float) -> None:
    uvloop.run(send_all(url.with_path("/warm"), [plan(0, 0)] * WARM_UP_CALLS))
    start = time.time() + LEAD_SECONDS
    child = os.fork()
    plans = [plan(number, start + number * gap) for number in range(bool(child), count, 2)]
    gc.disable()
    uvloop.run(send_all(url, plans))
    if child:
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main(URL(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
