from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from timers.store import availability, clock, databases, heartbeats
from xtimer_project import startup


class Command(startup.Command):
    help = (
        "A container's health check: fails unless a process of this role on this host is sending heartbeats."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("role", choices=["web", "dispatcher", "worker", "beat", "flower"])

    def check_databases(self, options: dict[str, Any]) -> None:
        """The role has done that, and this must answer quickly."""
        if not databases.SEVERAL:
            super().check_databases(options)

    def handle(self, role: str, **options: Any) -> None:
        def is_alive() -> bool:
            return (
                heartbeats.alive(clock.now()).filter(name__startswith=heartbeats.on_this_host(role)).exists()
            )

        failures: list[Exception] = []
        for name in databases.NAMES:
            answers = availability.ask_each(is_alive, [name])
            if answers.given.get(name):
                return
            failures += answers.errors.values()
        if len(failures) == len(databases.NAMES):
            raise failures[0]
        raise CommandError(f"No {role} on this host is sending heartbeats.")
