"""Timers written as a file that `reading` gives back unchanged."""

from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from timerfiles import variables
from timerfiles.reading import NUMBER


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# PyYAML would leave the text `1e5` unquoted, and we read that as a number.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", NUMBER, list("-0123456789"))


def write_list(kind: str, items: list[dict[str, Any]]) -> str:
    return f"{_dump({kind: items})}\n" if items else ""


def write_timers(timers: Iterable[tuple[dict[str, Any], str]], source: str | None = None) -> Iterator[str]:
    """The file, piece by piece, from timers and the comment to put above each."""
    if source:
        yield _dump({"source": variables.escape(source)})
    heading = "timers:\n"
    for timer, comment in timers:
        lines = ("".join(filter(str.isprintable, line.expandtabs(1))) for line in comment.splitlines())
        yield heading + "".join(f"# {line}\n" for line in lines) + _dump([timer])
        heading = "\n"
    if heading != "\n":
        yield "timers: []\n"


def _dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=4096)
