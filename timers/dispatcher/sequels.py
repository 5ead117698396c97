"""Acting on ended executions beside the dispatcher's own loop: a step for each line in turn."""

import logging
import threading
import time

from timers.store import sql
from timers.store.editing import sequels
from timers.store.firing.announcing import Publish

log = logging.getLogger(__name__)

# The dispatcher's loop wakes it sooner, unless that is held up.
REST_SECONDS = 1
REST_AFTER_ERROR_SECONDS = 10


class Sequels:
    def __init__(self, publish: Publish) -> None:
        self.publish = publish
        self._resting: dict[sequels.Line, float] = {}
        self._behind: set[sequels.Line] = set()
        self._woken = threading.Event()

    def wake(self) -> None:
        self._woken.set()

    def tick(self) -> float:
        if not self.step():
            self._woken.wait(REST_SECONDS)
            self._woken.clear()
        return 0

    def step(self) -> bool:
        """Returns whether more is left."""
        self._resting = {line: until for line, until in self._resting.items() if until > time.monotonic()}
        # Those with a backlog go last, so that the others do not wait for their step.
        lines = sorted(set(sequels.lines()).difference(self._resting), key=self._behind.__contains__)
        self._behind = {line for line in lines if self._step_line(line) == sequels.STEP_ENDINGS}
        return bool(self._behind)

    def _step_line(self, line: sequels.Line) -> int:
        try:
            return sequels.step(line, self.publish)
        except sql.DatabaseAway:
            raise
        except Exception:  # one app's trouble must not hold up the others
            log.exception("What follows the executions of app %s cannot be done", line.app_id)
            self._resting[line] = time.monotonic() + REST_AFTER_ERROR_SECONDS
            return 0
