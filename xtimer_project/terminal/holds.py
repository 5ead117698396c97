"""`xtimer holds`."""

from argparse import Namespace
from datetime import timedelta

from xtimer_client import Client

from timerfiles.errors import CommandError
from timers.timing import TimingError, parse_duration
from xtimer_project.terminal.asking import given, listed, path
from xtimer_project.terminal.output import Json, instant, say, show, table

HEADINGS = ("NAME", "STATE", "HOLDS", "FROM", "UNTIL", "RELEASE", "WAITING", "REASON")


def _row(hold: Json) -> tuple[object, ...]:
    rate = hold["release_per_second"]
    return (
        *(hold["name"], hold["state"], hold["host"] or "all calls"),
        *(instant(hold["from"]), instant(hold["until"]), f"{rate:g}/s" if rate else "at once"),
        *(hold["waiting"], hold["reason"]),
    )


def set_hold(client: Client, options: Namespace) -> None:
    fields = given(options, ("host", "all", "from", "until", "release_per_second", "reason"))
    for key, value in given(options, ("from", "until")).items():
        if value.strip()[-1:].isalpha() and ":" not in value:  # a duration, then, and no instant
            try:
                fields[key] = (client.now() + timedelta(milliseconds=parse_duration(value))).isoformat()
            except TimingError as error:
                raise CommandError(f"--{key} takes an instant, or how long from now. {error}") from None
    hold = client.request("PUT", path("holds", options.name), fields)
    show(options.json, hold, table([HEADINGS, _row(hold)]))


def list_holds(client: Client, options: Namespace) -> None:
    found = listed(client, "/holds", {}, None)
    show(options.json, found, table([HEADINGS, *map(_row, found)]) if found else ())
    if not found:
        say("There are no holds.")


def release(client: Client, options: Namespace) -> None:
    client.request("DELETE", path("holds", options.name) + "?at_once=true" * options.at_once)
    show(options.json, {"name": options.name}, ["The hold has ended."])
