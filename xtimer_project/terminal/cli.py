"""The options of the commands that work on one app through the API."""

import json
import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from xtimer_client import Client

from timerfiles.connecting import connect
from timerfiles.errors import CommandError
from xtimer_project.terminal import audit, executions, holds, timers
from xtimer_project.terminal.output import say

WHERE = "The service is named by XTIMER_URL (default http://localhost:8000) and XTIMER_API_KEY."
# A bulk action or a replay answers when its work is done. For the rest, silence means trouble.
SLOW = ("pause", "resume", "delete", "replay")
SLOW_SECONDS, USUAL_SECONDS = 300, 10


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    is_slow = options.action in SLOW and getattr(options, "name", None) is None
    try:
        with connect(SLOW_SECONDS if is_slow else USUAL_SECONDS, retries=1) as client:
            options.run(client, options)
    except CommandError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`. Python would flush the stream once more at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="xtimer")
    nouns = parser.add_subparsers(required=True)
    adders = {"timers": _add_timers, "executions": _add_executions, "audit": _add_audit, "holds": _add_holds}
    for noun, add in adders.items():
        actions = nouns.add_parser(noun, epilog=WHERE).add_subparsers(dest="action", required=True)
        add(partial(_command, actions))
    return parser


def _command(actions: Any, name: str, run: Callable[[Client, Namespace], None], about: str) -> ArgumentParser:
    # An option that is left out is absent, which tells it from an empty one and from JSON's null.
    command: ArgumentParser = actions.add_parser(
        name, help=about, description=about, epilog=WHERE, argument_default=SUPPRESS, allow_abbrev=False
    )
    _flag(command, "--json", "print the API's JSON")
    command.set_defaults(run=run)
    return command


def _flag(command: ArgumentParser, name: str, about: str) -> None:
    command.add_argument(name, action="store_true", default=False, help=about)


def _add_timers(command: Callable[..., ArgumentParser]) -> None:
    listing = command("list", timers.list_timers, "list timers by name")
    _timer_filters(listing)
    listing.add_argument("--limit", type=_limit, default=None, help="only the first so many")
    upcoming = command("upcoming", timers.list_upcoming, "list the coming due times, in order")
    _timer_filters(upcoming)
    upcoming.add_argument("--limit", type=_limit, default=50, help="a number, or all (50)")
    for name in ("--since", "--until"):
        upcoming.add_argument(name, type=_text, help="an instant, or how far ahead, such as 2h")
    command("show", timers.show_timer, "show one timer").add_argument("name", type=_text)
    for action in ("pause", "resume", "delete"):
        acting = command(action, timers.act, f"{action} one timer, or all that the filters find")
        acting.add_argument("name", type=_text, nargs="?", default=None)
        _timer_filters(acting)
        acting.add_argument("--all", action="store_true", help="every timer of the app")
        _flag(acting, "--dry-run", "only count what the filters find")
        if action == "delete":
            _flag(acting, "--yes", "delete what the filters find without asking")
    run = command("run", timers.run, "start one extra execution now, and print its id")
    run.add_argument("name", type=_text)
    run.add_argument("--data", type=_json, metavar="JSON", help="in place of the target's json")
    run.add_argument("--body", metavar="TEXT", help="in place of the target's body")
    run.add_argument("--args", type=_json, metavar="JSON", help="in place of a Celery task's args")
    run.add_argument("--kwargs", type=_json, metavar="JSON", help="in place of a Celery task's kwargs")
    _flag(run, "--wait", "wait for its end, retries included, and fail unless it succeeds")


def _timer_filters(command: ArgumentParser) -> None:
    command.add_argument("--state", type=_text, help="active, paused or finished")
    command.add_argument("--prefix", type=_text, help="the start of the name")
    command.add_argument("--label", type=_text, action="append", metavar="KEY:VALUE", help="may be repeated")
    command.add_argument("--host", type=_text, help="the destination, with or without its port")
    for name in ("--source", "--endpoint", "--throttle", "--calendar"):
        command.add_argument(name, type=_text)


def _add_executions(command: Callable[..., ArgumentParser]) -> None:
    listing = command("list", executions.list_executions, "list executions, the latest due time first")
    listing.add_argument("--state", type=_text, help="such as failed, pending or succeeded")
    listing.add_argument("--limit", type=_limit, default=50, help="a number, or all (50)")
    command("show", executions.show_execution, "show one with its attempts").add_argument("id", type=_text)
    tail = command("tail", executions.tail, "print a line as each attempt ends, until Ctrl-C")
    results = ["succeeded", "failed", "skipped", "cancelled", "pending", "waiting"]
    tail.add_argument("--state", type=str.lower, choices=results, help="pending is a wait for a retry")
    replay = command("replay", executions.replay, "send the failed executions again, or the one given")
    replay.add_argument("id", type=_text, nargs="?", default=None)
    replay.add_argument("--retrying", action="store_true", help="those that wait for a retry instead")
    replay.add_argument("--per-second", type=int, metavar="N", help="how many to start each second (all)")
    _flag(replay, "--dry-run", "only count them")
    for each in (listing, tail, replay):
        each.add_argument("--timer", type=_text, help="a timer's name")
        each.add_argument("--host", type=_text, help="the destination, with or without its port")
    for each in (listing, replay):
        for name in ("--since", "--until"):
            each.add_argument(name, type=_text, help="a due time: an instant, or how long ago, such as 2h")
        each.add_argument("--prefix", type=_text, help="the start of the timer's name")
        each.add_argument("--label", type=_text, action="append", metavar="KEY:VALUE", help="may be repeated")
        each.add_argument("--missed-deadline", action="store_true", help="only those that missed theirs")


def _add_audit(command: Callable[..., ArgumentParser]) -> None:
    listing = command("list", audit.list_entries, "list who changed what, the latest first")
    listing.add_argument("--subject", type=_text, help="a whole name, or else a part of one")
    listing.add_argument("--actor", type=_text, help="a part of a person's name, or of a key's start")
    listing.add_argument("--action", type=_text, dest="action_part", metavar="ACTION", help="such as delete")
    listing.add_argument("--show", choices=["changes", "one_shots"], help="keys' one-shots are listed apart")
    listing.add_argument("--limit", type=_limit, default=50, help="a number, or all (50)")
    for name in ("--since", "--until"):
        listing.add_argument(name, type=_text, help="an instant, or how long ago, such as 2h")


def _add_holds(command: Callable[..., ArgumentParser]) -> None:
    setting = command("set", holds.set_hold, "keep calls from starting, now or in a planned window")
    setting.add_argument("name", type=_text)
    calls = setting.add_mutually_exclusive_group(required=True)
    calls.add_argument("--host", type=_text, help="with or without its port; or endpoint:NAME, broker:NAME")
    calls.add_argument("--all", action="store_true", help="every call of the app")
    for name in ("--from", "--until"):
        setting.add_argument(name, type=_text, help="an instant, or how long from now, such as 2h")
    setting.add_argument(
        "--release-per-second", type=_text, metavar="N", help="the rate afterwards (at once)"
    )
    setting.add_argument("--reason", type=_text, help="shown wherever a held execution is")
    command("list", holds.list_holds, "list those that are planned, in force or releasing")
    release = command("release", holds.release, "end a hold, and start what has gathered")
    release.add_argument("name", type=_text)
    _flag(release, "--at-once", "without the hold's rate")


def _text(value: str) -> str:
    if not value.strip():  # most likely a variable that was not set
        raise ArgumentTypeError("is empty")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ArgumentTypeError("is not UTF-8") from None
    return value


def _limit(value: str) -> int | None:
    if value.lower() == "all":
        return None
    if not value.isdecimal() or not 0 < int(value) < 10**9:
        raise ArgumentTypeError("must be a number from 1, or all")
    return int(value)


def _json(value: str) -> Any:
    try:
        parsed = json.loads(value)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"is not JSON: {error}") from None
    return parsed
