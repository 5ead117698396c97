from typing import Any

from django.core.management import CommandError

from monitoring import health
from xtimer_project import startup


class Command(startup.Command):
    help = "Show the cluster at a glance. Exits with 1 when timers cannot fire."

    def handle(self, **options: Any) -> None:
        status = health.status()
        for node in status.nodes:
            shards = f" ({status.shards[node.name]} shards)" if node.role == "dispatcher" else ""
            self.stdout.write(f"{node.name}{shards}")
        if status.problems:
            raise CommandError("Timers cannot fire. " + " ".join(status.problems))
        self.stdout.write("Timers can fire.")
