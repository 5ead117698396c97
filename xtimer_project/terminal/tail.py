"""Finding out which attempts have ended, from a list that is ordered by due time.

Each poll reads the latest executions, back to the poll before. An unfinished one that has dropped out of
those is read by its id when its next attempt is due. Both are bounded, since a tail may be left running.
"""

from collections import OrderedDict
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import islice

from xtimer_client import Client, NotFound

from xtimer_project.terminal.output import Json

UNFINISHED = ("pending", "running", "waiting")
POLL_SECONDS = 1.0
AT_FIRST = 10
PAGE, MOST_LISTED, MOST_BY_ID, MOST_WATCHED, MOST_REMEMBERED = 200, 2000, 20, 5000, 50_000
# An execution that is due at once appears a moment after its due time.
OVERLAP = timedelta(seconds=2)


def _at(execution: Json, key: str) -> datetime | None:
    return execution[key] and datetime.fromisoformat(execution[key])


def _has_a_result(execution: Json) -> bool:
    return execution["state"] != "running" and (execution["state"] != "pending" or execution["attempt_count"])


class Tail:
    def __init__(self, client: Client, filters: Json, warn: Callable[[str], None]) -> None:
        self._client, self._filters, self._warn = client, filters, warn
        self._seen = OrderedDict[str, tuple[str, int]]()
        # The one that was read longest ago comes first.
        self._watched: dict[str, Json] = {}
        self._began = self._polled = client.now()
        self._is_behind = False

    def start(self) -> list[Json]:
        """The latest few results."""
        for state in UNFINISHED:
            asked = self._filters | {"state": state, "until": self._began, "limit": 1000}
            self._note(list(islice(self._client.items("/executions", **asked), 1000)))
        latest = self._latest(self._began, PAGE)
        self._note(latest)
        return list(filter(_has_a_result, latest))[:AT_FIRST][::-1]

    def poll(self) -> list[Json]:
        """The executions with a new result, by due time."""
        now = self._client.now()
        read = {each["id"]: each for each in self._latest(now, MOST_LISTED)}
        is_cut_off = len(read) == MOST_LISTED
        awaited = [id for id, each in self._watched.items() if id not in read and self._may_move(each, now)]
        for id in awaited[:MOST_BY_ID]:
            try:
                read[id] = self._client.request("GET", f"/executions/{id}")
                del read[id]["attempts"]
            except NotFound:  # its timer was changed, or its retention is over
                del self._watched[id]
        news, self._polled = self._note(list(read.values())), now
        is_behind = is_cut_off or len(self._watched) >= MOST_WATCHED
        if is_behind and not self._is_behind:
            self._warn("There are too many executions to show them all. Narrow them with --timer or --state.")
        self._is_behind = is_behind
        return sorted(news, key=lambda each: (each["scheduled_for"], each["id"]))

    def _latest(self, now: datetime, most: int) -> list[Json]:
        found: list[Json] = []
        for each in self._client.items("/executions", until=now, limit=PAGE, **self._filters):
            found.append(each)
            is_old = datetime.fromisoformat(each["scheduled_for"]) < self._polled - OVERLAP
            if len(found) == most or (is_old and len(found) % PAGE == 0):
                break
        return found

    def _may_move(self, execution: Json, now: datetime) -> bool:
        return (_at(execution, "next_attempt_at") or now) <= now

    def _note(self, executions: list[Json]) -> list[Json]:
        news = []
        for each in executions:
            id, status = each["id"], (each["state"], each["attempt_count"])
            is_recent = (_at(each, "finished_at") or self._began) >= self._began
            is_wanted = each["state"] == self._filters.get("state", each["state"])
            before = self._seen.pop(id, None)
            if before != status and (before or is_recent) and is_wanted and _has_a_result(each):
                news.append(each)
            self._seen[id] = status
            self._watched.pop(id, None)
            if each["state"] in UNFINISHED and len(self._watched) < MOST_WATCHED:
                self._watched[id] = each
        while len(self._seen) > MOST_REMEMBERED:
            self._seen.popitem(last=False)
        return news
