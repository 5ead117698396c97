import json
import os
import secrets
import shlex
import socket
import threading
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, call_command

from callbacks.guard import guard
from monitoring import health
from timers.models import App
from timers.store import databases
from timers.store.accounts import apps, callers, secret_key
from timers.store.moving import whole
from xtimer_project import startup
from xtimer_project.management.commands.app import BY
from xtimer_project.roles import beat, demo_receiver, dispatch, flower, web, work
from xtimer_project.roles.listening import listen

HOST = "127.0.0.1"

WELCOME = """
xtimer is running. Ctrl-C stops it.

  Admin     {url}/admin/    user admin, password {admin_password}
  Flower    {flower_url}/    user admin, password {flower_password}
  API docs  {url}/api/docs

  App             demo
  API key         {api_key}
  Signing secret  {signing_secret}

Paste this into another terminal, and it rings here in 3 seconds:

curl {url}/api/v1/timers -H 'Authorization: Bearer {api_key}' -H 'Content-Type: application/json' -d {timer}
"""


def _listen_near(port: int) -> list[socket.socket]:
    try:
        return listen(HOST, port)
    except CommandError:
        return listen(HOST, 0)


def _url(sockets: list[socket.socket]) -> str:
    return f"http://{HOST}:{sockets[0].getsockname()[1]}"


def _still_good(known: dict[str, str]) -> dict[str, bool]:
    admin = User.objects.filter(username="admin", is_active=True).first()
    demo = App.objects.filter(name="demo").first()
    return {
        "admin_password": bool(admin and admin.check_password(known.get("admin_password", ""))),
        "api_key": callers.find(known.get("api_key", "")) is not None,
        "signing_secret": bool(demo and known.get("signing_secret") in apps.signing_secrets(demo)),
    }


def _credentials() -> dict[str, str]:
    """Generated on the first start, and kept beside the database so that every start can print them."""
    path = settings.DATA_DIR / "credentials.json"
    known = json.loads(path.read_text()) if path.exists() else {"flower_password": secrets.token_hex(8)}
    if not User.objects.exists():
        known["admin_password"] = secrets.token_hex(8)
        User.objects.create_superuser("admin", password=known["admin_password"])
    if not App.objects.exists():
        _, known["api_key"], known["signing_secret"] = apps.create_app("demo", BY)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    with open(draft, "w", opener=partial(os.open, mode=0o600)) as file:
        json.dump(known, file)
    draft.replace(path)
    return known | {name: "(set elsewhere)" for name, works in _still_good(known).items() if not works}


def _welcome(text: str, stop: threading.Event) -> None:
    while health.status().problems:
        if stop.wait(0.05):
            return
    print(text, flush=True)


class Command(BaseCommand):
    help = "Run everything on one machine, on loopback: API, admin, dispatcher, worker, beat and Flower."
    requires_system_checks: Any = []
    suppressed_base_arguments = startup.Command.suppressed_base_arguments

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, port: int, **options: Any) -> None:
        if databases.SEVERAL:
            raise CommandError("'up' serves one database: with XTIMER_DATABASES, start the roles one by one.")
        web_sockets = listen(HOST, port)
        demo_sockets, flower_sockets = _listen_near(8765), _listen_near(5555)
        for own in (*web_sockets, *flower_sockets):  # overdue timers fire while these are still starting
            guard.add_server(*own.getsockname()[:2])
        settings.PUBLIC_URL = settings.PUBLIC_URL or _url(web_sockets)
        settings.FLOWER_URL = settings.FLOWER_URL or _url(flower_sockets)
        startup.wait_for_writer()
        if not startup.is_migrated():
            self.stdout.write("Preparing the database…")
        call_command("migrate", verbosity=0)
        secret_key.check()
        whole.refuse_if_copied()
        shown = _credentials()
        flower_password = settings.FLOWER_PASSWORD or shown["flower_password"]
        if settings.FLOWER_PASSWORD:
            shown["flower_password"] = "(XTIMER_FLOWER_PASSWORD)"
        timer = {"schedule": {"after": "3s"}, "target": {"url": _url(demo_sockets), "json": {"order": 1042}}}
        text = WELCOME.format(
            url=_url(web_sockets),
            flower_url=_url(flower_sockets),
            timer=shlex.quote(json.dumps(timer)),
            **shown,
        )
        startup.run_roles(
            work.run,
            dispatch.run,
            beat.run,
            partial(web.run_embedded, web_sockets),
            partial(flower.run, flower_sockets, flower_password),
            partial(demo_receiver.run, demo_sockets),
            partial(_welcome, text),
        )
