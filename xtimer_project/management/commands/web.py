import os
from argparse import ArgumentParser
from typing import Any

from xtimer_project import startup
from xtimer_project.roles import web


class Command(startup.RoleCommand):
    help = "Serve the API and the admin."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 for every interface")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument(
            "--processes", type=int, default=min(os.cpu_count() or 1, 4), help="one for each core, up to 4"
        )

    def handle(self, host: str, port: int, processes: int, **options: Any) -> None:
        web.run(host, port, max(processes, 1))
