import math
import os
import subprocess
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connections

from timers.models import App, OpenExecution, PastExecution, Timer
from timers.store import databases
from timers.store.accounts import secret_key
from timers.store.housekeeping import conversion
from timers.store.moving import tables, whole
from timers.store.moving.move import Progress
from xtimer_project import environment, startup

TARGET = "the copy"


def _connect(url: str) -> str:
    """Returns where it is, without the password."""
    try:
        database = environment.mysql_database(url)
    except (ValueError, OSError):
        raise CommandError("Give the database as mysql://user:password@host:port/name.") from None
    connections.settings[TARGET] = {**connections.settings[databases.DEFAULT], **database}
    return f"{database['HOST']}:{database['PORT']}/{database['NAME']}"


def _migrate(url: str) -> None:
    """As a cluster's own `migrate` would."""
    own = {"XTIMER_DATABASE_URL": url, "XTIMER_SECRET_KEY": settings.SECRET_KEY}
    command = [sys.executable, "-P", "-m", "xtimer_project", "migrate", "--verbosity", "0"]
    if subprocess.run(command, env={**os.environ, **own, "PYTHONPATH": os.pathsep.join(sys.path)}).returncode:
        raise CommandError("The database could not be migrated, so nothing was copied.")


class Command(BaseCommand):
    help = "Copy a stopped installation into an empty MySQL or MariaDB database, and check the copy."
    requires_system_checks: Any = []
    suppressed_base_arguments = startup.Command.suppressed_base_arguments

    def add_arguments(self, parser: ArgumentParser) -> None:
        either = parser.add_mutually_exclusive_group(required=True)
        either.add_argument(
            "url", nargs="?", type=str.strip, help="mysql://…; - reads it from standard input"
        )
        either.add_argument("--undo", action="store_true", help="let this installation start again")

    def handle(self, url: str, undo: bool, **options: Any) -> str:
        if databases.SEVERAL:
            raise CommandError("This copies one database. With several, use 'xtimer app move'.")
        if undo:
            whole.await_stopped()
            if not whole.undo():
                raise CommandError("This installation has not been copied.")
            return "This installation can start again. It knows nothing of what the cluster has done."
        place = _connect(url := sys.stdin.readline().strip() if url == "-" else url)
        try:
            counts = self._copy(url, place)
        except DatabaseError as error:
            raise CommandError(f"Nothing was copied: {error.args[-1]}") from None
        key = "the same XTIMER_SECRET_KEY"
        if not environment.text("SECRET_KEY"):
            key = f"XTIMER_SECRET_KEY set to the text in {settings.DATA_DIR / 'secret_key'}"
        return (
            f"Copied and checked {sum(counts.values()):,} rows. Apps: {counts[App]:,}. "
            f"Timers: {counts[Timer]:,}. Executions: {counts[OpenExecution] + counts[PastExecution]:,}.\n"
            f"Start the cluster with {key}.\n"
            "This installation no longer starts, so that only the cluster makes the calls."
        )

    def _copy(self, url: str, place: str) -> dict[tables.Table, int]:
        whole.await_stopped()
        secret_key.check()
        whole.refuse_if_copied(unless_to=place)
        with databases.use(TARGET):
            whole.require_empty()
        self.stdout.write("Migrating both databases.")
        call_command("migrate", verbosity=0)
        conversion.go_on_for(math.inf)
        _migrate(url)
        tables.be_patient()
        return whole.copy(TARGET, place, Progress(self.stdout.write, "Copying."))
