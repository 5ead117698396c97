import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from functools import partial
from pathlib import Path
from typing import Any

from rest_framework.exceptions import ValidationError

from timers import timing
from timers.definition.fields import Name
from timers.errors import Conflict, Invalid
from timers.models import App
from timers.store import databases, ownership
from timers.store.accounts import apps, directory
from timers.store.audit import Actor
from timers.store.moving import move, owners
from xtimer_project import startup

BY = "command line"


def name(text: str) -> str:
    try:
        return Name().run_validation(text)
    except ValidationError as error:
        raise ArgumentTypeError(*error.detail) from None


def cap(text: str) -> int:
    if not 1 <= int(text) < 2**31:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def duration(text: str) -> int:
    try:
        return timing.parse_duration(text)
    except timing.TimingError as error:
        raise ArgumentTypeError(str(error)) from None


def retention(text: str) -> int:
    # A bare 7 would be seven seconds, and what is deleted does not come back.
    if (kept := duration(text)) < 60_000:
        raise ArgumentTypeError("must be at least a minute, such as 1d")
    return kept


def secret_in(path: str) -> str:
    """Secrets come from files, because anyone on the machine can read a command's arguments."""
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        lines = [line for line in content.decode(json.detect_encoding(content)).splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise ArgumentTypeError(f"cannot be read: {getattr(error, 'strerror', 'it is not text')}") from None
    if len(lines) != 1:
        raise ArgumentTypeError(f"must hold one line, and has {len(lines)}")
    return lines[0]


def token_in(path: str) -> str:
    return secret_in(path).strip()


def _create(name: str, key: str | None, secret: str | None, database: str) -> dict[str, Any]:
    """What was given is not printed, so that it stays out of a script's log."""
    if key is not None:
        apps.refuse_if_taken(key, None)
    if database != databases.DEFAULT:
        move.check(databases.DEFAULT, database)
    new = apps.create_app(name, BY, key, secret)
    made = {"api_key": new.api_key, "signing_secret": new.signing_secret}
    return {field: value for field, value in made.items() if value not in (key, secret)}


def _confirm(app: App, key: str | None, secret: str | None, database: str | None) -> None:
    """That an app which exists is as it would have been created."""
    if database not in (None, app.database):
        raise Conflict(f"'{app}' lives in '{app.database}'. To change that: xtimer app move {app} {database}")
    if secret is not None and secret not in apps.signing_secrets(app):
        raise Conflict(f"'{app}' has another signing secret. That changes only by rotate-secret.")
    if key is not None:
        _add_key(Actor(app, BY), "", False, key, False)


def _enter(name: str) -> App:
    ownership.enter(app := directory.find(name))
    return app


def _recover(name: str, database: str) -> dict[str, Any]:
    if databases.SEVERAL:
        owners.recover(directory.listed(name), database)
    actor = Actor(_enter(name), BY)
    if actor.app.signing_secrets:
        return {}
    # Only its entry in the directory was left.
    return {"api_key": apps.add_key(actor), "signing_secret": apps.start_rotation(actor)}


def _add_key(actor: Actor, label: str, read_only: bool, key: str | None, if_missing: bool) -> dict[str, Any]:
    if if_missing and key is None:
        if not label:
            raise Invalid("--if-missing needs a --label, by which it knows the key.")
        for known in actor.app.keys.filter(revoked_at=None):
            if known.label == label:
                if apps.is_read_only(known.prefix) != read_only:
                    raise Conflict(
                        f"The key '{label}' exists, and {'may write' if read_only else 'is read-only'}."
                    )
                return {}
    if key is not None:
        apps.refuse_if_taken(key, actor.app)
    made = apps.add_key(actor, label, read_only, key)
    return {} if key else {"api_key": made}


class Command(startup.Command):
    help = "Create and move apps, and manage their keys, signing secrets, caps and retention."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        def action(word: str, text: str) -> ArgumentParser:
            each = actions.add_parser(word, help=text, description=text)
            each.add_argument("name", type=name, help="the app's name")
            each.add_argument("--json", action="store_true", dest="as_json")
            return each

        creating = action("create", "create an app, and print its key and signing secret")
        creating.add_argument("--if-missing", action="store_true", help="do not fail if it exists")
        creating.add_argument(
            "--signing-secret-file", dest="secret", type=token_in, metavar="FILE", help="use this secret"
        )
        creating.add_argument(
            "--database", metavar="NAME", help="one of XTIMER_DATABASES, in place of default"
        )
        moving = action("move", "move an app to another database while it runs")
        moving.add_argument("database", help="default, or one of XTIMER_DATABASES")
        moving.add_argument(
            "--wait", type=duration, default=move.CALLS_END_SECONDS * 1000, help="for calls under way; 15s"
        )
        action("recover", "go on with what a database has of an app, when the rest is lost").add_argument(
            "database", help="default, or one of XTIMER_DATABASES"
        )
        action("show", "print an app's caps and the start of each key")
        adding = action("add-key", "print one more key")
        adding.add_argument("--label", type=name, default=None)
        adding.add_argument("--read-only", action="store_true", help="it gets 403 on any change")
        adding.add_argument("--if-missing", action="store_true", help="unless a key has this label")
        for each in (creating, adding):
            each.add_argument(
                "--key-file",
                dest="key",
                type=token_in,
                metavar="FILE",
                help="use this key; - is standard input",
            )
        action("revoke-key", "revoke a key at once").add_argument(
            "key", help="the key, or its start as shown"
        )
        action("rotate-secret", "print a new signing secret; calls then carry both signatures")
        action("retire-secret", "stop signing with the older secret")
        caps = action("cap", "set both caps; one that is left out is lifted")
        caps.add_argument("--timers", type=cap, help="unfinished timers")
        caps.add_argument("--requests-per-second", type=cap)
        action("retention", "say how long the app's history is kept").add_argument(
            "duration", nargs="?", type=retention, help="such as 1d; without it, XTIMER_RETENTION applies"
        )

    def handle(self, action: str, name: str, as_json: bool, **options: Any) -> str:
        database = databases.named(options["database"]) if options.get("database") is not None else None
        shown = {"name": name, **self._do(action, name, {**options, "database": database})}
        text = json.dumps(shown) if as_json else "\n".join(f"{k}: {v}" for k, v in shown.items())
        try:
            if action == "create" and database and directory.find(name).database != database:
                move.move(directory.listed(name), database, say=lambda text: None)
        except BaseException:
            self.stdout.write(text)  # the app exists, and its key is shown only once
            raise
        return text

    def _do(self, action: str, name: str, options: dict[str, Any]) -> dict[str, Any]:
        if action == "create":
            given = options["key"], options["secret"]
            if not options["if_missing"] or not App.objects.filter(name=name).exists():
                return _create(name, *given, options["database"] or databases.DEFAULT)
            _confirm(_enter(name), *given, options["database"])
            return {}
        if action == "move":
            app, say = directory.listed(name), partial(self.stderr.write, style_func=str)
            if databases.SEVERAL:
                move.move(app, options["database"], say, options["wait"] / 1000)
            return {"database": options["database"]}
        if action == "recover":
            return {"database": options["database"], **_recover(name, options["database"])}
        actor = Actor(_enter(name), BY)
        if action == "add-key":
            label = (options["label"] or "")[:100]
            return _add_key(actor, label, options["read_only"], options["key"], options["if_missing"])
        if action == "rotate-secret":
            return {"signing_secret": apps.start_rotation(actor)}
        if action == "revoke-key":
            apps.revoke_key(actor, options["key"])
        elif action == "retire-secret":
            apps.finish_rotation(actor)
        elif action == "cap":
            apps.set_caps(actor, options["timers"], options["requests_per_second"])
        elif action == "retention":
            apps.set_retention(actor, options["duration"])
        app = App.objects.get(pk=actor.app.pk)
        return {
            **({"database": databases.current()} if databases.SEVERAL else {}),
            "keys": [key.prefix for key in app.keys.filter(revoked_at=None)],
            "signing_secrets": len(apps.signing_secrets(app)),
            "max_timers": app.max_timers,
            "max_requests_per_second": app.max_requests_per_second,
            "retention": app.retention and timing.format_duration(app.retention),
        }
