"""The alert that the database is gone. It lives in one process's memory, since nothing can be stored.

Every process notices. The one that speaks is chosen through Redis. If Redis is gone too, it is the last
leader, and its deputy on another machine: the leader may have gone down with them.
"""

from monitoring import broker
from monitoring.alerts.incidents import REMIND_AFTER
from monitoring.alerts.messages import FAILURE, SUCCESS, Message, link, span
from timers.store import databases
from timers.timing.durations import SECOND

# A switchover takes less.
LASTED = 15 * SECOND
SPEAKER_KEY = "xtimer-alerts.speaker"
# The speaker renews it after each try of the database, which may hang for some seconds.
SPEAKER_SECONDS = 20


class Outage:
    def __init__(self, name: str) -> None:
        self.name, self._database = name, databases.in_words()
        self._key = SPEAKER_KEY + f".{databases.current()}" * (databases.current() != databases.DEFAULT)
        self._began_at: int | None = None
        self._told_at: int | None = None
        self._another_speaks = False

    def database_failed(self, is_responsible: bool, now: int) -> Message | None:
        self._began_at = now if self._began_at is None else self._began_at
        if now - self._began_at < LASTED or not self._speaks(is_responsible):
            return None
        if self._told_at is not None and now - self._told_at < REMIND_AFTER:
            return None
        loss = (
            "the timers of its apps do not fire and their requests get"
            if databases.SEVERAL
            else "no timer fires and the API answers"
        )
        body = (
            f"{self.name.partition('@')[2]} has not reached it for {span(now - self._began_at)}. "
            f"Without it {loss} 503. Nothing accepted is lost.\n{link()}"
        )
        alert = Message(FAILURE, f"The {self._database} does not answer", body)
        told_before, self._told_at = self._told_at is not None, now
        return alert.as_reminder() if told_before else alert

    def database_answered(self, now: int) -> Message | None:
        began_at, told_at = self._began_at, self._told_at
        self._began_at = self._told_at = None
        self._another_speaks = False
        if began_at is None or told_at is None:
            return None
        body = f"It was away for {span(now - began_at)}. What fell due meanwhile fires now.\n{link()}"
        return Message(SUCCESS, f"Recovered: the {self._database} answers again", body)

    def _speaks(self, is_responsible: bool) -> bool:
        if not broker.is_external():
            return True
        try:
            with broker.client() as redis:
                first = redis.set(self._key, self.name, nx=True, ex=SPEAKER_SECONDS)
                self._another_speaks = not first and redis.get(self._key) != self.name.encode()
                if not self._another_speaks:
                    redis.expire(self._key, SPEAKER_SECONDS)
        except broker.BrokerAway:
            return self._told_at is not None or (is_responsible and not self._another_speaks)
        return not self._another_speaks
