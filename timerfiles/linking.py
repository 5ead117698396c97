"""Follow-ups within a file, whose timers stand in any order and may need several batches."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from timerfiles.errors import FileError
from timerfiles.reading import Entry

FIELDS = ("on_success", "on_failure")


def links(timer: Mapping[str, Any], among: Collection[str]) -> dict[str, str]:
    """By field, the follow-ups that are among these names."""
    return {key: name for key in FIELDS if isinstance(name := timer.get(key), str) and name in among}


def follow_ups_first(entries: list[Entry]) -> list[Entry]:
    by_name = {entry.name: entry for entry in entries}
    named = {name: links(entry.fields, by_name) for name, entry in by_name.items()}
    try:
        order = TopologicalSorter({name: each.values() for name, each in named.items()}).static_order()
        return [by_name[name] for name in order]
    except CycleError as error:
        cycle = error.args[1][::-1]
        key = next(key for key, name in named[cycle[0]].items() if name == cycle[1])
        problem = f"{cycle[0]}: {key}: These timers would run each other without end: {' → '.join(cycle)}."
        raise FileError.at(by_name[cycle[0]].line_of([key]), problem) from None


def users_first(timers: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The order in which these can be deleted."""
    named = {name: links(timers[name], timers).values() for name in sorted(timers, reverse=True)}
    return list(TopologicalSorter(named).static_order())[::-1]


def with_links(changes: list[dict[str, Any]], left_out: Mapping[str, str]) -> list[dict[str, Any]]:
    """A dry run's changes, had it been given the follow-ups that were left out."""
    stored = {change["field"]: change["from"] for change in changes}
    return [change for change in changes if change["field"] not in left_out] + [
        {"field": key, "from": stored.get(key), "to": name}
        for key, name in left_out.items()
        if stored.get(key) != name
    ]
