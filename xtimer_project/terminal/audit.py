"""`xtimer audit`."""

from argparse import Namespace

from xtimer_client import Client

from xtimer_project.terminal.asking import given, listed, span
from xtimer_project.terminal.output import instant, show, table


def list_entries(client: Client, options: Namespace) -> None:
    filters = given(options, ("subject", "actor", "action_part", "show")) | span(client, options)
    if "action_part" in filters:  # `action` is the command's own name
        filters["action"] = filters.pop("action_part")
    found = listed(client, "/audit", filters, options.limit)
    rows = [(instant(e["at"]), e["actor"], e["action"], e["subject"], e["detail"]) for e in found]
    show(options.json, found, table([("TIME", "WHO", "ACTION", "SUBJECT", "DETAIL"), *rows]))
