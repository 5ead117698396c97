from typing import Any

from xtimer_project import startup
from xtimer_project.roles import dispatch


class Command(startup.RoleCommand):
    help = "Plan due timers and tell the workers. Dispatchers divide the shards among themselves."

    def handle(self, **options: Any) -> None:
        startup.require_broker()
        startup.run_roles(dispatch.run)
