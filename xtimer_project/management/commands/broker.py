import sys
from argparse import ArgumentParser
from typing import Any

from timers.models import Broker
from timers.store.accounts import brokers, directory
from xtimer_project import startup
from xtimer_project.management.commands.app import BY, name


def _line(broker: Broker) -> str:
    granted = ", ".join(sorted(app.name for app in broker.apps.all())) or "no app"
    return f"{broker.name}  {brokers.address_of(broker)}  granted to {granted}"


class Command(startup.Command):
    help = "Define the servers that celery and queue targets send to."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        setting = actions.add_parser("set", help="create or change a broker; what is left out stays")
        setting.add_argument("name", type=name)
        setting.add_argument(
            "url", nargs="?", help="redis://, amqp://, kafka:// or rocketmq://…; - reads standard input"
        )
        setting.add_argument(
            "--grant", nargs="*", action="extend", type=name, metavar="APP", help="all apps that may use it"
        )
        actions.add_parser("list", help="print the brokers, without their passwords")
        actions.add_parser("delete", help="delete a broker").add_argument("name", type=name)

    def handle(self, action: str, **options: Any) -> str:
        if action == "set":
            url = sys.stdin.readline() if options["url"] == "-" else options["url"]
            apps = None if options["grant"] is None else set(map(directory.listed, options["grant"]))
            return self._shared(_line(brokers.set_broker(options["name"], url, apps, BY)))
        if action == "delete":
            brokers.delete_broker(options["name"], BY)
            return self._shared(f"Deleted {options['name']}.")
        return "\n".join(map(_line, Broker.objects.order_by("name"))) or "No broker is defined."

    def _shared(self, done: str) -> str:
        for database in directory.share_brokers():
            self.stderr.write(f"The database '{database}' is away, and gets this with its next housekeeping.")
        return done
