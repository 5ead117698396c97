from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from timers.store import databases, sql
from timers.store.moving import identity, sanitizing, tables
from xtimer_project import startup
from xtimer_project.management.commands.app import BY

DONE = f"""The copy is sanitized. Every app has the hold '{sanitizing.HOLD}', and a new signing secret.
Keys and logins are revoked. Other secrets, brokers, alert addresses and unsent alerts are gone.
Before you release a hold, change the targets: they still name the original's receivers."""


class Command(startup.Command):
    help = "Make a restored copy harmless. Run it with the copy's own, new XTIMER_SECRET_KEY."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--confirm", required=True, metavar="DATABASE_NAME", help="its name in XTIMER_DATABASE_URL"
        )

    def check_databases(self, options: dict[str, Any]) -> None:
        """All of them must answer, and the key must not fit."""
        own = str(settings.DATABASES[databases.DEFAULT]["NAME"])
        if options["confirm"].strip() not in (own, Path(own).name):
            raise CommandError(f"Nothing was changed, because the configured database is named '{own}'.")
        tables.be_patient()
        for name in databases.NAMES:
            with databases.use(name):
                sql.require_writer()
                if not startup.is_migrated():
                    raise CommandError(
                        f"The {databases.in_words()} is not migrated: run 'xtimer migrate' first."
                    )

    def handle(self, **options: Any) -> str:
        installations = {}
        for name in databases.NAMES:
            with databases.use(name):
                installations[name] = identity.check()
        identity.check_one_installation(installations)
        sanitizing.sanitize(BY)
        return DONE
