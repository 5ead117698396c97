from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from timers.store import clock, nodes
from xtimer_project import startup


class Command(startup.Command):
    help = (
        "A container's health check: fails unless a process of this role on this host is sending heartbeats."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("role", choices=["web", "dispatcher", "worker", "beat", "flower"])

    def handle(self, role: str, **options: Any) -> None:
        if not nodes.alive(clock.now()).filter(name__startswith=nodes.on_this_host(role)).exists():
            raise CommandError(f"No {role} on this host is sending heartbeats.")
