import re
from dataclasses import dataclass, field
from typing import Any

from timerfiles.errors import CannotImport
from timers.timing import TimingError, clean_schedule

NAME_LENGTH = 190  # of 200, which leaves room for a number


@dataclass
class Imported:
    now_ms: int
    timers: dict[str, tuple[dict[str, Any], str]] = field(
        default_factory=dict
    )  # by name, each with a comment
    notes: list[str] = field(default_factory=list)
    left_out: int = 0

    def add(self, wanted_name: str, timer: dict[str, Any], comment: str) -> str:
        """Add a timer under the nearest name that is valid and free, and return that name."""
        try:
            clean_schedule(timer["schedule"], self.now_ms)
        except TimingError as error:
            raise CannotImport(str(error)) from None
        name = stem = re.sub(r"[/\x00-\x1f\x7f-\x9f]|^\.{0,2}$", "-", wanted_name)[:NAME_LENGTH]
        number = 1
        while name in self.timers:
            number += 1
            name = f"{stem}-{number}"
        # After an outage neither cron nor beat makes up every missed run.
        self.timers[name] = ({"name": name, **timer, "catch_up": "latest"}, comment)
        return name

    def leave_out(self, where: str, reason: CannotImport) -> None:
        self.left_out += 1
        self.notes.append(f"{where}: not imported: {reason}")
