"""`xtimer holds`."""

from argparse import Namespace

from xtimer_client import Client

from xtimer_project.terminal.asking import given, listed, path, span
from xtimer_project.terminal.output import Json, instant, say, show, table

HEADINGS = ("NAME", "STATE", "HOLDS", "FROM", "UNTIL", "RELEASE", "WAITING", "REASON")


def _row(hold: Json) -> tuple[object, ...]:
    rate = hold["release_per_second"]
    calls, pace = hold["host"] or "all calls", f"{rate:g}/s" if rate else "at once"
    begins, ends = instant(hold["from"]), instant(hold["until"])
    return hold["name"], hold["state"], calls, begins, ends, pace, hold["waiting"], hold["reason"]


def set_hold(client: Client, options: Namespace) -> None:
    fields = given(options, ("host", "all", "release_per_second", "reason"))
    fields |= span(client, options, ahead=True)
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
