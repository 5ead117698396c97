"""`xtimer timers`."""

import sys
import time
from argparse import Namespace
from urllib.parse import urlsplit

from xtimer_client import Client

from timerfiles.errors import CommandError
from xtimer_project.terminal import executions
from xtimer_project.terminal.asking import given, listed, path, span
from xtimer_project.terminal.output import Json, instant, say, show, table, text
from xtimer_project.terminal.tail import POLL_SECONDS, UNFINISHED

FILTERS = ("state", "prefix", "label", "source", "host", "endpoint", "throttle", "calendar")
DELETED = {
    "cancelled": "No call is under way, and none will start.",
    "in_flight": "The receiver may have acted on a call, or may still. No other will start.",
    "already_fired": "It had already fired.",
}


def list_timers(client: Client, options: Namespace) -> None:
    found = listed(client, "/timers", given(options, FILTERS), options.limit)
    show(options.json, found, table([("NAME", "STATE", "NEXT RUN", "SCHEDULE", "TARGET"), *map(_row, found)]))


def list_upcoming(client: Client, options: Namespace) -> None:
    filters = given(options, FILTERS) | span(client, options, ahead=True)
    found = listed(client, "/upcoming", filters, options.limit)
    rows = [(instant(each["scheduled_for"]), each["timer"]) for each in found]
    show(options.json, found, table([("DUE", "TIMER"), *rows]))


def _row(timer: Json) -> tuple[object, ...]:
    schedule = [f"{key}={text(value)}" for key, value in timer["schedule"].items() if value != "UTC"]
    return (
        timer["name"],
        timer["state"],
        instant(timer["next_run_at"]),
        " ".join(schedule),
        _where(timer["target"]),
    )


def _where(target: Json) -> str:
    if "endpoint" in target:
        return f"endpoint:{target['endpoint']} {target.get('path') or ''}"
    if target["type"] == "http":
        # Without the query, which may hold a token. `show` has it.
        return " ".join(
            urlsplit(url)._replace(query="").geturl() for url in target.get("urls") or [target["url"]]
        )
    return f"{target['type']} {target.get('task') or target.get('queue') or ''}"


def show_timer(client: Client, options: Namespace) -> None:
    timer = client.request("GET", path("timers", options.name))
    show(options.json, timer, table(timer.items()))


def act(client: Client, options: Namespace) -> None:
    """Pause, resume or delete one timer, or all that the filters find."""
    filters = given(options, (*FILTERS, "all"))
    if (options.name is None) != bool(filters):
        raise CommandError("Give either a timer's name, or filters such as --label, or --all.")
    if filters:
        _act_on_many(client, options, filters)
    else:
        _act_on_one(client, options)


def _act_on_one(client: Client, options: Namespace) -> None:
    if options.dry_run:
        raise CommandError("--dry-run counts what filters find. It does not go with a name.")
    route, name = path("timers", options.name), text(options.name)
    if options.action == "delete":
        reply = client.request("DELETE", route)
        show(options.json, reply, [f"Deleted {name}. {DELETED[reply['outcome']]}"])
        return
    timer = client.request("POST", f"{route}/{options.action}")
    following = f" Its next run is at {instant(timer['next_run_at'])}." if timer["next_run_at"] else ""
    show(options.json, timer, [f"{name} is {timer['state']}.{following}"])


def _act_on_many(client: Client, options: Namespace, filters: Json) -> None:
    action = options.action
    if action == "delete" and not (options.dry_run or options.yes):
        say(f"Timers to be deleted: {client.bulk(action, dry_run=True, **filters):,}.")
        if not _is_confirmed():
            raise CommandError("Nothing was deleted. Add --yes to go ahead.")
    count = client.bulk(action, dry_run=options.dry_run, **filters)
    done = f"Timers {'that would be ' * options.dry_run}{action}d: {count:,}."
    show(options.json, {"count": count}, [done])


def _is_confirmed() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    say("Delete them? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def run(client: Client, options: Namespace) -> None:
    parameters = given(options, ("data", "body", "args", "kwargs"))
    body = {"json" if key == "data" else key: value for key, value in parameters.items()}
    execution = client.request("POST", f"{path('timers', options.name)}/run", body or None)
    if not options.wait:
        show(options.json, execution, [execution["id"]])
        return
    say(f"Waiting for {execution['id']}. Ctrl-C ends the wait, and not the execution.")
    reason = None
    while execution["state"] in UNFINISHED:
        if execution["reason"] and execution["reason"] != reason:
            say(reason := execution["reason"])
        time.sleep(POLL_SECONDS)
        execution = client.request("GET", path("executions", execution["id"]))
    show(options.json, execution, executions.in_full(execution))
    if execution["state"] != "succeeded":
        raise CommandError(f"It did not succeed: it is {execution['state']}.")
