"""From a command's options to the API's paths and filters."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice
from urllib.parse import quote

from xtimer_client import Client

from timerfiles.connecting import PAGE_SIZE
from timerfiles.errors import CommandError
from timers.timing import TimingError, parse_duration
from xtimer_project.terminal.output import Json, say


def path(collection: str, name: str) -> str:
    # Once the URL is normalised or unescaped, these would name another route.
    if name in ("", ".", "..") or "/" in name:
        raise CommandError(f"{name!r} cannot be a name or an id: it is empty, only dots, or has a slash.")
    return f"/{collection}/{quote(name, safe='')}"


def given(options: Namespace, names: Iterable[str]) -> Json:
    return {name: vars(options)[name] for name in names if name in options}


def span(client: Client, options: Namespace, ahead: bool = False) -> Json:
    """`--since` or `--from`, and `--until`. A duration says how long ago, or else how far `ahead`."""
    bounds = given(options, ("since", "from", "until"))
    for key, value in bounds.items():
        if value.strip()[-1:].isalpha() and ":" not in value:  # a duration, then, and no instant
            try:
                length = parse_duration(value if ahead else value.strip().removesuffix("ago"))
            except TimingError as error:
                meaning = "how far ahead" if ahead else "how long ago"
                raise CommandError(f"--{key} takes an instant, or {meaning}. {error}") from None
            bounds[key] = (client.now() + timedelta(milliseconds=length if ahead else -length)).isoformat()
    return bounds


def listed(client: Client, route: str, filters: Json, limit: int | None) -> list[Json]:
    """Says so if `limit` leaves some out."""
    items: Iterator[Json] = client.items(
        route, limit=min(limit + 1, PAGE_SIZE) if limit else PAGE_SIZE, **filters
    )
    found = list(islice(items, limit))
    if next(items, None):
        say(f"There are more than these {limit:,}. Raise --limit, or give --limit all.")
    return found
