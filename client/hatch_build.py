"""Puts the service's timing code into the fake, under a name that cannot clash with a project's `timers`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Timing(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.copy, clone = TemporaryDirectory(), Path(self.root).parent
        for source in [*clone.glob("timers/timing/*.py"), *clone.glob("timers/messages.py")]:
            code = source.read_bytes().replace(b"from timers.messages ", b"from .messages ")
            Path(self.copy.name, source.name).write_bytes(code)
        build_data["force_include"][self.copy.name] = "xtimer_client/testing/_timing"
