"""`xtimer executions`."""

import time
from argparse import Namespace
from collections.abc import Iterator

from xtimer_client import ApiError, Client, XtimerError

from timerfiles.connecting import explain
from timerfiles.errors import CommandError
from xtimer_project.terminal.asking import given, listed, path, span
from xtimer_project.terminal.output import Json, instant, say, show, table, text
from xtimer_project.terminal.tail import POLL_SECONDS, Tail

HEADINGS = ("ID", "DUE", "STATE", "ATTEMPTS", "TOOK", "TIMER", "REASON")


def _filters(client: Client, options: Namespace) -> Json:
    named = given(options, ("timer", "state", "host", "prefix", "label", "missed_deadline"))
    return named | span(client, options)


def _row(execution: Json) -> tuple[object, ...]:
    took, part = execution["duration_ms"], execution["part"] or execution["part_index"]
    return (
        execution["id"],
        instant(execution["scheduled_for"]),
        execution["state"],
        execution["attempt_count"],
        None if took is None else f"{took}ms",
        execution["timer"] + ("" if part is None else f" [{part}]"),
        execution["reason"],
    )


def in_full(execution: Json) -> Iterator[str]:
    yield from table((key, value) for key, value in execution.items() if key != "attempts")
    for attempt in execution["attempts"]:
        yield f"\nattempt {attempt['number']}"
        yield from (f"  {line}" for line in table(each for each in attempt.items() if each[0] != "number"))


def list_executions(client: Client, options: Namespace) -> None:
    found = listed(client, "/executions", _filters(client, options), options.limit)
    show(options.json, found, table([HEADINGS, *map(_row, found)]))


def show_execution(client: Client, options: Namespace) -> None:
    execution = client.request("GET", path("executions", options.id.strip()))
    if execution["attempts"] and execution["attempts"][0]["number"] > 1:
        say("Only the latest attempts are shown. The API has them all.")
    show(options.json, execution, in_full(execution))


def replay(client: Client, options: Namespace) -> None:
    asked = _filters(client, options) | given(options, ("retrying", "per_second"))
    if options.id is not None:
        if asked or options.dry_run:
            raise CommandError(
                "An id sends that one execution again, so give no filter or --dry-run with it."
            )
        execution = client.request("POST", f"{path('executions', options.id.strip())}/retry")
        show(options.json, execution, [f"{execution['id']} is being sent again."])
    else:
        count = client.replay(dry_run=options.dry_run, **asked)
        done = f"Executions {'that would be' if options.dry_run else 'being'} sent again: {count:,}."
        show(options.json, {"count": count}, [done])


def tail(client: Client, options: Namespace) -> None:
    following, is_away = Tail(client, _filters(client, options), say), False
    news = following.start()
    while True:
        for execution in news:
            show(
                options.json,
                execution,
                ["{}  {}  {:9}  {:>2}  {:>7}  {}  {}".format(*map(text, _row(execution)))],
            )
        time.sleep(POLL_SECONDS)
        try:
            news = following.poll()
            if is_away:
                say("xtimer answers again.")
            is_away = False
        except XtimerError as error:
            if isinstance(error, ApiError) and error.status < 500 and error.status != 429:
                raise
            if not is_away:
                say(f"{explain(error)} Still trying.")
            news, is_away = [], True
