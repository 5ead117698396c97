from typing import Any

from xtimer_project import startup
from xtimer_project.roles import beat


class Command(startup.RoleCommand):
    help = "Schedule housekeeping. Of several, one is active."

    def handle(self, **options: Any) -> None:
        startup.require_broker()
        startup.run_roles(beat.run)
